"""The processes that share one case. This file's `Ranks` is a single one; see `mpi` for more."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Ranks:
    """Each rank holds a slab of whole x-planes."""

    comm: Any = None
    rank = 0
    size = 1
    on_this_node = 1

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

    def on_root(self, compute: Callable[[], Any]) -> Any:
        """The same for a large value: rank 0 keeps it, and the other ranks get None."""
        kept = []
        self.from_root(lambda: kept.append(compute()))
        return kept[0] if kept else None

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value on rank 0, and an empty list on the others."""
        return [value]

    def scatter_planes(self, whole: Array | None) -> Array:
        """This rank's slab of an array that rank 0 holds."""
        assert whole is not None
        return whole

    def transposes(self, nx: int, row: int, dtype: np.dtype) -> Any:
        """Its `forward` moves [every rank, own x, row] to [1, every x, row]. None on one rank."""
        return None
