"""The grains of a case, as one rank sees them."""

import numpy as np

from polyhpc.core.case import Case
from polyhpc.solver.backends.jit import kernel
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.structure.orientation import from_bunge


class Grains:
    """Takes this rank's share of the case that rank 0 holds.

    `ids` is [own x, y, z]. `quaternions` is [grain, 4], for every grain of the box.
    """

    def __init__(self, case: Case | None, ranks: Ranks) -> None:
        self._ranks = ranks
        self.outline, euler = ranks.from_root(lambda: case and (case.outline, case.structure.euler))
        own_ids = ranks.scatter_planes(case.structure.grain_ids if case else None)
        self.ids = np.ascontiguousarray(own_ids, np.int32)
        self.count, self.quaternions = len(euler), from_bunge(euler).as_quat()
        self._voxels = ranks.sum(np.bincount(self.ids.reshape(-1), minlength=self.count))

    def means(self, values: Array) -> Array:
        """[grain]: over the whole box, from a value for each of this rank's voxels in C order."""
        return self._ranks.sum(_sums(self.ids.reshape(-1), values, self.count)) / self._voxels


@kernel
def _sums(grain_ids: Array, values: Array, grains: int) -> Array:
    """Several times as fast as `np.bincount`, which would also hold Python's lock."""
    sums = np.zeros(grains)
    for v in range(len(grain_ids)):
        sums[np.uint64(grain_ids[v])] += values[v]
    return sums
