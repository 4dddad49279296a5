"""Where a generated structure's second phase and pores lie."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from polyhpc.errors import InputError

Ids = NDArray[np.int32]
_OFFSETS = 48
# Pores start from this share of the voxels, the least deep in their grains.
_JUNCTIONS = 0.05


def whole_grains(volumes: NDArray, share: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """[grains]: a random choice among grains of these `volumes`, with about this share of them."""
    chosen, lacking = np.zeros(len(volumes), bool), share * volumes.sum()
    for grain in rng.permutation(len(volumes)):
        if volumes[grain] <= lacking:
            chosen[grain], lacking = True, lacking - volumes[grain]
    smallest = np.where(chosen, np.inf, volumes).argmin()
    chosen[smallest] = volumes[smallest] < 2 * lacking
    if not 0 < volumes[chosen].sum() < volumes.sum():
        raise InputError(
            f"second_phase: {share:g} cannot be made of whole grains when there are only "
            f"{len(volumes)}; ask for more grains, or set second_phase_at to boundaries."
        )
    return chosen


def rims(
    grain_ids: Ids, cell: NDArray, voxels: int, rng: np.random.Generator, allowed: ArrayLike = True
) -> NDArray[np.bool_]:
    """[x, y, z]: so many of the `allowed` voxels, which lie least deep in their grains.

    They begin at the junctions, spread over the boundaries, and then part the grains. `cell` [3] is
    the voxel's edges, in any unit.
    """
    return _lowest(np.where(allowed, _depth(grain_ids, cell, rng), np.inf), voxels)


def pores(grain_ids: Ids, cell: NDArray, voxels: int, rng: np.random.Generator) -> Ids:
    """[x, y, z]: so many voxels in equal spheres, numbered from 0 by sphere, and −1 elsewhere.

    There is a sphere for each grain, centred where grains meet, as after sintering.
    """
    count = int(grain_ids.max()) + 1
    at_junction = rims(grain_ids, cell, max(count, int(_JUNCTIONS * grain_ids.size)), rng)
    box = cell * grain_ids.shape
    centres = rng.choice(np.argwhere(at_junction), count, replace=False) + rng.random((count, 3))
    tree = KDTree(np.where(box > cell, centres * cell, cell / 2) % box, boxsize=box)
    distance, nearest = np.empty(grain_ids.shape, np.float32), np.empty_like(grain_ids)
    plane = np.moveaxis(np.indices((1, *grain_ids.shape[1:])), 0, -1)[0] + 0.5
    for x in range(len(grain_ids)):
        distance[x], nearest[x] = tree.query((plane + np.array([x, 0, 0])) * cell)
    return np.where(_lowest(distance, voxels), nearest, -1)


def _depth(grain_ids: Ids, cell: NDArray, rng: np.random.Generator) -> NDArray[np.float32]:
    """How much of each voxel's surroundings is in its own grain, with the nearest counting most."""
    spanned = np.array(grain_ids.shape) > 1
    extent = math.prod((cell * grain_ids.shape)[spanned])
    grain = (extent / (int(grain_ids.max()) + 1)) ** (1 / max(int(spanned.sum()), 1))
    directions = rng.normal(size=(_OFFSETS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    far = (
        np.geomspace(cell.min(), np.maximum(grain / 2, cell.max()), _OFFSETS)[:, None] * directions
    )
    depth = 1e-4 * rng.random(grain_ids.shape, np.float32)  # Breaks ties.
    for offset in [*np.eye(3, dtype=int), *np.rint(far / cell).astype(int)]:
        if length := np.linalg.norm(offset * spanned * cell / cell.min()):
            for shift in (offset, -offset):
                depth += (np.roll(grain_ids, shift, (0, 1, 2)) == grain_ids) / length**2
    return depth


def _lowest(values: NDArray[np.float32], count: int) -> NDArray[np.bool_]:
    chosen = np.zeros(values.shape, bool)
    chosen.flat[np.argpartition(values, count - 1, axis=None)[:count]] = True
    return chosen
