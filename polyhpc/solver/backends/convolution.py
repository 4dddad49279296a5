"""Real fields to Fourier space and back, a cache-sized piece at a time.

The caller makes a few x-planes, which are transformed along y while still in cache. Then a few
y wave numbers at a time are transformed along x and z, multiplied and transformed back. Last, the
caller is handed the x-planes of the result. The spectrum crosses memory four times in all.

FFTW's complex transforms vectorise far better than its real ones, so along y two neighbouring real
columns are transformed as one complex column (see `columns`). Plans are
estimated, not timed: here they are as fast, and a case gives the same bits on every run.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyfftw

from polyhpc.solver.backends.columns import join_columns, split_columns
from polyhpc.solver.backends.ranks import Array, Ranks

PIECE_BYTES = 2**18
# Rows a power of two apart would all fall in the same cache sets.
ROW_PADDING = 80

Stage = Callable[[Array, int], object]


class Convolution:
    def __init__(
        self, shape: tuple[int, int, int], components: int, dtype: np.dtype, ranks: Ranks
    ) -> None:
        nx, ny, nz = shape
        own_nx, half_ny, even_nz = len(ranks.planes(nx)), ny // 2 + 1, nz + nz % 2
        lines = PIECE_BYTES // (dtype.itemsize * components * even_nz)
        planes = max(n for n in range(1, max(1, lines // ny) + 1) if own_nx % n == 0)
        rounds = math.ceil(half_ny / (ranks.size * max(1, lines // (2 * nx))))
        waves = math.ceil(half_ny / (ranks.size * rounds))
        complex_dtype = np.result_type(dtype, np.complex64)
        self.piece_voxels = planes * ny * nz
        self.padded_ny = rounds * ranks.size * waves
        self._first_planes = range(0, own_nx, planes)
        self._first_waves = range(waves * ranks.rank, self.padded_ny, waves * ranks.size)
        self._layout = (planes, ny, even_nz, waves)
        self._plane_voxels = ny * nz
        self._scale = dtype.type(0.5 / (nx * ny * nz))

        # Real space: a row a component. Columns pair up, so an odd nz needs a wider copy.
        self._piece = self._columns = _zeros((components, self.piece_voxels + ROW_PADDING), dtype)
        if even_nz > nz:
            self._columns = _zeros((components, planes * ny * even_nz + ROW_PADDING), dtype)
        voxels, columns = (
            rows[:, :-ROW_PADDING].reshape(components, planes, ny, -1)
            for rows in (self._piece, self._columns)
        )
        self._wide_and_narrow = (columns[..., :nz], voxels) if even_nz > nz else None
        pairs = columns.view(complex_dtype)
        self._along_y = _plans(pairs, pairs, axes=(2,))

        # Fourier space: for each x, the rows [ky, component] of interleaved complex numbers.
        # What goes to one rank in one round is contiguous, which MPI moves much faster.
        row = waves * components * 2 * even_nz
        self._spectrum = _zeros((rounds, ranks.size, own_nx, row + ROW_PADDING), dtype)
        self._block = _zeros((nx, row + ROW_PADDING), dtype)
        self.modes = self._block[:, :row].reshape(nx, waves, components, 2 * even_nz)
        """The block as [kx, ky, component, real and imaginary parts along kz]."""

        def as_complex(rows: Array) -> Array:
            return rows[..., :row].reshape(self.modes.shape).view(complex_dtype)[..., :nz]

        # One rank has every x already, and transforms straight out of the spectrum.
        self._transposes = ranks.transposes(nx, row + ROW_PADDING, dtype)
        self._modes = as_complex(self._block)
        self._parts = [self._modes if self._transposes else as_complex(p) for p in self._spectrum]
        self._along_xz = _plans(self._parts[0], self._modes, axes=(0, 3))

    def padded(self, axes: Sequence[Array]) -> list[Array]:
        """Tables [row, wave number] for x, y and z, with a column for each one of `modes`."""
        xs, ys, zs = axes
        # Padding repeats real modes, and each kz stands for a real and an imaginary part.
        ys = ys.take(range(self.padded_ny), 1, mode="wrap")
        zs = zs.take(range(self.modes.shape[-1] // 2), 1, mode="wrap").repeat(2, 1)
        return [np.ascontiguousarray(table, self.modes.dtype) for table in (xs, ys, zs)]

    def __call__(self, fill: Stage, multiply: Stage, drain: Stage) -> None:
        """The stages get a piece and its first voxel, or a block and its first ky."""
        for x in self._first_planes:
            fill(self._piece, x * self._plane_voxels)
            if self._wide_and_narrow:
                self._columns.fill(0)  # the spare column still holds the last piece's transform
                np.copyto(*self._wide_and_narrow)
            self._along_y[0].execute()
            split_columns(self._columns, *self._layout, self._spectrum, x, self._scale)

        forward, backward = self._along_xz
        for own, part, first in zip(self._spectrum, self._parts, self._first_waves, strict=True):
            forward.update_arrays(part, self._modes)
            backward.update_arrays(self._modes, part)
            if self._transposes:
                self._transposes.forward(own, self._block[None])
            forward.execute()
            multiply(self._block, first)
            backward.execute()
            if self._transposes:
                self._transposes.backward(self._block[None], own)

        for x in self._first_planes:
            join_columns(self._columns, *self._layout, self._spectrum, x)
            self._along_y[1].execute()
            if self._wide_and_narrow:
                np.copyto(*self._wide_and_narrow[::-1])
            drain(self._piece, x * self._plane_voxels)


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    return pyfftw.zeros_aligned(shape, dtype, n=64)


def _plans(real: Array, fourier: Array, axes: tuple[int, ...]) -> tuple[pyfftw.FFTW, pyfftw.FFTW]:
    return (
        pyfftw.FFTW(real, fourier, axes, "FFTW_FORWARD", flags=("FFTW_ESTIMATE",)),
        pyfftw.FFTW(fourier, real, axes, "FFTW_BACKWARD", flags=("FFTW_ESTIMATE",)),
    )
