"""Length units that structure files state, and when to believe them."""

from collections.abc import Sequence

from polyhpc.core.limits import MAX_CELL_NM, MIN_CELL_NM

Edges = tuple[float, float, float]

NO_SIZE = "the file has no length unit, or only a placeholder size such as a box of 1 m"
NM_PER_UNIT = {
    "pm": 1e-3,
    "Å": 0.1,
    "nm": 1.0,
    "µm": 1e3,
    "mil": 25.4e3,
    "mm": 1e6,
    "cm": 1e7,
    "inch": 25.4e6,
    "dm": 1e8,
    "m": 1e9,
}
# Metres are what DAMASK and DREAM.3D assume of any number. A box this long is a unit cube, or was
# measured in µm or mm and never converted.
_PLACEHOLDER_BOX_M = 0.1


def stated_cell_nm(spacing: Edges, unit: str, shape: Sequence[int]) -> Edges | None:
    """A voxel's edges in nm, or None where the file's size is only a placeholder.

    `spacing` is the voxel's x, y and z edges in `unit`, which is a key of `NM_PER_UNIT`. `shape`
    is the number of voxels along each axis.
    """
    # Seven digits take off the noise of single precision, so that 0.35 µm is exactly 350 nm.
    x, y, z = (float(f"{edge * NM_PER_UNIT[unit]:.7g}") for edge in spacing)
    box_m = max(edge * voxels for edge, voxels in zip((x, y, z), shape, strict=True)) / 1e9
    is_placeholder = (
        (unit == "m" and round(box_m, 6) >= _PLACEHOLDER_BOX_M)
        # What DREAM.3D's Create Geometry filter writes if its settings are left alone.
        or (unit == "mm" and spacing == (1, 1, 1))
        or not MIN_CELL_NM <= min(x, y, z) <= max(x, y, z) <= MAX_CELL_NM
    )
    return None if is_placeholder else (x, y, z)


def sides_text(sides: Sequence[float]) -> str:
    """Such as `4 × 4 × 8`."""
    return " × ".join(f"{side:g}" for side in sides)
