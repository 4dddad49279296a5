"""A table of measurements as cells of text, whichever kind of file it came from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from polyhpc.errors import InputError
from polyhpc.store.importers.numbers import NUMBER
from polyhpc.store.importers.units import COLUMNS, FIELD, LAMBDA_EFF, Column, squeezed

TITLE_LINES = 100
"""The header is looked for among this many lines."""

_FILE_NAME = re.compile(r".*\.[a-z]\w{1,7}", re.IGNORECASE)


class Row(NamedTuple):
    """The cells of one row, and the number of the line on which it starts."""

    line: int
    cells: list[str]
    text: str = ""
    """As it stands in a text file, with its quotes and spaces."""

    def cell(self, place: int) -> str:
        """The cell at an index from 0. It is empty past the end of the row."""
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """A header, the rows of data under it, and the text around them."""

    source: str
    """The file, and the sheet of a workbook, for messages."""
    separator: str | None
    """None for a workbook."""
    header: Row
    units: Row
    """The row of units under the header. It has no cells if there is none."""
    rows: list[Row]
    remarks: list[str]
    """Titles and comments."""

    def heading(self, place: int) -> str:
        """A column's heading, with the unit under it."""
        return f"{self.header.cell(place)} {self.units.cell(place)}".strip()

    @property
    def width(self) -> int:
        """The number of columns up to the last one with a heading."""
        places = range(max(len(self.header.cells), len(self.units.cells)))
        return max((place + 1 for place in places if self.heading(place)), default=0)

    def place(self, column: Column) -> int:
        """The index of the one heading that names `column`."""
        header, where = self.header.cells, f"{self.source}, line {self.header.line}"
        places = [place for place, heading in enumerate(header) if column.is_headed(heading)]
        if len(places) > 1:
            first, second = (header[place] for place in places[:2])
            raise InputError(
                f"{where}: both '{first}' and '{second}' give {column.name}; keep one."
            )
        if places:
            return places[0]
        if column is FIELD and (flux := [h for h in header if re.match(r"B(?![a-z]{2})", h)]):
            raise InputError(
                f"{where}: '{flux[0][:60]}' may be the flux density in the sample; if it is the "
                "applied field, head it mu0H (T) or mu0H (mT)."
            )
        if column.units and (near := [heading for heading in header if column.unit_in(heading)]):
            raise InputError(
                f"{where}: the heading '{near[0][:60]}' has no known unit; head the column "
                f"{column.name}, or end it with one of {', '.join(column.units)}."
            )
        names = ", ".join(each.name for each in COLUMNS)
        raise InputError(f"{where}: has no column {column.name}; the header must name {names}.")


def named_columns(cells: Sequence[str]) -> int:
    """How many of the three columns a row names. The header is the first row that names most."""
    return sum(any(map(column.is_headed, cells)) for column in COLUMNS)


def looks_like_a_label(cells: Iterable[str]) -> bool:
    """Whether some cells, in any order, hold a file's name and two numbers."""
    words = [cell.strip("\"' \r\n") for cell in cells]
    return any(map(_FILE_NAME.fullmatch, words)) and sum(bool(NUMBER.match(w)) for w in words) > 1


def refuse_labels_among(titles: Iterable[Row], source: str) -> None:
    """Refuse to pass over a row of data as if it were a title."""
    for row in titles:
        if looks_like_a_label(row.cells):
            raise InputError(
                f"{source}, line {row.line}: looks like a label, but no header that names all "
                "three columns is above it; add or correct the header, or delete the row."
            )


def sort_rows(source: str, separator: str | None, titles: list[Row], rows: list[Row]) -> Table:
    """Part `rows`, of which the first is the header, into units, comments and data."""
    refuse_labels_among(titles, source)
    header, *body = rows
    body = [row for row in body if any(row.cells)]
    remarks = [" ".join(row.cells).strip() for row in (*titles, *filter(_is_comment, body))]
    # The header and the units come again where files were joined.
    body = [row for row in body if row.cells != header.cells and not _is_comment(row)]
    units = Row(header.line, [])
    if body and _gives_units(body[0], header):
        # A heading that is merged down over the row of units appears in both.
        cells = ["" if cell == header.cell(i) else cell for i, cell in enumerate(body[0].cells)]
        units, body = Row(body[0].line, cells), [row for row in body if row.cells != body[0].cells]
    return Table(source, separator, header, units, body, remarks)


def _is_comment(row: Row) -> bool:
    return row.cell(0).startswith("#") and sum(map(bool, map(NUMBER.match, row.cells))) < 2


def _gives_units(row: Row, header: Row) -> bool:
    """Whether a row names no file, and has a unit or no number where field and λeff belong."""
    under = [
        (squeezed(row.cell(place)), column.factors)
        for column in (FIELD, LAMBDA_EFF)
        for place, heading in enumerate(header.cells)
        if column.is_headed(heading)
    ]
    has_unit = any(cell in units and not cell.isdigit() for cell, units in under)
    no_number = not any(cell[:1].isdigit() for cell, _ in under)
    return (has_unit or no_number) and not any(map(_FILE_NAME.fullmatch, row.cells))
