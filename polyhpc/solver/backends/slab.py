"""The energy and its gradient on one CPU process' slab of the box."""

from collections.abc import Callable

import numpy as np

from polyhpc.core.case import Case, Outline
from polyhpc.solver.backends import loops
from polyhpc.solver.backends.convolution import ROW_PADDING, Convolution
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.solver.backends.response import Response
from polyhpc.solver.backends.voxel_fields import VoxelFields
from polyhpc.solver.physics.constants import Constants, energy_unit_J_m3
from polyhpc.solver.physics.observables import Averages
from polyhpc.solver.physics.problem import Problem
from polyhpc.structure.orientation import from_bunge


def scatter(case: Case | None, ranks: Ranks) -> tuple[Outline, Array, Array]:
    """From rank 0's case: its outline, this rank's grain ids [own x, y, z], and Euler angles."""
    outline, euler = ranks.from_root(lambda: case and (case.outline, case.structure.euler))
    return outline, ranks.scatter_planes(case.structure.grain_ids if case else None), euler


class Slab:
    """A *field* has a row a component, and a column a voxel in C order, then some padding.

    A *state* is a field whose rows are m and then the slack (see `constants`).
    """

    def __init__(self, problem: Problem, grain_ids: Array, euler: Array, ranks: Ranks) -> None:
        self.problem = problem
        self.ranks = ranks
        self.grain_ids = np.ascontiguousarray(grain_ids, np.int32)
        self._grain_voxels = ranks.sum(np.bincount(grain_ids.ravel(), minlength=len(euler)))
        self.grains = len(euler)
        self.planes = ranks.planes(problem.shape[0])
        self.voxels = grain_ids.size
        self.dtype = problem.dtype
        self._constants = Constants(*np.array(problem.constants, self.dtype))

        self._orientation = self.new_field(4)
        for row, of_grain in zip(
            self.grid(self._orientation), from_bunge(euler).as_quat().T, strict=True
        ):
            of_grain.astype(self.dtype).take(grain_ids, out=row, mode="clip")
        self._response = Response(problem.axes, problem.constants, self.dtype, ranks)
        self._filter = Convolution(problem.shape, 3, self.dtype, ranks)
        self._axes = self._filter.padded(problem.axes)

    @classmethod
    def of(cls, case: Case | None, ranks: Ranks) -> "Slab":
        """This rank's slab of the case that rank 0 holds."""
        outline, grain_ids, euler = scatter(case, ranks)
        return cls(Problem(outline), grain_ids, euler, ranks)

    def new_field(self, *rows: int) -> Array:
        return np.zeros((*rows, self.voxels + ROW_PADDING), self.dtype)

    def grid(self, field: Array) -> Array:
        """A view of a field as [component, own x, y, z]."""
        return field[:, : self.voxels].reshape(-1, *self.grain_ids.shape)

    def saturate(self, state: Array, direction: tuple[float, ...]) -> None:
        state[:3] = np.array(direction)[:, None]
        state[3:] = 0

    def tilt(self, state: Array, factors: list[Array]) -> None:
        along_x, along_y, along_z = (factor.astype(self.dtype) for factor in factors)
        across = along_y[:, :, None] * along_z[:, None, :]
        for m, x in zip(self.grid(state[:3]).swapaxes(0, 1), self.planes, strict=True):
            m += along_x[:, x, None, None] * across
            m /= np.sqrt((m * m).sum(0))

    def evaluate(self, state: Array, applied: float, gradient: Array) -> tuple[Array, float]:
        """Write the gradient; return the means of `voxel.descent`'s terms, and its largest size."""
        energies, peaks = np.zeros(5), np.zeros(loops.TILE, self.dtype)
        arguments = (state, self._orientation, self._constants, self.dtype.type(applied))
        count = self._response.piece_voxels
        self._response(
            self._sources(state),
            lambda piece, first: loops.gradients(
                *arguments, first, count, piece, gradient, energies, peaks
            ),
        )
        energies = self.ranks.sum(energies) / self.problem.voxels
        peak = self.ranks.max(peaks.max(keepdims=True))[0]
        return energies, float(np.sqrt(peak)) if np.isfinite(energies).all() else np.nan

    def smooth(self, vector: Array, shift: float, stray: float, out: Array) -> None:
        """Apply `wave.smoothed` to the first three rows."""
        waves, real = self._filter.modes.shape[1], self.dtype.type
        self._apply_filter(
            vector,
            lambda block, first: loops.smooth(
                block, waves, first, *self._axes, real(shift), real(stray)
            ),
            out,
        )

    def stiffen(self, vector: Array, out: Array) -> None:
        """Multiply the first three rows by the exchange symbol: minus their exchange field."""
        self.weigh(vector, lambda symbol: symbol, out)

    def weigh(self, vector: Array, gain: Callable[[Array], Array], out: Array) -> None:
        """Multiply the first three rows by a function of the exchange symbol."""
        modes = self._filter.modes
        xs, ys, zs = (table[1] for table in self._axes)
        xz = xs[:, None, None, None] + zs

        def multiply(_: Array, first: int) -> None:
            modes[...] *= gain(xz + ys[first : first + modes.shape[1], None, None])

        self._apply_filter(vector, multiply, out)

    def averages(self, state: Array, scratch: Array) -> Averages:
        """`scratch` is a field of at least three rows, and is overwritten."""
        self.stiffen(state, scratch)
        of_grain = np.zeros(len(self._grain_voxels))
        ids = self.grain_ids.reshape(-1)
        sums = loops.totals(state, self._orientation, self._constants, scratch, ids, of_grain)
        means = self.ranks.sum(sums) / self.problem.voxels
        return Averages(
            m=means[:3],
            eigenstrain=means[3:8],
            eigenstrain_with_slack=means[8:13],
            exchange=means[13] / 2,
            grain_lambda=self.ranks.sum(of_grain) / self._grain_voxels,
        )

    def voxel_fields(self, state: Array) -> VoxelFields:
        """A state as `--save-fields` and `--plot` read it."""
        unit_mpa = energy_unit_J_m3(self.problem.material) / 1e6
        return VoxelFields(
            self.problem.shape,
            self.problem.cell_nm,
            self.ranks,
            self.grain_ids,
            m=lambda: self.grid(state[:3]),
            eigenstrain_xx=lambda: self.local_lambda(state),
            stress_mpa=lambda: unit_mpa * self.local_stress(state),
        )

    def local_lambda(self, state: Array) -> Array:
        """The eigenstrain's xx component, as [own x, y, z]."""
        piece = self.new_field(8)
        loops.sources(state[:3], self._orientation, self._constants, 0, self.voxels, piece)
        return self.grid(piece)[3].copy()

    def local_stress(self, state: Array) -> Array:
        """The stress in μ0 Ms², as [xx yy zz yz xz xy, own x, y, z]."""
        return self.grid(self._response.full_stress(self._sources(state), self.voxels))

    def _sources(self, state: Array) -> Callable[[Array, int], object]:
        arguments, count = (state, self._orientation, self._constants), self._response.piece_voxels
        return lambda piece, first: loops.sources(*arguments, first, count, piece)

    def _apply_filter(
        self, vector: Array, multiply: Callable[[Array, int], object], out: Array
    ) -> None:
        count = self._filter.piece_voxels
        self._filter(
            lambda piece, first: np.copyto(piece[:, :count], vector[:3, first : first + count]),
            multiply,
            lambda piece, first: np.copyto(out[:3, first : first + count], piece[:, :count]),
        )
