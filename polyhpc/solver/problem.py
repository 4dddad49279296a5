"""One grid and one material, as every back end needs them."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from polyhpc.errors import InputError
from polyhpc.solver.constants import energy_unit_J_m3, reduced_constants
from polyhpc.solver.settings import SolverSettings
from polyhpc.structure.microstructure import Microstructure

# Anisotropy and stress stiffen some grains and soften others, so only this share of them counts.
_STIFFENING_SHARE = 0.22
# In Ms, so about 1 A/m: the scale of fields for a material that has none of its own.
_LEAST_ANISOTROPY = 1e-6


class Problem:
    def __init__(
        self,
        shape: tuple[int, int, int],
        cell_nm: tuple[float, float, float],
        settings: SolverSettings,
    ) -> None:
        self.shape = shape
        self.cell_nm = cell_nm
        self.settings = settings
        self.voxels = shape[0] * shape[1] * shape[2]
        self.constants = reduced_constants(settings)
        self.components = 3 + self.constants.slack_components
        self.axes = [self._axis(n, edge_nm) for n, edge_nm in zip(shape, cell_nm, strict=True)]

        c = self.constants
        strain = max(abs(c.strain100), abs(c.strain111))
        crystalline = 2 * abs(c.k1) + abs(c.k2) / 2 + 2 * abs(c.preload) * strain
        magnetoelastic = 2 * c.two_mu * strain**2
        self.anisotropy = max(crystalline + magnetoelastic, _LEAST_ANISOTROPY)
        """The field, in Ms, that anisotropy and stress together can exert on m."""
        # A free box strains with m as it turns as a whole, so only the crystal resists that.
        free = settings.boundary == "free"
        self._least_anisotropy = max(crystalline, _LEAST_ANISOTROPY) if free else self.anisotropy
        self._stiffest = 1 + self.anisotropy + sum(float(axis[1].max()) for axis in self.axes)
        self.dtype = self._precise_enough()

    @classmethod
    def of(cls, structure: Microstructure, settings: SolverSettings) -> "Problem":
        return cls(structure.shape, structure.cell_edges_nm(settings.cell_nm), settings)

    def curvature(self, applied: float) -> float:
        """A typical curvature of the energy in m at a field in Ms, for the preconditioner."""
        return abs(applied) + _STIFFENING_SHARE * self.anisotropy

    def least_curvature(self, applied: float) -> float:
        """The same for the softest motion, in which m turns as a whole."""
        return abs(applied) + _STIFFENING_SHARE * self._least_anisotropy

    def torque_at_rest(self, applied: float, thorough: bool = False) -> float:
        """The largest |m × H| / Ms of an equilibrium at a field in Ms.

        `thorough` asks for a tenth of that, or as near to it as rounding allows.
        """
        wanted = self._torque_wanted(applied) / (10 if thorough else 1)
        return max(wanted, self._torque_of_rounding(self.dtype, applied))

    def _torque_wanted(self, applied: float) -> float:
        """The tolerance; or less in a soft magnet, where a small torque turns m a long way."""
        return self.settings.torque_tolerance * min(1, 10 * self.least_curvature(applied))

    def _torque_of_rounding(self, dtype: np.dtype, applied: float = 0.0) -> float:
        """Exchange between small cells turns the rounding of m into a large torque."""
        return 2 * (self._stiffest + abs(applied)) * float(np.finfo(dtype).eps)

    def _precise_enough(self) -> np.dtype:
        """The precision of the settings, or float64 where that could not converge."""
        asked, double = np.dtype(self.settings.precision), np.dtype(np.float64)
        if (least := self._torque_of_rounding(double)) > self.settings.torque_tolerance:
            raise InputError(
                f"torque_tolerance: rounding alone leaves more torque than "
                f"{self.settings.torque_tolerance:g} on these cells; give {2 * least:.0e} or more."
            )
        return asked if self._torque_of_rounding(asked) <= self._torque_wanted(0) else double

    def saturated_m(self, field_kA_m: float) -> tuple[float, ...]:
        return tuple(-c if field_kA_m < 0 else c for c in self.settings.field_direction)

    def _axis(self, cells: int, edge_nm: float) -> NDArray[np.float64]:
        """The rows of `wave.AxisEntry`, over the wave numbers of one axis in FFT order."""
        material = self.settings.material
        phase = 2 * np.pi * np.fft.fftfreq(cells)
        index = np.arange(cells)
        exchange_length2_nm2 = 2e18 * material.exchange_J_m / energy_unit_J_m3(material)
        k = np.where(2 * index == cells, 0, phase * min(self.cell_nm) / edge_nm)
        exchange = exchange_length2_nm2 * (2 * np.sin(phase / 2) / edge_nm) ** 2
        return np.stack([k, exchange, k == 0, (index == 0) & (self.settings.boundary == "free")])


def quaternions(euler: NDArray[np.float64]) -> NDArray[np.float64]:
    """A column (x, y, z, w) a grain."""
    return Rotation.from_euler("ZXZ", euler).as_quat().T
