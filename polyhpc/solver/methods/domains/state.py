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
from polyhpc.solver.methods.domains import extrapolation, formulas
from polyhpc.solver.methods.domains.extrapolation import Sample
from polyhpc.solver.methods.domains.interface import DomainBackend, Field
from polyhpc.solver.methods.domains.problem import KEPT_EQUILIBRIA, UPDATES_AT_EACH

PerSlot = NDArray[Any]
Applied = NDArray[np.float64]
"""A uniform field and stress, as from `DomainProblem.pair`."""

MOST_ITERATIONS = 2000
# The preconditioner puts the largest magnetic eigenvalues at about this share of the elastic.
_MAGNETIC_TOP = 0.6
# CG's error is extrapolated from the last quarter of its iterations, or at least this many ...
_LEAST_WINDOW = 4
# ... once the residual's energy is within this factor of the tolerance.
_MOST_OVERSTATEMENT = 1e4
# The multiplier has settled when it changes by less than this share of itself ...
_MOST_MULTIPLIER_CHANGE = 0.05
# ... and its mean has less than this share left to go.
_MULTIPLIER_TOLERANCE = 2e-3
# From a near start, even a strong skeleton may need so many updates.
_USUAL_CONTINUED_UPDATES = 2
# The relative error of an equilibrium, which an extrapolation should not magnify.
_ERROR, _ERROR_WITH_MULTIPLIER = 3e-4, 5e-3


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

    def count_on(self) -> None:
        """After a solve that continued from another, add its updates to `first_updates`.

        A slight load needs few from zero, however weak the skeleton. Left at that, later solves
        would stop too soon. The count stops at the second penalty, since higher ones cost more.
        """
        counted = self.first_updates + len(self.changes) - _USUAL_CONTINUED_UPDATES
        self.first_updates = max(self.first_updates, min(counted, UPDATES_AT_EACH))


class State:
    """The cases of a back end's slots, at one step of a load or as yet at none."""

    def __init__(self, backend: DomainBackend) -> None:
        self.backend, self.problem = backend, backend.problem
        self.mixtures, rows = self.problem.mixtures(), self.problem.rows
        self.applied: Applied = np.zeros(rows)
        self.is_solved = False
        """Whether every slot is in equilibrium with that load."""
        self.unknowns = self.new_unknowns()
        self.known: list[tuple[Sample, Unknowns]] = []
        """The last few equilibria and columns of their tangents, from the oldest."""
        self.point, self.last_step, self.moments = map(backend.zeros, (8, 8, 25))
        """Each voxel's law is linearised about the exponent whose coefficients are its `point`."""
        self.load, self.residual, self.response = map(backend.zeros, [rows] * 3)
        self._along_sources, self._along_load = map(backend.zeros, [rows] * 2)
        self.eigenstate = self._along_sources
        """m and the eigenstrain, from the end of a Newton step until the next linear solve."""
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
        self.unknowns.first_updates, self.known = 0, [(Sample(self.applied), self.unknowns)]

    def predicted(self, change: tuple[float, ...] | None = None) -> Unknowns:
        """A start for the equilibrium at the applied load, or for its slope along this change.

        It joins the known solutions, where it may take the memory of the oldest of its kind.
        """
        wanted, (samples, solutions) = Sample(self.applied, change), zip(*self.known, strict=True)
        error = _ERROR_WITH_MULTIPLIER if self.problem.has_multiplier else _ERROR
        weights = extrapolation.weights(samples, wanted, self.problem.lengths(self.applied), error)
        terms = list(zip(weights.tolist(), solutions, strict=True))
        alike = [i for i, one in enumerate(samples) if one.change == change]
        if len(alike) < (1 if change else KEPT_EQUILIBRIA):
            found = self.new_unknowns()
        else:
            del self.known[alike[0]]
            weight, found = terms.pop(alike[0])
            self._shift(found, weight - 1, found)
        for weight, other in terms:
            if weight:
                self._shift(found, weight, other)
        found.first_updates = solutions[alike[-1]].first_updates if alike else 0
        self.known.append((wanted, found))
        return found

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

    def _shift(self, unknowns: Unknowns, factor: float, other: Unknowns) -> None:
        """Add a multiple of the other unknowns."""
        self.add(unknowns.sources, factor, other.sources)
        if unknowns.multiplier is not None:
            self.add(unknowns.multiplier, factor, other.multiplier)

    def begin(self, applied: Applied, unknowns: Unknowns) -> None:
        """Set the load to this applied pair, plus the response to the sources."""
        unknowns.changes.clear()
        self.backend.respond(unknowns.sources, self.load)
        self.run(formulas.add_uniform, applied, (self.load,), (self.load,))

    def finish(self, unknowns: Unknowns) -> None:
        """End a solve. Leaves the response to the residual.

        CG does not see errors of the sources that cause no field or stress. They would grow with
        each extrapolation until rounding spoilt the rest, so they are taken out here.
        """
        c, fields = self.problem.constants, (unknowns.sources, self.residual, self.response)
        if unknowns.multiplier is not None:
            self.backend.respond(self.residual, self.response)
        self.run(formulas.add_unseen, (1 / c.two_mu, 1 / (3 * c.bulk)), fields, fields[:2])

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
        self,
        sources: Field,
        active: PerSlot,
        tolerances: PerSlot,
        forcing: PerSlot,
        least_loss: PerSlot | float = 0.0,
    ) -> PerSlot:
        """Move the sources and the load until the linearised residual is small.

        `tolerances` [2, slots] bound the magnetic and the elastic energy of the error. A slot also
        stops when its residual has fallen by the factor `forcing`, if it has lost `least_loss` of
        energy. Returns which met the former.

        The residual's energy bounds the error's, but in a soft magnet it is larger by about the
        permeability. There the error is taken as the energy that is `_left_to_lose`.
        """
        along, going = (self._along_sources, self._along_load), active.copy()
        moved, pair = (sources, self.load, self.residual), (self.residual, self.response)
        before, least = np.full(len(active), np.inf), tolerances.min(axis=0)
        most_magnetic = _MOST_OVERSTATEMENT * tolerances[0]
        solved, lost, weight = ~active, [np.zeros(len(active))], self._magnetic_weight()
        for iteration in range(MOST_ITERATIONS):
            self.backend.respond(*pair)
            if not iteration:  # The weight leaves this part large, and with it the FFT's rounding.
                self.run(formulas.add_unseen_m, (), (sources, *pair), (sources, self.residual))
            magnetic, elastic = self.run(formulas.energies, (), pair)[:2]
            size, is_small = weight * magnetic + elastic, magnetic <= tolerances[0]
            if iteration >= 2 * _LEAST_WINDOW and not is_small.all():
                is_small |= (magnetic <= most_magnetic) & (_left_to_lose(lost) <= least)
            if not iteration:
                reduced = forcing**2 * size
                # If a solve left the pores' stress as it was, the multiplier would never settle.
                needed = size / 4 if self.problem.has_multiplier else size
            # A size or a curvature under zero is rounding.
            solved = np.where(going, (is_small & (elastic <= tolerances[1])) | (size <= 0), solved)
            going &= (~solved | (size > needed)) & ((size > reduced) | (lost[-1] < least_loss))
            if not going.any():
                break
            inputs, kept = (*self.linearised, *pair, *along), np.where(going, size / before, 0)
            outputs = *along, self.response  # Until the next pass, it holds the direction's effect.
            curvature = -self.run(formulas.next_direction, (kept, weight), inputs, outputs)[0]
            solved |= going & (curvature <= 0)
            going &= curvature > 0
            length = size / np.where(going, curvature, np.inf)
            self.run(formulas.advance, (length,), (*outputs, *moved), moved)
            before = np.where(going, size, np.inf)
            lost.append(lost[-1] + length * size)
        return solved

    def _magnetic_weight(self) -> PerSlot:
        """The preconditioner: 1 over the permeability of the medium that the residual is put in.

        In a soft magnet the magnetic eigenvalues lie close together, but far above the elastic
        ones. CG is several times quicker once the two ranges overlap.
        """
        two_mu = self.problem.constants.two_mu
        means = self.run(formulas.susceptibilities, (two_mu,), self.linearised)
        magnetic, elastic = 1 + means[:2] ** 0.25
        return np.minimum(_MAGNETIC_TOP * elastic / magnetic, 1)


def _left_to_lose(lost: list[PerSlot]) -> PerSlot:
    """The energy that CG has yet to lose, if its losses go on falling by the same ratio.

    `lost` holds the energy lost in all after each iteration.
    """
    window = max(_LEAST_WINDOW, len(lost) // 4)
    recent = lost[-1] - lost[-1 - window]
    fall = lost[-1 - window] - lost[-1 - 2 * window] - recent
    return recent * recent / np.maximum(fall, 1e-100)
