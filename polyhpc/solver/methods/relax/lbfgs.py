"""One iteration's decisions in preconditioned L-BFGS, with a safeguard that the energy falls.

It remembers one pair of a step and a change in gradient. Where the energy is nearly quadratic, each
new pair is first made conjugate to the one before, so that it converges like conjugate gradients
with no line search. That takes about 7% fewer evaluations than two plain pairs.
Where the energy is flat or curves downwards, as at a jump, the pair is damped. So m gathers speed
along the valley, where a full step would leave it and have to be taken back.

The decisions use only products of steps and gradients, so an iteration reads the history twice.
Every one is a `where`, and a flag is 0 or 1. So the same code serves one case's numbers and a GPU's
tensors, which have a number for each slot.
The notation is that of `RelaxBackend`, with yᵢ = gᵢ − gᵢ₊₁.
"""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

Number = Any
Where = Callable[[Any, Number, Number], Number]

# The newest point, and the two that make the remembered step. The back ends name each of them.
POINTS: Final = 3
# No step turns m at any voxel by more, so that none leaps from one minimum's basin into another's.
LONGEST_TURN_RADIANS = 0.2
# The preconditioner is exact for short waves, so steps scaled by two or more would make them grow.
_LARGEST_FITTED_SCALE = 1.6
# Two pairs are left as they are if their curvature is this far from symmetric, or this parallel.
_MOST_ASYMMETRY, _MOST_PARALLEL = 0.3, 0.995
# A step repeats at most this many of the last one: where the energy is nearly quadratic, and not.
_MOST_GROWTH, _MOST_WARY_GROWTH = 3.0, 1.3


class Found(NamedTuple):
    """What `RelaxBackend.iterate` finds at a new point."""

    s0_g1: Number
    anisotropy: Number
    applied: Number
    magnetic: Number
    elastic: Number
    preload: Number
    torque: Number
    """The largest |g₀|."""
    s0_g0: Number
    s1_g0: Number
    z0_g0: Number
    u0_g0: Number
    u1_g0: Number


class Limits(NamedTuple):
    """When a slot's minimisation ends."""

    torque: Number = 0.0
    slope: Number = 0.0
    """Of the last step."""
    evaluations: Number = 0.0
    rounding: Number = 0.0
    """Of the energy, as a share of it."""


class LbfgsState(NamedTuple):
    """All that a slot's minimisation remembers. It starts from the defaults."""

    less_s1: Number = 0.0
    less_u1: Number = 0.0
    along_s: Number = 0.0
    along_u: Number = 0.0
    along_z: Number = 0.0
    """The next step, as `RelaxBackend.iterate` takes it."""

    anisotropy: Number = 0.0
    applied: Number = 0.0
    magnetic: Number = 0.0
    elastic: Number = 0.0
    preload: Number = 0.0
    """The terms of the energy."""
    torque: Number = 0.0
    evaluations: Number = 0.0
    converged: Number = 0.0
    finished: Number = 0.0
    """Once it has, the numbers above stay as they are."""

    steps: Number = 0.0
    """Since the history was last dropped."""
    scale: Number = 1.0
    """Of the preconditioner: L-BFGS' γ."""
    first_scale: Number = 1.0
    """The same, for a step with no history."""
    rise: Number = 0.0
    """Of the energy, above the last accepted point."""
    rejections: Number = 0.0

    s0_y1: Number = 0.0
    s1_y1: Number = 0.0
    u1_y1: Number = 0.0
    s1_g1: Number = 0.0
    u1_g1: Number = 0.0
    z1_g1: Number = 0.0
    """Products of the remembered pair, numbered as at the next point."""


STEP, ENERGIES, _RECORD = slice(0, 5), slice(5, 10), slice(5, 13)
_FOUND_ENERGIES = slice(1, 6)


def next_state(where: Where, limits: Limits, old: LbfgsState, new: Found) -> tuple[Number, ...]:
    """Judge the point that the last step reached, and choose the next. Returns a `LbfgsState`."""
    slope, moved = new.s0_g1, old.steps > 0

    # A change lost in rounding is taken from the slopes at the step's two ends instead.
    energies = new[_FOUND_ENERGIES]
    change = sum([now - before for now, before in zip(energies, old[ENERGIES], strict=True)])
    noise = limits.rounding * (1 + sum([abs(term) for term in energies]))
    change = where(abs(change) > noise, change, (slope + new.s0_g0) / 2)
    rise = where(moved, old.rise + change, 0.0)
    rejected = rise > 0
    rejections = where(rejected, old.rejections + 1, 0.0)

    as_planned = rejections + old.rejections == 0
    onward, scale, is_undamped, products = _quasi_newton(where, old, new, as_planned)

    # A small torque alone may be a saddle, a shelf, or a minimum above the last accepted point.
    in_a_hollow = moved & is_undamped & (rise < limits.slope)
    at_rest = in_a_hollow & (abs(slope) < limits.slope) & (new.torque < limits.torque)
    done, spent = old.finished > 0, old.evaluations + 1 >= limits.evaluations
    finished = done | at_rest | spent | (new.torque != new.torque)  # NaN: it blew up
    record = *energies, new.torque, old.evaluations + 1, where(at_rest, 1.0, 0.0)

    # After one rise, go back to the least of a parabola. After two, go back to the accepted
    # point, and start afresh with a shorter step.
    give_up = rejections > 1
    kept = _clip(where, -slope / (2 * abs(change - slope) + 1e-300), 0.1, 0.5)
    back = where(give_up, -1.0, 0.0), 0.0, where(give_up, -1.0, kept - 1), 0.0, 0.0
    step = [where(rejected, b, a) for a, b in zip(onward, back, strict=True)]
    return (
        *[where(finished, 0.0, weight) for weight in step],
        *[where(done, b, a) for a, b in zip(record, old[_RECORD], strict=True)],
        finished,
        where(give_up, 0.0, old.steps + 1),
        scale,
        where(give_up, old.first_scale / 4, _clip(where, 1.1 * old.first_scale, 0, 1)),
        where(rejected, rise, 0.0),
        rejections,
        *products,
    )


def _quasi_newton(where: Where, old: LbfgsState, new: Found, as_planned: Any) -> tuple[Any, ...]:
    """The step −Hg, its γ, whether it needed no damping, and the products to remember.

    `as_planned` is false around a retreat.
    """
    s0_y0, u0_y0 = new.s0_g0 - new.s0_g1, new.u0_g0 - (new.z0_g0 - new.u0_g0 - old.z1_g1)
    moved = old.steps > 0
    curves_up = moved & (s0_y0 > 0)
    fitted = curves_up & (u0_y0 > 0)
    best = _clip(where, _ratio(where, fitted, s0_y0, u0_y0), 0, _LARGEST_FITTED_SCALE)
    scale = where(moved, where(fitted, best, old.scale), old.first_scale)

    # In a quadratic the first two are equal.
    s0_y1, s1_y0, both = old.s0_y1, new.s1_g0 - old.s1_g1, s0_y0 * old.s1_y1
    is_quadratic = (s1_y0 - s0_y1) ** 2 < _MOST_ASYMMETRY**2 * both
    conjugate = as_planned & curves_up & is_quadratic & (s0_y1 * s1_y0 < _MOST_PARALLEL * both)
    less_s1, less_u1 = (_ratio(where, conjugate, each, old.s1_y1) for each in (s0_y1, s1_y0))
    s_y = where(moved, s0_y0 - less_s1 * s1_y0, 0.0)
    u_y = u0_y0 - less_u1 * (2 * (new.u1_g0 - old.u1_g1) - less_u1 * old.u1_y1)
    s_g, u_g = new.s0_g0 - less_s1 * new.s1_g0, new.u0_g0 - less_u1 * new.u1_g0

    # `along_s` is a / curvature + b / curvature². The least curvature keeps it within the growth.
    growth = where(conjugate | (old.steps < 2), _MOST_GROWTH, _MOST_WARY_GROWTH)
    a, b = scale * u_g - s_g, -scale * s_g * u_y
    least = (abs(a) + (a * a + 4 * growth * abs(b)) ** 0.5) / (2 * growth)
    curvature = where(s_y > least, s_y, least)
    inverse = _ratio(where, moved & (curvature > 0), 1.0, curvature)
    along_s, along_u = (a + b * inverse) * inverse, scale * s_g * inverse
    step_y = along_s * s_y + along_u * u_y - scale * u_g
    step = less_s1, less_u1, along_s, along_u, -scale
    return step, scale, s_y >= least, (step_y, s_y, u_y, s_g, u_g, new.z0_g0)


def _ratio(where: Where, wanted: Any, above: Number, below: Number) -> Number:
    return where(wanted, above / where(wanted, below, 1.0), 0.0)


def _clip(where: Where, value: Number, least: float, most: float) -> Number:
    return where(value < least, least, where(value > most, most, value))
