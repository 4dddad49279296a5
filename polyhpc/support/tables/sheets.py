"""The cells of a text file or a workbook, as the text that they show."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
import pandas as pd

from polyhpc.errors import InputError
from polyhpc.support.files import require_content
from polyhpc.support.text import read_text

TITLE_LINES = 100
MAX_TEXT_BYTES = 256 * 2**20
# openpyxl holds every cell as a Python object.
MAX_UNPACKED_BYTES, MAX_SHEET_CELLS = 32 * 2**20, 2_000_000
QUOTE_FIX = 'close it on that line, or remove it; inside quotes, write a quote as ""'
_IN_OTHER_QUOTES = re.compile(r"""\A['‘“„«](.*)['’”“»]\Z""")


class Sheet(NamedTuple):
    """Its rows are indexed by the number of the line on which they start."""

    source: str
    """The file, and the sheet of a workbook, for messages."""
    cells: pd.DataFrame
    """Text, which is missing past the end of a short row."""
    name: str = ""
    separator: str = ""
    typed: dict[int, str] = {}  # noqa: RUF012
    """Each row as it stands in a text file, with its quotes and spaces."""


def read_lines(path: Path, fix: str) -> list[str]:
    """The lines of a text table, with their ends. `fix` is the advice if it is not text."""
    require_content(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_TEXT_BYTES >> 20} MB for a table.")
    return io.StringIO(read_text(path, fix), newline=None).readlines()


def read_sheets(path: Path, as_header: Callable[[Sequence[str]], float]) -> list[Sheet]:
    """A text file is one sheet. Its separator is that which gives the best row `as_header`."""
    if zipfile.is_zipfile(path):
        books = zip(_worksheets(path, True), _worksheets(path, False), strict=True)
        return [_sheet(path, values, formulas) for values, formulas in books]
    fix = "save it as CSV, or as .xlsx with no password (old .xls files are not read)"
    lines = read_lines(path, fix) or [""]

    def alone(index: int, separator: str) -> tuple[int, list[str], str]:
        return next(_rows(lines[index : index + 1], index, separator, path))

    start, separator = max(
        ((index, mark) for index in range(len(lines[:TITLE_LINES])) for mark in ",;\t|"),
        key=lambda guess: as_header(alone(*guess)[1]),
    )
    # Titles are read a line at a time, so that a quote in one cannot reach the table.
    rows = [alone(index, separator) for index in range(start)]
    numbers, cells, typed = zip(*rows, *_rows(lines[start:], start, separator, path), strict=True)
    _require_size(str(path), len(cells) * max(map(len, cells)), MAX_TEXT_BYTES // 4)
    frame = pd.DataFrame(cells, numbers, dtype=object)
    return [Sheet(str(path), frame, "", separator, dict(zip(numbers, typed, strict=True)))]


def _rows(
    lines: list[str], above: int, separator: str, path: Path
) -> Iterator[tuple[int, list[str], str]]:
    # Unlike pandas.read_csv, this reader tells on which line a row ends.
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            bare = [_IN_OTHER_QUOTES.sub(r"\1", cell.strip()) for cell in cells]
            yield above + done + 1, bare or [""], "".join(lines[done : reader.line_num])
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {above + done + 1}: is not a row of a CSV file ({error}); if it opens "
            f"a quote, {QUOTE_FIX}."
        ) from None


def _require_size(what: str, cells: int, most: int) -> None:
    if cells > most:
        raise InputError(f"{what} is past the limit of {most:,} cells; delete unused columns.")


def _worksheets(path: Path, saved_values: bool) -> list[Any]:
    """A workbook's sheets, with either its formulas or the values that were saved for them."""
    try:
        with zipfile.ZipFile(path) as archive:
            parts = archive.infolist()
        if sum(p.file_size for p in parts if p.filename.endswith(".xml")) <= MAX_UNPACKED_BYTES:
            # openpyxl warns of each feature that it would lose on saving.
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                return openpyxl.load_workbook(file, data_only=saved_values).worksheets
    except Exception as error:  # A damaged workbook raises whatever its broken part provokes.
        raise InputError(
            f"{path}: is not an .xlsx workbook that can be read ({error}); save the table as "
            ".xlsx or CSV, or unpack it if it is an archive."
        ) from None
    raise InputError(
        f"{path}: is past the limit of {MAX_UNPACKED_BYTES >> 20} MB, unpacked, for a workbook; "
        "save the table as CSV."
    )


def _sheet(path: Path, values: Any, formulas: Any) -> Sheet:
    source, size = f"{path}, sheet '{values.title}'", values.max_row * values.max_column
    _require_size(f"{source}: spans {values.dimensions}, which", size, MAX_SHEET_CELLS)
    cells = [[_as_shown(cell) for cell in row] for row in values.iter_rows()]
    # Scripts save no value for a formula, or 0 for every one.
    saved = {f: values[f.coordinate] for row in formulas for f in row if f.data_type == "f"}
    unsaved = (None,) if any(cell.value for cell in saved.values()) else (None, 0)
    for formula, cell in saved.items():
        if cell.data_type == "n" and cell.value in unsaved:
            text = formula.value if isinstance(formula.value, str) else "="
            cells[cell.row - 1][cell.column - 1] = text
    # A cell that is merged down several rows belongs to each of them.
    for merged in values.merged_cells.ranges:
        for row in cells[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = cells[merged.min_row - 1][merged.min_col - 1]
    return Sheet(source, pd.DataFrame(cells, range(1, len(cells) + 1), dtype=object), values.title)


def _as_shown(cell: Any) -> str:
    """A cell's text. A number keeps every digit, and any unit that its format shows after it."""
    if cell.value is None or cell.data_type != "n":
        return "" if cell.value is None else str(cell.value).strip()
    positive_format, literals = cell.number_format.partition(";")[0], r'"([^"]*)"|\\(.)'
    if "%" in re.sub(literals, "", positive_format):
        return f"{100 * cell.value:.15g}%"
    unit = "".join(quoted + escaped for quoted, escaped in re.findall(literals, positive_format))
    return f"{cell.value:.15g}{unit}".strip()
