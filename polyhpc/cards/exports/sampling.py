"""A card's curves and tables, at as few points as linear interpolation needs. Units are SI.

Each is first found at closely spaced points, and then thinned.
"""

from typing import NamedTuple

import numpy as np
from scipy.constants import mu_0

from polyhpc.cards.card import Card
from polyhpc.cards.paths import Specimen
from polyhpc.cards.spacing import Array, significant, spaced
from polyhpc.core.limits import MAX_FIELD_KA_M
from polyhpc.physics.observables import flux_density_T

# For each axis, as a share of B itself or of the largest stroke.
_TOLERANCE = 1e-3
# A smaller stroke counts as this large, or the points would follow the solver's noise.
_LEAST_STROKE = 1e-6
# The close points' spacing in asinh, and the most of them that an interval spans. Programs that
# draw splines through a curve need intervals of similar lengths.
_STEP, _LONGEST = 0.02, 15
# A curve ends once J and the slope of B are within this share of saturation and of μ0.
_UNSATURATED = 2e-3
# Added to B, so that rounding cannot take a saturated slope below μ0.
_SPARE_H_M = 1e-4 * mu_0


class Quantity(NamedTuple):
    symbol: str
    unit: str


FIELD, FLUX_DENSITY, STRESS = Quantity("H", "A/m"), Quantity("B", "T"), Quantity("stress", "Pa")
STRAIN, LOSS = Quantity("strain", "1"), Quantity("loss", "J/m^3")


class Curve(NamedTuple):
    """`of` a quantity `against` another, at one stress."""

    of: Quantity
    against: Quantity
    stress_mpa: float
    points: Array
    """[points, 2]: the argument, which rises from zero, and the value."""


class Table(NamedTuple):
    """`of` a quantity `against` another and the stress."""

    of: Quantity
    against: Quantity
    arguments: Array
    stresses_pa: Array
    values: Array
    """[stresses, arguments]"""


def curves(card: Card, stress_mpa: float) -> list[Curve]:
    """B and the strain without hysteresis, up to saturation; and a cycle's loss, if it has any."""
    fields = _close_fields(card)
    [flux], [strain] = _without_hysteresis(card, fields, np.array([stress_mpa]))
    polarisation = flux - (mu_0 + _SPARE_H_M) * fields
    is_turning = np.gradient(polarisation, fields) > _UNSATURATED * mu_0
    is_turning |= polarisation < (1 - _UNSATURATED) * polarisation[-1]
    # Programs continue a curve at its last slope, so a whole interval is saturated.
    end = np.flatnonzero(is_turning)[-1] + _LONGEST + 2

    def thinned(of: Quantity, against: Quantity, x: Array, y: Array, size: Array) -> Curve:
        kept = _needed(x[:end], y[:end, None], size[:end, None])
        return Curve(of, against, stress_mpa, np.column_stack([x, y])[kept])

    found = [
        thinned(FLUX_DENSITY, FIELD, fields, flux, flux),
        thinned(STRAIN, FIELD, fields, strain, _stroke(strain)),
    ]
    if card.numbers.pinning_kA_m:
        # A symmetric cycle moves each cell four times as far as the first rise to its peak.
        rise = Specimen(card).follow(fields / 1e3, stress_mpa)
        peaks, loss = rise["flux_density_T"].to_numpy(), 4 * rise["loss_J_m3"].to_numpy()
        found.append(thinned(LOSS, FLUX_DENSITY, peaks, loss, loss.clip(0.01 * loss[-1])))
    return found


def tables(card: Card, most_mpa: float) -> list[Table]:
    """B(H, σ), the strain, and H(B, σ), without hysteresis, for stresses within ±`most_mpa`."""
    fields = _close_fields(card)
    stresses_mpa = _needed_stresses(card, fields[::_LONGEST], most_mpa)
    flux, strain = _without_hysteresis(card, fields, stresses_mpa)

    def thinned(of: Quantity, against: Quantity, x: Array, y: Array, size: Array) -> Table:
        kept = _needed(x, y.T, size.T)
        return Table(of, against, x[kept], 1e6 * stresses_mpa, y[:, kept])

    # B changes little at a knee where H changes much, so its levels are those of several curves.
    levels = np.unique(significant(flux[[0, len(flux) // 2, -1]], 5))
    levels = levels[levels <= flux[:, -1].min()]
    inverse = np.array([np.interp(levels, one, fields) for one in flux])
    # An error in H is judged by the change in B that it stands for, and stays under 1% of H.
    inverse_size = np.minimum(levels * np.gradient(inverse, levels, axis=1), 4 * inverse)
    return [
        thinned(FLUX_DENSITY, FIELD, fields, flux, flux),
        thinned(STRAIN, FIELD, fields, strain, _stroke(strain)),
        thinned(FIELD, FLUX_DENSITY, levels, inverse, inverse_size),
    ]


def _without_hysteresis(card: Card, fields_A_m: Array, stresses_mpa: Array) -> tuple[Array, Array]:
    """B and the strain, each [stresses, fields]."""
    fields, stresses = np.meshgrid(fields_A_m / 1e3, stresses_mpa)
    polarisation, strain = card.anhysteretic(fields.ravel(), stresses.ravel()).reshape(
        2, *fields.shape
    )
    return flux_density_T(fields, polarisation) + _SPARE_H_M * fields_A_m, strain


def _close_fields(card: Card) -> Array:
    """In A/m, from zero. They start well below the field that turns the softest cell."""
    scale_kA_m = card.table.field_scale_kA_m / card.cells.softness.max() / 4
    return 1e3 * significant(spaced(0, MAX_FIELD_KA_M, scale_kA_m, _STEP), 4)


def _needed_stresses(card: Card, fields_A_m: Array, most_mpa: float) -> Array:
    """In MPa. They are tried most closely where the applied stress cancels the residual one."""
    residual_mpa = card.numbers.residual_stress_mpa
    scale_mpa = card.table.stress_scale_mpa / card.numbers.softness
    felt = spaced(residual_mpa - most_mpa, residual_mpa + most_mpa, scale_mpa, _STEP / 2)
    close = np.unique(significant(felt - residual_mpa, 6))
    flux, strain = _without_hysteresis(card, fields_A_m, close)
    return close[_needed(close, np.hstack([flux, strain]), np.hstack([flux, _stroke(strain)]))]


def _stroke(strain: Array) -> Array:
    """The most that the field changes the `strain` [..., fields] by, in each of its places."""
    return np.full_like(strain, max(np.ptp(strain, axis=-1).max(), _LEAST_STROKE))


def _needed(x: Array, y: Array, size: Array) -> list[int]:
    """Indices of `x` between which straight lines follow `y` [points, curves], for its `size`."""
    kept = [0]
    for stop in range(2, len(x)):
        start, inside = kept[-1], slice(kept[-1] + 1, stop)
        share = (x[inside, None] - x[start]) / (x[stop] - x[start])
        miss = abs(y[start] + share * (y[stop] - y[start]) - y[inside])
        if stop - start > _LONGEST or (miss > _TOLERANCE * size[inside]).any():
            kept.append(stop - 1)
    return [*kept, len(x) - 1]
