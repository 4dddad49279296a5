"""A data sheet's rows from a card: its curve without hysteresis, the slopes, and each cycle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polyhpc.cards.card import Card, MaterialLaw
from polyhpc.cards.paths import Specimen, steady_cycle
from polyhpc.cards.settings import FREE, Mounting
from polyhpc.cards.table import Array
from polyhpc.physics.observables import slopes, stroke

# Of the central differences, as a share of the table's scale of fields or of stresses.
_DIFFERENCE = 1e-3


def sheet_rows(
    law: MaterialLaw, fields_kA_m: ArrayLike, preloads_mpa: ArrayLike, mounting: Mounting = FREE
) -> pd.DataFrame:
    """A row for each applied field at the first preload, and so on, as docs/domains.md lists.

    Every column is of the mounted sample. The slopes are the material's own, at the field and the
    stress inside it.
    """
    grid = np.meshgrid(fields_kA_m, preloads_mpa)
    fields, preloads = (np.ravel(one) + 0.0 for one in grid)
    rows = Specimen(law, mounting, pinned=False).follow(fields, preloads)
    inside = np.asarray(rows.get("internal_field_kA_m", fields)), rows["stress_mpa"].to_numpy()
    cycled = [cycles(law, 0, abs(grid[0][0]), preload, mounting) for preload in grid[1][:, 0]]
    cycle_stroke, loss_J_m3 = np.hstack(cycled)
    return pd.DataFrame(
        {
            "stress_mpa": preloads,
            "field_kA_m": fields,
            "stroke": stroke(rows["strain"], law.strain_at_rest(preloads)),
            "strain": rows["strain"],
            "flux_density_T": rows["flux_density_T"],
            **_slopes(law, *inside),
            "polarisation_T": rows["polarisation_T"],
            "cycle_stroke": cycle_stroke,
            "loss_J_m3": loss_J_m3,
            **({"internal_field_kA_m": inside[0]} if mounting.demagnetising_factor else {}),
            **({"internal_stress_mpa": inside[1]} if mounting.spring_gpa else {}),
        }
    )


def cycles(
    law: MaterialLaw,
    low_kA_m: ArrayLike,
    high_kA_m: ArrayLike,
    preload_mpa: float,
    mounting: Mounting,
) -> Array:
    """[2, cycles]: the stroke from the low field to the high one, and the steady loss in J/m³.

    The two lists of applied fields broadcast together.
    """
    low, high = np.broadcast_arrays(np.atleast_1d(low_kA_m), high_kA_m)
    # A cell moves one way in a swing, so one step serves. A higher field wipes out the lower ones.
    order = high.argsort()
    path = np.column_stack([low, high, low, high])[order]
    rows = Specimen(law, mounting).follow(path.ravel(), preload_mpa)
    strain, loss = rows[["strain", "loss_J_m3"]].to_numpy().reshape(-1, 4, 2).T
    return np.array([stroke(strain[3], strain[2]), loss[3] - loss[1]])[:, order.argsort()]


def major_loops(
    card: Card, peak_kA_m: float, preloads_mpa: Sequence[float], mounting: Mounting
) -> pd.DataFrame:
    """`field_kA_m`, `flux_density_T` and `stroke` around a loop at each preload, `stress_mpa`."""
    loops = []
    for preload, at_rest in zip(preloads_mpa, card.strain_at_rest(preloads_mpa), strict=True):
        rows = steady_cycle(card, 0, preload, peak_kA_m, mounting=mounting)
        loops.append(rows.assign(stress_mpa=preload, stroke=stroke(rows["strain"], at_rest)))
    return pd.concat(loops)[["stress_mpa", "field_kA_m", "flux_density_T", "stroke"]]


def _slopes(law: MaterialLaw, h: Array, s: Array) -> dict[str, Any]:
    """At the fields `h` in kA/m and the stresses `s` in MPa."""
    dh, ds = _DIFFERENCE * law.table.field_scale_kA_m, _DIFFERENCE * law.table.stress_scale_mpa
    per_A_m = (law.anhysteretic(h + dh, s) - law.anhysteretic(h - dh, s)) / (2e3 * dh)
    per_pa = (law.anhysteretic(h, s + ds) - law.anhysteretic(h, s - ds)) / (2e6 * ds)
    return slopes(per_A_m[0], per_A_m[1], per_pa[1])
