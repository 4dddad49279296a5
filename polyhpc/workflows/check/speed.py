"""The steps that time each method's batches."""

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polyhpc.core.case import Case
from polyhpc.core.load import DEFAULT_FIELDS_KA_M
from polyhpc.solver.backends.torch_tools import named_device
from polyhpc.solver.methods.domains import gpu
from polyhpc.solver.methods.relax import batches
from polyhpc.structure.generator import generate
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import GeneratorSettings
from polyhpc.workflows.check.trial import Finding, Trial


class Workload(NamedTuple):
    """The structures and conditions on which a method is timed."""

    recipe: dict[str, Any]
    """The generator's keys, without the grid."""
    keys: dict[str, Any]
    """Those of the case."""
    sizes: dict[str, tuple[int, int]]
    """For each device: the voxels along an edge, and the number of cases."""

    def structure(self, grid: int, index: int) -> Microstructure:
        return generate(GeneratorSettings.parse(self.recipe | {"grid": grid}), 1, index)


WORKLOADS = {
    # The paper's campaign.
    "relax": Workload(
        {"texture": "mixed"},
        {"method": "relax", "cell_nm": 2, "fields_kA_m": DEFAULT_FIELDS_KA_M},
        {"cuda": (64, 128), "cpu": (8, 3)},
    ),
    # A preloaded rod of Terfenol-D.
    "domains": Workload(
        {"texture": "fibre", "grains": 100},
        {
            "method": "domains",
            "cell_um": 10,
            "stress_mpa": -7,
            "fields_kA_m": (240, 100, 50, 20, 10, 0),
        },
        {"cuda": (32, 256), "cpu": (8, 1)},
    ),
}
_SOLVERS = {"relax": batches.solve_in_batches, "domains": gpu.solve_in_batches}
# Making more would take longer than solving them.
_DISTINCT_STRUCTURES = 16


def time_relax(trial: Trial) -> Finding:
    return _time_workload(WORKLOADS["relax"], trial.device)


def time_domains(trial: Trial) -> Finding:
    return _time_workload(WORKLOADS["domains"], trial.device)


def _time_workload(workload: Workload, device: str) -> Finding:
    grid, cases = workload.sizes[device]
    made = (workload.structure(grid, index) for index in range(_DISTINCT_STRUCTURES))
    return time_labels([*itertools.islice(itertools.cycle(made), cases)], workload.keys, device)


def time_labels(
    structures: Sequence[Microstructure],
    keys: Mapping[str, Any],
    device: str,
    slots: int | None = None,
) -> Finding:
    """Solve structures of one grid in batches, and give the time of a label without compiling.

    `keys` are those of the case, with its method and fields. `slots` limits a batch. The figures
    are `labels`, `converged`, `ms_per_label` and `evaluations_per_label`.
    """
    solve, on = _SOLVERS[keys["method"]], named_device(device)
    first_field = {**keys, "fields_kA_m": keys["fields_kA_m"][:1]}
    list(solve([Case.of(one, **first_field) for one in structures], on, slots))

    cases = [Case.of(one, **keys) for one in structures]
    began = time.perf_counter()
    labels = [result for _, results in solve(cases, on, slots) for result in results]
    ms_per_label = 1e3 * (time.perf_counter() - began) / len(labels)
    converged = sum(result.converged for result in labels)
    return Finding(
        converged == len(labels),
        f"{ms_per_label:.1f} ms a label at {structures[0].shape[0]}³; "
        f"{converged} of {len(labels)} converged",
        {
            "labels": len(labels),
            "converged": converged,
            "ms_per_label": ms_per_label,
            "evaluations_per_label": sum(one.evaluations for one in labels) / len(labels),
        },
    )
