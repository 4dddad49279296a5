"""Ranks that share one case through MPI: in the memory of one node, or by messages."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from polyhpc.errors import PolyhpcError
from polyhpc.solver.backends.ranks import Array, Ranks, aligned, aligned_bytes

# MPI keeps shared memory here. Containers make it small, and filling it would crash a rank.
_SHARED_MEMORY = Path("/dev/shm")


class MpiRanks(Ranks):
    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__()
        self.comm = comm
        self.rank = comm.rank
        self.size = comm.size
        node = comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.on_this_node = node.size
        node.Free()
        self._windows: list[MPI.Win] = []

    def sum(self, values: Array) -> Array:
        return self._reduce(values, MPI.SUM)

    def max(self, values: Array) -> Array:
        return self._reduce(values, MPI.MAX)

    def _reduce(self, values: Array, operation: MPI.Op) -> Array:
        reduced = np.empty_like(values)
        self.comm.Allreduce(values, reduced, operation)
        return reduced

    def from_root(self, compute: Callable[[], Any]) -> Any:
        try:
            outcome = compute() if self.rank == 0 else None
        except PolyhpcError as error:
            outcome = error
        outcome = self.comm.bcast(outcome)
        if isinstance(outcome, PolyhpcError):
            raise outcome
        return outcome

    def gather(self, value: Any) -> list[Any]:
        return self.comm.gather(value) or []

    def scatter_planes(self, whole: Array | None) -> Array:
        if whole is None or self.rank:
            return self.comm.recv(source=0)
        for rank in range(1, self.size):
            self.comm.send(whole[self.planes(len(whole), rank)], dest=rank)
        return whole[self.planes(len(whole))]

    def shared_zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array | None:
        size = aligned_bytes(shape, dtype)
        if self.on_this_node < self.size or not self.from_root(lambda: _has_room(size)):
            return None
        self._windows.append(MPI.Win.Allocate_shared(0 if self.rank else size, comm=self.comm))
        memory = np.frombuffer(self._windows[-1].Shared_query(0)[0], np.uint8)
        np.array_split(memory, self.size)[self.rank].fill(0)
        self.share_writes()
        return aligned(memory, shape, dtype)

    def share_writes(self) -> None:
        for window in self._windows:
            window.Fence()

    def release(self) -> None:
        while self._windows:
            self._windows.pop().Free()

    def collect_planes(self, parts: Array, block: Array) -> None:
        self.comm.Alltoallv(parts, (block, self._counts(*block.shape)))

    def return_planes(self, block: Array, parts: Array) -> None:
        self.comm.Alltoallv((block, self._counts(*block.shape)), parts)

    def _counts(self, nx: int, row: int) -> list[int]:
        return [row * len(self.planes(nx, rank)) for rank in range(self.size)]


def _has_room(size_bytes: int) -> bool:
    """Half is left for MPI's own use, and for other jobs."""
    return _SHARED_MEMORY.is_dir() and size_bytes < shutil.disk_usage(_SHARED_MEMORY).free / 2
