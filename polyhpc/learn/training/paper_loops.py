"""The compiled loops of `paper_steps`. `of_x` is the gradient of the loss with respect to `x`.

A layer's table is [inputs, outputs], with its bias in the row after its weights. The loops take
rows in fours, which they keep in registers, and skip those that meet only padding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyhpc.support.compiled import cached_compiler

Floats = NDArray[np.float32]
Four = tuple[np.float32, np.float32, np.float32, np.float32]
State = tuple[Floats, Floats, Floats]
"""A table, and Adam's running means of its gradient and of that squared."""
Adam = tuple[np.float32, ...]
"""The share of a weight that decay leaves, the step's rate and ε, 1 − β1 and 1 − β2."""
Adjacency = tuple[NDArray[np.uint16], NDArray[np.uint16], Floats]
"""The degrees D of A + I, the column of each of its entries, and D^-1/2 padded like the grains."""

# So many rows of the widest table stay in a core's own cache while a batch passes over them.
ROWS_IN_CACHE = 64
_ZERO = np.float32(0)
_ZEROS = (_ZERO, _ZERO, _ZERO, _ZERO)
_compiled = cached_compiler("learn/training/paper_loops.py")


def _loop(function: Callable[..., Any]) -> Callable[..., Any]:
    fast = {"reassoc", "contract", "nsz"}
    return _compiled(function, nogil=True, fastmath=fast, error_model="numpy", forceinline=True)


@_loop
def _down(array: Floats, i: int, j: int) -> Four:
    """Four items of a column."""
    return array[i, j], array[i + 1, j], array[i + 2, j], array[i + 3, j]


@_loop
def _add_down(array: Floats, i: int, j: int, four: Four) -> None:
    for k in range(4):
        array[i + k, j] += four[k]


@_loop
def _dot(a: Four, b: Four) -> np.float32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@_loop
def _plus(a: Four, b: Four, times: np.float32) -> Four:
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times, a[3] + b[3] * times


@_loop
def update(weights: Floats, means: Floats, squares: Floats, gradient: Floats, adam: Adam) -> None:
    """Take a step of AdamW. The four arrays are flat."""
    kept, rate, epsilon, mean_renewal, square_renewal = adam
    for i in range(len(weights)):
        mean = means[i] + mean_renewal * (gradient[i] - means[i])
        square = squares[i] + square_renewal * (gradient[i] * gradient[i] - squares[i])
        weights[i] = kept * weights[i] - rate * mean / (np.sqrt(square) + epsilon)
        means[i], squares[i] = mean, square


@_loop
def dense(inputs: Floats, table: Floats) -> Floats:
    """Return `inputs @ table`. The points and the inputs come in fours."""
    outputs = np.zeros((len(inputs), table.shape[1]), np.float32)
    for first in range(0, len(table), ROWS_IN_CACHE):
        for point in range(0, len(inputs), 2):
            upper, lower = outputs[point], outputs[point + 1]
            for k in range(first, min(first + ROWS_IN_CACHE, len(table)), 4):
                a, b = _down(inputs.T, k, point), _down(inputs.T, k, point + 1)
                if _dot(a, a) + _dot(b, b) != 0:
                    for j in range(len(upper)):
                        weights = _down(table, k, j)
                        upper[j] += _dot(a, weights)
                        lower[j] += _dot(b, weights)
    return outputs


@_loop
def train_dense(of_outputs: Floats, inputs: Floats, state: State, adam: Adam) -> Floats:
    """Update a table, each row while it is in the cache, and return the gradient of `inputs`."""
    table, means, squares = state
    of_inputs = np.zeros_like(inputs)
    of_upper, of_lower = np.empty_like(table[0]), np.empty_like(table[0])
    for k in range(0, len(table), 2):
        upper, lower = table[k], table[k + 1]
        of_upper.fill(0)
        of_lower.fill(0)
        for point in range(0, len(inputs), 4):
            a, b = _down(inputs, point, k), _down(inputs, point, k + 1)
            if _dot(a, a) + _dot(b, b) != 0:
                of_a = of_b = _ZEROS
                for j in range(len(upper)):
                    slopes = _down(of_outputs, point, j)
                    of_a, of_b = _plus(of_a, slopes, upper[j]), _plus(of_b, slopes, lower[j])
                    of_upper[j] += _dot(a, slopes)
                    of_lower[j] += _dot(b, slopes)
                _add_down(of_inputs, point, k, of_a)
                _add_down(of_inputs, point, k + 1, of_b)
        update(upper, means[k], squares[k], of_upper, adam)
        update(lower, means[k + 1], squares[k + 1], of_lower, adam)
    return of_inputs * (inputs > 0)


# Free to reorder these short sums, LLVM would vectorise them, which is slower.
@partial(_compiled, fastmath=False)
def _smoothed(values: Floats, adjacency: Adjacency) -> Floats:
    """D^-1/2 (A + I) D^-1/2 times each row of `values` [features, grains]."""
    degrees, senders, scales = adjacency
    scaled, smoothed = values * scales, np.zeros_like(values)
    for i in range(0, len(values), 4):
        p, q, r, s, edge = scaled[i], scaled[i + 1], scaled[i + 2], scaled[i + 3], np.uintp(0)
        for grain in range(len(degrees)):
            a, b, c, d = _ZEROS
            for _ in range(degrees[grain]):
                j, edge = senders[edge], edge + np.uintp(1)
                a, b, c, d = a + p[j], b + q[j], c + r[j], d + s[j]
            _add_down(smoothed, i, grain, _plus(_ZEROS, (a, b, c, d), scales[grain]))
    return smoothed


@_loop
def _hidden(x: Floats, grain: int, weights: Four, fifth: np.float32, bias: np.float32) -> Any:
    return max(_dot(weights, _down(x, 0, grain)) + fifth * x[4, grain] + bias, _ZERO)


@_loop
def embed(row: Floats, x: Floats, adjacency: Adjacency, first: Floats, second: Floats) -> None:
    """Set `row` [grains, features] to the graph layers' output. `x` is [5, grains or more]."""
    units, mixed = first.shape[1], np.zeros((second.shape[1], x.shape[1]), np.float32)
    for i in range(0, len(mixed), 4):
        for unit in range(units):
            weights = _down(first, 0, unit), first[4, unit], first[5, unit]
            outgoing = _down(second.T, i, unit)
            for j in range(x.shape[1]):
                _add_down(mixed, i, j, _plus(_ZEROS, outgoing, _hidden(x, j, *weights)))
    smoothed = _smoothed(mixed, adjacency)
    for grain in range(len(adjacency[0])):
        for i in range(row.shape[1]):
            row[grain, i] = max(smoothed[i, grain] + second[units, i], _ZERO)


@_loop
def add_gradients(
    of_row: Floats,
    x: Floats,
    adjacency: Adjacency,
    first: Floats,
    second: Floats,
    of_first: Floats,
    of_second: Floats,
) -> None:
    """Add one graph's share to the gradients of the tables of `embed`."""
    units, of_smoothed = first.shape[1], np.zeros((second.shape[1], x.shape[1]), np.float32)
    for i in range(of_row.shape[1]):
        for grain in range(len(adjacency[0])):
            of_smoothed[i, grain] = of_row[grain, i]
        of_second[units, i] += of_smoothed[i].sum()
    of_mixed = _smoothed(of_smoothed, adjacency)
    for i in range(0, len(of_mixed), 4):
        for unit in range(units):
            weights = _down(first, 0, unit), first[4, unit], first[5, unit]
            outgoing = _down(second.T, i, unit)
            of_outgoing, of_weights, of_fifth, of_bias = _ZEROS, _ZEROS, _ZERO, _ZERO
            for j in range(x.shape[1]):
                slopes, hidden = _down(of_mixed, i, j), _hidden(x, j, *weights)
                of_hidden = _dot(slopes, outgoing) * np.float32(hidden > 0)
                of_outgoing = _plus(of_outgoing, slopes, hidden)
                of_weights = _plus(of_weights, _down(x, 0, j), of_hidden)
                of_fifth, of_bias = of_fifth + x[4, j] * of_hidden, of_bias + of_hidden
            _add_down(of_second.T, i, unit, of_outgoing)
            _add_down(of_first, 0, unit, of_weights)
            _add_down(of_first, 4, unit, (of_fifth, of_bias, _ZERO, _ZERO))
