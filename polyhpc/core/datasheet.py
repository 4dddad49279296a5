"""A data sheet, whether it was solved or read from a card."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polyhpc.core.load import X_AXIS, direction_text


@dataclass(frozen=True)
class Datasheet:
    table: pd.DataFrame
    """A row for each preload and field, with the columns that docs/domains.md lists."""
    about: dict[str, str]
    """The sample and the conditions, in words."""
    constants: dict[str, Any]
    """The material's, as in `Conditions.describe()`."""
    cautions: list[str]
    calibration: str | None = None
    """What it was fitted to and how closely, in words."""
    loops: pd.DataFrame | None = None
    """If there is hysteresis, as from `cards.sheet.major_loops`."""

    def best(self, name: str) -> pd.Series | None:
        """The row with the largest `k33` or `stroke` of either sign, or None if all are zero."""
        sizes = self.table[name].abs().where(self.table["converged"], 0)
        least = {"k33": 1e-6, "stroke": 1e-9}[name]
        return self.table.loc[sizes.idxmax()] if sizes.max() > least else None


def conditions_and_about(
    structure: str,
    grains: int,
    grid: Sequence[int],
    material: str,
    boundary: str,
    directions: tuple[Sequence[float], Sequence[float]],
) -> tuple[dict[str, str], dict[str, str]]:
    """The columns that every row shares, and `about`. `directions`: the field's and preload's."""
    field, preload = map(direction_text, directions)
    conditions = {"method": "domains", "material": material, "boundary": boundary}
    conditions["field_direction"] = field
    voxels = f"{grains} on {' × '.join(map(str, grid))} voxels"
    if grid.count(1) == 1 and grains > 1:
        voxels += f", taken as columnar along {'xyz'[grid.index(1)]}"
    about = {"structure": structure, "grains": voxels, **conditions, "preload": "along x"}
    if directions[1] != X_AXIS:
        conditions["stress_direction"], about["preload"] = preload, f"along {preload}"
    return conditions, about
