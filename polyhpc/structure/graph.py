"""The grain graph: a node for each grain, and an edge for each pair that shares a voxel face."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyhpc.structure.microstructure import Microstructure

NODE_FEATURES = ("phi1", "Phi", "phi2", "voxels", "neighbours")


@dataclass(frozen=True, eq=False)
class GrainGraph:
    """The contact arrays are None for a graph that came without its voxels."""

    euler: NDArray[np.float64]
    """[grains, 3]: Bunge angles in radians."""
    voxels: NDArray[np.int64]
    """[grains]"""
    edges: NDArray[np.int32]
    """[pairs, 2]: each pair once, the lower id first."""
    axis_area_nm2: NDArray[np.float64] | None = None
    """[pairs, 3]: area of the shared voxel faces that look along ±x, ±y and ±z."""
    normal: NDArray[np.float64] | None = None
    """[pairs, 3]: area-weighted mean of those faces' unit normals, from first grain to second.

    It is not rescaled to unit length. Grains that touch on opposite sides, as in a periodic
    laminate, have a mean of zero, and `axis_area_nm2` still tells how the contact lies.
    """
    phase: NDArray[np.int32] | None = None
    """[grains]: as `Microstructure.phase`."""

    @property
    def grains(self) -> int:
        """How many grains there are."""
        return len(self.euler)

    @property
    def neighbours(self) -> NDArray[np.int64]:
        """[grains]: how many other grains each one touches."""
        return np.bincount(self.edges.ravel(), minlength=self.grains)

    @property
    def area_nm2(self) -> NDArray[np.float64] | None:
        """[pairs]: area of all the voxel faces that a pair shares."""
        return None if self.axis_area_nm2 is None else self.axis_area_nm2.sum(axis=1)

    def grain_phases(self) -> NDArray[np.int32]:
        """[grains]: the number of each grain's phase."""
        return np.ones(self.grains, np.int32) if self.phase is None else self.phase

    def node_features(self) -> NDArray[np.float64]:
        """[grains, 5]: the features of Dai et al. (2021), ordered as `NODE_FEATURES`."""
        return np.column_stack([self.euler, self.voxels, self.neighbours])


def grain_graph(structure: Microstructure, cell_nm: Sequence[float] | None = None) -> GrainGraph:
    """The graph of a structure, in which grains also touch across the faces of the periodic box.

    `cell_nm` (the x edge, or all three) replaces the structure's own voxel size, as in a solve.
    """
    cell = np.array(structure.cell_edges_nm(cell_nm))
    edges, faces = shared_faces(structure.grain_ids, structure.grains)
    areas = faces * (cell.prod() / cell)[:, None]
    axis_area = areas.sum(axis=2)
    normal = (areas[..., 0] - areas[..., 1]) / axis_area.sum(axis=1, keepdims=True)
    return GrainGraph(
        structure.euler, structure.voxels(), edges, axis_area, normal, structure.phase
    )


def shared_faces(
    grain_ids: NDArray[np.int32], grains: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Find the grains that touch in periodic `grain_ids` [x, y, z], which run up to `grains` - 1.

    Returns the pairs [pairs, 2], lower id first, and their counts of shared voxel faces
    [pairs, 3, 2]. The counts are by axis, and by whether the second grain lies ahead or behind.
    """
    codes, counts = [], []
    for axis in range(3):
        ahead = np.roll(grain_ids, -1, axis)
        boundary = np.flatnonzero(grain_ids != ahead)
        here, there = grain_ids.ravel()[boundary], ahead.ravel()[boundary]
        pair = np.minimum(here, there).astype(np.int64) * grains + np.maximum(here, there)
        code, count = np.unique(6 * pair + 2 * axis + (there < here), return_counts=True)
        codes.append(code)
        counts.append(count)
    pair, side = np.divmod(np.concatenate(codes), 6)
    pairs, row = np.unique(pair, return_inverse=True)
    faces = np.zeros((len(pairs), 6), np.int64)
    faces[row, side] = np.concatenate(counts)
    return np.column_stack(np.divmod(pairs, grains)).astype(np.int32), faces.reshape(-1, 3, 2)


def contact_corners(grain_ids: NDArray[np.int32], edges: NDArray[np.int32]) -> NDArray[np.float64]:
    """Count the steps of each contact in periodic `grain_ids` [x, y, z], as [pairs, 3].

    The columns are for the yz, xz and xy planes. A step counts +1 where the contact's normal has
    the same sign along both axes, and −1 otherwise. Unlike normals, the steps on the two sides of
    a slanted layer do not cancel. `edges` [pairs, 2] is from `shared_faces`.
    """
    grains = int(edges.max(initial=0)) + 1
    pairs, steps = edges.astype(np.int64) @ [grains, 1], np.zeros((len(edges), 3))
    for plane, (i, j) in enumerate([(1, 2), (0, 2), (0, 1)]):
        # The four voxels of a square. At a corner, one differs from its two equal neighbours.
        a, b, c, d = (
            np.roll(grain_ids, shift, (i, j)).ravel() for shift in ((0, 0), (1, 0), (1, 1), (0, 1))
        )
        for sign, corners, (side, other_side) in ((0.5, (a, c), (b, d)), (-0.5, (b, d), (a, c))):
            is_flanked = side == other_side
            for corner in corners:
                at = np.flatnonzero(is_flanked & (corner != side))
                low, high = np.minimum(corner[at], side[at]), np.maximum(corner[at], side[at])
                rows = np.searchsorted(pairs, low.astype(np.int64) * grains + high)
                steps[:, plane] += sign * np.bincount(rows, minlength=len(pairs))
    return steps
