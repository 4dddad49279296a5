"""Newton's method, which brings a state to equilibrium under one step of a load.

Each voxel is linearised about a point of its own, which follows its load within a trust region. So
a few voxels that are switching do not slow the rest. The problem is strictly convex, so the start
decides only the cost. It is extrapolated from the last equilibria and tangent, if they are near.
Otherwise it is zero, and the first steps are taken at a larger Ω, where the problem is nearly
linear and the sums over directions are short.
"""

import numpy as np

from polyhpc.core.load import LoadStep
from polyhpc.core.quantities import Result
from polyhpc.physics import mixture
from polyhpc.physics.constants import von_mises
from polyhpc.physics.observables import mean_values
from polyhpc.solver.methods.domains import formulas
from polyhpc.solver.methods.domains.problem import DomainProblem
from polyhpc.solver.methods.domains.state import Applied, PerSlot, State

# While Newton's method is far off, conjugate gradients cut the residual only by this factor ...
_FORCING = 0.1
# ... or by this one, if the trust regions cut the last step short.
_TIGHT_FORCING = 0.03
# At the end, the error's energy is under the square of this times that of the state.
_TOLERANCE = 3e-4
# Energies under these are rounding: in μ0 Ms², and as a share of the largest elastic one.
_LEAST_MAGNETIC, _LEAST_ELASTIC = 1e-9, 1e-3
# The mean error of m and of a⊗a that comes from linearising, as `formulas.move_point` estimates it.
_MOST_ERROR = 3e-4
# Under this error, steps are solved in full, or a soft magnet and the multiplier would not settle.
_NEARLY_THERE = 0.02
# The mean share of the way to its load that a linearisation point may have left to go.
_MOST_LEFT = 5e-4
# Ω is lowered once that share and that error are under these.
_CLOSE_LEFT, _CLOSE_ERROR = 0.2, 0.25
# After this many Newton steps at one Ω, the trust regions shrink, so that no voxel can oscillate.
_UNDAMPED_STEPS = 10
# The last equilibrium is near if the field, and the stress, change the exponent by less than this
# number plus a share of it. From further away, a start from zero is quicker.
_NEAR_EXPONENT, _NEAR_SHARE_BY_TANGENT, _NEAR_SHARE_BY_SECANT = 3.0, 0.45, 0.25
# A solve from there ends just inside its tolerances, not far inside, so they are cut to this share.
_CONTINUED_TOLERANCES = 1 / 3
# It is given up after this many Newton steps.
_MOST_CONTINUED_STEPS = 20


def equilibrate(state: State, step: LoadStep) -> list[Result]:
    """Bring the state to equilibrium under this step, and return each slot's result."""
    problem, before, spent = state.problem, state.applied, 0
    state.applied, most_steps = problem.pair(step), problem.numerics.most_evaluations
    if state.is_solved and _is_near(state, before, state.applied):
        state.unknowns = state.predicted()
        limit = min(most_steps, _MOST_CONTINUED_STEPS + state.unknowns.first_updates)
        results = _newton(state, step, [1.0], limit, _CONTINUED_TOLERANCES)
        if all(result.converged for result in results):
            state.unknowns.count_on()
            return results
        spent = max(result.evaluations for result in results)
    state.reset()
    results = _newton(state, step, problem.smoothing_factors(step), most_steps, spent=spent)
    state.unknowns.first_updates = len(state.unknowns.changes)
    state.is_solved = all(result.converged for result in results)
    return results


def _is_near(state: State, before: Applied, after: Applied) -> bool:
    if before[:3].any() and not after[:3].any():
        return False  # From zero, m stays exactly zero.
    problem, is_field = state.problem, np.arange(len(after)) < 3
    has_tangent = any(one.change for one, _ in state.known)
    share = _NEAR_SHARE_BY_TANGENT if has_tangent else _NEAR_SHARE_BY_SECANT
    for part in (is_field, ~is_field):
        old, new, change = (problem.exponent(part * one) for one in (before, after, after - before))
        if change > _NEAR_EXPONENT + share * max(old, new):
            return False
    return True


def _newton(
    state: State,
    step: LoadStep,
    factors: list[float],
    most_steps: int,
    margin: float = 1.0,
    spent: int = 0,
) -> list[Result]:
    """Each slot's result, from the Newton step at which it converges or gives up.

    `factors` are the multiples of Ω to go through, and `margin` scales the tolerances.
    `spent` Newton steps were taken before.
    """
    backend, problem, unknowns = state.backend, state.problem, state.unknowns
    applied, points = problem.pair(step), (state.point, state.last_step)
    local, results = (*state.linearised, state.point, state.load), {}
    state.begin(applied, unknowns)
    state.mixtures = problem.mixtures(factors[0])
    state.run(formulas.start, (), (backend.orientation, state.load), points)
    active, steps_at_this_factor = np.ones(backend.slots, bool), 0
    left, error = np.zeros(backend.slots), np.ones(backend.slots)
    # A step's error is about the energy that it loses, over Ω. One that loses less than this may be
    # the last, so it is solved in full.
    last_loss = _MOST_ERROR / max(c.inverse_smoothing for c in problem.mixtures())

    for count in range(most_steps):
        state.mixtures = problem.mixtures(factors[0], max(unknowns.first_updates, count))
        resolved = backend.sum_directions(state.mixtures, state.point, state.moments)
        wanted = state.run(formulas.residual, (), (*local, unknowns.sources), (state.residual,))
        multiplier, is_last_factor = state.add_multiplier(unknowns), len(factors) == 1
        forcing = np.where(left < _CLOSE_LEFT, _FORCING, _TIGHT_FORCING)
        forcing[(is_last_factor and steps_at_this_factor > 0) & (error < _NEARLY_THERE)] = 0
        tolerances = margin * _tolerances(problem, applied, wanted)
        limits = tolerances, forcing, is_last_factor * last_loss
        solved = state.conjugate_gradients(unknowns.sources, active, *limits)
        means = state.run(formulas.eigenstate, (), local, (state.eigenstate,))
        means[8:14] += multiplier
        settled = state.update_multiplier(unknowns, problem.strain)

        trust = max(0.9 ** max(steps_at_this_factor - _UNDAMPED_STEPS, 0), 0.4)
        inputs = *local, state.last_step
        left, error = state.run(formulas.move_point, (trust,), inputs, points)[:2]
        steps_at_this_factor += 1
        is_far = (left > _CLOSE_LEFT) | (error > _CLOSE_ERROR)
        if not is_last_factor and not (active & is_far).any():
            state.add(state.point, factors.pop(0) / factors[0] - 1, state.point)
            steps_at_this_factor = 0

        converged = is_last_factor & solved & settled & resolved
        converged &= (left < _MOST_LEFT) & (error < margin * _MOST_ERROR)
        ending = active & (converged | ~np.isfinite(error) | (count == most_steps - 1))
        for slot in np.flatnonzero(ending).tolist():
            m, eigenstrain, excess = np.split(means[:14, slot], [3, 8])
            found = step.stress_mpa, m, eigenstrain, np.append(eigenstrain, 0) + excess
            values = mean_values(problem.material, problem.load, problem.constants, *found) | {
                "converged": bool(converged[slot]),
                "evaluations": spent + count + 1,
                "residual": float(left[slot] + error[slot]),
            }
            results[slot] = Result(values, backend.grain_means(state.eigenstate, 3, slot))
        active &= ~ending
        if not active.any():
            break
    state.finish(unknowns)
    return [results[slot] for slot in range(backend.slots)]


def _tolerances(problem: DomainProblem, applied: Applied, sources: PerSlot) -> PerSlot:
    """[2, slots]: on the error's magnetic and elastic energy, from the means of the sources."""
    two_mu, means = problem.constants.two_mu, tuple(sources[:8])
    m2, strain2 = mixture.products(means, means)
    least = von_mises(applied[3:]) ** 2 / two_mu + _LEAST_ELASTIC * two_mu * problem.strain**2
    magnetic = np.linalg.norm(applied[:3]) * np.sqrt(m2) + _LEAST_MAGNETIC
    return _TOLERANCE**2 * np.stack([magnetic, two_mu * strain2 + least + 1e-20])
