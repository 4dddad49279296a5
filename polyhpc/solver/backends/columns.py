"""Two real columns in one complex transform: telling their spectra apart, and joining them again.

With A and B the spectra of neighbouring real columns, the transform gives Z = A + iB. Then
Z(k) + Z*(−k) = 2A and Z(k) − Z*(−k) = 2iB. These loops are little but shuffles, which LLVM's loop
vectoriser makes three times slower than they need be, so they are written in its vector types.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from polyhpc.solver.backends.jit import bare_kernel, inlined
from polyhpc.solver.backends.ranks import Array


def _signed_sums(terms: Sequence[tuple[int, int]]) -> Callable[..., None]:
    """A function that reads two vectors, and writes two vectors of scaled sums of their lanes.

    Each term names two of the input lanes, counted from 1 through both vectors; a negative number
    subtracts its lane. The function takes (array, index) four times, and then the scale.
    """
    width = len(terms) // 2

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(values[-1].type, width)
        places = []
        for i in range(0, 8, 2):
            data = context.make_array(signature.args[i])(context, builder, values[i]).data
            places.append(builder.bitcast(builder.gep(data, [values[i + 1]]), vector.as_pointer()))

        def pick(first: Any, second: Any, lanes: Sequence[int]) -> Any:
            return builder.shuffle_vector(
                first, second, ir.VectorType(ir.IntType(32), width)(lanes)
            )

        scale = builder.insert_element(vector(None), values[-1], ir.IntType(32)(0))
        scale = pick(scale, scale, [0] * width)
        read = [builder.load(place, align=1) for place in places[:2]]
        for place, half in zip(places[2:], (terms[:width], terms[width:]), strict=True):
            addends = [
                builder.fmul(
                    pick(read[0], read[1], [abs(lane) - 1 for lane in lanes]),
                    builder.fmul(scale, vector([float(np.sign(lane)) for lane in lanes])),
                )
                for lanes in zip(*half, strict=True)
            ]
            builder.store(builder.fadd(*addends), place, align=1)

    def typed(
        _: Any, a: Any, i: Any, b: Any, j: Any, c: Any, k: Any, d: Any, n: Any, scale: Any
    ) -> Any:
        return types.void(
            a, types.intp, b, types.intp, c, types.intp, d, types.intp, a.dtype
        ), generate

    return intrinsic(typed)


def _splitter(width: int) -> Callable[..., None]:
    """From Z(k) and Z(−k), each of `width` real numbers, to A₀ B₀ A₁ B₁ …"""
    terms = []
    for re in range(1, width, 2):
        mirror = re + width
        terms += [(re, mirror), (re + 1, -mirror - 1), (re + 1, mirror + 1), (-re, mirror)]
    return _signed_sums(terms)


def _joiner(width: int) -> Callable[..., None]:
    """From A₀ B₀ A₁ B₁ … to Z(−k) = A* + iB*, and then Z(k)."""
    terms = []
    for sign in (-1, 1):
        for a in range(1, 2 * width, 4):
            terms += [(a, -sign * (a + 3)), (sign * (a + 1), a + 2)]
    return _signed_sums(terms)


_split8, _split2, _join8, _join2 = _splitter(8), _splitter(2), _joiner(8), _joiner(2)


@inlined
def _starts(
    columns: Array, ny: int, nz: int, stride: int, waves: int, spectrum: Array, x: int, ky: int
) -> tuple[int, int, int]:
    """Flat indices of ky and −ky in a plane of columns, and of ky in the spectrum of plane x.

    The plane has `nz` columns, in rows that are `stride` apart.
    """
    block, wave = divmod(ky, waves)
    planes, row = spectrum.shape[2:]
    return (
        ky * stride,
        (ny - ky) % ny * stride,
        (block * planes + x) * row + wave * len(columns) * 2 * nz,
    )


@bare_kernel
def split_columns(
    columns: Array,
    planes: int,
    ny: int,
    nz: int,
    stride: int,
    waves: int,
    spectrum: Array,
    first_x: int,
    scale: float,
) -> None:
    for x in range(planes):
        for ky in range(ny // 2 + 1):
            here, mirror, row = _starts(columns, ny, nz, stride, waves, spectrum, first_x + x, ky)
            for c in range(len(columns)):
                i, k = c * columns.shape[1] + x * ny * stride, row + c * 2 * nz
                for _ in range(nz // 8):
                    _split8(
                        columns, i + here, columns, i + mirror, spectrum, k, spectrum, k + 8, scale
                    )
                    i, k = i + 8, k + 16
                for _ in range(nz % 8 // 2):
                    _split2(
                        columns, i + here, columns, i + mirror, spectrum, k, spectrum, k + 2, scale
                    )
                    i, k = i + 2, k + 4


@bare_kernel
def join_columns(
    columns: Array,
    planes: int,
    ny: int,
    nz: int,
    stride: int,
    waves: int,
    spectrum: Array,
    first_x: int,
) -> None:
    for x in range(planes):
        for ky in range(ny // 2 + 1):
            here, mirror, row = _starts(columns, ny, nz, stride, waves, spectrum, first_x + x, ky)
            for c in range(len(columns)):
                i, k = c * columns.shape[1] + x * ny * stride, row + c * 2 * nz
                for _ in range(nz // 8):
                    _join8(spectrum, k, spectrum, k + 8, columns, i + mirror, columns, i + here, 1)
                    i, k = i + 8, k + 16
                for _ in range(nz % 8 // 2):
                    _join2(spectrum, k, spectrum, k + 2, columns, i + mirror, columns, i + here, 1)
                    i, k = i + 2, k + 4


@inlined
def _ky_in(block: int, waves: int, ny: int) -> range:
    return range(block * waves, min((block + 1) * waves, ny // 2 + 1))


@bare_kernel
def split_planes(
    pairs: Array, planes: int, waves: int, spectrum: Array, first_x: int, scale: float
) -> None:
    """For a map: from complex `pairs` [component, x // 2, ky] to `spectrum` [block, x, row]."""
    ny, u = pairs.shape[2], np.uint64
    for x in range(planes):
        for block in range(len(spectrum)):
            for c in range(len(pairs)):
                line, row = pairs[c, x // 2], spectrum[block, first_x + x, c * waves :]
                for i, ky in enumerate(_ky_in(block, waves, ny)):
                    z, mirror = line[u(ky)], line[u(ny - ky if ky else 0)]
                    if x % 2:
                        re, im = z.imag + mirror.imag, mirror.real - z.real
                    else:
                        re, im = z.real + mirror.real, z.imag - mirror.imag
                    row[u(i)] = complex(scale * re, scale * im)


@bare_kernel
def join_planes(pairs: Array, planes: int, waves: int, spectrum: Array, first_x: int) -> None:
    ny, u = pairs.shape[2], np.uint64
    for x in range(0, planes, 2):
        # A last plane with no neighbour is paired with itself, and the copy is not read.
        even, odd = first_x + x, first_x + min(x + 1, planes - 1)
        for block in range(len(spectrum)):
            for c in range(len(pairs)):
                line, start = pairs[c, x // 2], c * waves
                for i, ky in enumerate(_ky_in(block, waves, ny)):
                    a, b = spectrum[block, even, u(start + i)], spectrum[block, odd, u(start + i)]
                    line[u(ny - ky if ky else 0)] = complex(a.real + b.imag, b.real - a.imag)
                    line[u(ky)] = complex(a.real - b.imag, a.imag + b.real)
