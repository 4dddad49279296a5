"""One state of a solve, voxel by voxel, whichever method found it."""

from collections.abc import Callable
from dataclasses import dataclass

from polyhpc.solver.backends.ranks import Array, Ranks


@dataclass(frozen=True)
class VoxelFields:
    """This rank's part of the state. It holds only until the solve goes on to the next field.

    The fields are computed when they are called for, and every rank must make the same calls.
    """

    shape: tuple[int, int, int]
    """Of the whole box."""
    cell_nm: tuple[float, float, float]
    ranks: Ranks
    grain_ids: Array
    """[own x, y, z]"""
    m: Callable[[], Array]
    """[3, own x, y, z]: the magnetisation over Ms."""
    eigenstrain_xx: Callable[[], Array]
    """[own x, y, z], as a strain."""
    stress_mpa: Callable[[], Array]
    """[xx yy zz yz xz xy, own x, y, z], with the preload."""
