"""The domain model's unknowns on a back end, and the linear solve that improves them.

The *sources* are m and the equivalent eigenstrain. The *load* is the field and the stress: the
applied ones, plus the response to the sources. Equilibrium is where the load calls for the sources
that cause it. Each array of numbers here has a last axis of slots.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyhpc.physics import mixture
from polyhpc.solver.methods.domains import formulas
from polyhpc.solver.methods.domains.interface import DomainBackend, Field

PerSlot = NDArray[Any]
Applied = NDArray[np.float64]
"""A uniform field and stress, as from `DomainProblem.pair`."""

MOST_ITERATIONS = 2000
# CG's error is extrapolated from the last quarter of its iterations, or at least this many ...
_LEAST_WINDOW = 4
# ... once the residual's energy is within this factor of the tolerance.
_MOST_OVERSTATEMENT = 1e4
# The multiplier has settled when it changes by less than this share of itself ...
_MOST_MULTIPLIER_CHANGE = 0.05
# ... and its mean has less than this share left to go.
_MULTIPLIER_TOLERANCE = 2e-3


@dataclass
class Unknowns:
    """Of an equilibrium, or of the linear response to a small change of the applied load."""

    sources: Field
    multiplier: Field | None
    """With pores or a very soft solid: their strain from the last solve. See `DomainProblem`."""
    first_updates: int = 0
    """How many updates that took from zero. A solve that continues from here counts on from it."""
    changes: list[PerSlot] = field(default_factory=list)
    """Of the multiplier's mean, at each update of the present solve."""


class State:
    """The cases of a back end's slots, at one step of a load or as yet at none."""

    def __init__(self, backend: DomainBackend) -> None:
        self.backend, self.problem = backend, backend.problem
        self.mixtures, rows = self.problem.mixtures(), self.problem.rows
        self.applied: Applied | None = None
        """The load with which every slot is in equilibrium, if there is one."""
        self.unknowns = self.new_unknowns()
        self.columns: dict[tuple[float, ...], Unknowns] = {}
        """The last tangent's solution for each change of the applied load."""
        self.secant: tuple[Applied, Unknowns] | None = None
        """The last change of the applied load, and the change of the unknowns that it made."""
        self.point, self.last_step, self.moments = map(backend.zeros, (8, 8, 25))
        """Each voxel's law is linearised about the exponent whose coefficients are its `point`."""
        self.load, self.residual, self.response = map(backend.zeros, [rows] * 3)
        self._along_sources, self._along_load = map(backend.zeros, [rows] * 2)
        self.linearised = backend.orientation, self.moments

    def new_unknowns(self) -> Unknowns:
        zeros, rows = self.backend.zeros, self.problem.rows
        return Unknowns(zeros(rows), zeros(rows) if self.problem.has_multiplier else None)

    def reset(self) -> None:
        """Forget every earlier solution."""
        for one in (self.unknowns.sources, self._along_sources, self._along_load):
            self.backend.clear(one)
        if self.unknowns.multiplier is not None:
            self.backend.clear(self.unknowns.multiplier)
        self.unknowns.first_updates, self.columns, self.secant = 0, {}, None

    def run(
        self,
        formula: Callable[..., Any],
        numbers: ArrayLike,
        inputs: tuple[Field, ...],
        outputs: tuple[Field, ...] = (),
    ) -> PerSlot:
        return self.backend.run(formula, self.mixtures, numbers, inputs, outputs)

    def add(self, field: Field, factor: float, other: Field) -> PerSlot:
        """Add a multiple of the other field, and return that one's mean."""
        return self.run(formulas.add, (factor,), (field, other), (field,))

    def shift(self, unknowns: Unknowns, factor: float, other: Unknowns) -> None:
        """Add a multiple of the other unknowns."""
        self.add(unknowns.sources, factor, other.sources)
        if unknowns.multiplier is not None:
            self.add(unknowns.multiplier, factor, other.multiplier)

    def begin(self, applied: Applied, unknowns: Unknowns) -> None:
        """Set the load to this applied pair, plus the response to the sources."""
        unknowns.changes.clear()
        self.backend.respond(unknowns.sources, self.load)
        self.run(formulas.add_uniform, applied, (self.load,), (self.load,))

    def add_multiplier(self, unknowns: Unknowns) -> PerSlot | float:
        """Add the multiplier to the residual. Returns the mean of that tensor."""
        if unknowns.multiplier is None:
            return 0.0
        return self.add(self.residual, 1, unknowns.multiplier)[3:9]

    def update_multiplier(self, unknowns: Unknowns, usual_strain: float) -> PerSlot:
        """Update it and the residual. Returns whether it has settled in each slot.

        Loose bits of solid go on moving for long, but hardly change the mean. What is left of that
        change falls off no more slowly than 1/n after n updates. So it is at most n times the last
        one, and at most the change over the later half of them, in which CG's errors cancel.
        A strain far under the `usual_strain` of the load need not settle, and is mostly rounding.
        """
        if unknowns.multiplier is None:
            return np.ones(self.backend.slots, bool)
        changed, changes = (unknowns.multiplier, self.residual), unknowns.changes
        inputs = self.backend.orientation, self.load, *changed
        *mean, change2, size2 = self.run(formulas.update_multiplier, (), inputs, changed)[:11]
        scale2 = size2 + (0.1 * usual_strain) ** 2
        changes.append(np.array(mean))
        updates, later = unknowns.first_updates + len(changes), changes[len(changes) // 2 :]
        bounds = updates * changes[-1], updates / len(changes) * np.sum(later, axis=0)
        left2 = np.minimum(*(mixture.products(tuple(one), tuple(one))[1] for one in bounds))
        is_slow = change2 <= _MOST_MULTIPLIER_CHANGE**2 * scale2
        return is_slow & (left2 <= _MULTIPLIER_TOLERANCE**2 * scale2)

    def conjugate_gradients(
        self, sources: Field, active: PerSlot, tolerances: PerSlot, forcing: PerSlot
    ) -> PerSlot:
        """Move the sources and the load until the linearised residual is small.

        `tolerances` [2, slots] bound the magnetic and the elastic energy of the error. A slot also
        stops when its residual has fallen by the factor `forcing`. Returns which met the former.

        The residual's energy bounds the error's, but in a soft magnet it is larger by about the
        permeability. There the error is taken as the energy that is `_left_to_lose`.
        """
        along, going = (self._along_sources, self._along_load), active.copy()
        moved, pair = (sources, self.load, self.residual), (self.residual, self.response)
        before, least = np.full(len(active), np.inf), tolerances.min(axis=0)
        most_magnetic = _MOST_OVERSTATEMENT * tolerances[0]
        solved, lost = ~active, [np.zeros(len(active))]
        for iteration in range(MOST_ITERATIONS):
            self.backend.respond(*pair)
            magnetic, elastic = -self.run(formulas.inner, (), pair)[:2]
            size, is_small = magnetic + elastic, magnetic <= tolerances[0]
            if iteration >= 2 * _LEAST_WINDOW and not is_small.all():
                is_small |= (magnetic <= most_magnetic) & (_left_to_lose(lost) <= least)
            if not iteration:
                reduced = forcing**2 * size
                # If a solve left the pores' stress as it was, the multiplier would never settle.
                needed = size / 4 if self.problem.has_multiplier else size
            # A size or a curvature under zero is rounding.
            solved = np.where(going, (is_small & (elastic <= tolerances[1])) | (size <= 0), solved)
            going &= (~solved | (size > needed)) & (size > reduced)
            if not going.any():
                break
            inputs, kept = (*self.linearised, *pair, *along), np.where(going, size / before, 0)
            outputs = *along, self.response  # Until the next pass, it holds the direction's effect.
            curvature = -self.run(formulas.next_direction, (kept,), inputs, outputs)[0]
            solved |= going & (curvature <= 0)
            going &= curvature > 0
            length = size / np.where(going, curvature, np.inf)
            self.run(formulas.advance, (length,), (*outputs, *moved), moved)
            before = np.where(going, size, np.inf)
            lost.append(lost[-1] + length * size)
        return solved


def _left_to_lose(lost: list[PerSlot]) -> PerSlot:
    """The energy that CG has yet to lose, if its losses go on falling by the same ratio.

    `lost` holds the energy lost in all after each iteration.
    """
    window = max(_LEAST_WINDOW, len(lost) // 4)
    recent = lost[-1] - lost[-1 - window]
    fall = lost[-1 - window] - lost[-1 - 2 * window] - recent
    return recent * recent / np.maximum(fall, 1e-100)
