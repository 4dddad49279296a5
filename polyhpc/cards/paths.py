"""A card's sample in a device, taken along a path in field and stress."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polyhpc.cards import pinning
from polyhpc.cards.card import Card, MaterialLaw
from polyhpc.cards.settings import FREE, LoopSettings, Mounting
from polyhpc.cards.spacing import Array, spaced
from polyhpc.core.measured_columns import FIELD, MU0_FIELD, STRESS, read_measured
from polyhpc.errors import InputError
from polyhpc.physics.observables import flux_density_T, stroke

MOST_STEPS = 20_000_000
# A swing has this many even steps, and others of this length in asinh.
_STEPS_IN_A_SWING, _STEP = 100, 0.08
_MOST_CYCLES_TO_SETTLE = 100
# A cycle is closed if it ends within this share of its swing from where it began.
_SETTLED = 1e-4


class Specimen:
    """A card's sample, which remembers its path. It starts demagnetised.

    A spring is relaxed while the demagnetised sample carries the preload alone.
    """

    def __init__(self, law: MaterialLaw, mounting: Mounting = FREE, pinned: bool = True) -> None:
        self._law, self._mounting, cells = law, mounting, law.cells
        self._cells = cells._replace(pinning_A_m=pinned * cells.pinning_A_m)
        self._state = pinning.demagnetised(cells)

    def follow(
        self, fields_kA_m: ArrayLike, preloads_mpa: ArrayLike, cycles: int = 1
    ) -> pd.DataFrame:
        """A row for each applied field and preload, in the last of some `cycles` through them.

        docs/card.md describes the columns, but for the stroke. Either may be a single number.
        """
        applied, preloads = np.broadcast_arrays(np.atleast_1d(fields_kA_m), preloads_mpa)
        spring_pa, factor = 1e9 * self._mounting.spring_gpa, self._mounting.demagnetising_factor
        law, unloaded = self._law, 1e6 * preloads
        if spring_pa:
            unloaded = unloaded + spring_pa * (law.strain_at_rest(preloads) + law.unloaded_strain)
        load, found = (1e3 * applied, unloaded, spring_pa, factor), np.empty((5, len(applied)))
        for _ in range(cycles):
            pinning.follow(law.energy, self._cells, self._state, *load, found)
        field_A_m, stress_pa, polarisation, strain, losses = found
        stresses = stress_pa / 1e6 if spring_pa else preloads
        return pd.DataFrame(
            {
                "field_kA_m": applied + 0.0,
                **({"internal_field_kA_m": field_A_m / 1e3} if factor else {}),
                "stress_mpa": stresses + 0.0,
                "polarisation_T": polarisation,
                "flux_density_T": flux_density_T(field_A_m / 1e3, polarisation),
                "strain": strain - law.unloaded_strain,
                "loss_J_m3": np.cumsum(losses) - losses[0],
            }
        )


@dataclass(frozen=True)
class Loop:
    table: pd.DataFrame
    """The rows of `Specimen.follow`, with the stroke."""
    summary: dict[str, float]
    """`loss_J_m3` and `travel`, the range of the strain. If the polarisation changes sign in a
    closed cycle, `coercivity_kA_m` too; and if the field then passes zero, `remanence_T`."""
    cautions: list[str]


def loop(card: Card, settings: LoopSettings, mounting: Mounting) -> Loop:
    """The steady cycle about a bias, or the path in a table."""
    if settings.path:
        fields, preloads = _read_path(settings.path, settings)
        return along(card, fields, preloads, settings.cycles, mounting)
    swings = settings.amplitude, settings.stress_amplitude_mpa
    table = steady_cycle(card, settings.bias, settings.stress_mpa or 0.0, *swings, mounting)
    return _described(card, table)


def along(
    card: Card, fields_kA_m: Array, preloads_mpa: Array, cycles: int, mounting: Mounting
) -> Loop:
    """The last of some `cycles` through these applied fields and preloads, both [steps]."""
    if cycles * len(fields_kA_m) > MOST_STEPS:
        raise InputError(
            f"cycles: {cycles:,} of {len(fields_kA_m):,} steps is past the limit of "
            f"{MOST_STEPS:,} steps; a few cycles reach the steady one."
        )
    return _described(card, Specimen(card, mounting).follow(fields_kA_m, preloads_mpa, cycles))


def steady_cycle(
    card: Card,
    bias_kA_m: float,
    preload_mpa: float,
    amplitude_kA_m: float,
    amplitude_mpa: float = 0.0,
    mounting: Mounting = FREE,
) -> pd.DataFrame:
    """The rows of the cycle that repeats, from the highest field down and back.

    The field and the preload swing in phase. The field is first raised from zero to its bias.
    """
    swing = np.linspace(1, -1, _STEPS_IN_A_SWING + 1)
    if amplitude_kA_m:  # A soft magnet does nearly all of its turning in a small part of the swing.
        ends = bias_kA_m - amplitude_kA_m, bias_kA_m + amplitude_kA_m
        finer = (spaced(*ends, card.table.field_scale_kA_m, _STEP) - bias_kA_m) / amplitude_kA_m
        swing = np.unique(np.concatenate([swing, finer]).round(9))[::-1]
    swing = np.concatenate([swing, swing[-2::-1]])
    specimen, rise = Specimen(card, mounting), np.linspace(0, 1, _STEPS_IN_A_SWING)
    specimen.follow(bias_kA_m * rise, preload_mpa)
    specimen.follow(bias_kA_m + amplitude_kA_m * rise, preload_mpa + amplitude_mpa * rise)
    for _ in range(_MOST_CYCLES_TO_SETTLE):
        rows = specimen.follow(
            bias_kA_m + amplitude_kA_m * swing, preload_mpa + amplitude_mpa * swing
        )
        if _is_closed(rows, _SETTLED):
            break
    return rows


def _read_path(path: Path, settings: LoopSettings) -> tuple[Array, Array]:
    tables = read_measured(path, (FIELD, MU0_FIELD, STRESS), settings.column)
    if len(tables) > 1:
        names = " and ".join(name for name, _ in tables[:2])
        raise InputError(f"{names} each hold a path; save the one that you mean in a file alone.")
    [(name, rows)] = tables
    if STRESS.name in rows and settings.stress_mpa is not None:
        raise InputError(f"{name}: has a column of stresses, so leave out --stress-mpa.")
    if FIELD.name in rows and settings.bias:
        raise InputError(f"{name}: has a column of fields, so leave out --bias.")
    given = {FIELD.name: settings.bias, STRESS.name: settings.stress_mpa or 0.0}
    fields, preloads = rows.assign(**{k: v for k, v in given.items() if k not in rows})[
        [*given]
    ].T.values
    return fields, preloads


def _described(card: Card, table: pd.DataFrame) -> Loop:
    strokes = stroke(table["strain"], card.strain_at_rest(table["stress_mpa"]))
    table.insert(len(table.columns) - 1, "stroke", strokes)
    summary = {"loss_J_m3": table["loss_J_m3"].iloc[-1], "travel": np.ptp(table["strain"])}
    fields, polarisations = table["field_kA_m"].to_numpy(), table["polarisation_T"].to_numpy()
    if _is_closed(table, 0.1) and len(coercive := _at_zeros(polarisations, fields)):
        summary["coercivity_kA_m"] = np.ptp(coercive) / 2
        if len(remanent := _at_zeros(fields, table["flux_density_T"].to_numpy())):
            summary["remanence_T"] = np.ptp(remanent) / 2
    inside = table.get("internal_field_kA_m", fields), table["stress_mpa"]
    return Loop(table, {key: float(one) for key, one in summary.items()}, card.cautions(*inside))


def _is_closed(table: pd.DataFrame, share: float) -> bool:
    """Whether the path ends within this `share` of each quantity's range from where it began."""
    values = table[["field_kA_m", "polarisation_T", "strain"]].to_numpy()
    return bool((abs(values[-1] - values[0]) <= share * np.ptp(values, axis=0) + 1e-15).all())


def _at_zeros(crossing: Array, other: Array) -> Array:
    """The `other` wherever `crossing` changes sign, on a closed path that has both signs."""
    if not crossing.min() < 0 < crossing.max():
        return np.empty(0)
    before = np.flatnonzero((crossing > 0) != (np.roll(crossing, -1) > 0))
    after = (before + 1) % len(crossing)
    share = crossing[before] / (crossing[before] - crossing[after])
    return other[before] + share * (other[after] - other[before])
