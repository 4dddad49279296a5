"""A table's column of preloads. Its unit and its sign are never guessed."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.hashing import rounded
from polyhpc.core.settings import plain_key
from polyhpc.errors import InputError
from polyhpc.store.importers.conditions import NO_LOAD, NOT_GIVEN
from polyhpc.store.importers.numbers import NUMBER
from polyhpc.store.importers.table import Row, Table
from polyhpc.store.importers.units import MAX_STRESS_MPA, PRELOAD, squeezed

# `squeezed` drops these, and `-σ` is not `σ`.
_SIGN_IN_A_HEADING = re.compile(r"(?<![^\W_])[-−–]\s*\w|\|")


@dataclass(frozen=True)
class PreloadColumn:
    """The column of a table that gives each row's preload."""

    table: Table
    place: int

    @classmethod
    def find(cls, table: Table) -> "PreloadColumn | None":
        """The column, or None if no column of preloads states a load."""
        columns = [
            cls(table, place)
            for place, heading in enumerate(table.header.cells)
            if PRELOAD.is_headed(heading) and not _SIGN_IN_A_HEADING.search(table.heading(place))
        ]
        loaded = [column for column in columns if any(map(column._is_loaded, table.rows))]
        if len(loaded) > 1:
            raise InputError(
                f"{table.source}, line {table.header.line}: both '{loaded[0].heading}' and "
                f"'{loaded[1].heading}' give a preload; keep one."
            )
        return loaded[0] if loaded else None

    @property
    def heading(self) -> str:
        """With the unit under it, if there is a row of units."""
        return self.table.heading(self.place)

    def numbers_and_factors(self) -> tuple[list[str], list[float]]:
        """Each row's number, still as text, and the factor that takes it to MPa."""
        pairs = [self._number_and_factor(row) for row in self.table.rows]
        return [word for word, _ in pairs], [factor for _, factor in pairs]

    def signed_mpa(self, typed_mpa: NDArray[np.float64]) -> list[float]:
        """Each row's preload, negative in compression, from its value with the sign as typed."""
        name = squeezed(self.heading)
        positive, negative = typed_mpa > 0, typed_mpa < 0
        if "compress" in name:
            in_doubt, typed_mpa = negative & positive.any(), -np.abs(typed_mpa)
        elif "tensi" in name:
            in_doubt = negative
        elif plain_key(self.table.header.cell(self.place)) == PRELOAD.name:
            in_doubt = np.zeros_like(positive)
        elif re.search("pre|load|bias|vorspannung", name):
            in_doubt = positive
        else:
            # Data sheets often give the size of a compression. Both signs show a signed stress.
            in_doubt = positive & ~negative.any()
        if in_doubt.any():
            raise self._fault(
                self.table.rows[in_doubt.argmax()],
                "may be tension or compression; make compression negative and head the column "
                "stress_mpa, or head it 'compressive stress' or 'tensile stress', with its unit, "
                "and write no signs",
            )
        if (too_large := np.abs(typed_mpa) > MAX_STRESS_MPA).any():
            raise self._fault(
                self.table.rows[too_large.argmax()],
                f"is past the limit of {MAX_STRESS_MPA:g} MPa; check its unit",
            )
        # As a case's id rounds it, so that 1 ksi and 1000 psi are one preload.
        return rounded(typed_mpa.tolist())

    def _is_loaded(self, row: Row) -> bool:
        return not re.fullmatch(f"{NO_LOAD}|{NOT_GIVEN}", row.cell(self.place).casefold())

    def _number_and_factor(self, row: Row) -> tuple[str, float]:
        cell, table = row.cell(self.place), self.table
        if not self._is_loaded(row):
            if re.fullmatch(NO_LOAD, cell.casefold()):
                return "0", 1.0
            raise InputError(
                f"{table.source}, line {row.line}: has no value under '{self.heading}', and other "
                "rows have a preload; write 0 where there is none, or repeat the preload."
            )
        word, own_unit = PRELOAD.split_unit(cell)
        above = PRELOAD.unit_in(table.header.cell(self.place)), table.units.cell(self.place)
        units = {squeezed(unit) for unit in (*above, own_unit) if unit} - {""}
        factors = {PRELOAD.factors.get(unit) for unit in units}
        if not NUMBER.match(word) or word.endswith("-"):
            raise self._fault(row, "is not a plain number; write it as in -7 or -6.9")
        if not NUMBER.fullmatch(word) or None in factors or not factors:
            raise self._fault(
                row,
                "is not a number with a unit of stress; head the column stress_mpa, or give one "
                f"of {', '.join(PRELOAD.units)}. Divide a force by the sample's cross-section",
            )
        if len(factors) > 1:
            raise self._fault(row, "has two units; keep one")
        return word, PRELOAD.factors[units.pop()]

    def _fault(self, row: Row, cause: str) -> InputError:
        return InputError(
            f"{self.table.source}, line {row.line}: '{row.cell(self.place)[:40]}' under "
            f"'{self.heading[:60]}' {cause}."
        )
