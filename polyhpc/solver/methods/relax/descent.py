"""The slow change of the field that defines a label.

The descent chooses its own steps from saturation, without looking at the fields asked for. A field
between two steps is solved on the side, from the step before it. So a label does not depend on the
other fields in the list.

The methods here are generators. They yield None each time the minimiser has to run, and are sent
how it stands. So the cases of a batch can each be at their own step.

Every step is relaxed fully. A looser tolerance would overlook a soft mode, whose torque is small.
"""

import math
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeAlias

from polyhpc.physics.constants import reduced_field
from polyhpc.solver.methods.relax.interface import RelaxBackend
from polyhpc.solver.methods.relax.lbfgs import ENERGIES, LbfgsState
from polyhpc.solver.methods.relax.minimiser import Minimiser
from polyhpc.solver.micromagnetics.tilt import TILT_RADIANS, may_be_symmetric, tilt_factors

# The *miss* of a step is the root-mean-square angle, in radians, between the equilibrium and its
# prediction from the two states before. A step that misses by more is halved and taken again. So
# a field at which m jumps is passed only slightly, as by a slow descent.
MOST_MISS = 0.06
# The descent begins at a field where m is this close to saturation.
MOST_MISS_FROM_SATURATION = 0.15
MOST_HALVINGS = 4
# Small beside the error of a prediction, so that it does not choose between two minima.
NUDGE_RADIANS = 0.001

Minimising: TypeAlias = Generator[None, LbfgsState, Any]


class Equilibrium(NamedTuple):
    field_kA_m: float
    converged: bool
    """At this field, and at every step on the way to it."""
    evaluations: int
    """Since the last field asked for."""
    torque: float
    energies: tuple[float, ...]
    """The means of `voxel.descent`'s terms."""


class Descent:
    """Takes the case in one slot of a back end through a list of fields."""

    def __init__(self, backend: RelaxBackend, minimiser: Minimiser, slot: int) -> None:
        self._backend, self._minimiser, self._slot = backend, minimiser, slot
        self._problem = problem = backend.problem
        self._anisotropy_kA_m = problem.anisotropy / reduced_field(1, problem.material)
        self._grains = backend.grains(slot)
        self._evaluations = 0
        self._ended = LbfgsState()  # the minimisation that found the slot's present state

    def visit(
        self, fields_kA_m: Sequence[float]
    ) -> Generator[Equilibrium | None, LbfgsState, None]:
        """Yield each field's equilibrium in turn, at a moment when the slot holds it."""
        sign = -1 if fields_kA_m[0] < 0 else 1
        previous = self._saturate(sign)
        for field in fields_kA_m:
            if self._heading * (field - previous) < 0:
                if self._problem.load.field_order == "given":
                    self._on_course &= self._converged
                    self._begin_leg(previous, -self._heading, length_kA_m=0.0)
                else:  # all are negative, so this one comes earlier on the way from saturation
                    previous = self._saturate(sign)
            if field != previous:
                yield from self._approach(field)
                if field != self._newer_kA_m:
                    yield from self._settle(field)
            ended, converged = self._ended, self._on_course and self._converged
            yield Equilibrium(field, converged, self._evaluations, ended.torque, ended[ENERGIES])
            self._evaluations, previous = 0, field

    @property
    def _converged(self) -> bool:
        return self._ended.converged > 0

    def _saturate(self, sign: int) -> float:
        """Begin at saturation, as the state at an infinite field. Returns that field."""
        rung = _rung(0.2 * self._anisotropy_kA_m)
        self._first_kA_m = sign * rung * math.ceil(0.7 * self._anisotropy_kA_m / rung)
        self._on_course = True  # whether every step has converged
        self._backend.saturate(self._slot, self._problem.saturated_m(sign))
        self._begin_leg(sign * math.inf, -sign, length_kA_m=math.inf)
        return sign * math.inf

    def _begin_leg(self, field_kA_m: float, heading: int, length_kA_m: float) -> None:
        """Set out from the slot's present state. `heading` is +1 if the field is to rise."""
        self._backend.keep(self._slot)
        # The fields of the back end's two kept states. As yet they show no trend.
        self._newer_kA_m, self._older_kA_m = field_kA_m, -heading * math.inf
        self._heading, self._length_kA_m = heading, length_kA_m
        self._jump_by_kA_m = math.nan  # the end of a step that missed, while a jump seems to blame
        self._proved_kA_m = math.nan  # the end of a step that was tried, and was short enough

    def _approach(self, field_kA_m: float) -> Minimising:
        """Take every step that ends at this field or before it."""
        while self._heading * (field_kA_m - self._newer_kA_m) > 0 and self._on_course:
            end, most_miss = self._next_step()
            overshoots = self._heading * (end - field_kA_m) > 0
            if overshoots and (most_miss == math.inf or end == self._proved_kA_m):
                return
            miss = yield from self._settle(end, most_miss)
            if miss > most_miss:
                self._length_kA_m = abs(end - self._newer_kA_m) / 2
                self._first_kA_m, self._jump_by_kA_m = 2 * end, end
            elif overshoots:
                self._proved_kA_m = end
            else:
                self._accept(end, miss)

    def _accept(self, end_kA_m: float, miss: float) -> None:
        """Keep the slot's state as the end of a step, and choose the length of the next."""
        length = abs(end_kA_m - self._newer_kA_m)
        self._backend.keep(self._slot)
        self._older_kA_m, self._newer_kA_m = self._newer_kA_m, end_kA_m
        self._on_course = self._converged
        if jumped := miss > MOST_MISS:  # A jump is no trend to follow.
            self._older_kA_m = -self._heading * math.inf
        # A miss grows with the square of the step. So if half of a step that missed is this
        # straight, a jump lies in the other half, and that is halved without being tried.
        if not (straight := miss < MOST_MISS / 4):
            self._jump_by_kA_m = math.nan
        if (to_jump := self._heading * (self._jump_by_kA_m - end_kA_m)) > 0:
            self._length_kA_m = to_jump / 2
        else:
            self._length_kA_m = length * (2 if jumped or straight else 1)

    def _next_step(self) -> tuple[float, float]:
        """The field at which it ends, and the miss past which it is to be shortened."""
        start = self._newer_kA_m
        if math.isinf(start):
            return self._first_kA_m, MOST_MISS_FROM_SATURATION
        # Shorter towards zero field, where minima lie closer together.
        scale = abs(start) + 0.05 * self._anisotropy_kA_m
        longest = _rung(self._problem.numerics.field_step * scale)
        shortest = longest / 2**MOST_HALVINGS
        rung = self._heading * _rung(min(max(self._length_kA_m, shortest), longest))
        end = rung * (math.floor(start / rung) + 1) + 0.0  # never −0.0
        return end, MOST_MISS if abs(end - start) > shortest else math.inf

    def _settle(self, field_kA_m: float, most_miss: float = math.inf) -> Minimising:
        """Predict the state at this field, and relax it until `most_miss`. Returns the miss."""
        weight = 0.0
        if math.isfinite(self._older_kA_m):
            # A very short step, as after a turn, shows the trend too poorly to follow it far.
            weight = min((field_kA_m - self._newer_kA_m) / (self._newer_kA_m - self._older_kA_m), 2)
        self._backend.predict(self._slot, weight)
        self._start(field_kA_m, NUDGE_RADIANS, self._problem.load.field_direction)
        miss, mean_m = yield from self._relax(weight, most_miss)
        if self._converged and may_be_symmetric(self._grains, mean_m):
            # It may rest on a saddle. Two tilts at right angles cannot both miss the way down.
            for turn in (0, 1):
                if miss <= most_miss:
                    self._start(field_kA_m, TILT_RADIANS, mean_m, turn, thorough=True)
                    miss, _ = yield from self._relax(weight, most_miss)
        return miss

    def _relax(self, weight: float, most_miss: float) -> Minimising:
        """Minimise until it ends or misses by too much. Returns `RelaxBackend.compare`."""
        while True:
            self._ended = yield None
            if self._ended.finished or most_miss < math.inf:
                miss, mean_m = self._backend.compare(self._slot, weight)
                if self._ended.finished or miss > most_miss:
                    self._evaluations += int(self._ended.evaluations)
                    return miss, mean_m

    def _start(
        self,
        field_kA_m: float,
        tilt_radians: float,
        across: Sequence[float],
        turn: int = 0,
        thorough: bool = False,
    ) -> None:
        problem, slot = self._problem, self._slot
        applied = reduced_field(field_kA_m, problem.material)
        tilt = tilt_factors(problem, across, round(abs(field_kA_m)), turn, tilt_radians)
        self._backend.start_field(slot, applied, tilt)
        self._minimiser.restart(slot, applied, thorough)


def _rung(most_kA_m: float) -> float:
    """The longest of … 25, 50, 100, 200 … kA/m that fits.

    Steps end on multiples of these, so the round fields that people ask for need no extra solve.
    """
    return 100 * 2.0 ** math.floor(math.log2(most_kA_m / 100))
