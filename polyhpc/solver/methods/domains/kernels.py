"""The CPU's loops for the domain model: its sums, over 16 directions at once."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polyhpc.physics import mixture, sphere
from polyhpc.solver.backends import lanes
from polyhpc.solver.backends.jit import bare_kernel, inline_formulas, inlined
from polyhpc.solver.backends.lanes import WIDTH, exp, larger
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.methods.domains import formulas

inline_formulas(mixture, formulas)
inlined(sphere.deepest_centre)


class Directions(NamedTuple):
    """The first few of `sphere.level`, end to end."""

    curvatures: Array
    """[levels]: what each serves."""
    first_patches: Array
    """[levels + 1]: where each begins in `points`, which has a block for each patch ..."""
    first_centres: Array
    """... and in `centres`."""
    points: Array
    centres: Array


class Scratch(NamedTuple):
    """Blocked arrays in which `sum_directions` works."""

    heights: Array
    """The exponent at each patch's centre."""
    kept: Array
    """The directions that matter, with the exponents of their images."""
    totals: Array
    """The sums for one voxel, in two rows."""
    curvatures: Array

    @classmethod
    def for_patches(cls, most: int) -> "Scratch":
        heights, kept = lanes.blocked(1, most), lanes.blocked(11, WIDTH * (most + 1))
        return cls(heights, kept, lanes.blocked(2, 1), lanes.blocked(1, 1))


@inlined
def _exponents(table: Array, block: int, own: Any, top: float) -> Any:
    """16 directions, the exponents of their images less `top`, and the highest of each eight."""
    (rows,) = lanes.load((table,), block)
    e = mixture.exponents(rows[:3], rows[3] - top, own)
    upper = larger(larger(e[0], e[1]), larger(e[2], e[3]))
    return rows[:3], e, larger(upper, larger(larger(e[4], e[5]), larger(e[6], e[7])))


@inlined
def _gather(
    own: Any, curvature: float, level: int, table: Directions, heights: Array, kept: Array
) -> int:
    """Write the directions that matter to `kept`, with their images' exponents. Count them.

    The exponents are measured from about their maximum. `heights` is scratch.
    """
    _, first_patches, first_centres, points, centres = table
    blocks, highest = first_centres[level + 1] - first_centres[level], lanes.spread(-1e30, 0)
    for i in range(blocks):
        _, _, height = _exponents(centres, first_centres[level] + i, own, 0)
        lanes.store((heights,), i, ((height,),))
        highest = larger(highest, height)
    top = lanes.largest(highest)

    count = 0
    for i in range(blocks):
        radius = lanes.load((centres,), first_centres[level] + i)[0][4]
        floor = top - sphere.deepest_centre(curvature, radius)
        near = np.int64(lanes.above(lanes.load((heights,), i)[0][0], floor))
        while near:
            patch = first_patches[level] + WIDTH * i + trailing_zeros(near)  # type: ignore[call-arg]
            near &= near - 1
            a, exponents, height = _exponents(points, patch, own, top)
            # Always written and sometimes counted, because a branch here could not be predicted.
            lanes.store((kept,), count, (a + exponents,))
            count += lanes.above(height, -sphere.NEGLIGIBLE) != 0
    return count


@inlined
def _sum_moments(kept: Array, count: int) -> Any:
    # Two loops, because the 25 sums leave no registers for the constants of exp.
    for i in range(count):
        ((x, y, z, a, b, c, d, e, f, g, h),) = lanes.load((kept,), i)
        weights = exp(a), exp(b), exp(c), exp(d), exp(e), exp(f), exp(g), exp(h)
        lanes.store((kept,), i, ((x, y, z, *weights),))
    o = lanes.spread(0, 0)
    sums = mixture.moment_terms((o, o, o), (o, o, o, o, o, o, o, o))
    for i in range(count):
        (rows,) = lanes.load((kept,), i)
        sums = lanes.add_each(sums, mixture.moment_terms(rows[:3], rows[3:]))
    return sums


@bare_kernel
def largest_curvature(coefficients: Array) -> float:
    """The largest `mixture.curvature` of a blocked field of (h, Q)."""
    largest = lanes.spread(0, 0)
    for block in range(len(coefficients)):
        largest = larger(mixture.curvature(lanes.load((coefficients,), block)[0]), largest)
    return lanes.largest(largest)


@bare_kernel
def sum_directions(
    coefficients: Array,
    places: Array,
    place: int,
    own_curvature: float,
    table: Directions,
    scratch: Scratch,
    moments: Array,
) -> None:
    """Write the moments of the voxels whose material, in the field `places`, is `place`.

    `own_curvature` is that of its anisotropy.
    """
    heights, kept, totals, curvatures = scratch
    served, level = table.curvatures, 0
    for block in range(len(coefficients)):
        (rows,) = lanes.load((coefficients,), block)
        lanes.store((curvatures,), 0, ((own_curvature + mixture.curvature(rows),),))
        d, of_voxel = coefficients[block].lanes, places[block].lanes
        for i in range(WIDTH):
            if of_voxel[0, i] != place:
                continue
            curvature = curvatures[0].lanes[0, i]
            while level < len(served) - 1 and served[level] < curvature:
                level += 1
            while level and served[level - 1] >= curvature:
                level -= 1
            own = d[0, i], d[1, i], d[2, i], d[3, i], d[4, i], d[5, i], d[6, i], d[7, i]
            count = _gather(own, curvature, level, table, heights, kept)
            sums = _sum_moments(kept, count)
            lanes.store((totals,), 0, ((lanes.totals(sums[:16]), lanes.totals(sums[16:])),))
            found = totals[0].lanes
            scale = 1 / mixture.total_weight(found[0])
            for row in range(25):
                moments[block].lanes[row, i] = scale * found[row // WIDTH, row % WIDTH]
