"""The steps that compare each method's batches with the reference labels."""

from collections.abc import Callable, Sequence

import numpy as np

from polyhpc.core.case import Case
from polyhpc.core.quantities import Result
from polyhpc.solver.solve import solve_many
from polyhpc.workflows.check import references
from polyhpc.workflows.check.references import Entry
from polyhpc.workflows.check.trial import Finding, Trial

# Each grid compiles anew, so a method's structures share one.
_RELAX = {"cuda": ["random_16.npz"], "cpu": ["crystal_110.npz"]}
_DOMAINS = {"cuda": ["rod.npz", "random.npz"], "cpu": ["twins.npz"]}
# These leave a slot of their batch spare.
_COPIES = 3


def check_relax(trial: Trial) -> Finding:
    chosen = [
        entry
        for entry in references.entries(references.RELAX)
        if entry["structure"] in _RELAX[trial.device] and entry["stiffness"] == "grain"
    ]
    formulas = references.relax_case, references.relax_error
    return _compare(chosen, *formulas, references.RELAX_TOLERANCE, trial.device)


def check_domains(trial: Trial) -> Finding:
    every = references.entries(references.DOMAINS)
    chosen = [entry for entry in every if entry["structure"] in _DOMAINS[trial.device]]
    tolerance = min(entry["tolerance"] for entry in chosen)
    formulas = references.domains_case, references.domains_error
    return _compare(chosen, *formulas, tolerance, trial.device)


def _compare(
    chosen: Sequence[Entry],
    case_of: Callable[[Entry], Case],
    error_of: Callable[[Entry, Sequence[Result]], float],
    tolerance: float,
    device: str,
) -> Finding:
    copies = [entry for entry in chosen for _ in range(_COPIES)]
    solved = dict(solve_many(map(case_of, copies), device))
    error = float(np.max([error_of(entry, solved[place]) for place, entry in enumerate(copies)]))
    labels = [result for results in solved.values() for result in results]
    converged = sum(result.converged for result in labels)
    return Finding(
        error <= tolerance and converged == len(labels),
        f"{converged} of {len(labels)} labels converged; {error:.3%} from the reference "
        f"(limit {tolerance:.1%})",
        {"labels": len(labels), "converged": converged, "error": error},
    )
