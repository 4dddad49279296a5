"""The slow change of the field that defines a label.

The descent chooses its own steps from saturation, without looking at the fields asked for. A field
between two steps is solved on the side, from the state before it. So a label does not depend on the
other fields in the list.

The methods here are generators. They yield None each time the minimiser has to run, so that the
cases of a batch can each be at their own step.

Every step is relaxed fully, on the case's own grid. At 64³, a tolerance ten times looser between
the fields asked for saves 9% of the evaluations, but with long steps some labels then end in
another minimum. Predicting each field on a grid half as fine saves at most 25%, loses on easy
structures, and would see shifts, odd grids and ranks each differently. Halving steps at 64³ takes
about three times the evaluations.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from polyhpc.solver.backends.interface import Backend
from polyhpc.solver.methods.relax.minimiser import Minimiser
from polyhpc.solver.physics.constants import reduced_field
from polyhpc.solver.physics.tilt import FEW_GRAINS, TILT_RADIANS, may_be_symmetric, tilt_factors

# The *miss* of a step is the root-mean-square angle, in radians, between the equilibrium and its
# prediction from the two states before. A step that misses by more is halved and taken again.
MOST_MISS = 0.03
# The descent begins at a field where m is this close to saturation.
MOST_MISS_FROM_SATURATION = 0.15
MOST_HALVINGS = 4
# Each halving can double the work. Larger grids get fewer, and from this size on they get none.
LARGE_GRID_VOXELS = 64**3
# Small beside the error of a prediction, so that it does not choose between two minima.
NUDGE_RADIANS = 0.003


class Equilibrium(NamedTuple):
    field_kA_m: float
    converged: bool = True
    """At this field, and at every step on the way to it."""
    torque: float = 0.0
    energies: tuple[float, ...] = ()
    """The means of `voxel.descent`'s terms."""


class Descent:
    """Takes the case in one slot of a back end through a list of fields."""

    def __init__(self, backend: Backend, minimiser: Minimiser, slot: int) -> None:
        self._backend, self._minimiser, self._slot = backend, minimiser, slot
        self._problem = problem = backend.problem
        self._anisotropy_kA_m = problem.anisotropy / reduced_field(1, problem.material)
        self._grains = backend.grains(slot)
        self._halvings = _halvings(problem.voxels, self._grains)
        self.evaluations = 0
        """Since the last field asked for."""

        # The back end's present state, and the two that it keeps.
        self._present = self._newer = Equilibrium(math.inf)
        self._older_kA_m = math.inf
        self._heading = -1  # +1 while the field rises
        self._length_kA_m = math.inf  # of the next step

    def visit(self, fields_kA_m: Sequence[float]) -> Iterator[Equilibrium | None]:
        """Yield each field's equilibrium in turn, at a moment when the slot holds it."""
        sign = -1 if fields_kA_m[0] < 0 else 1
        yield from self._leave_saturation(sign)
        previous = sign * math.inf
        for field in fields_kA_m:
            if self._heading * (field - previous) < 0:
                if self._problem.load.field_order == "given":
                    self._turn_round()
                else:  # all are negative, so this one comes earlier on the way from saturation
                    yield from self._leave_saturation(sign)
            while self._heading * (field - self._newer.field_kA_m) > 0 and self._newer.converged:
                yield from self._step()
            if field == self._newer.field_kA_m:
                self._backend.predict(self._slot, 0.0)
                self._present = self._newer
            else:
                if self._newer.converged:
                    self._backend.recall(self._slot)
                yield from self._settle(field)
            yield self._present
            self.evaluations, previous = 0, field

    def _leave_saturation(self, sign: int) -> Iterator[None]:
        """Keep saturation, as the state at an infinite field, and then the first equilibrium."""
        backend, slot = self._backend, self._slot
        self._heading, self._length_kA_m = -sign, math.inf
        self._newer = Equilibrium(sign * math.inf)
        rung = _rung(0.2 * self._anisotropy_kA_m)
        field = sign * rung * math.ceil(0.7 * self._anisotropy_kA_m / rung)
        while True:
            backend.saturate(slot, self._problem.saturated_m(field))
            backend.keep(slot)
            miss = yield from self._settle(field)
            if miss < MOST_MISS_FROM_SATURATION or not self._present.converged:
                break
            field *= 2
        self._accept()

    def _turn_round(self) -> None:
        """Begin a new leg of a loop from the slot's present state."""
        self._heading, self._length_kA_m = -self._heading, 0.0
        self._accept()
        self._older_kA_m = -self._heading * math.inf  # so that the first step predicts no change

    def _step(self) -> Iterator[None]:
        """Try one step, and choose the length of the next."""
        start = self._newer.field_kA_m
        # Shorter towards zero field, where minima lie closer together.
        scale = abs(start) + 0.05 * self._anisotropy_kA_m
        longest = _rung(self._problem.numerics.field_step * scale)
        shortest = longest / 2**self._halvings
        rung = self._heading * _rung(min(max(self._length_kA_m, shortest), longest))
        field = rung * (math.floor(start / rung) + 1) + 0.0  # never −0.0
        length = abs(field - start)

        # A very short step, as after a turn, shows the trend too poorly to follow it far.
        weight = min((field - start) / (start - self._older_kA_m), 2)
        self._backend.predict(self._slot, weight)
        miss = yield from self._settle(field, weight)
        if miss > MOST_MISS and length > shortest and self._present.converged:
            self._length_kA_m = length / 2
        else:
            self._accept()
            # A miss grows with the square of the step.
            self._length_kA_m = length * (2 if miss < MOST_MISS / 4 else 1)

    def _accept(self) -> None:
        self._backend.keep(self._slot)
        self._older_kA_m, self._newer = self._newer.field_kA_m, self._present

    def _settle(self, field_kA_m: float, weight: float = 0.0) -> Generator[None, None, float]:
        """Relax the slot's state at this field. Returns its miss of the prediction by `weight`."""
        yield from self._relax(field_kA_m, NUDGE_RADIANS, self._problem.load.field_direction)
        miss, mean_m = self._backend.compare(self._slot, weight)
        if self._present.converged and may_be_symmetric(self._grains, mean_m):
            for turn in (0, 1):
                yield from self._relax(field_kA_m, TILT_RADIANS, mean_m, turn, thorough=True)
            miss, _ = self._backend.compare(self._slot, weight)
        return miss

    def _relax(
        self,
        field_kA_m: float,
        tilt_radians: float,
        across: Sequence[float],
        turn: int = 0,
        thorough: bool = False,
    ) -> Iterator[None]:
        problem, minimiser, slot = self._problem, self._minimiser, self._slot
        applied = reduced_field(field_kA_m, problem.material)
        tilt = tilt_factors(problem, across, round(abs(field_kA_m)), turn, tilt_radians)
        self._backend.start_field(slot, applied, tilt)
        minimiser.restart(slot, applied, thorough)
        yield None
        self.evaluations += int(minimiser.evaluations[slot])
        self._present = Equilibrium(
            field_kA_m,
            self._newer.converged and bool(minimiser.converged[slot]),
            float(minimiser.torque[slot]),
            tuple(minimiser.energies[slot].tolist()),
        )


def _halvings(voxels: int, grains: int) -> int:
    """How often a step may be halved: once for each factor of four under a large grid's size."""
    if grains <= FEW_GRAINS:
        return MOST_HALVINGS  # one wrong turn would move the whole label
    return sum(voxels * 4**n < LARGE_GRID_VOXELS for n in range(MOST_HALVINGS))


def _rung(most_kA_m: float) -> float:
    """The longest of … 25, 50, 100, 200 … kA/m that fits.

    Steps end on multiples of these, so the round fields that people ask for need no extra solve.
    """
    return 100 * 2.0 ** math.floor(math.log2(most_kA_m / 100))
