"""Running under mpiexec or srun. MPI is imported only when a launcher asked for several ranks."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from polyhpc.core.srun import typed_in_srun_shell
from polyhpc.errors import InputError, PolyhpcError

# Size and rank, as MPICH, Open MPI and srun set them. mpiexec may run inside srun, so srun is last.
_LAUNCHERS = (
    ("PMI_SIZE", "PMI_RANK"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_PATIENCE_SECONDS = 2.0


def launched() -> tuple[int, int]:
    """How many processes the launcher started, and which of them this is."""
    if typed_in_srun_shell():
        return 1, 0
    for size, rank in _LAUNCHERS:
        if size in os.environ:
            return int(os.environ[size]), int(os.environ.get(rank, 0))
    return 1, 0


def world() -> Any:
    """COMM_WORLD where a launcher started several ranks, and otherwise None."""
    size, rank = launched()
    if size == 1:
        return None
    os.environ.setdefault("MPIR_CVAR_SUPPRESS_ABORT_MESSAGE", "1")
    try:
        from mpi4py import MPI
    except ImportError as error:
        fault = f"{size} ranks need {error.name}; build with `make`, or install the `mpi` extra."
    else:
        if MPI.COMM_WORLD.size == size:
            return MPI.COMM_WORLD
        fault = (
            f"the launcher started {size} processes, but MPI sees separate worlds of "
            f"{MPI.COMM_WORLD.size}; use `srun --mpi=pmi2`, or the mpiexec beside polyhpc."
        )
    if rank:
        # A launcher may kill every process when one fails, so let the first speak.
        time.sleep(_PATIENCE_SECONDS)
        sys.exit(InputError.exit_status)
    raise InputError(fault)


@contextmanager
def ending_together(comm: Any) -> Iterator[None]:
    """An error on any rank ends them all, with one message."""
    if comm is None:
        yield
        return
    failures = comm.Dup()
    try:
        yield
    except Exception as error:
        known = isinstance(error, PolyhpcError)
        status = error.exit_status if isinstance(error, PolyhpcError) else 1
        all_failed = failures.Ibarrier()
        # Staggered, most widely at first, so that the lowest rank to fail ends the others unheard.
        deadline = time.monotonic() + _PATIENCE_SECONDS + min(comm.rank, 40) ** 0.7
        while time.monotonic() < deadline:
            if all_failed.Test():
                if comm.rank == 0:
                    raise
                sys.exit(status)
            time.sleep(0.01)
        cause = error if known else repr(error)
        print(f"polyhpc: rank {comm.rank}: {cause}", file=sys.stderr, flush=True)
        time.sleep(0.1)  # An abort drops output that the launcher has not yet passed on.
        comm.Abort(status)
    failures.Free()
