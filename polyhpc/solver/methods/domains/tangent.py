"""The whole sample's tangent: how its mean flux density and strain change with field and stress."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyhpc.core.load import LoadStep
from polyhpc.physics import mixture
from polyhpc.physics.constants import energy_unit_J_m3
from polyhpc.solver.methods.domains import formulas
from polyhpc.solver.methods.domains.interface import Field
from polyhpc.solver.methods.domains.state import Applied, PerSlot, State, Unknowns

# The relative error of an entry on the diagonal.
_TOLERANCE = 1e-4
# A weak coupling, such as steel's d33, needs more for this relative error. So a column's tolerance
# may be cut, to this share at least.
_COUPLING_TOLERANCE, _LEAST_MARGIN = 1e-3, 0.03
# With pores, the factor by which CG reduces the residual between two updates of the multiplier.
_FORCING = 0.1
_EACH_COMPONENT = np.eye(9)


def tangent(state: State, changes: ArrayLike = _EACH_COMPONENT) -> tuple[PerSlot, PerSlot]:
    """T = ∂(B, strain) / ∂(H, stress) of a free sample, at the state's equilibrium.

    T is 9×9, symmetric and in SI. Its rows and columns run x, y, z, and then xx, yy, zz, yz, xz, xy
    with engineering shears. Only the `changes` D [n, 9] of (H, stress) are solved for, each from
    what the state knows of it. An entry's error is the product of those of two solves.

    Returns:
        D T Dᵀ as [slots, n, n], and [slots]: whether every solve converged.
    """
    problem, backend = state.problem, state.backend
    backend.sum_directions(state.mixtures, state.point, state.moments)
    steps = [LoadStep(tuple(1e-3 * one[:3]), tuple(1e-6 * one[3:])) for one in np.asarray(changes)]
    pairs = np.array([problem.pair(step, rows=9) for step in steps])
    in_medium = pairs / [1, 1, 1, *[problem.constants.two_mu] * 5, 3 * problem.constants.bulk]
    uniform = np.array([_work(one, pairs.T) for one in in_medium])
    # Each change is scaled to unit energy in the uniform medium.
    sizes = np.sqrt(uniform.diagonal())
    units = pairs[:, : problem.rows] / sizes[:, None]

    matrix, converged = np.zeros((backend.slots, *uniform.shape)), np.ones(backend.slots, bool)
    columns: list[Unknowns] = []
    means: list[Any] = []
    for j, unit in enumerate(units):
        columns.append(column := state.predicted(tuple(unit)))
        squares = [_work(unit, mean) ** 2 / (1 + matrix[:, i, i]) for i, mean in enumerate(means)]
        converged &= _solve(state, unit, column, np.max(squares or [np.inf], axis=0))
        state.finish(column)
        # The mean of the sources that the load calls for, corrected for the residual that is left.
        means.append(sum(_inner(state, one, one)[1] for one in (column.sources, state.residual)))
        for i, other in enumerate(units[: j + 1]):
            correction, _ = _inner(state, columns[i].sources, state.response)
            matrix[:, i, j] = matrix[:, j, i] = _work(other, means[j]) + correction
    unit_J_m3 = energy_unit_J_m3(problem.material)
    return unit_J_m3 * (uniform + np.outer(sizes, sizes) * matrix), converged


def _solve(state: State, change: Applied, column: Unknowns, coupling2: PerSlot) -> PerSlot:
    """Solve for a small change of the applied load. Returns whether each slot converged.

    `coupling2` is the largest square of its entry with an earlier column, over that one's own.
    """
    problem, every = state.problem, np.ones(state.backend.slots, bool)
    forcing = np.full(len(every), _FORCING if problem.has_multiplier else 0)
    state.begin(change, column)

    def diagonal() -> PerSlot:
        """The column's own entry. It falls towards the true one as the solve goes on."""
        _, mean = _inner(state, column.sources, column.sources)
        return 1 + _work(change, mean) + _inner(state, state.load, state.residual)[0]

    for count in range(problem.numerics.most_evaluations):
        mixtures = problem.mixtures(updates=max(column.first_updates, count))
        # Worked out afresh only when it must be, since that adds rounding.
        if mixtures != state.mixtures or not count:
            state.mixtures, inputs = mixtures, (*state.linearised, state.load, column.sources)
            state.run(formulas.tangent_residual, (), inputs, (state.residual,))
            state.add_multiplier(column)
        before = diagonal()
        margin = (_COUPLING_TOLERANCE / _TOLERANCE) ** 2 * coupling2 / before
        tolerances = np.stack([_TOLERANCE * margin.clip(_LEAST_MARGIN, 1) * before] * 2)
        solved = state.conjugate_gradients(column.sources, every, tolerances, forcing)
        settled = state.update_multiplier(column, problem.constants.two_mu**-0.5)
        # If the entry fell further, the tolerance was too wide for it.
        finished = settled & (diagonal() > before / 3)
        if (finished & (solved | (forcing == 0))).all():
            break
        forcing[settled] = 0
    column.first_updates = column.first_updates or len(column.changes)
    return solved & finished


def _inner(state: State, first: Field, second: Field) -> tuple[PerSlot, PerSlot]:
    """The mean product of two fields, and the mean of the first."""
    terms = state.run(formulas.inner, (), (first, second))
    return terms[0] + terms[1], terms[2:11]


def _work(load: Applied, sources: Any) -> Any:
    """Of a uniform load on uniform sources [9, ...]."""
    return sum(mixture.products(tuple(load), tuple(sources)))
