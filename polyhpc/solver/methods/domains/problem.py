"""The numbers that the domain model derives from a case's grid, material and load."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.case import Outline
from polyhpc.core.load import LoadStep
from polyhpc.core.material import Material, Moduli, Substance
from polyhpc.errors import InputError
from polyhpc.physics import mixture, sphere
from polyhpc.physics.constants import (
    deviator_and_normal,
    energy_unit_J_m3,
    in_medium,
    reduced_constants,
    reduced_field,
    stiffest_medium,
    von_mises,
)
from polyhpc.physics.differences import corner_axes
from polyhpc.physics.mixture import Mixture, Mixtures

# Past this μ0 Ms² / Ω, rounding in a voxel's covariance is no longer small beside its stray field.
_MOST_SUSCEPTIBILITY = 2e5
# Newton's method converges at once if the exponent's curvature is under this ...
_MILD_CURVATURE = 60
# ... and from the answer at this many times the smoothing.
_SMOOTHING_RATIO = 3
# The penalty: in one solve, a voxel's excess compliance is at most this many times the medium's
# compliance. More makes each solve longer, and saves solves only in a weak skeleton. So it
# rises every so many updates. The last is put off, since float32's rounding of a soft voxel's
# stress can then keep the multiplier from settling.
_PENALTIES, UPDATES_AT_EACH = (150.0, 1e3, 1e4, 1e4, 1e5), 15
# A solution changes wholly once the exponent has changed by this number plus this share of itself.
_LENGTH_EXPONENT, _LENGTH_SHARE = 3.0, 0.7
# A start is extrapolated from this many. More would magnify errors that unsettle a soft magnet.
KEPT_EQUILIBRIA = 2


class DomainProblem:
    """Units are those of `constants`, for the magnet `material`.

    The uniform medium is as stiff as the stiffest material, and every voxel adds its *excess*
    compliance. A pore's would be infinite, so an augmented Lagrangian serves: the pore gets a large
    one, and its strain is carried over to the next solve as the multiplier, until it has no stress.
    Any very soft material is treated so.
    """

    def __init__(self, outline: Outline) -> None:
        self.shape = outline.shape
        conditions, materials = outline.conditions, outline.conditions.materials
        self.material, self.load = materials.magnet, conditions.load
        self.numerics, self.axes = conditions.numerics, corner_axes(outline)

        self._unit_J_m3 = energy_unit_J_m3(self.material)
        per_gpa = 1e9 / self._unit_J_m3
        moduli = [Moduli(*(per_gpa * each for each in one)) for one in materials.moduli_gpa()]
        self._medium = stiffest_medium(moduli)
        self._phases = list(zip(materials.by_phase.values(), moduli, strict=True))
        self.constants = in_medium(reduced_constants(materials, self.load), self._medium)
        self.rows = 8 if len(moduli) == 1 else 9
        """How many numbers a pair has."""

        self._mixtures = functools.cache(self._mixtures_at)
        own = self.mixtures()
        self.has_multiplier = any(c.carried100 or c.carried111 or c.carried_bulk for c in own)
        self.strain = max(map(_largest_strain, own))
        self._require_resolvable(max(self.load.steps, key=lambda one: math.hypot(*one.field_kA_m)))

    def bytes_per_voxel(self, slopes: bool = False, tangent: bool = False) -> int:
        """Of a state with its known solutions, and of its back end."""
        known = min(len(self.load.steps), KEPT_EQUILIBRIA) + (9 if tangent else 2 if slopes else 0)
        pairs = 7 + known * (2 if self.has_multiplier else 1)
        of_phases = self.rows + len(Mixture._fields) if self.rows == 9 else 0
        return 4 * (pairs * self.rows + 25 + 4 + self.rows + 2 + of_phases + 2)

    def pair(self, step: LoadStep, rows: int | None = None) -> NDArray[np.float64]:
        """The step's field and stress in these units, by default with `rows` numbers."""
        field = (reduced_field(part, self.material) for part in step.field_kA_m)
        stress = (1e6 * part / self._unit_J_m3 for part in deviator_and_normal(step.stress_mpa))
        return np.array([*field, *stress][: rows or self.rows])

    def mixtures(self, factor: float = 1.0, updates: int = 0) -> Mixtures:
        """Each material's constants at `factor` times its Ω, after `updates` of the multiplier."""
        penalty = _PENALTIES[min(updates // UPDATES_AT_EACH, len(_PENALTIES) - 1)]
        return self._mixtures(factor, penalty if self.rows == 9 else math.inf)

    def _mixtures_at(self, factor: float, penalty: float) -> Mixtures:
        return tuple(self._mixture(*phase, factor, penalty) for phase in self._phases)

    def _mixture(
        self, material: Substance, moduli: Moduli, factor: float, penalty: float
    ) -> Mixture:
        excess, carried = [], []
        for own, uniform in zip(moduli, self._medium, strict=True):
            true = 1 / own - 1 / uniform if own else math.inf
            excess.append(min(true, penalty / uniform))
            carried.append(1 - excess[-1] / true if true else 0.0)
        elastic = excess[1], excess[2], excess[0], carried[1], carried[2], carried[0]
        if not isinstance(material, Material):
            return Mixture(0.0, 0.0, 0.0, 0.0, *elastic, 0.0, 0.0, 0.0)
        smoothing_J_m3 = factor * (material.smoothing_J_m3 or 0)  # `Conditions` asks for it.
        k1, k2 = material.k1_J_m3 / smoothing_J_m3, material.k2_J_m3 / smoothing_J_m3
        return Mixture(
            self._unit_J_m3 / smoothing_J_m3,
            material.saturation_A_m / self.material.saturation_A_m,
            1.5 * material.lambda100,
            1.5 * material.lambda111,
            *elastic,
            k1,
            k2,
            sphere.anisotropy_curvature(k1, k2),
        )

    def exponent(self, pair: NDArray[np.float64]) -> float:
        """The most curvature that this field and stress add to a voxel's exponent."""
        each = (mixture.coefficients_of(tuple(pair), c) for c in self.mixtures())
        return max(map(mixture.curvature, each))

    def lengths(self, pair: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each number of this load, about the change that makes another solution of it."""
        each = [(c.inverse_smoothing, c.saturation, _largest_strain(c)) for c in self.mixtures()]
        rates = np.max([(s * saturation, s * strain) for s, saturation, strain in each], axis=0)
        sizes = np.array([np.linalg.norm(pair[:3]), von_mises(pair[3:])])
        both = _LENGTH_EXPONENT / rates.clip(1e-9) + _LENGTH_SHARE * sizes
        return both.repeat([3, self.rows - 3])

    def smoothing_factors(self, step: LoadStep) -> list[float]:
        """The multiples of Ω through which a solve from zero goes, down to 1."""
        stages = math.log(max(self._curvature(step) / _MILD_CURVATURE, 1), _SMOOTHING_RATIO)
        return [float(_SMOOTHING_RATIO**stage) for stage in range(math.ceil(stages), -1, -1)]

    def _curvature(self, step: LoadStep) -> float:
        """That of a voxel's exponent, from its crystal, its neighbours and the applied stress."""
        stress = self.constants.two_mu * self.strain / 2 + 2 * von_mises(self.pair(step)[3:])
        return max(
            c.curvature + c.inverse_smoothing * _largest_strain(c) * stress for c in self.mixtures()
        )

    def _require_resolvable(self, step: LoadStep) -> None:
        field = math.hypot(*self.pair(step)[:3])
        for one in (one for one in self.mixtures() if one.inverse_smoothing):
            per_field = one.inverse_smoothing * one.saturation
            excess = max(
                per_field * one.saturation / _MOST_SUSCEPTIBILITY,
                (per_field * field + 2 * self._curvature(step)) / sphere.MOST_CURVATURE,
            )
            if excess > 1:
                least = 1.1 * excess * self._unit_J_m3 / one.inverse_smoothing
                raise InputError(
                    "smoothing_J_m3: is too small to resolve beside this material's other "
                    f"energies, at this field and preload; give {least:.2g} or more."
                )


def _largest_strain(c: Mixture) -> float:
    return max(abs(c.strain100), abs(c.strain111))
