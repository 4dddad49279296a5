"""A CPU process' slab of the box as blocked fields, and formulas that run on 16 voxels at once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.case import Case
from polyhpc.solver.backends import lanes
from polyhpc.solver.backends.convolution import Stage
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.backends.jit import bare_kernel
from polyhpc.solver.backends.lanes import WIDTH
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.backends.threads import spans

# A loop over the blocks is cut into spans that are long beside the cost of a call.
_LEAST_SPAN, _MOST_SPANS = 512, 64


class Blocks:
    """Its fields are `lanes.blocked`, with voxels in C order.

    The lanes past the last voxel have a zero quaternion, so they add nothing.
    """

    def __init__(self, grains: Grains) -> None:
        self.grains, self.ranks = grains, grains.ranks
        self.outline, self.voxels = grains.outline, grains.ids.size
        self._grain_materials = np.array(grains.of_case(Case.grain_materials))
        blocks = math.ceil(self.voxels / WIDTH)
        self._spans = spans(blocks, max(_LEAST_SPAN, math.ceil(blocks / _MOST_SPANS)))
        self.orientation = self._by_grain(grains.quaternions)

    def zeros(self, rows: int) -> Array:
        return lanes.blocked(rows, self.voxels)

    def by_material(self, table: Sequence[Sequence[float]]) -> Array:
        """A field from a row of numbers for each of the case's materials."""
        return self._by_grain(np.array(table)[self._grain_materials])

    def _by_grain(self, table: Array) -> Array:
        field, of_grain = self.zeros(table.shape[1]), np.ascontiguousarray(table, np.float32)
        ids, blocks = self.grains.ids.reshape(-1), field["lanes"]

        def fill(span: slice) -> None:
            _look_up(of_grain, ids[WIDTH * span.start : WIDTH * span.stop], blocks[span])

        self.each_span(fill)
        return field

    def each_span(self, work: Callable[[slice], Any]) -> list[Any]:
        """What `work` returns for each of the spans of blocks that threads share."""
        return self.ranks.threads.map(work, self._spans)

    def run(
        self,
        formula: Callable[..., Any],
        c: Any,
        numbers: tuple[float, ...],
        inputs: tuple[Array, ...],
        outputs: tuple[Array, ...],
    ) -> NDArray[np.float64]:
        """Call `formula(c, numbers, *inputs)` for every voxel, and write the rows that it returns.

        `c` is a named tuple of constants, or a `lanes.named` field of them. Returns the volume
        means of up to 16 terms, which the formula returns beside its rows.
        """
        loop = _over_voxels(formula)

        def sums_of(span: slice) -> Array:
            sums = np.zeros(WIDTH)
            loop(c, numbers, inputs, outputs, span.start, span.stop, sums)
            return sums

        return (
            self.ranks.sum(functools.reduce(np.add, self.each_span(sums_of))) / self.outline.voxels
        )

    def grain_means(self, field: Array, row: int) -> NDArray[np.float64]:
        [values] = lanes.as_rows(field, self.voxels, slice(row, row + 1))
        return self.grains.means(values)

    def grid(self, field: Array, rows: slice) -> Array:
        """A copy of some rows of a field, as [row, own x, y, z]."""
        return lanes.as_rows(field, self.voxels, rows).reshape(-1, *self.grains.ids.shape)


def filling(field: Array, count: int) -> Stage:
    """The stage of a convolution that reads a field, `count` voxels at a time."""
    rows = field["lanes"]
    return lambda piece, first: _to_piece(rows, first, count, piece)


def draining(field: Array, count: int) -> Stage:
    """The stage that writes one."""
    rows = field["lanes"]
    return lambda piece, first: _from_piece(rows, first, count, piece)


@functools.cache
def _over_voxels(formula: Callable[..., Any]) -> Callable[..., None]:
    def run(
        c: Any, numbers: Any, inputs: Any, outputs: Any, first: int, stop: int, sums: Array
    ) -> None:
        for block in range(first, stop):
            lanes.prefetch(inputs + outputs, block + 1)  # Large grids do not fit the cache.
            rows, terms = formula(lanes.constants(c, block), numbers, *lanes.load(inputs, block))
            lanes.store(outputs, block, rows)
            lanes.add_to(sums, lanes.totals(terms))

    # Each gets cache files of its own.
    run.__qualname__ = f"{formula.__module__.split('.')[-2]}.{formula.__name__}"
    return bare_kernel(run)


@bare_kernel
def _look_up(of_grain: Array, grain_ids: Array, field: Array) -> None:
    """Write each voxel's row of a table to a field [block, row, lane]."""
    for v in range(len(grain_ids)):
        for row in range(of_grain.shape[1]):
            field[v // WIDTH, row, v % WIDTH] = of_grain[grain_ids[v], row]


@bare_kernel
def _to_piece(field: Array, first: int, count: int, piece: Array) -> None:
    """Copy `count` voxels of a field [block, row, lane] to the rows of `piece`."""
    done = 0
    while done < count:
        block, lane = divmod(first + done, WIDTH)
        run = min(WIDTH - lane, count - done)
        for row in range(len(piece)):
            for i in range(run):
                piece[row, np.uint64(done + i)] = field[block, row, np.uint64(lane + i)]
        done += run


@bare_kernel
def _from_piece(field: Array, first: int, count: int, piece: Array) -> None:
    done = 0
    while done < count:
        block, lane = divmod(first + done, WIDTH)
        run = min(WIDTH - lane, count - done)
        for row in range(len(piece)):
            for i in range(run):
                field[block, row, np.uint64(lane + i)] = piece[row, np.uint64(done + i)]
        done += run
