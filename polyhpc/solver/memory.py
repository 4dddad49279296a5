"""Whether a solve fits in memory, known before anything is allocated."""

import math

from polyhpc.errors import InputError
from polyhpc.limits import available_bytes
from polyhpc.solver.problem import Problem
from polyhpc.solver.relax import POINTS

# Orientations, the two spectra and the grain ids.
_SLAB_ROWS = 4 + 12 + 1
# PETSc's vectors, which are float64, and some scratch; benchmarks/llg_cost.py measures it.
_LLG_BYTES_PER_VOXEL = 17 * 3 * 8


def solve_bytes(problem: Problem) -> int:
    """Over all ranks."""
    itemsize = problem.dtype.itemsize
    if problem.settings.method == "llg":
        per_voxel = itemsize * (_SLAB_ROWS + 4 * problem.components) + _LLG_BYTES_PER_VOXEL
    else:
        per_voxel = itemsize * (_SLAB_ROWS + (2 * POINTS + 3) * problem.components)
    return problem.voxels * per_voxel


def require_memory(problem: Problem, name: str, ranks: int, ranks_on_this_node: int) -> None:
    needed, available = solve_bytes(problem), available_bytes(ranks_on_this_node)
    if needed > ranks * available:
        shape = "×".join(map(str, problem.shape))
        raise InputError(
            f"{name}: solving {shape} voxels takes {needed / 1e9:.1f} GB, and a rank here has "
            f"{available / 1e9:.1f} GB; run it on at least {math.ceil(needed / available)} "
            "MPI ranks with that much each."
        )
