"""Compiled loops that take a mixture of pinned cells along a path. Units are SI.

A cell has the energy Φ(a p h, a q (σ + σ0)) / a. Its polarisation stays as it is while its own
field h lies within κ of the sample's, and otherwise h is dragged along at that distance.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.constants import mu_0

from polyhpc.cards.energy import Energy
from polyhpc.cards.spacing import Array
from polyhpc.support.compiled import cached_compiler

FIELD, STRESS, POLARISATION, STRAIN, LOSS = range(5)
"""The rows that `follow` writes: those inside the sample, and the loss in each step."""
_OWN_FIELD, _OWN_STRESS, _J, _LAMBDA, _COLUMN, _ROW = range(6)
_MOST_GUESSES = 100
_TOLERANCE = 1e-10

_njit: Any = numba.njit
_compiled = partial(cached_compiler("cards/pinning.py", "cards/energy.py"), error_model="numpy")
# With no counts of references, which would take most of the time.
_bare = partial(_compiled, _nrt=False)
_inner = _njit(error_model="numpy", _nrt=False, inline="always")


class Cells(NamedTuple):
    """Each array has an entry for each cell. The cells have equal volumes."""

    softness: Array
    """a"""
    residual_stress_pa: Array
    """σ0"""
    pinning_A_m: Array
    """κ"""
    polarisation_factor: float
    """p"""
    strain_factor: float
    """q"""
    compliance_1_pa: float
    """1/E"""


def demagnetised(cells: Cells) -> Array:
    """[cells, 6]: the state at zero field, before any stress is known."""
    state = np.zeros((len(cells.softness), 6))
    state[:, _OWN_STRESS] = np.inf
    return state


@_inner
def _interval(edges: Array, x: float, guess: int) -> int:
    while guess < len(edges) - 2 and x >= edges[guess + 1]:
        guess += 1
    while guess > 0 and x < edges[guess]:
        guess -= 1
    return guess


@_inner
def _along_field(c: NDArray, row: int, column: int, power: int, y: float) -> float:
    """The coefficient of a power of the field, at `y` from the row's low stress."""
    return c[row, column, power, 0] + y * (
        c[row, column, power, 1] + y * (c[row, column, power, 2] + y * c[row, column, power, 3])
    )


@_inner
def _its_slope(c: NDArray, row: int, column: int, power: int, y: float) -> float:
    """The slope of `_along_field` in the stress."""
    return c[row, column, power, 1] + y * (
        2 * c[row, column, power, 2] + 3 * y * c[row, column, power, 3]
    )


@_inner
def _response(energy: Energy, row: int, y: float, field: float, column: int) -> tuple:
    """J, λ and the field's interval, which is sought from `column`."""
    edges, _, c = energy
    size = min(abs(field), edges[-1])
    column = _interval(edges, size, column)
    x = size - edges[column]
    j = _along_field(c, row, column, 1, y) + x * (
        2 * _along_field(c, row, column, 2, y) + 3 * x * _along_field(c, row, column, 3, y)
    )
    strain = 0.0
    for power in range(3, -1, -1):
        strain = strain * x + _its_slope(c, row, column, power, y)
    return math.copysign(j, field) if field else 0.0, strain, column


@_inner
def _field_of(energy: Energy, row: int, y: float, polarisation: float, column: int) -> float:
    """The field that gives this polarisation, or the last one if none does."""
    edges, _, c = energy
    size = abs(polarisation)
    while column < len(edges) - 2 and _along_field(c, row, column + 1, 1, y) < size:
        column += 1
    while column > 0 and _along_field(c, row, column, 1, y) >= size:
        column -= 1
    rise = size - _along_field(c, row, column, 1, y)
    half_slope, bend = _along_field(c, row, column, 2, y), 3 * _along_field(c, row, column, 3, y)
    below = half_slope + math.sqrt(max(half_slope**2 + bend * rise, 0.0))
    width = edges[column + 1] - edges[column]
    x = min(rise / below, width) if below > 0 else width
    return math.copysign(edges[column] + x, polarisation) if size else 0.0


@_bare
def _step(
    energy: Energy, cells: Cells, before: Array, after: Array, field: float, stress: float
) -> tuple[float, float, float]:
    """Write the state at this field and stress to `after`. Returns J, the strain and the loss."""
    stresses, p, q = energy.stresses_pa, cells.polarisation_factor, cells.strain_factor
    polarisation = magnetostriction = loss = 0.0
    for k in range(len(before)):
        a, pinning = cells.softness[k], cells.pinning_A_m[k]
        own, j, strain = before[k, _OWN_FIELD], before[k, _J], before[k, _LAMBDA]
        column, row = int(before[k, _COLUMN]), int(before[k, _ROW])
        own_stress = min(
            max(a * q * (stress + cells.residual_stress_pa[k]), stresses[0]), stresses[-1]
        )
        is_stressed_anew = own_stress != before[k, _OWN_STRESS]
        if is_stressed_anew:
            row = _interval(stresses, own_stress, row)
        y = own_stress - stresses[row]
        if is_stressed_anew:
            own = _field_of(energy, row, y, j, column) / (a * p)
        dragged = min(max(own, field - pinning), field + pinning)
        if is_stressed_anew or dragged != own:
            moved, strain, column = _response(energy, row, y, a * p * dragged, column)
            if dragged != own:
                loss += pinning * abs(moved - j)
                j = moved
        after[k, _OWN_FIELD], after[k, _OWN_STRESS] = dragged, own_stress
        after[k, _J], after[k, _LAMBDA], after[k, _COLUMN], after[k, _ROW] = j, strain, column, row
        polarisation += j
        magnetostriction += strain
    share = 1 / len(before)
    strain = stress * cells.compliance_1_pa + q * share * magnetostriction
    return p * share * polarisation, strain, p * share * loss


class _Search(NamedTuple):
    """For the root of a function whose slope is at least 1, by secants inside a bracket."""

    guess: float
    slope: float
    low: float
    high: float
    last: float
    last_miss: float


@_inner
def _begun(guess: float, slope: float) -> _Search:
    return _Search(guess, slope, -np.inf, np.inf, np.nan, np.nan)


@_inner
def _narrowed(search: _Search, miss: float) -> _Search:
    """The next guess, from the function's value at this one."""
    x, slope = search.guess, search.slope
    low, high = max(search.low, min(x, x - miss)), min(search.high, max(x, x - miss))
    if not math.isnan(search.last) and x != search.last:
        slope = max((miss - search.last_miss) / (x - search.last), 1.0)
    guess = x - miss / slope
    is_slow = abs(miss) > abs(search.last_miss) / 2
    if is_slow or not low <= guess <= high:
        guess = (low + high) / 2
    return _Search(guess, slope, low, high, x, miss)


@_compiled
def follow(
    energy: Energy,
    cells: Cells,
    state: Array,
    applied: Array,
    unloaded: Array,
    spring_pa: float,
    demagnetising_factor: float,
    out: Array,
) -> None:
    """Take `state` along a path, and write the rows of `out` [5, steps].

    The sample's field is `applied` − N J / μ0, and its stress is `unloaded` − k × strain. Each
    rises with the sample's own, so the two are found by one search inside another.
    """
    trial, per_tesla = state.copy(), demagnetising_factor / mu_0
    j = strain = loss = 0.0
    field_slope = stress_slope = 1.0
    for i in range(len(applied)):
        stresses = _begun(unloaded[i] - spring_pa * strain, stress_slope)
        for _ in range(_MOST_GUESSES):
            fields = _begun(applied[i] - per_tesla * j, field_slope)
            for _ in range(_MOST_GUESSES):
                field, stress = fields.guess, stresses.guess
                j, strain, loss = _step(energy, cells, state, trial, field, stress)
                miss = field + per_tesla * j - applied[i]
                if abs(miss) <= _TOLERANCE * (abs(applied[i]) + per_tesla):
                    break
                fields = _narrowed(fields, miss)
            field_slope = fields.slope
            miss = stress + spring_pa * strain - unloaded[i]
            if abs(miss) <= 100 * _TOLERANCE * (abs(unloaded[i]) + 1e-5 * spring_pa):
                break
            stresses = _narrowed(stresses, miss)
        stress_slope = stresses.slope
        for k in range(len(state)):
            for part in range(6):
                state[k, part] = trial[k, part]
        out[FIELD, i], out[STRESS, i], out[POLARISATION, i] = field, stress, j
        out[STRAIN, i], out[LOSS, i] = strain, loss


@_compiled
def from_demagnetised(energy: Energy, cells: Cells, fields: Array, stresses: Array) -> Array:
    """[2, points]: J and the strain, where each point's stress and then its field is applied."""
    found = np.empty((2, len(fields)))
    start = np.zeros((len(cells.softness), 6))
    for i in range(len(fields)):
        for k in range(len(start)):  # The intervals are kept, as guesses.
            start[k, _OWN_STRESS], start[k, _J] = np.inf, 0.0
        found[0, i], found[1, i], _ = _step(energy, cells, start, start, fields[i], stresses[i])
    return found
