"""A CPU process' slab of the box as blocked fields, and formulas that run on 16 voxels at once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.case import Case
from polyhpc.solver.backends import lanes
from polyhpc.solver.backends.convolution import Stage
from polyhpc.solver.backends.jit import bare_kernel
from polyhpc.solver.backends.lanes import WIDTH
from polyhpc.solver.backends.ranks import Array, Ranks
from polyhpc.solver.backends.slab import scatter
from polyhpc.structure.orientation import from_bunge


class Blocks:
    """Its fields are `lanes.blocked`, with voxels in C order.

    The lanes past the last voxel have a zero quaternion and zero constants, so they add nothing.
    """

    def __init__(self, case: Case | None, ranks: Ranks) -> None:
        self.outline, self.grain_ids, euler = scatter(case, ranks)
        self.ranks, self.voxels = ranks, self.grain_ids.size
        self._grain_materials = np.array(ranks.from_root(lambda: case and case.grain_materials()))
        self._grain_voxels = ranks.sum(np.bincount(self.grain_ids.ravel(), minlength=len(euler)))
        self.orientation = self._by_grain(from_bunge(euler).as_quat())
        self._of_block = lanes.blocked(1, 1)

    def zeros(self, rows: int) -> Array:
        return lanes.blocked(rows, self.voxels)

    def by_material(self, table: Sequence[Sequence[float]]) -> Array:
        """A field from a row of numbers for each of the case's materials."""
        return self._by_grain(np.array(table)[self._grain_materials])

    def _by_grain(self, table: Array) -> Array:
        return lanes.as_blocked(table.T.astype(np.float32)[:, self.grain_ids.ravel()])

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
        sums = np.zeros(WIDTH)
        _over_voxels(formula)(c, numbers, inputs, outputs, self._of_block, sums)
        return self.ranks.sum(sums) / self.outline.voxels

    def grain_means(self, field: Array, row: int) -> NDArray[np.float64]:
        [values] = lanes.as_rows(field, self.voxels, slice(row, row + 1))
        sums = np.bincount(self.grain_ids.ravel(), values, len(self._grain_voxels))
        return self.ranks.sum(sums) / self._grain_voxels

    def grid(self, field: Array, rows: slice) -> Array:
        """A copy of some rows of a field, as [row, own x, y, z]."""
        return lanes.as_rows(field, self.voxels, rows).reshape(-1, *self.grain_ids.shape)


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
    def run(c: Any, numbers: Any, inputs: Any, outputs: Any, of_block: Array, sums: Array) -> None:
        for block in range(len(inputs[0])):
            lanes.prefetch(inputs + outputs, block + 1)  # Large grids do not fit the cache.
            rows, terms = formula(lanes.constants(c, block), numbers, *lanes.load(inputs, block))
            lanes.store(outputs, block, rows)
            lanes.store((of_block,), 0, ((lanes.totals(terms),),))
            for index in range(WIDTH):
                sums[index] += of_block[0].lanes[0, index]

    # Each gets cache files of its own.
    run.__qualname__ = f"{formula.__module__.split('.')[-2]}.{formula.__name__}"
    return bare_kernel(run)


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
