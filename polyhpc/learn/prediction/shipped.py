"""The two shipped models are of one material at two scales, and each refuses the other's."""

from polyhpc.core.scale import SMALLEST_MIXED_GRAIN_NM, resolves_walls
from polyhpc.errors import InputError

NANO, BULK = "terfenol-d", "terfenol-d-bulk"


def require_its_scale(shipped_as: str | None, name: str, voxel_nm: float, grain_nm: float) -> None:
    """Refuse the structure `name` if a shipped model's physics does not hold at its size.

    The sizes are from `scale.voxel_and_grain_nm`.
    """
    is_resolved = resolves_walls(voxel_nm)
    is_mixed = grain_nm >= SMALLEST_MIXED_GRAIN_NM
    if shipped_as == NANO and is_mixed and not is_resolved:
        raise InputError(
            f"{name}: has grains of about {grain_nm / 1e3:.3g} µm, and {NANO} is for a clamped box "
            f"of nanocrystals; use the model {BULK}."
        )
    if shipped_as == BULK and not is_mixed:
        other = f"use the model {NANO}" if is_resolved else f"{NANO} needs finer voxels"
        raise InputError(
            f"{name}: has grains of about {grain_nm:.3g} nm, and {BULK} is for grains of "
            f"{SMALLEST_MIXED_GRAIN_NM:g} nm or more; {other}, or give the size with --cell-um."
        )
