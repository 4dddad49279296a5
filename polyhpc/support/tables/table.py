"""Finding a table's header, and reading its columns in their units."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from polyhpc.errors import InputError
from polyhpc.support.tables.columns import Choices, Column, Found, squeezed
from polyhpc.support.tables.numbers import NUMBER, numbers, to_float
from polyhpc.support.tables.sheets import QUOTE_FIX, TITLE_LINES, Sheet, read_sheets
from polyhpc.support.tables.split_numbers import refuse_split_numbers

NOT_GIVEN = r"|[-–—]|n/?a|nan"
_TOTALS = r"(?:total|sum|mean|average)s?:?"
_WITH_UNIT = re.compile(rf"({NUMBER.pattern})\s*([^\d\s.,]\D*2?)")


def read_tables(
    path: Path, columns: Sequence[Column], chosen: Iterable[str] = ()
) -> tuple[list["Table"], list[Sheet]]:
    """The tables in a text file or an .xlsx workbook, and the sheets that hold none.

    Args:
        path: The file.
        columns: Those to read, where a table has them. Several may share a name.
        chosen: The user's `--column` clauses, such as `field=H appl` or `strain_ppm=3`.
    """
    choices = Choices(columns, chosen)
    score = partial(_as_header, choices)
    sheets = read_sheets(path, score)
    scores = [
        pd.Series({line: score(row) for line, *row in top.fillna("").itertuples()}, dtype=float)
        for top in (sheet.cells[lambda rows: rows.any(axis=1)][:TITLE_LINES] for sheet in sheets)
    ]
    # A sheet of settings may name one of the columns. One that names two is meant as a table.
    least = min(2, max((each.max() for each in scores if len(each)), default=0))
    tables, others = [], []
    for sheet, each in zip(sheets, scores, strict=True):
        if each.max() >= least:
            tables.append(Table(sheet, int(each.idxmax()), choices))
        else:
            others.append(sheet)
    if not tables:
        raise InputError(f"{path}: is empty; it needs a header, and rows under it.")
    return tables, others


def _as_header(choices: Choices, row: Sequence[str]) -> float:
    """How many columns a row names. A number, where `--column` counts to it, is half as good."""
    cells = {one.column.name: row[one.place] for one in choices.find(row)}.values()
    words = sum(bool(cell) and not NUMBER.match(cell) for cell in cells)
    return words + sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / 2


class Table:
    """A header and the rows under it, which are indexed by their line numbers."""

    def __init__(self, sheet: Sheet, header_line: int, choices: Choices) -> None:
        self.source, self._sheet, self._choices = sheet.source, sheet, choices
        self._where = f"{sheet.source}, line {header_line}"
        rows = sheet.cells.fillna("")[lambda rows: rows.any(axis=1)]
        header = rows.loc[header_line]
        self.found = self._located(header.tolist())
        """The columns that it has, by name."""
        self._numeric = [one for one in self.found.values() if one.column.units]
        titles, rows = rows.loc[: header_line - 1], rows.loc[header_line:]
        if self._is_data(header.tolist()):
            header = header.str[:0]  # `--column` has numbered the columns.
        # The header and the units come again where files were joined.
        rows = rows[(rows != header).any(axis=1)]
        as_header = partial(_as_header, choices)
        marked = rows[rows[0].str.startswith("#")].itertuples()
        # Another header may bring other units, so it is no comment.
        comments = [n for n, *row in marked if not self._is_data(row) and as_header(row) < 2]
        remarks, rows = pd.concat([titles, rows.loc[comments]]), rows.drop(comments)
        self.remarks = [sheet.name, *(" ".join(row).strip() for row in remarks.to_numpy())]
        """The sheet's name, titles and comments."""
        self._units = header.str[:0]
        if len(rows) and self._gives_units(rows.iloc[0]):
            # A heading that is merged down over the row of units appears in both.
            self._units = rows.iloc[0].mask(rows.iloc[0] == header, "")
            rows = rows[(rows != rows.iloc[0]).any(axis=1)]
        self.headings: list[str] = (header + " " + self._units).str.strip().tolist()
        """Each with the unit under it."""
        self.cells = rows
        """The rows of data as text, with columns that are counted from 0."""
        read = {*(one.place for one in self.found.values()), *choices.places(header.tolist())}
        self.unread = [place for place in rows if place not in read]
        """The other columns, except those that `--column ignore=` names."""
        self._refuse_hidden_rows(titles, header_line)

    def require(self, *any_of: Column) -> None:
        """Refuse a table that has none of these columns."""
        if self.found.keys() & {column.name for column in any_of}:
            return
        advice = "".join(column.advice for column in any_of)
        for column in (column for column in any_of if column.units):
            for heading in filter(column.rests, self.headings):
                raise InputError(
                    f"{self._where}: the heading '{heading[:60]}' has no known unit; "
                    f"{_unit_fix(column, self.headings.index(heading))}.{column.advice}"
                )
        names = list(dict.fromkeys(column.name for column in any_of))
        raise InputError(
            f"{self._where}: has no column {' or '.join(names)} among {self.headings!s:.200}; "
            f"head one so, or say which it is with `--column {names[0]}=HEADING`.{advice}"
        )

    def require_units(self, *columns: Column) -> None:
        """Refuse to pass over one of these columns because its unit is not known."""
        for column, place in product(columns, self.unread):
            if column.name not in self.found and column.is_named_by(self.headings[place]):
                raise InputError(
                    f"{self._where}: the heading '{self.headings[place][:60]}' has no known unit; "
                    f"{_unit_fix(column, place)}. `--column ignore={place + 1}` passes over it."
                )

    def require_values(self, values: pd.DataFrame) -> None:
        """Refuse a row that has none of these columns of `values()`."""
        if (empty := values.isna().all(axis=1)).any():
            heading = self.headings[self.found[values.columns[0]].place]
            raise InputError(
                f"{self.source}, line {empty.idxmax()}: has no value under '{heading}'; give "
                "one, or delete the row."
            )

    def values(self) -> pd.DataFrame:
        """The numeric columns by name, each in its first unit. A cell with no value is NaN."""
        self._refuse_stray_cells()
        if len(totals := self.cells[0][self.cells[0].str.fullmatch(_TOTALS, case=False)]):
            raise InputError(
                f"{self.source}, line {totals.index[0]}: '{totals.iloc[0]}' is no measurement; "
                "delete the row."
            )
        if self._sheet.separator == ",":
            refuse_split_numbers(self._sheet, self.cells, self.headings, self.found.values())
        parts = {one.column.name: self._words_and_factors(one) for one in self._numeric}
        typed = pd.DataFrame({name: part["word"] for name, part in parts.items()})
        values = numbers(typed, self.source, self._sheet.separator in (",", ""))
        for name, part in parts.items():
            # Without the noise of a conversion, so that 610 ppm is exactly 0.00061.
            values[name] = [float(f"{value:.15g}") for value in values[name] * part["factor"]]
            column = self.found[name].column
            limit = f"{column.largest:g} ({next(iter(column.units))})"
            cause = f"is past the limit of {limit}, and looks like {column.wrong_unit}"
            self.refuse(values[name].abs() > column.largest, name, f"{cause}; state its unit")
        return values

    def refuse(self, faulty: pd.Series, name: str, cause: str) -> None:
        """Name the first cell of a column for which `faulty` is true, if there is one."""
        if faulty.any():
            line, place = faulty.idxmax(), self.found[name].place
            raise InputError(
                f"{self.source}, line {line}: '{self.cells.at[line, place][:40]}' under "
                f"'{self.headings[place][:60] or place + 1}' {cause}."
            )

    def _located(self, header: list[str]) -> dict[str, Found]:
        for (_, name, heading), place in zip(
            self._choices.chosen, self._choices.places(header), strict=True
        ):
            if place is None:
                raise InputError(
                    f"{self._where}: --column {name}={heading} fits no single column of "
                    f"{header!s:.200}; give a heading, or a number from 1."
                )
        found: dict[str, Found] = {}
        for one in self._choices.find(header):
            first = found.setdefault(name := one.column.name, one)
            if twin := next((k for k in found if k != name and found[k].place == one.place), None):
                raise InputError(
                    f"{self._where}: column {one.place + 1} is both {twin} and {name}; name each "
                    "with `--column`."
                )
            if first.place != one.place:
                raise InputError(
                    f"{self._where}: both '{header[first.place]}' and '{header[one.place]}' give "
                    f"{name}; choose with `--column {name}=HEADING`."
                )
        return found

    def _is_data(self, cells: Sequence[str]) -> bool:
        """Whether a row has numbers where they belong, and none in a column of text."""
        bare = dict(enumerate(cell.strip("\"' ") for cell in cells))
        texts = (bare.get(one.place, "") for one in self.found.values() if not one.column.units)
        count = sum(bool(NUMBER.match(bare.get(one.place, ""))) for one in self._numeric)
        return count >= min(2, len(self._numeric) or 1) and not any(map(NUMBER.fullmatch, texts))

    def _gives_units(self, row: pd.Series) -> bool:
        under = [(row[one.place], one.column.factors) for one in self._numeric]
        has_unit = any(squeezed(cell) in units and not NUMBER.match(cell) for cell, units in under)
        return has_unit or not any(NUMBER.match(cell) for cell, _ in under)

    def _refuse_hidden_rows(self, titles: pd.DataFrame, header_line: int) -> None:
        """A row of data must not pass for a title, or for part of a quoted note."""
        for line, *cells in titles.itertuples():
            if len(self._numeric) > 1 and self._is_data(cells):
                raise InputError(
                    f"{self.source}, line {line}: looks like a row of data, but stands above the "
                    "header; correct its own header, or delete the row."
                )
        for line, text in self._sheet.typed.items():
            if line >= header_line and len(lines := text.rstrip("\n").split("\n")) > 1:
                rows = sum(self._is_data(one.split(self._sheet.separator)) for one in lines)
                if rows > (line in self.cells.index):
                    raise InputError(
                        f"{self.source}, line {line}: a quote opens here and takes in the rows "
                        f"down to line {line + len(lines) - 1}; {QUOTE_FIX}."
                    )

    def _refuse_stray_cells(self) -> None:
        """Half of a number, or a unit, in a column that would be passed over."""
        units = {unit for one in self._numeric for unit in one.column.units if unit[0].isalpha()}
        for place in self.unread:
            heading, cells = self.headings[place], self.cells[place][lambda cells: cells != ""]
            # Under a heading, a T or a G may be an initial or a grade.
            is_unit = cells.isin([unit for unit in units if len(unit) > 1 or not heading])
            if (is_unit := is_unit | squeezed(heading).endswith(("unit", "units"))).any():
                raise InputError(
                    f"{self.source}, line {is_unit.idxmax()}: '{cells[is_unit].iloc[0][:40]}' is a "
                    "unit in a column of its own; delete that, and put the unit in the heading."
                )
            # In a workbook, a note beside the table cannot have pushed any cell aside.
            cells = cells if self._sheet.separator else cells[cells.str.fullmatch(NUMBER)]
            if len(cells) and any(self.headings) and not any(self.headings[place:]):
                raise InputError(
                    f"{self.source}, line {cells.index[0]}: has more cells than the header; give "
                    f"'{cells.iloc[0][:40]}' a heading, or, if a comma has split a number, write "
                    "decimals with a point and no thousands separator."
                )

    def _words_and_factors(self, found: Found) -> pd.DataFrame:
        """Each row's number, still as text, and the factor of its unit."""
        column, cells = found.column, self.cells[found.place]
        above = found.units | {squeezed(self._units[found.place])} - {""}
        parts = {cell: _split(cell, column) for cell in cells.unique()}
        any_own = any(unit for _, unit in parts.values())
        fix = _unit_fix(column, found.place)
        read = {}
        for cell, (word, unit) in parts.items():
            stated = above | {unit} - {""}
            factors, cause = {column.factors.get(each) for each in stated}, ""
            if not word or (NUMBER.fullmatch(word) and not to_float(word)):
                factors = {1.0}
            elif None in factors or (not stated and (any_own or column.unit_hints is None)):
                cause = f"has no known unit; {fix}.{column.advice}".removesuffix(".")
            elif len(factors) > 1:
                cause = "has two units; keep one"
            if cause:
                self.refuse(cells == cell, column.name, cause)
            read[cell] = word, factors.pop() if factors else 1.0
        if not (above or any_own):
            refuse_other_units(column, self.remarks, self.source, fix)
        return pd.DataFrame([read[cell] for cell in cells], cells.index, ["word", "factor"])


def _unit_fix(column: Column, place: int) -> str:
    return (
        f"end the heading with one of {', '.join(column.units)}, or give it as in "
        f"`--column '{column.name} ({next(iter(column.units))})={place + 1}'`"
    )


def _split(cell: str, column: Column) -> tuple[str, str]:
    """`512 ppm` gives `512` and `ppm`. A cell with no known unit comes back whole."""
    if re.fullmatch(f"({column.zero})|{NOT_GIVEN}", text := cell.casefold()):
        return "0" if re.fullmatch(column.zero, text) else "", ""
    parts = _WITH_UNIT.fullmatch(cell)
    if parts and squeezed(parts[2]) in column.factors:
        return parts[1], squeezed(parts[2])
    return cell, ""


def refuse_other_units(
    column: Column, remarks: Iterable[str], source: str | Path, fix: str
) -> None:
    """Refuse titles and comments that name a unit, for a column that has none of its own."""
    for remark in remarks:
        if column.unit_hints and (unit := re.search(column.unit_hints, remark.casefold())):
            raise InputError(f"{source}: a title or comment says '{unit[0]}'; {fix}.")
