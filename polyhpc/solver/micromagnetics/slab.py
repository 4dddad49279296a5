"""The energy and its gradient on one CPU process' slab of the box."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyhpc.physics.constants import Constants, energy_unit_J_m3
from polyhpc.solver.backends import spectral
from polyhpc.solver.backends.convolution import ROW_PADDING, Convolution, Multiply, Stage, Waves
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.backends.response import Response
from polyhpc.solver.backends.voxel_fields import VoxelFields
from polyhpc.solver.micromagnetics import loops
from polyhpc.solver.micromagnetics.problem import Problem
from polyhpc.solver.micromagnetics.results import Averages
from polyhpc.support.aligned import aligned_zeros


class Slab:
    """A *field* has a row a component, and a column a voxel in C order, then some padding.

    A *state* is a field whose rows are m and then the slack (see `constants`).
    """

    def __init__(self, grains: Grains) -> None:
        self.grains, ranks = grains, grains.ranks
        self.problem = problem = Problem(grains.outline)
        self.ranks, self.dtype, self.voxels = ranks, problem.dtype, grains.ids.size
        self.planes = ranks.planes(problem.shape[0])
        self._response = Response(problem.axes, problem.constants, self.dtype, ranks)
        self._filter = Convolution(problem.axes, 3, self.dtype, ranks)

        orientation, ids = self.new_field(4), grains.ids.reshape(-1)
        quaternions = np.ascontiguousarray(grains.quaternions.T, self.dtype)
        ranks.threads.map(
            lambda row: quaternions[row].take(
                ids, out=orientation[row, : self.voxels], mode="clip"
            ),
            range(4),
        )
        constants = Constants(*np.array(problem.constants, self.dtype))
        self._crystals = tuple(range(problem.components)), orientation, constants

    def new_field(self, *rows: int) -> Array:
        return aligned_zeros((*rows, self.voxels + ROW_PADDING), self.dtype)

    def grid(self, field: Array) -> Array:
        """A view of a field as [component, own x, y, z]."""
        return field[:, : self.voxels].reshape(-1, *self.grains.ids.shape)

    def each_piece(self, loop: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What `loop(*arguments, first voxel, count)` returns for each of a few x-planes."""
        count = self._filter.piece_voxels
        firsts = range(0, self.voxels, count)
        return self.ranks.threads.map(lambda first: loop(*arguments, first, count), firsts)

    def mean(self, sums: ArrayLike) -> Array:
        """The volume means of the box, from the sums over each of this rank's pieces."""
        return self.ranks.sum(np.asarray(sums).sum(0).reshape(-1)) / self.problem.voxels

    def saturate(self, state: Array, direction: tuple[float, ...]) -> None:
        uniform = np.pad(direction, (0, len(state) - 3))
        self.ranks.threads.map(lambda row: state[row].fill(uniform[row]), range(len(state)))

    def tilt(self, state: Array, factors: list[Array]) -> None:
        along_x, along_y, along_z = (factor.astype(self.dtype) for factor in factors)
        across = (along_y[:, :, None] * along_z[:, None, :]).reshape(3, -1)
        self.each_piece(loops.tilt, state, np.ascontiguousarray(along_x[:, self.planes]), across)

    def evaluate(self, state: Array, applied: float, gradient: Array) -> tuple[Array, float]:
        """Write the gradient; return the means of `voxel.descent`'s terms, and its largest size."""
        found = self.move_and_evaluate(None, state, applied, gradient)
        return found[1:-1], float(found[-1])

    def move_and_evaluate(
        self,
        move: Callable[[int, int], float] | None,
        state: Array,
        applied: float,
        gradient: Array,
    ) -> Array:
        """The same, after `move(first voxel, count)` has written each piece of the state.

        Returns [7]: the mean of what that returns, the five terms, and the largest size.
        """
        count, sources = self._response.piece_voxels, self._sources(state)
        arguments = state, *self._crystals, self.dtype.type(applied), gradient

        def fill(piece: Array, first: int) -> float:
            total = move(first, count) if move else 0.0
            sources(piece, first)
            return total

        moved, found = self._response(
            fill, lambda piece, first: loops.gradients(*arguments, piece, first, count)
        )
        sums = np.column_stack([moved, found])
        means, [peak] = self.mean(sums[:, :-1]), self.ranks.max(sums[:, -1:].max(0))
        return np.append(means, np.sqrt(peak) if np.isfinite(means).all() else np.nan)

    def smooth(self, vector: Array, shift: float, use: Callable[..., Any]) -> Array:
        """Apply `wave.smoothed` to the first three rows, and hand over each piece of the result.

        Returns the mean of what `use(piece, first voxel, count)` does.
        """
        by = self.dtype.type(shift)
        return self.mean(
            self._filtered(vector, lambda block, waves: spectral.smooth(block, *waves, by), use)
        )

    def weigh(self, vector: Array, gain: Callable[[Array], Array], out: Array) -> None:
        """Multiply the first three rows by a function of the exchange symbol."""
        self._filtered(
            vector,
            self._times(gain),
            lambda piece, first, count: np.copyto(out[:3, first : first + count], piece[:, :count]),
        )

    def averages(self, state: Array) -> Averages:
        local_lambda = np.empty(self.voxels, self.dtype)
        totals = partial(loops.totals, state, *self._crystals, local_lambda)
        # The exchange symbol times m is minus the exchange field.
        means = self.mean(self._filtered(state, self._times(lambda symbol: symbol), totals))
        return Averages(means, self.grains.means(local_lambda))

    def voxel_fields(self, state: Array) -> VoxelFields:
        """A state as `--save-fields` and `--plot` read it."""
        unit_mpa = energy_unit_J_m3(self.problem.material) / 1e6
        return VoxelFields(
            self.grains,
            m=lambda: self.grid(state[:3]),
            eigenstrain_xx=lambda: self.local_lambda(state),
            stress_mpa=lambda: unit_mpa * self.local_stress(state),
        )

    def local_lambda(self, state: Array) -> Array:
        """The eigenstrain's xx component, as [own x, y, z]."""
        piece, (rows, *crystals) = self.new_field(8), self._crystals
        loops.sources(state, rows[:3], *crystals, piece, 0, self.voxels)
        return self.grid(piece)[3].copy()

    def local_stress(self, state: Array) -> Array:
        """The stress in μ0 Ms², as [xx yy zz yz xz xy, own x, y, z]."""
        return self.grid(self._response.full_stress(self._sources(state), self.voxels))

    def _sources(self, state: Array) -> Stage:
        count = self._response.piece_voxels
        return lambda piece, first: loops.sources(state, *self._crystals, piece, first, count)

    def _times(self, gain: Callable[[Array], Array]) -> Multiply:
        def multiply(block: Array, waves: Waves) -> None:
            x, y, z = (entry[1] for entry in waves.entries())
            waves.modes(block)[...] *= gain(x + z + y)[:, :, None]

        return multiply

    def _filtered(self, vector: Array, multiply: Multiply, use: Callable[..., Any]) -> list[Any]:
        count = self._filter.piece_voxels
        return self._filter(
            lambda piece, first: np.copyto(piece[:, :count], vector[:3, first : first + count]),
            multiply,
            lambda piece, first: use(piece, first, count),
        )[1]
