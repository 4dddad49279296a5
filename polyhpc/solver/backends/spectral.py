"""The CPU's loops over wave vectors. Each changes a block of a `Convolution` in place.

They take its `Waves` spread out, which Numba passes more quickly than a tuple.
Indices are unsigned, because Numba's check for a negative one stops a loop from being vectorised.
"""

from typing import Any

import numpy as np

from polyhpc.physics import wave
from polyhpc.physics.constants import Constants
from polyhpc.solver.backends.jit import bare_kernel, inlined
from polyhpc.solver.backends.ranks import Array


@inlined
def four(field: Array, i: Any) -> Any:
    return field[0, i], field[1, i], field[2, i], field[3, i]


@inlined
def _line(block: Array, line: int, waves: int, length: int) -> Any:
    """One inner line of a block. With two nested loops instead, LLVM would test for overlap across
    several lines at once, find some, and fall back on scalar code.
    """
    x, y = divmod(line, waves)
    return x, y, block[x, y * length :]


@inlined
def _mode(of_line: Any, inner: Any, is_map: bool) -> wave.Mode:
    outer, middle = of_line
    x, y, z = (inner, outer, middle) if is_map else (outer, middle, inner)
    return wave.mode(x, y, z)


@bare_kernel
def respond(
    block: Array, outer: Array, middle: Array, inner: Array, is_map: bool, c: Constants
) -> None:
    """Turn the spectra of m and the eigenstrain into those of the field and the stress."""
    waves, n, u = middle.shape[1], inner.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 8 * n)
        of_line = four(outer, x), four(middle, y)
        for z in range(n):
            at = _mode(of_line, four(inner, z), is_map)
            i0, i1, i2, i3 = u(z), u(z + n), u(z + 2 * n), u(z + 3 * n)
            i4, i5, i6, i7 = u(z + 4 * n), u(z + 5 * n), u(z + 6 * n), u(z + 7 * n)
            b[i0], b[i1], b[i2] = wave.magnetic_field((b[i0], b[i1], b[i2]), at)
            stress = wave.stress((b[i3], b[i4], b[i5], b[i6], b[i7]), at, c)
            b[i3], b[i4], b[i5], b[i6], b[i7] = stress


@bare_kernel
def respond_with_pressure(
    block: Array, outer: Array, middle: Array, inner: Array, is_map: bool, c: Constants
) -> None:
    """The same with a ninth row, for the mean normal components."""
    waves, n, u = middle.shape[1], inner.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 9 * n)
        of_line = four(outer, x), four(middle, y)
        for z in range(n):
            at = _mode(of_line, four(inner, z), is_map)
            i0, i1, i2, i3, i4 = u(z), u(z + n), u(z + 2 * n), u(z + 3 * n), u(z + 4 * n)
            i5, i6, i7, i8 = u(z + 5 * n), u(z + 6 * n), u(z + 7 * n), u(z + 8 * n)
            b[i0], b[i1], b[i2] = wave.magnetic_field((b[i0], b[i1], b[i2]), at)
            stress, b[i8] = wave.whole_stress((b[i3], b[i4], b[i5], b[i6], b[i7]), b[i8], at, c)
            b[i3], b[i4], b[i5], b[i6], b[i7] = stress


@bare_kernel
def relieve(
    block: Array, outer: Array, middle: Array, inner: Array, is_map: bool, c: Constants
) -> None:
    """Turn the spectrum of a stress into that of its `wave.relieving_strain`, in six rows."""
    waves, n, u = middle.shape[1], inner.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 6 * n)
        of_line = four(outer, x), four(middle, y)
        for z in range(n):
            at = _mode(of_line, four(inner, z), is_map)
            i0, i1, i2 = u(z), u(z + n), u(z + 2 * n)
            i3, i4, i5 = u(z + 3 * n), u(z + 4 * n), u(z + 5 * n)
            strain, trace = wave.relieving_strain((b[i0], b[i1], b[i2], b[i3], b[i4]), b[i5], at, c)
            b[i0], b[i1], b[i2], b[i3], b[i4] = strain
            b[i5] = c.third * trace


@bare_kernel
def smooth(
    block: Array, outer: Array, middle: Array, inner: Array, is_map: bool, shift: float
) -> None:
    waves, n, u = middle.shape[1], inner.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 3 * n)
        of_line = four(outer, x), four(middle, y)
        for z in range(n):
            at = _mode(of_line, four(inner, z), is_map)
            i0, i1, i2 = u(z), u(z + n), u(z + 2 * n)
            b[i0], b[i1], b[i2] = wave.smoothed((b[i0], b[i1], b[i2]), at, shift)
