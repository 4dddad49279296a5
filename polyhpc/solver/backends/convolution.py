"""Real fields to Fourier space and back, a cache-sized piece at a time.

The caller makes a few x-planes, which are transformed along y while still in cache. Then a few
y wave numbers at a time are transformed along x and z, multiplied and transformed back. Last, the
caller is handed the x-planes of the result. The spectrum crosses memory four times in all.
Threads, and the ranks of one node, share that spectrum. Other ranks transpose it a block at a time.

FFTW's complex transforms vectorise far better than its real ones, so along y two neighbouring real
columns are transformed as one complex column (see `columns`). Plans are
estimated, not timed: here they are as fast, and a case gives the same bits on every run.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyfftw

from polyhpc.solver.backends.columns import join_columns, split_columns
from polyhpc.solver.backends.ranks import Array, Ranks, aligned_zeros

# Small pieces stay in the cache, and large ones keep threads from waiting for Python's lock.
_LEAST_PIECE_BYTES, _MOST_PIECE_BYTES, _PIECES = 2**18, 2**20, 32
# Rows a power of two apart would all fall in the same cache sets.
ROW_PADDING = 80

Stage = Callable[[Array, int], Any]


class _Layout(NamedTuple):
    shape: tuple[int, int, int]
    components: int
    dtype: np.dtype
    planes: int
    """In a piece."""
    waves: int
    """Values of ky in a block."""
    even_nz: int

    @property
    def row(self) -> int:
        """For one x, a block has rows [ky, component] of interleaved complex numbers."""
        return self.waves * self.components * 2 * self.even_nz

    def modes(self, block: Array) -> Array:
        return block[:, : self.row].reshape(len(block), self.waves, self.components, -1)

    def as_complex(self, block: Array) -> Array:
        return self.modes(block).view(np.result_type(self.dtype, 1j))[..., : self.shape[2]]


class Convolution:
    def __init__(
        self, shape: tuple[int, int, int], components: int, dtype: np.dtype, ranks: Ranks
    ) -> None:
        nx, ny, nz = shape
        own_x, half_ny, even_nz = ranks.planes(nx), ny // 2 + 1, nz + nz % 2
        line_bytes = dtype.itemsize * components * even_nz
        piece_bytes = line_bytes * nx * ny // (_PIECES * ranks.size)
        lines = min(max(piece_bytes, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES) // line_bytes
        planes = max(n for n in range(1, max(1, lines // ny) + 1) if len(own_x) % n == 0)
        rounds = math.ceil(half_ny / (ranks.size * max(1, lines // (2 * nx))))
        self.waves = math.ceil(half_ny / (ranks.size * rounds))
        self.piece_voxels = planes * ny * nz
        self._layout = layout = _Layout(shape, components, dtype, planes, self.waves, even_nz)
        self._ranks, self._first_planes = ranks, range(0, len(own_x), planes)
        self._scale = dtype.type(0.5 / (nx * ny * nz))

        row = layout.row + ROW_PADDING
        shared = ranks.shared_zeros((rounds, ranks.size, nx, row), dtype)
        self._by_messages = shared is None
        if shared is None:
            # What goes to one rank in one round is contiguous, which MPI moves much faster.
            self._spectrum = aligned_zeros((rounds, ranks.size, len(own_x), row), dtype)
            self._first_x = 0
            self._blocks = [aligned_zeros((nx, row), dtype)] * rounds
        else:
            self._spectrum, self._first_x = shared, own_x.start
            self._blocks = list(shared[:, ranks.rank])
        self._complex_blocks = [layout.as_complex(block) for block in self._blocks]
        self._own = _Workspace(layout, self._complex_blocks[0])

    def modes(self, block: Array) -> Array:
        """A block as [kx, ky, component, real and imaginary parts along kz]."""
        return self._layout.modes(block)

    def padded(self, axes: Sequence[Array]) -> list[Array]:
        """Tables [row, wave number] for x, y and z, with a column for each one of `modes`."""
        xs, ys, zs = axes
        # Padding repeats real modes, and each kz stands for a real and an imaginary part.
        ys = ys.take(range(len(self._spectrum) * self._ranks.size * self.waves), 1, mode="wrap")
        zs = zs.take(range(self._layout.even_nz), 1, mode="wrap").repeat(2, 1)
        return [np.ascontiguousarray(table, self._layout.dtype) for table in (xs, ys, zs)]

    def __call__(self, fill: Stage, multiply: Stage, drain: Stage) -> tuple[list[Any], list[Any]]:
        """The stages get a piece and its first voxel, or a block and its first ky.

        Threads call them side by side. Returns what `fill` and `drain` gave for each piece.
        """
        each = self._ranks.threads.map
        filled = each(lambda x: self._forward(fill, x), self._first_planes)
        self._ranks.share_writes()
        each(lambda turn: self._multiply(multiply, turn), range(len(self._spectrum)))
        self._ranks.share_writes()
        return filled, each(lambda x: self._backward(drain, x), self._first_planes)

    def _forward(self, fill: Stage, x: int) -> Any:
        own = self._own
        outcome = fill(own.piece, x * own.plane_voxels)
        if own.wide_and_narrow:
            own.columns.fill(0)  # the spare column still holds the last piece's transform
            np.copyto(*own.wide_and_narrow)
        own.along_y[0].execute()
        split_columns(own.columns, *own.sizes, self._spectrum, self._first_x + x, self._scale)
        return outcome

    def _multiply(self, multiply: Stage, turn: int) -> None:
        block, modes, ranks = self._blocks[turn], self._complex_blocks[turn], self._ranks
        forward, backward = self._own.along_xz
        forward.update_arrays(modes, modes)
        backward.update_arrays(modes, modes)
        if self._by_messages:
            ranks.collect_planes(self._spectrum[turn], block)
        forward.execute()
        multiply(block, (turn * ranks.size + ranks.rank) * self.waves)
        backward.execute()
        if self._by_messages:
            ranks.return_planes(block, self._spectrum[turn])

    def _backward(self, drain: Stage, x: int) -> Any:
        own = self._own
        join_columns(own.columns, *own.sizes, self._spectrum, self._first_x + x)
        own.along_y[1].execute()
        if own.wide_and_narrow:
            np.copyto(*own.wide_and_narrow[::-1])
        return drain(own.piece, x * own.plane_voxels)


class _Workspace(threading.local):
    """A piece and the plans. Each thread makes its own, when it first uses them."""

    def __init__(self, layout: _Layout, modes: Array) -> None:
        (_, ny, nz), components, dtype, planes, waves, even_nz = layout
        self.sizes, self.plane_voxels = (planes, ny, even_nz, waves), ny * nz

        # Real space: a row a component. Columns pair up, so an odd nz needs a wider copy.
        def rows(length: int) -> Array:
            return aligned_zeros((components, planes * ny * length + ROW_PADDING), dtype)

        self.piece = rows(nz)
        self.columns = rows(even_nz) if even_nz > nz else self.piece
        voxels, columns = (
            each[:, :-ROW_PADDING].reshape(components, planes, ny, -1)
            for each in (self.piece, self.columns)
        )
        self.wide_and_narrow = (columns[..., :nz], voxels) if even_nz > nz else None
        pairs = columns.view(np.result_type(dtype, 1j))
        self.along_y, self.along_xz = _plans(pairs, axes=(2,)), _plans(modes, axes=(0, 3))


def _plans(array: Array, axes: tuple[int, ...]) -> list[pyfftw.FFTW]:
    """Forward and backward, in place. Estimating a plan leaves the array as it is."""
    return [
        pyfftw.FFTW(array, array, axes, direction, flags=("FFTW_ESTIMATE",))
        for direction in ("FFTW_FORWARD", "FFTW_BACKWARD")
    ]
