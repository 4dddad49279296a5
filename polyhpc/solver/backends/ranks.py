"""The processes that share one case. This file's `Ranks` is a single one; see `mpi` for more."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyhpc.solver.backends.threads import Threads
from polyhpc.support.aligned import aligned_zeros

Array = NDArray[Any]


class Ranks:
    """Each rank holds a slab of whole x-planes."""

    comm: Any = None
    rank = 0
    size = 1
    on_this_node = 1

    def __init__(self) -> None:
        self.threads = Threads()

    def planes(self, nx: int, rank: int | None = None) -> range:
        rank = self.rank if rank is None else rank
        share, spare = divmod(nx, self.size)
        return range(rank * share + min(rank, spare), (rank + 1) * share + min(rank + 1, spare))

    def sum(self, values: Array) -> Array:
        return values

    def max(self, values: Array) -> Array:
        return values

    def from_root(self, compute: Callable[[], Any]) -> Any:
        """Compute on rank 0 alone; every rank gets the value, or the error."""
        return compute()

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value on rank 0, and an empty list on the others."""
        return [value]

    def scatter_planes(self, whole: Array | None) -> Array:
        """This rank's slab of an array that rank 0 holds."""
        assert whole is not None
        return whole

    def shared_zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array | None:
        """One array that every rank sees, or None if they cannot share memory."""
        return aligned_zeros(shape, dtype)

    def share_writes(self) -> None:
        """Wait until every rank has made, and can see, all writes to the shared arrays."""

    def collect_planes(self, parts: Array, block: Array) -> None:
        """Without shared memory: send `parts` [every rank, own x, row], and get [every x, row]."""

    def return_planes(self, block: Array, parts: Array) -> None:
        """The reverse of `collect_planes`."""
