"""The solver's front door: a Case in, and named quantities at each field out."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from polyhpc.core.case import Case, Outline
from polyhpc.core.numerics import Hardware
from polyhpc.core.quantities import Result
from polyhpc.errors import InputError
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.backends.ranks import Ranks
from polyhpc.solver.backends.threads import Threads, most_threads
from polyhpc.solver.backends.voxel_fields import VoxelFields
from polyhpc.solver.methods import domains, llg, relax, stiffness
from polyhpc.solver.methods.interface import Method, Solution
from polyhpc.support.machine import available_bytes

_METHODS: dict[str, Method] = {
    "relax": relax,
    "llg": llg,
    "domains": domains,
    "stiffness": stiffness,
}

Observer = Callable[[Result, VoxelFields | None], None]
Solver = Callable[..., list[Result]]
"""`solve`, or the function that `leading_ranks` gives in its place."""


def solve(
    case: Case,
    device: str = "cpu",
    comm: Any = None,
    report: Callable[[Result], None] | None = None,
    observe: Observer | None = None,
    threads: Threads | None = None,
    **options: Any,
) -> list[Result]:
    """A result for each field of the case, in visiting order.

    Args:
        comm: An mpi4py communicator whose ranks share the case. Rank 0 calls this, and the others
            `join`. A process on its own shares a large case among threads instead.
        report: Called in this process as each field is solved.
        observe: Called after that on every rank, with the rank's voxels, so under MPI it must
            pickle. A GPU gives it no voxels.
        threads: Of a process on its own. By default, as many as the case can use.
        options: For the method, such as the time series and checkpoint of `llg`.
    """
    ranks, outline, name = ranks_of(comm), case.outline, case.structure.name
    if ranks.size == 1:
        ranks.threads = threads or Threads(most_threads(outline.voxels))

    def checked() -> tuple[Observer | None, dict[str, Any]]:
        require_solvable(outline, name, Hardware.parse({"device": device, "ranks": ranks.size}))
        _require_options(case.numerics.method, options)
        if device == "cpu":
            require_memory(outline, name, ranks.size, ranks.on_this_node, **options)
        return observe, options

    ranks.from_root(checked)
    if device == "cuda":
        [(_, solved)] = solve_many([case], device, **options)
        steps: Iterable[Solution] = [(each, None) for each in solved]
    else:
        steps = _method(outline).steps(Grains(case, ranks), **options)
    results = []
    for result, voxels in steps:
        results.append(result)
        if report:
            report(result)
        if observe:
            observe(result, voxels)
    return results


def join(comm: Any) -> None:
    """On a rank other than 0: take a share in rank 0's next `solve`, or raise its refusal."""
    ranks = ranks_of(comm)
    observe, options = ranks.from_root(lambda: None)
    grains = Grains(None, ranks)
    for solution in _method(grains.outline).steps(grains, **options):
        if observe:
            observe(*solution)


def solve_many(
    cases: Iterable[Case], device: str, **options: bool
) -> Iterator[tuple[int, list[Result]]]:
    """Solve in batches on this torch device. Yields each case's position and results."""
    from polyhpc.solver.backends.torch_tools import named_device
    from polyhpc.solver.batches import solve_in_batches

    return solve_in_batches(cases, named_device(device), **options)


def require_solvable(outline: Outline, name: str, hardware: Hardware) -> None:
    """Refuse a case that could not be solved on any machine with this `hardware`."""
    conditions = outline.conditions
    if hardware.device == "cuda" and hardware.ranks > 1:
        raise InputError("device cuda runs on one rank; drop ranks, mpiexec or srun, or use cpu.")
    if hardware.device == "cuda" and not conditions.method.runs_on_gpu:
        raise InputError(f"device cuda cannot run method {conditions.numerics.method}; use cpu.")
    if hardware.ranks > outline.shape[0]:
        raise InputError(
            f"{name}: each rank needs an x-plane of voxels, and there are only "
            f"{outline.shape[0]}; use no more ranks than that."
        )
    solve_bytes(outline)


def require_memory(
    outline: Outline, name: str, ranks: int, ranks_on_this_node: int, /, **options: Any
) -> None:
    """Refuse a case that does not fit, when every node is like this machine."""
    needed, available = solve_bytes(outline, **options), available_bytes(ranks_on_this_node)
    if needed > ranks * available:
        shape = "×".join(map(str, outline.shape))
        raise InputError(
            f"{name}: solving {shape} voxels takes {needed / 1e9:.1f} GB, and a rank here has "
            f"{available / 1e9:.1f} GB; run it on at least {math.ceil(needed / available)} "
            "MPI ranks with that much each."
        )


def solve_bytes(outline: Outline, **options: Any) -> int:
    """The memory that a solve on the CPU allocates, over all of its ranks."""
    return _method(outline).solve_bytes(outline, **options)


def ranks_of(comm: Any) -> Ranks:
    """The ranks of an mpi4py communicator, or this process alone if it is None."""
    if comm is None:
        return Ranks()
    from polyhpc.solver.backends.mpi import MpiRanks

    return MpiRanks(comm)


def _require_options(method: str, options: Iterable[str]) -> None:
    for key in (key for key in options if key not in _METHODS[method].OPTIONS):
        users = [name for name, one in _METHODS.items() if key in one.OPTIONS]
        fix = f"it needs method {' or '.join(users)}" if users else "remove it"
        raise InputError(f"{key}: is not an option of {method}; {fix}.")


def _method(outline: Outline) -> Method:
    return _METHODS[outline.conditions.numerics.method]
