"""The CPU's loops over voxels and wave vectors. The physics is inlined from `voxel` and `wave`.

A field is a 2-D array with a row a component. Indices are unsigned, because Numba's check for a
negative one stops a loop from being vectorised.
"""

from typing import Any

import numpy as np

from polyhpc.solver.backends.jit import inlined, kernel
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.physics import voxel, wave
from polyhpc.solver.physics.constants import Constants

# Sums run in the fields' precision over this many voxels, and in float64 beyond.
TILE = 512


@inlined
def _three(field: Array, row: int, i: Any) -> Any:
    return field[row, i], field[row + 1, i], field[row + 2, i]


@inlined
def _four(field: Array, i: Any) -> Any:
    return field[0, i], field[1, i], field[2, i], field[3, i]


@inlined
def _five(field: Array, row: int, i: Any) -> Any:
    return field[row, i], field[row + 1, i], field[row + 2, i], field[row + 3, i], field[row + 4, i]


@inlined
def _slack(state: Array, present: Any, i: Any) -> Any:
    """Rows that the state lacks are zero, without a branch."""
    last = len(state) - 1
    return (
        present[0] * state[min(3, last), i],
        present[1] * state[min(4, last), i],
        present[2] * state[min(5, last), i],
    )


@inlined
def _slack_rows(state: Array) -> Any:
    rows = len(state)
    return np.float32(rows > 3), np.float32(rows > 4), np.float32(rows > 5)


@inlined
def _flush(tile: Array, size: int, field: Array, start: int) -> None:
    """Loops write to a tile first: its fixed row length proves that their stores do not overlap."""
    for row in range(len(field)):
        for i in range(size):
            field[row, np.uint64(start + i)] = tile[np.uint64(row * TILE + i)]


@kernel
def sources(
    state: Array, orientation: Array, c: Constants, first: int, count: int, piece: Array
) -> None:
    """Write m and the eigenstrain of `count` voxels to the 8 rows of `piece`."""
    tile = np.empty(8 * TILE, state.dtype)
    present = _slack_rows(state)
    for start in range(0, count, TILE):
        size = min(TILE, count - start)
        for i in range(size):
            v = np.uint64(first + start + i)
            m = _three(state, 0, v)
            e = voxel.eigenstrain(m, _slack(state, present, v), _four(orientation, v), c)
            tile[i], tile[TILE + i], tile[2 * TILE + i] = m
            tile[3 * TILE + i], tile[4 * TILE + i], tile[5 * TILE + i] = e[0], e[1], e[2]
            tile[6 * TILE + i], tile[7 * TILE + i] = e[3], e[4]
        _flush(tile, size, piece, start)


@kernel
def gradients(
    state: Array,
    orientation: Array,
    c: Constants,
    applied: float,
    first: int,
    count: int,
    piece: Array,
    gradient: Array,
    energies: Array,
    peaks: Array,
) -> None:
    """From the field and stress in `piece`. Adds to `energies`; raises `peaks` to |gradient|²."""
    tile = np.empty(6 * TILE, state.dtype)
    present = _slack_rows(state)
    zero = c.half - c.half
    for start in range(0, count, TILE):
        size = min(TILE, count - start)
        e0 = e1 = e2 = e3 = e4 = zero
        for i in range(size):
            v, p = np.uint64(first + start + i), np.uint64(start + i)
            g, s, e = voxel.descent(
                _three(state, 0, v), _slack(state, present, v), _four(orientation, v),
                _three(piece, 0, p), _five(piece, 3, p), applied, c,
            )  # fmt: skip
            tile[i], tile[TILE + i], tile[2 * TILE + i] = g
            tile[3 * TILE + i], tile[4 * TILE + i], tile[5 * TILE + i] = s
            e0, e1, e2, e3, e4 = e0 + e[0], e1 + e[1], e2 + e[2], e3 + e[3], e4 + e[4]
            peaks[i] = max(peaks[i], voxel.dot(g, g) + voxel.dot(s, s))
        _flush(tile, size, gradient, first + start)
        for term, total in enumerate((e0, e1, e2, e3, e4)):
            energies[term] += total


@inlined
def _line(block: Array, line: int, waves: int, length: int) -> Any:
    """One (kx, ky) of a block. With two nested loops instead, LLVM would test for overlap across
    several lines at once, find some, and fall back on scalar code.
    """
    x, y = divmod(line, waves)
    return x, y, block[x, y * length :]


@kernel
def respond(
    block: Array, waves: int, first_wave: int, xs: Array, ys: Array, zs: Array, c: Constants
) -> None:
    """Turn the spectra of m and the eigenstrain into those of the field and the stress."""
    n, u = zs.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 8 * n)
        along_x, along_y = _four(xs, x), _four(ys, first_wave + y)
        for z in range(n):
            at = wave.mode(along_x, along_y, _four(zs, z))
            i0, i1, i2, i3 = u(z), u(z + n), u(z + 2 * n), u(z + 3 * n)
            i4, i5, i6, i7 = u(z + 4 * n), u(z + 5 * n), u(z + 6 * n), u(z + 7 * n)
            b[i0], b[i1], b[i2] = wave.magnetic_field((b[i0], b[i1], b[i2]), at)
            stress = wave.stress((b[i3], b[i4], b[i5], b[i6], b[i7]), at, c)
            b[i3], b[i4], b[i5], b[i6], b[i7] = stress


@kernel
def respond_with_pressure(
    block: Array, waves: int, first_wave: int, xs: Array, ys: Array, zs: Array, c: Constants
) -> None:
    """The same with a ninth row, for the mean normal components."""
    n, u = zs.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 9 * n)
        along_x, along_y = _four(xs, x), _four(ys, first_wave + y)
        for z in range(n):
            at = wave.mode(along_x, along_y, _four(zs, z))
            i0, i1, i2, i3, i4 = u(z), u(z + n), u(z + 2 * n), u(z + 3 * n), u(z + 4 * n)
            i5, i6, i7, i8 = u(z + 5 * n), u(z + 6 * n), u(z + 7 * n), u(z + 8 * n)
            b[i0], b[i1], b[i2] = wave.magnetic_field((b[i0], b[i1], b[i2]), at)
            stress, b[i8] = wave.whole_stress((b[i3], b[i4], b[i5], b[i6], b[i7]), b[i8], at, c)
            b[i3], b[i4], b[i5], b[i6], b[i7] = stress


@kernel
def relieve(
    block: Array, waves: int, first_wave: int, xs: Array, ys: Array, zs: Array, c: Constants
) -> None:
    """Turn the spectrum of a stress into that of its `wave.relieving_strain`, in six rows."""
    n, u = zs.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 6 * n)
        along_x, along_y = _four(xs, x), _four(ys, first_wave + y)
        for z in range(n):
            at = wave.mode(along_x, along_y, _four(zs, z))
            i0, i1, i2 = u(z), u(z + n), u(z + 2 * n)
            i3, i4, i5 = u(z + 3 * n), u(z + 4 * n), u(z + 5 * n)
            strain, trace = wave.relieving_strain((b[i0], b[i1], b[i2], b[i3], b[i4]), b[i5], at, c)
            b[i0], b[i1], b[i2], b[i3], b[i4] = strain
            b[i5] = c.third * trace


@kernel
def smooth(
    block: Array,
    waves: int,
    first_wave: int,
    xs: Array,
    ys: Array,
    zs: Array,
    shift: float,
    stray: float,
) -> None:
    n, u = zs.shape[1], np.uint64
    for line in range(len(block) * waves):
        x, y, b = _line(block, line, waves, 3 * n)
        along_x, along_y = _four(xs, x), _four(ys, first_wave + y)
        for z in range(n):
            at = wave.mode(along_x, along_y, _four(zs, z))
            i0, i1, i2 = u(z), u(z + n), u(z + 2 * n)
            b[i0], b[i1], b[i2] = wave.smoothed((b[i0], b[i1], b[i2]), at, shift, stray)


@kernel
def totals(
    state: Array,
    orientation: Array,
    c: Constants,
    stiffened: Array,
    grain_ids: Array,
    of_grain: Array,
) -> Array:
    """Sums of m, ε0, ε0 with the slack's strain, and m·stiffened; adds each grain's ε0_xx."""
    sums = np.zeros(14)
    piece = np.empty((8, TILE + 16), state.dtype)
    for first in range(0, len(grain_ids), TILE):
        size = min(TILE, len(grain_ids) - first)
        sources(state, orientation, c, first, size, piece)
        for row in range(3, 8):
            sums[row + 5] += _sum(piece[row, :size])
        sources(state[:3], orientation, c, first, size, piece)
        for row in range(8):
            sums[row] += _sum(piece[row, :size])
        for i in range(size):
            v = np.uint64(first + i)
            of_grain[grain_ids[v]] += piece[3, i]
            sums[13] += voxel.dot(_three(state, 0, v), _three(stiffened, 0, v))
    return sums


@inlined
def _sum(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total
