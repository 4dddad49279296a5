"""Which model holds at a structure's scale."""

import math
from collections.abc import Sequence

from polyhpc.errors import InputError

# `relax` gives a voxel one magnetisation, so a voxel must be no wider than a domain wall.
LARGEST_RESOLVED_VOXEL_NM = 20.0
# `domains` gives it a mixture, so a grain must have room for many domains.
SMALLEST_MIXED_GRAIN_NM = 500.0
# For a structure with no length unit, under a method that has no length scale.
ANY_CELL_NM = 1000.0


def resolves_walls(voxel_nm: float) -> bool:
    """Whether `relax` holds on voxels of this longest edge."""
    return round(voxel_nm, 6) <= LARGEST_RESOLVED_VOXEL_NM


def voxel_and_grain_nm(
    shape: Sequence[int], cell_nm: Sequence[float], grains: float
) -> tuple[float, float]:
    """The longest edge of a voxel, and the edge of a cube or square of the mean grain's size.

    An axis with a single voxel has no say in either, unless the box is that one voxel.
    """
    axes = [axis for axis in range(3) if shape[axis] > 1] or [0, 1, 2]
    extent = math.prod(shape[axis] * cell_nm[axis] for axis in axes)
    return max(cell_nm[axis] for axis in axes), round((extent / grains) ** (1 / len(axes)), 6)


def mixture_cautions(shape: Sequence[int], cell_nm: Sequence[float], grains: int) -> list[str]:
    """One, for a result of `domains` on grains that are too small for it."""
    _, grain_nm = voxel_and_grain_nm(shape, cell_nm, grains)
    if grain_nm >= SMALLEST_MIXED_GRAIN_NM:
        return []
    return [
        f"These figures are for grains of these shapes and orientations that are at least "
        f"{SMALLEST_MIXED_GRAIN_NM:g} nm across. At the structure's own {grain_nm:.3g} nm the "
        "domain model does not hold; use `polyhpc simulate` for that size."
    ]


def method_for(shape: Sequence[int], cell_nm: Sequence[float], grains: int, name: str) -> str:
    """What `method: auto` takes for the structure `name`, or an error where neither model holds."""
    voxel_nm, grain_nm = voxel_and_grain_nm(shape, cell_nm, grains)
    if resolves_walls(voxel_nm):
        return "relax"
    if grain_nm >= SMALLEST_MIXED_GRAIN_NM:
        return "domains"
    raise InputError(
        f"{name}: neither model is sure to hold for voxels of {voxel_nm:.4g} nm and grains of "
        f"about {grain_nm:.3g} nm. `relax` resolves domain walls, and needs voxels of at most "
        f"{LARGEST_RESOLVED_VOXEL_NM:g} nm; `domains` averages over many domains, and needs grains "
        f"of at least {SMALLEST_MIXED_GRAIN_NM:g} nm. Use finer voxels, or choose with "
        "--method relax or --method domains (`method` in a campaign)."
    )
