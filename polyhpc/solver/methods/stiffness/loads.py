"""Six mean strains, each relaxed by conjugate gradients on the elastic energy.

The unknown is a compatible strain, and the uniform medium's Green operator preconditions it. A pore
is then simply a voxel with no stiffness. Each constant is the work of one load's stress on
another's strain, so its error is the product of the errors of two solves.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyhpc.core.material import Moduli
from polyhpc.core.quantities import STIFFNESS_COMPONENTS, Result
from polyhpc.physics.constants import Constants, in_medium, stiffest_medium
from polyhpc.physics.differences import corner_axes
from polyhpc.solver.backends import lanes, spectral
from polyhpc.solver.backends.blocks import Blocks, draining, filling
from polyhpc.solver.backends.convolution import Convolution
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.backends.jit import inline_formulas
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.composite import carried_axes
from polyhpc.solver.methods.stiffness import formulas

inline_formulas(formulas)

# A load has converged when the energy that it has left to lose is under this share of its energy.
TOLERANCE = 1e-4
# With pores that has no bound. It is estimated from this many steps, once it may be so near.
_RECENT = 4
_NEAR = 1e-2
_ROUNDING = 1e-7
# A unit strain xx, yy or zz, or a unit engineering shear yz, xz or xy, as in `formulas`.
UNIT_STRAINS = (
    (2 / 3, -1 / 3, 0, 0, 0, 1 / 3),
    (-1 / 3, 2 / 3, 0, 0, 0, 1 / 3),
    (-1 / 3, -1 / 3, 0, 0, 0, 1 / 3),
    (0, 0, 1 / 2, 0, 0, 0),
    (0, 0, 0, 1 / 2, 0, 0),
    (0, 0, 0, 0, 1 / 2, 0),
)


def effective_stiffness(grains: Grains) -> Result:
    """The one result of a case, on every rank."""
    began = time.perf_counter()
    grains.of_case(lambda case: carried_axes(case, range(3)))
    box, strains, by_place = ElasticBox(Blocks(grains)), [], {}
    evaluations, errors = 0, []
    for column, mean_strain in enumerate(UNIT_STRAINS, 1):
        strain, iterations, error = box.relaxed(mean_strain)
        strains.append(strain)
        evaluations += iterations
        errors.append(error)
        for row, work_gpa in enumerate(box.works_gpa(strain, strains), 1):
            by_place[f"{row}{column}"] = work_gpa
    return Result(
        {
            "field_kA_m": 0.0,
            "stiffness_gpa": {place: by_place[place] for place in STIFFNESS_COMPONENTS},
            "converged": all(error <= TOLERANCE for error in errors),
            "residual": max(errors),
            "evaluations": evaluations,
            "seconds": time.perf_counter() - began,
        }
    )


class ElasticBox:
    """A structure that is strained at fixed magnetisation."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, conditions = blocks, blocks.outline.conditions
        moduli = conditions.materials.moduli_gpa()
        medium = stiffest_medium(moduli)
        self._unit_gpa, self._most_iterations = medium.shear, conditions.numerics.max_evaluations
        # No eigenvalue of the preconditioned stiffness is lower. A pore's is lost in rounding.
        relative = np.divide(moduli, medium)
        self._softest = max(relative.min(), _ROUNDING)
        self._softest_solid, self._bulk = relative[relative > 0].min(), medium.bulk / medium.shear
        reduced = np.divide(moduli, self._unit_gpa).tolist()
        self._moduli = lanes.named(blocks.by_material(reduced), Moduli)
        unused = Constants(*[0.0] * len(Constants._fields))
        self._medium = Constants(*np.array(in_medium(unused._replace(third=1 / 3), medium), "f4"))
        axes = corner_axes(blocks.outline)
        self._convolution = Convolution(axes, 6, np.dtype(np.float32), blocks.ranks)
        self._stress, self._relief, self._along, self._effect = (blocks.zeros(6) for _ in range(4))

    def relaxed(self, mean_strain: Sequence[float]) -> tuple[Array, int, float]:
        """The strain of least energy with this mean, its iterations, and its error in energy."""
        strain, orientation = self._blocks.zeros(6), self._blocks.orientation
        self._run(formulas.add_uniform, mean_strain, (strain,), (strain,))
        energy = self._run(formulas.stress_of, (), (orientation, strain), (self._stress,))
        direction, moved = (self._along, self._effect), (strain, self._stress)
        before = error = np.inf
        losses: list[float] = []
        while error > TOLERANCE and len(losses) < self._most_iterations:
            self._relieve()
            # Equal to the stress's work on the relief, which would be lost in rounding sooner.
            size = self._run(formulas.uniform_energy, (self._bulk,), (self._relief,), ())
            if (bound := size / self._softest / abs(energy)) <= TOLERANCE:
                return strain, len(losses) + 1, bound
            inputs = orientation, self._relief, self._along
            length = size / self._run(formulas.next_direction, (size / before,), inputs, direction)
            self._run(formulas.advance, (-length,), (*direction, *moved), moved)
            before, energy = size, energy - length * size
            losses.append(length * size)
            # A very soft solid hardly moves until the stiff ones are at rest.
            is_felt = size / self._softest_solid < _NEAR * abs(energy)
            error = _left_to_lose(losses) / abs(energy) if is_felt else np.inf
        return strain, len(losses), error

    def works_gpa(self, strain: Array, others: Sequence[Array]) -> list[float]:
        """The mean work of this strain's stress on each of the others."""
        self._run(formulas.stress_of, (), (self._blocks.orientation, strain), (self._stress,))
        works = (self._run(formulas.work, (), (self._stress, other), ()) for other in others)
        return [self._unit_gpa * work for work in works]

    def grain_stresses(self, strain: Array) -> formulas.Tensor:
        """Each grain's mean stress under this strain, as six arrays [grains]."""
        self._run(formulas.stress_of, (), (self._blocks.orientation, strain), (self._stress,))
        return tuple(self._blocks.grain_means(self._stress, row) for row in range(6))

    def _relieve(self) -> None:
        """Find the compatible strain that would balance the stress in the uniform medium."""
        count = self._convolution.piece_voxels
        self._convolution(
            filling(self._stress, count),
            lambda block, waves: spectral.relieve(block, *waves, self._medium),
            draining(self._relief, count),
        )

    def _run(
        self,
        formula: Callable[..., Any],
        numbers: Sequence[float],
        inputs: tuple[Array, ...],
        outputs: tuple[Array, ...],
    ) -> float:
        six = (*map(float, numbers), *[0.0] * (6 - len(numbers)))
        return float(self._blocks.run(formula, self._moduli, six, inputs, outputs)[0])


def _left_to_lose(losses: Sequence[float]) -> float:
    """What the last few steps lost, and what all later ones would if losses went on falling so."""
    if len(losses) < 2 * _RECENT:
        return np.inf
    recent, earlier = sum(losses[-_RECENT:]), sum(losses[-2 * _RECENT : -_RECENT])
    return recent * recent / (earlier - recent) if recent < earlier else np.inf
