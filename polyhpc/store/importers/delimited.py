"""Tables in text files, with commas, semicolons, tabs or bars between their cells."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from polyhpc.core.files import require_content
from polyhpc.core.text import read_text
from polyhpc.errors import InputError
from polyhpc.store.importers.table import (
    TITLE_LINES,
    Row,
    Table,
    looks_like_a_label,
    named_columns,
    sort_rows,
)

# Room for the adjacency matrix of 8,000 grains, or a million rows of labels.
MAX_TEXT_BYTES = 256 * 2**20
SEPARATORS = ",;\t|"

_IN_OTHER_QUOTES = re.compile(r"""\A['‘“„«](.*)['’”“»]\Z""")
_QUOTE_FIX = 'close it on that line, or remove it; inside quotes, write a quote as ""'


def read_lines(path: Path, fix: str) -> list[str]:
    """The lines of a text table, with their ends. `fix` is the advice if it is not text."""
    require_content(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_TEXT_BYTES >> 20} MB for a table.")
    return io.StringIO(read_text(path, fix), newline=None).readlines()


def read_delimited(path: Path) -> Table:
    """The table in a text file. Its header shows which separator it uses."""
    lines = read_lines(
        path, "save it as CSV, or as .xlsx with no password (old .xls files are not read)"
    )
    if not lines:
        raise InputError(f"{path}: is empty; it needs a header, and a row for each label.")

    def alone(index: int, separator: str) -> Row:
        return next(_rows(lines[index : index + 1], index, separator, path))

    start, separator = max(
        ((index, mark) for index in range(min(len(lines), TITLE_LINES)) for mark in SEPARATORS),
        key=lambda guess: named_columns(alone(*guess).cells),
    )
    # Titles are read a line at a time, so that a quote in one cannot reach the table.
    titles = [alone(index, separator) for index in range(start)]
    rows = list(_rows(lines[start:], start, separator, path))
    _check_quotes(rows, separator, path)
    return sort_rows(str(path), separator, titles, rows)


def _rows(lines: list[str], lines_above: int, separator: str, path: Path) -> Iterator[Row]:
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            bare = [_IN_OTHER_QUOTES.sub(r"\1", cell.strip()) for cell in cells]
            yield Row(lines_above + done + 1, bare, "".join(lines[done : reader.line_num]))
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {lines_above + done + 1}: is not a row of a CSV file ({error}); "
            f"if it opens a quote, {_QUOTE_FIX}."
        ) from None


def _check_quotes(rows: list[Row], separator: str, path: Path) -> None:
    """A quoted note may run over several lines, but never over another row."""
    for row in rows:
        lines = row.text.rstrip("\n").split("\n")
        if len(lines) == 1:
            continue
        labels = sum(looks_like_a_label(line.split(separator)) for line in lines)
        is_data = row is not rows[0] and not row.cell(0).startswith("#")
        if labels > int(is_data):
            raise InputError(
                f"{path}, line {row.line}: a quote opens here and takes in the rows down to line "
                f"{row.line + len(lines) - 1}; {_QUOTE_FIX}."
            )
