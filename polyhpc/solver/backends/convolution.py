"""Real fields to Fourier space and back, a cache-sized piece at a time.

The caller makes a few x-planes, which are transformed along y while still in cache. Then a few
y wave numbers at a time are transformed along x and z, multiplied and transformed back. Last, the
caller is handed the x-planes of the result. The spectrum crosses memory four times in all.
Threads, and the ranks of one node, share that spectrum. Other ranks transpose it a block at a time.

FFTW's complex transforms vectorise far better than its real ones, so along y two neighbouring real
columns are transformed as one complex column (see `columns`). A map, one voxel thick, has
no neighbours along z, so it pairs those along x, and its loops run along x too.
Plans are estimated, not timed: here they are as fast, and a case gives the same bits on every run.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyfftw

from polyhpc.solver.backends.columns import join_columns, join_planes, split_columns, split_planes
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.support.aligned import aligned_zeros

# Small pieces stay in the cache, and large ones keep threads from waiting for Python's lock.
_LEAST_PIECE_BYTES, _MOST_PIECE_BYTES, _PIECES = 2**18, 2**20, 32
# Rows a power of two apart would all fall in the same cache sets.
ROW_PADDING, _PADDING = 80, 8

Stage = Callable[[Array, int], Any]


class Waves(NamedTuple):
    """The wave vectors of a block: tables [row of `wave.AxisEntry`, wave number] for its axes."""

    outer: Array
    middle: Array
    inner: Array
    """It has each wave number twice, for a real and an imaginary part."""
    is_map: bool
    """If so the axes are y, z and x, and otherwise x, y and z."""

    def entries(self) -> tuple[Any, Any, Any]:
        """For x, y and z, with rows that broadcast over [outer, middle, inner]."""
        outer, middle, inner = self.outer[:, :, None, None], self.middle[:, :, None], self.inner
        return (inner, outer, middle) if self.is_map else (outer, middle, inner)

    def modes(self, block: Array) -> Array:
        """The block as [outer, middle, component, inner]."""
        return block[:, :-ROW_PADDING].reshape(
            len(block), self.middle.shape[1], -1, self.inner.shape[1]
        )


Multiply = Callable[[Array, Waves], Any]


class _Layout(NamedTuple):
    shape: tuple[int, int, int]
    components: int
    dtype: np.dtype
    planes: int
    """In a piece."""
    waves: int
    """Values of ky in a block."""
    depth: int
    """Values of kz, with a spare one if the columns could not otherwise pair up."""

    @property
    def is_map(self) -> bool:
        return self.depth == 1

    @property
    def row(self) -> int:
        """For one x, a block has this many real and imaginary parts, interleaved."""
        return self.waves * self.components * 2 * self.depth

    def as_complex(self, block: Array) -> Array:
        """A block of the spectrum as [x, ky, component, kz]. A map's holds ky last."""
        values = block[:, : self.row].view(np.result_type(self.dtype, 1j))
        if self.is_map:
            return values.reshape(len(block), self.components, self.waves, 1).swapaxes(1, 2)
        return values.reshape(len(block), self.waves, self.components, -1)[..., : self.shape[2]]

    def waves_from(self, first_ky: int, axes: Sequence[Array]) -> Waves:
        """Padding repeats real modes."""
        nx = self.shape[0] + _PADDING * self.is_map
        numbers = range(nx), range(first_ky, first_ky + self.waves), range(self.depth)
        xs, ys, zs = (
            table.take(each, 1, mode="wrap").astype(self.dtype)
            for table, each in zip(axes, numbers, strict=True)
        )
        outer, middle, inner = (ys, zs, xs) if self.is_map else (xs, ys, zs)
        return Waves(outer, middle, inner.repeat(2, 1), self.is_map)


class Convolution:
    def __init__(
        self, axes: Sequence[Array], components: int, dtype: np.dtype, ranks: Ranks
    ) -> None:
        """`axes` are the rows of `wave.AxisEntry` for x, y and z, in FFT order."""
        nx, ny, nz = (table.shape[1] for table in axes)
        own_x, half_ny, depth = ranks.planes(nx), ny // 2 + 1, nz + nz % 2 if nz > 1 else 1
        line_bytes = dtype.itemsize * components * depth
        piece_bytes = line_bytes * nx * ny // (_PIECES * ranks.size)
        lines = min(max(piece_bytes, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES) // line_bytes
        planes = max(n for n in range(1, max(1, lines // ny) + 1) if len(own_x) % n == 0)
        rounds = math.ceil(half_ny / (ranks.size * max(1, lines // (2 * nx))))
        waves = math.ceil(half_ny / (ranks.size * rounds))
        waves += waves * depth % 2  # FFTW's plans need every block to start on 16 bytes.
        rounds = math.ceil(half_ny / (ranks.size * waves))
        self.piece_voxels = planes * ny * nz
        self._layout = layout = _Layout((nx, ny, nz), components, dtype, planes, waves, depth)
        self._ranks, self._first_planes = ranks, range(0, len(own_x), planes)
        self._scale = dtype.type(0.5 / (nx * ny * nz))
        firsts = range(ranks.rank * waves, rounds * ranks.size * waves, ranks.size * waves)
        self._waves = [layout.waves_from(first, axes) for first in firsts]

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
        workspace = _MapWorkspace if layout.is_map else _VolumeWorkspace
        self._own = workspace(layout, self._spectrum, self._complex_blocks[0])

    def __call__(
        self, fill: Stage, multiply: Multiply, drain: Stage
    ) -> tuple[list[Any], list[Any]]:
        """The stages get a piece and its first voxel, or a block and its wave vectors.

        Threads call them side by side. Returns what `fill` and `drain` gave for each piece.
        """
        each = self._ranks.threads.map
        filled = each(lambda x: self._forward(fill, x), self._first_planes)
        self._ranks.share_writes()
        each(lambda turn: self._multiply(multiply, turn), range(len(self._spectrum)))
        self._ranks.share_writes()
        return filled, each(lambda x: self._backward(drain, x), self._first_planes)

    def _forward(self, fill: Stage, x: int) -> Any:
        outcome = fill(self._own.piece, x * self._own.plane_voxels)
        self._own.forward(self._first_x + x, self._scale)
        return outcome

    def _multiply(self, multiply: Multiply, turn: int) -> None:
        block, modes, ranks = self._blocks[turn], self._complex_blocks[turn], self._ranks
        if self._by_messages:
            ranks.collect_planes(self._spectrum[turn], block)
        self._own.across(block, modes, lambda found: multiply(found, self._waves[turn]))
        if self._by_messages:
            ranks.return_planes(block, self._spectrum[turn])

    def _backward(self, drain: Stage, x: int) -> Any:
        self._own.backward(self._first_x + x)
        return drain(self._own.piece, x * self._own.plane_voxels)


class _VolumeWorkspace(threading.local):
    """A piece and the plans. Each thread makes its own, when it first uses them.

    `forward` and `backward` transform along y, between the piece and the spectrum from plane x on.
    """

    def __init__(self, layout: _Layout, spectrum: Array, modes: Array) -> None:
        (_, ny, nz), _, _, planes, waves, depth = layout
        # Without this padding, the transform along y is six times slower at 256³.
        stride = depth + _PADDING * (depth % 128 == 0 and ny > 128)
        self._sizes, self.plane_voxels = (planes, ny, depth, stride, waves, spectrum), ny * nz
        self.piece, voxels = _real_rows(layout, nz)
        self._columns, columns = _real_rows(layout, stride) if stride > nz else (self.piece, voxels)
        self._wide_and_narrow = (columns[..., :nz], voxels) if stride > nz else None
        self._spare, pairs = columns[..., nz:depth], columns[..., :depth].view(modes.dtype)
        self._along_y, self._along_xz = _plans(pairs, pairs, (2,)), _plans(modes, modes, (0, 3))

    def forward(self, x: int, scale: Any) -> None:
        if self._wide_and_narrow:
            self._spare.fill(0)  # It still holds the last piece's transform.
            np.copyto(*self._wide_and_narrow)
        self._along_y[0].execute()
        split_columns(self._columns, *self._sizes, x, scale)

    def backward(self, x: int) -> None:
        join_columns(self._columns, *self._sizes, x)
        self._along_y[1].execute()
        if self._wide_and_narrow:
            np.copyto(*self._wide_and_narrow[::-1])

    def across(self, block: Array, modes: Array, multiply: Callable[[Array], Any]) -> None:
        """Transform a block, whose complex view is `modes`, along the other axes and back."""
        for plan in self._along_xz:
            plan.update_arrays(modes, modes)
        self._along_xz[0].execute()
        multiply(block)
        self._along_xz[1].execute()


class _MapWorkspace(threading.local):
    """The same for a grid that is one voxel thick."""

    def __init__(self, layout: _Layout, spectrum: Array, modes: Array) -> None:
        (nx, ny, _), components, dtype, self._planes, waves, _ = layout
        (self.piece, voxels), self.plane_voxels = _real_rows(layout, 1), ny
        self._pairs = aligned_zeros((components, (self._planes + 1) // 2, ny), modes.dtype)
        self._along_y = _plans(self._pairs, self._pairs, (2,))
        even, odd = voxels[:, ::2, :, 0], voxels[:, 1::2, :, 0]
        self._copies = (self._pairs.real, even), (self._pairs.imag[:, : odd.shape[1]], odd)
        self._spare, self._waves = self._pairs.imag[:, odd.shape[1] :], waves
        self._spectrum = spectrum.reshape(-1, *spectrum.shape[2:]).view(modes.dtype)
        # Along x it transposes too, which is twice as fast as a transform in place.
        self._turned = aligned_zeros((waves, 2 * components * (nx + _PADDING) + ROW_PADDING), dtype)
        turned = self._turned[:, :-ROW_PADDING].view(modes.dtype).reshape(waves, components, 1, -1)
        self._along_x = _plans(modes, np.moveaxis(turned[..., :nx], 3, 0), (0,))

    def forward(self, x: int, scale: Any) -> None:
        for wide, narrow in self._copies:
            np.copyto(wide, narrow)
        self._spare.fill(0)
        self._along_y[0].execute()
        split_planes(self._pairs, self._planes, self._waves, self._spectrum, x, scale)

    def backward(self, x: int) -> None:
        join_planes(self._pairs, self._planes, self._waves, self._spectrum, x)
        self._along_y[1].execute()
        for wide, narrow in self._copies:
            np.copyto(narrow, wide)

    def across(self, block: Array, modes: Array, multiply: Callable[[Array], Any]) -> None:
        forward, backward = self._along_x
        forward.update_arrays(modes, forward.output_array)
        backward.update_arrays(backward.input_array, modes)
        forward.execute()
        multiply(self._turned)
        backward.execute()


def _real_rows(layout: _Layout, nz: int) -> tuple[Array, Array]:
    """A piece with a row for each component, and its view as [component, x, y, z]."""
    shape = layout.planes, layout.shape[1], nz
    rows = aligned_zeros((layout.components, math.prod(shape) + ROW_PADDING), layout.dtype)
    return rows, rows[:, :-ROW_PADDING].reshape(-1, *shape)


def _plans(values: Array, modes: Array, axes: tuple[int, ...]) -> list[pyfftw.FFTW]:
    """Forward and backward. Estimating a plan leaves the arrays as they are."""
    return [
        pyfftw.FFTW(values, modes, axes, "FFTW_FORWARD", flags=("FFTW_ESTIMATE",)),
        pyfftw.FFTW(modes, values, axes, "FFTW_BACKWARD", flags=("FFTW_ESTIMATE",)),
    ]
