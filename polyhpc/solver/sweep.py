"""The solver's front door: a structure and some fields in, a result for each field out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from polyhpc.errors import InputError
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.solver.llg.options import LlgOptions, require_petsc
from polyhpc.solver.memory import require_memory
from polyhpc.solver.problem import Problem
from polyhpc.solver.protocol import Relaxation
from polyhpc.solver.result import FieldResult
from polyhpc.solver.settings import SolverSettings
from polyhpc.structure.microstructure import Microstructure

if TYPE_CHECKING:
    from polyhpc.solver.backends.slab import Slab

# Called on every rank after each field, with its result and the rank's slab and state.
# A result that `llg` reads from its checkpoint has no state.
Observer = Callable[[FieldResult, "Slab", Array | None], None]


def check(
    structure: Microstructure,
    settings: SolverSettings,
    ranks: int = 1,
    on_this_node: int | None = None,
) -> Problem:
    """Refuse a solve that cannot start. By default all the ranks share this machine."""
    problem = Problem.of(structure, settings)
    check_problem(problem, structure.name, ranks, on_this_node)
    return problem


def check_problem(
    problem: Problem, name: str, ranks: int = 1, on_this_node: int | None = None
) -> None:
    """The same, where only the grid is known."""
    require_planes(problem, name, ranks)
    if problem.settings.method == "llg":
        require_petsc()
    if problem.settings.device == "cpu":
        require_memory(problem, name, ranks, on_this_node or ranks)


def require_planes(problem: Problem, name: str, ranks: int) -> None:
    if ranks > problem.shape[0]:
        raise InputError(
            f"{name}: each rank needs an x-plane of voxels, and there are only "
            f"{problem.shape[0]}; use no more ranks than that."
        )


def simulate(
    structure: Microstructure | None,
    fields_kA_m: Sequence[float],
    settings: SolverSettings,
    comm: Any = None,
    observe: Observer | None = None,
    llg: LlgOptions | None = None,
) -> list[FieldResult]:
    """Start saturated, and visit each field from the state before.

    With an mpi4py `comm`, only rank 0's structure is read, and every rank gets the results.
    Method `llg` starts MPI even without one.
    """
    fields = settings.visiting_order(fields_kA_m)
    llg = llg or LlgOptions()
    if settings.method == "llg":
        return _integrate(structure, fields, settings, ranks_of(comm), observe, llg)
    if llg != LlgOptions():
        raise InputError("time series, checkpoints and -ts_* options need method llg.")
    if settings.device == "cuda":
        if comm is not None:
            raise InputError("device cuda runs on one rank; drop mpiexec or srun, or use cpu.")
        assert structure is not None
        return next(simulate_many([structure], fields_kA_m, settings))[1]
    return relax_slab(distribute(structure, settings, ranks_of(comm)), fields, observe)


def simulate_many(
    structures: Iterable[Microstructure], fields_kA_m: Sequence[float], settings: SolverSettings
) -> Iterator[tuple[int, list[FieldResult]]]:
    """Yield each structure's position and results as it finishes; a GPU solves many at once."""
    if settings.device == "cuda":
        from polyhpc.solver.batches import cuda_device, solve_in_batches

        yield from solve_in_batches(
            structures, settings.visiting_order(fields_kA_m), settings, cuda_device()
        )
    else:
        for position, structure in enumerate(structures):
            yield position, simulate(structure, fields_kA_m, settings)


def ranks_of(comm: Any) -> Ranks:
    if comm is None:
        return Ranks()
    from polyhpc.solver.backends.mpi import MpiRanks

    return MpiRanks(comm)


def distribute(structure: Microstructure | None, settings: SolverSettings, ranks: Ranks) -> Slab:
    """Check rank 0's structure, and give each rank its slab."""
    from polyhpc.solver.backends.slab import Slab

    def describe() -> tuple[Problem, Array]:
        assert structure is not None
        return check(structure, settings, ranks.size, ranks.on_this_node), structure.euler

    problem, euler = ranks.from_root(describe)
    grain_ids = ranks.scatter_planes(structure.grain_ids if structure else None)
    return Slab(problem, grain_ids, euler, ranks)


def relax_slab(
    slab: Slab, fields_kA_m: list[float], observe: Observer | None = None
) -> list[FieldResult]:
    from polyhpc.solver.backends.cpu import CpuBackend

    backend = CpuBackend(slab)
    relaxation = Relaxation(backend, fields_kA_m)
    relaxation.begin(0)
    while relaxation.running:
        for _, results in relaxation.advance():
            if observe:
                observe(results[-1], slab, backend.state)
    return results


def _integrate(
    structure: Microstructure | None,
    fields_kA_m: list[float],
    settings: SolverSettings,
    ranks: Ranks,
    observe: Observer | None,
    options: LlgOptions,
) -> list[FieldResult]:
    ranks.from_root(options.require_writable)
    slab = distribute(structure, settings, ranks)

    from polyhpc.solver.llg.checkpoint import Checkpoint, fingerprint
    from polyhpc.solver.llg.run import Run

    checkpoint = None
    if options.checkpoint:
        identity = ranks.from_root(lambda: structure and fingerprint(structure))
        checkpoint = Checkpoint(options.checkpoint, slab, identity, fields_kA_m)
    results = []
    for result, state in Run(slab, fields_kA_m, options, checkpoint).results():
        results.append(result)
        if observe:
            observe(result, slab, state)
    return results
