"""Sixteen float32 numbers that Numba treats as one.

Numba vectorises only long, simple loops. Formulas that use the arithmetic operators, `abs` and
`** 0.5` run unchanged on these lanes, and LLVM maps them to whatever vectors the CPU has.

A *blocked* array holds lanes: it has a record for every 16 items, with a row for each component.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from polyhpc.solver.backends.jit import inlined
from polyhpc.solver.backends.ranks import Array
from polyhpc.support.aligned import aligned_zeros

WIDTH = 16
_FLOATS, _INTEGERS = (ir.VectorType(item, WIDTH) for item in (ir.FloatType(), ir.IntType(32)))
_FUSED = ("contract", "nsz")
# Numba's annotations do not know that an intrinsic is called without its first argument.
intrinsic: Any = extending.intrinsic


class _Lanes(types.Type):
    pass


LANES = _Lanes("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def blocked(rows: int, items: int) -> Array:
    """Zeros for this many items. Its `["lanes"]` is a view as [block, row, lane]."""
    dtype = np.dtype([("lanes", np.float32, (rows, WIDTH))])
    return aligned_zeros((-(-items // WIDTH),), dtype)


def as_blocked(rows: Array) -> Array:
    """From [row, item]. The last block is filled up with zeros."""
    array = blocked(*rows.shape)
    padded = np.pad(rows, ((0, 0), (0, len(array) * WIDTH - rows.shape[1])))
    array["lanes"] = padded.reshape(len(rows), -1, WIDTH).swapaxes(0, 1)
    return array


def as_rows(array: Array, items: int, rows: slice = slice(None)) -> Array:
    """A copy of some rows of a blocked array, as [row, item]."""
    chosen = array["lanes"][:, rows].swapaxes(0, 1)
    return chosen.reshape(len(chosen), -1)[:, :items]


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, arguments, fastmath=("reassoc", "nnan", "nsz"))


def _binary(emit: Callable[..., Any], result: Any = LANES) -> Any:
    """A function of two lanes. A plain number stands for lanes that all hold it."""

    @intrinsic
    def function(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return result(first, second), generate

    return function


def _unary(emit: Callable[..., Any], result: Any = LANES) -> Any:
    @intrinsic
    def function(_: Any, lanes: Any) -> Any:
        return result(lanes), lambda context, builder, signature, values: emit(builder, *values)

    return function


def _define(symbol: Any, function: Any) -> None:
    @overload(symbol, jit_options={"forceinline": True})
    def _on_lanes(first: Any, second: Any):  # type: ignore[no-untyped-def]  # noqa: ANN202
        def implementation(first: Any, second: Any):  # type: ignore[no-untyped-def]  # noqa: ANN202
            return function(first, second)

        return implementation if LANES in (first, second) else None


for _symbol, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(
        getattr(operator, _symbol),
        _binary(lambda builder, a, b, name=_name: getattr(builder, name)(a, b, flags=_FUSED)),
    )
# The only power that the formulas take is one half.
_define(operator.pow, _binary(lambda builder, a, _: _call(builder, "sqrt", _FLOATS, a)))
_negative = _unary(lambda builder, a: builder.fneg(a))
_absolute = _unary(lambda builder, a: _call(builder, "fabs", _FLOATS, a))
overload(operator.neg)(lambda a: (lambda a: _negative(a)) if a == LANES else None)
overload(abs)(lambda a: (lambda a: _absolute(a)) if a == LANES else None)

spread = _binary(lambda builder, a, _: a)
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
largest = _unary(
    lambda builder, a: _call(builder, "vector.reduce.fmax", ir.FloatType(), a), types.float32
)
above = _binary(
    lambda builder, a, b: builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH)),
    types.uint16,
)
"""A bit for each lane, set where the first is greater."""
_nearest_whole = _unary(lambda builder, a: _call(builder, "rint", _FLOATS, a))


def _emit_scaled(builder: Any, value: Any, power: Any) -> Any:
    exponent = builder.shl(builder.fptosi(power, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)


_times_power_of_two = _binary(_emit_scaled)


@inlined
def exp(x: Any) -> Any:
    """To a relative error of 4e-6, for x under 80. It levels off at 1e-18, far above underflow."""
    binary = larger(1.442695 * x, -60.0)
    whole = _nearest_whole(binary)
    f = binary - whole
    near_one = 1 + f * (0.6931242 + f * (0.2402409 + f * (0.05590643 + f * 0.009582853)))
    return _times_power_of_two(near_one, whole)


def _pointers(context: Any, builder: Any, kind: Any, array: Any, block: Any) -> list[Any]:
    """Where each row of one block of a blocked array lies."""
    rows, index = _rows(kind), context.get_value_type(types.intp)
    data = builder.bitcast(
        context.make_array(kind)(context, builder, array).data, _FLOATS.as_pointer()
    )
    first = builder.gep(data, [builder.mul(block, index(rows))])
    return [builder.gep(first, [index(row)]) for row in range(rows)]


def _rows(kind: Any) -> int:
    return kind.dtype.size // (4 * WIDTH)


@intrinsic
def load(_: Any, arrays: Any, block: Any) -> Any:
    """From a tuple of blocked arrays, a tuple that has the rows of each one's block."""
    result = types.Tuple([types.UniTuple(LANES, _rows(kind)) for kind in arrays])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = []
        for kind, array in zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True):
            pointers = _pointers(context, builder, kind, array, values[1])
            loaded.append(cgutils.pack_array(builder, [builder.load(p, align=4) for p in pointers]))
        return context.make_tuple(builder, result, loaded)

    return result(arrays, types.intp), generate


def named(array: Array, kind: Any) -> Any:
    """A blocked array whose rows `constants` will load as the named tuple `kind`."""
    return array, _example(kind)


@functools.cache
def _example(kind: Any) -> Any:
    return kind(*[0.0] * len(kind._fields))


@intrinsic
def constants(_: Any, given: Any, block: Any) -> Any:
    """One block's constants, from a `named` array. A named tuple of numbers serves every block."""
    if isinstance(given, types.BaseNamedTuple):
        return given(given, types.intp), lambda context, builder, signature, values: values[0]
    kind, example = given
    result = types.NamedUniTuple(LANES, len(example), example.instance_class)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = builder.extract_value(values[0], 0)
        pointers = _pointers(context, builder, kind, array, values[1])
        return cgutils.pack_array(builder, [builder.load(p, align=4) for p in pointers])

    return result(given, types.intp), generate


@intrinsic
def prefetch(_: Any, arrays: Any, block: Any) -> Any:
    """Start to bring a block of each array into the cache. The block need not exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for_reading, keep_close, as_data = map(ir.IntType(32), (0, 3, 1))
        for kind, array in zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True):
            for pointer in _pointers(context, builder, kind, array, values[1]):
                arguments = pointer, for_reading, keep_close, as_data
                call = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
                builder.call(
                    cgutils.get_or_insert_function(builder.module, call, "llvm.prefetch.p0"),
                    arguments,
                )

    return types.void(arrays, types.intp), generate


@intrinsic
def store(_: Any, arrays: Any, block: Any, blocks: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        targets, sources = (cgutils.unpack_tuple(builder, values[i]) for i in (0, 2))
        for kind, array, rows in zip(arrays, targets, sources, strict=True):
            pointers = _pointers(context, builder, kind, array, values[1])
            for pointer, row in zip(pointers, cgutils.unpack_tuple(builder, rows), strict=True):
                builder.store(row, pointer, align=4)

    return types.void(arrays, types.intp, blocks), generate


@intrinsic
def add_each(_: Any, first: Any, second: Any) -> Any:
    """The sums of two tuples of lanes, item by item. A loop would keep them out of registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, value) for value in values), strict=True)
        return cgutils.pack_array(builder, [builder.fadd(a, b, flags=_FUSED) for a, b in pairs])

    return first(first, second), generate


@intrinsic
def totals(_: Any, items: Any) -> Any:
    """From a tuple of up to 16 lanes, lanes that hold the sum of each in turn, and then zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        vectors += [_FLOATS(None)] * (WIDTH - len(vectors))
        # Each round adds lanes that lie `gap` apart, and packs two vectors in one. The wide gaps
        # come first, while there are many vectors, since those shuffles cost least.
        while gap := len(vectors) // 2:
            low = [i + (WIDTH - gap if i & gap else 0) for i in range(WIDTH)]
            halves = _INTEGERS(low), _INTEGERS([i + gap for i in low])
            vectors = [
                builder.fadd(*(builder.shuffle_vector(a, b, half) for half in halves))
                for a, b in zip(vectors[:gap], vectors[gap:], strict=True)
            ]
        return vectors[0]

    return LANES(items), generate


@intrinsic
def add_to(_: Any, sums: Any, lanes: Any) -> Any:
    """Add each lane to its item of a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        doubles = ir.VectorType(ir.DoubleType(), WIDTH)
        data = context.make_array(sums)(context, builder, values[0]).data
        place = builder.bitcast(data, doubles.as_pointer())
        total = builder.fadd(builder.load(place, align=8), builder.fpext(values[1], doubles))
        builder.store(total, place, align=8)

    return types.void(sums, lanes), generate
