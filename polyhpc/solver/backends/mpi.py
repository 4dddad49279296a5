"""Ranks that share one case through MPI: in the memory of one node, or by messages."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from polyhpc.errors import PolyhpcError
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.support.aligned import aligned, aligned_bytes

# MPI keeps its own shared memory here too. Containers make it small.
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
        """Not by `MPI_Win_allocate_shared`: where that fails on one rank, MPI promises nothing of
        the others. Here each rank succeeds or fails alone, and then they compare.
        """
        size = aligned_bytes(shape, dtype)
        if self.on_this_node < self.size:
            return None
        with ExitStack() as stack:
            name = self.from_root(lambda: _shared_file(size, stack))
            memory = self._mapped(name, size) if name else None
            all_mapped = self.comm.allreduce(memory is not None, MPI.LAND)
        return aligned(memory, shape, dtype) if all_mapped and memory is not None else None

    def _mapped(self, name: str, size_bytes: int) -> Array | None:
        own = self.planes(size_bytes)
        with suppress(OSError), Path(name).open("r+b") as file:
            # Reserved now, the pages lie near this rank, and cannot turn out to be missing later.
            os.posix_fallocate(file.fileno(), own.start, max(len(own), 1))
            return np.frombuffer(mmap.mmap(file.fileno(), size_bytes), np.uint8)
        return None

    def share_writes(self) -> None:
        self.comm.Barrier()

    def collect_planes(self, parts: Array, block: Array) -> None:
        self.comm.Alltoallv(parts, (block, self._counts(*block.shape)))

    def return_planes(self, block: Array, parts: Array) -> None:
        self.comm.Alltoallv((block, self._counts(*block.shape)), parts)

    def _counts(self, nx: int, row: int) -> list[int]:
        return [row * len(self.planes(nx, rank)) for rank in range(self.size)]


def _shared_file(size_bytes: int, stack: ExitStack) -> str | None:
    """The name of a new file of zeros, or None. `stack` removes the name, and maps outlive it."""
    with suppress(OSError):
        # Half is left for MPI's own use, and for other jobs.
        if size_bytes < shutil.disk_usage(_SHARED_MEMORY).free / 2:
            descriptor, name = tempfile.mkstemp(prefix="polyhpc-", dir=_SHARED_MEMORY)
            stack.callback(os.unlink, name)
            stack.callback(os.close, descriptor)
            os.ftruncate(descriptor, size_bytes)
            return name
    return None
