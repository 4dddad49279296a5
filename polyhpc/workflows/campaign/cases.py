"""What a task process does for a campaign: make structures, solve them, and pack the results."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from polyhpc import __version__
from polyhpc.core.case import Case
from polyhpc.core.numerics import METHODS, Hardware
from polyhpc.core.quantities import Result
from polyhpc.errors import PolyhpcError
from polyhpc.solver.backends.launcher import world
from polyhpc.solver.solve import solve, solve_many
from polyhpc.store.records import SolvedCase, StoredStructure
from polyhpc.structure.generator import GENERATOR_REVISION
from polyhpc.structure.microstructure import Microstructure
from polyhpc.workflows.campaign.config import Structures
from polyhpc.workflows.campaign.lookahead import map_ahead
from polyhpc.workflows.campaign.sources import Source
from polyhpc.workflows.campaign.sweep import Variant

_PHYSICS = ", ".join(f"{name} {method.revision}" for name, method in METHODS.items())
REVISIONS = f"{__version__} ({_PHYSICS}, generator {GENERATOR_REVISION})"


class Task(NamedTuple):
    """One case of a campaign, before its structure is made or read."""

    id: str
    source: Source
    variant: Variant

    @property
    def name(self) -> str:
        label = self.variant.label
        return f"{self.source.name} at {label}" if label else self.source.name


def as_the_driver_would(
    revisions: str, solver: Callable[[Iterator[Task]], Iterator[Any]], tasks: Iterator[Task]
) -> Iterator[Any]:
    """The driver's ids describe its own code, and a job may start days later or in an image."""
    if revisions != REVISIONS:
        raise PolyhpcError(
            f"the driver runs polyhpc {revisions} and this worker {REVISIONS}; "
            "give both the same, and launch again."
        )
    return solver(tasks)


def solve_in_turn(
    structures: Structures, hardware: Hardware, tasks: Iterator[Task]
) -> Iterator[tuple[int, SolvedCase]]:
    """Yield each task's position and case. Under MPI all ranks call this, and rank 0 yields."""
    comm = world()
    for position, task in enumerate(tasks):
        if comm is not None and comm.rank:
            solve(None, comm=comm)
            continue
        case, packed = _prepare(structures, task)
        yield position, _solved(task, packed, solve(case, comm=comm), hardware)


def solve_together(
    structures: Structures, hardware: Hardware, helpers: int, tasks: Iterator[Task]
) -> Iterator[tuple[int, SolvedCase]]:
    """The same in torch's batches. `helpers` processes make structures, so a GPU never waits."""
    solving: dict[int, tuple[Task, StoredStructure]] = {}

    def cases() -> Iterator[Case]:
        prepared = map_ahead(partial(_with_task, structures), tasks, helpers)
        for position, (task, case, packed) in enumerate(prepared):
            solving[position] = task, packed
            yield case

    for position, results in solve_many(cases(), hardware.device):
        yield position, _solved(*solving.pop(position), results, hardware)


def _prepare(structures: Structures, task: Task) -> tuple[Case, StoredStructure]:
    structure, packed = _structure(structures, task.source, task.variant.cell_nm)
    return task.variant.conditions.on(structure), packed


def _with_task(structures: Structures, task: Task) -> tuple[Task, Case, StoredStructure]:
    return task, *_prepare(structures, task)


@lru_cache(maxsize=1)  # A sweep solves one structure several times in a row.
def _structure(
    structures: Structures, source: Source, cell_nm: tuple[float, ...] | None
) -> tuple[Microstructure, StoredStructure]:
    structure = source.load(structures).resized(cell_nm)
    return structure, StoredStructure.pack(structure, source.structure_id, source.origin)


def _solved(
    task: Task, structure: StoredStructure, results: list[Result], hardware: Hardware
) -> SolvedCase:
    most = task.variant.conditions.numerics.max_evaluations
    provenance = hardware.model_dump() | {"max_evaluations": most}
    return SolvedCase.of(structure, task.variant.stored, results, **provenance)
