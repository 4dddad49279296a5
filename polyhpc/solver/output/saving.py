"""Writing what the ranks share into one HDF5 file. Rank 0 writes, and holds one plane at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from polyhpc.errors import PolyhpcError
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.support.files import published


@contextmanager
def hdf5_on_root(path: Path, ranks: Ranks) -> Iterator[h5py.File | None]:
    """A new file, published whole, on rank 0; None on the others.

    Give its datasets chunks, which go uncached: HDF5 crashes flushing a buffer to a full disk.
    """
    if ranks.rank:
        yield None
        return
    try:
        with published(path) as draft, h5py.File(draft, "w", locking=False, rdcc_nbytes=0) as file:
            yield file
    except (OSError, RuntimeError):
        raise PolyhpcError(f"{path}: could not be written; is the disk full?") from None


def planes_on_root(ranks: Ranks, nx: int, own: Array) -> Iterator[tuple[int, Array]]:
    """On rank 0, yield each x from 0 to `nx` with its plane [component, y, z].

    `own` is this rank's part, as [component, own x, y, z]. The other ranks yield nothing.
    """
    planes = ranks.planes(nx)
    for x in range(nx):
        offered = ranks.gather(own[:, x - planes.start] if x in planes else None)
        yield from ((x, plane) for plane in offered if plane is not None)
