"""Finding a number that its own comma has split over two cells, as in `800,1,105`."""

import re
from collections.abc import Collection
from itertools import pairwise

from polyhpc.errors import InputError
from polyhpc.store.importers.numbers import NUMBER, to_float
from polyhpc.store.importers.table import Row, Table
from polyhpc.store.importers.units import FIELD, LAMBDA_EFF

_DECIMAL = re.compile(r"[-+−]?\d+,\d+([eE][-+−]?\d+)?\D*")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}(\.\d*)?\D*")
_FEW_THOUSANDS = re.compile(r"[-+−]?[1-9],\d{3}(\.\d*)?\D*")
_ZEROS_AFTER_COMMA = re.compile(r"[-+−]?(0,0\d+|[1-9],0\d\d)")
_TEXT_HEADING = re.compile(
    r"^$|note|comment|remark|descr|info|name|operator|author|status|bemerk|kommentar", re.IGNORECASE
)
_NOT_GIVEN = ("", "-", "na", "n/a", "nan")


def check_split_numbers(
    table: Table, needed: Collection[int], optional: Collection[int] = ()
) -> None:
    """Refuse a row whose cells at the indices `needed` may have been split, or slid to the right.

    A split number pushes its row past the header's end, or else a number into a spare column.
    The columns at the indices `optional` hold numbers that are read too, such as preloads.
    """
    _check_row_lengths(table)
    if table.separator == ",":
        _check_notes_between(table, [*needed, *optional])
        # A row that leaves out an optional number has room for half of another.
        for last in sorted({max(needed), max([*needed, *optional])}):
            _check_spare_columns(table, last, optional)


def _check_notes_between(table: Table, needed: Collection[int]) -> None:
    """A row that leaves out a note has room for the second half of the number before it."""
    for place in range(max(needed)):
        if (
            place - 1 in needed
            and place not in needed
            and _TEXT_HEADING.search(table.heading(place))
        ):
            for row in table.rows:
                pair = f"{row.cell(place - 1)},{row.cell(place)}"
                if pair in _possible_numbers(row, place) and _has_bare_value(row, place):
                    raise _one_or_two(table, row, pair)


def _check_spare_columns(table: Table, last_needed: int, of_numbers: Collection[int]) -> None:
    spare = range(last_needed + 1, table.width)
    if not spare:
        return
    # A row that slides fills each column of numbers with a number, and shows in the next one.
    others = (place for place in spare if place not in of_numbers)
    telltale = next((place for place in others if not _is_for_numbers(table, place)), table.width)
    pairs = {row.line: _possible_numbers(row, last_needed) for row in table.rows}
    with_thousands = {line for line in pairs if any(map(_FEW_THOUSANDS.fullmatch, pairs[line]))}
    usual_size = max(
        (_size(row.cell(spare[0])) for row in table.rows if row.line not in with_thousands),
        default=0,
    )
    for row in table.rows:
        if pairs[row.line] and (
            _has_bare_value(row, telltale)
            # The row has left out its last number, and 1,105 has put 105 where others have 20.
            or (row.line in with_thousands and _size(row.cell(spare[0])) > max(99, 2 * usual_size))
            or any(map(_ZEROS_AFTER_COMMA.fullmatch, pairs[row.line]))
        ):
            raise _one_or_two(table, row, _likeliest(pairs[row.line]))


def _one_or_two(table: Table, row: Row, pair: str) -> InputError:
    return InputError(
        f"{table.source}, line {row.line}: is '{pair}' one number or two? Write decimals with a "
        "point, and no thousands separator. If the row is right, put a space after its commas, "
        "or save the table as .xlsx."
    )


def _check_row_lengths(table: Table) -> None:
    width = table.width
    for row in table.rows:
        beyond = [cell for cell in row.cells[width:] if cell]
        # In a workbook, a note beside the table cannot have pushed any cell aside.
        if any(table.separator or NUMBER.fullmatch(cell) for cell in beyond):
            raise InputError(
                f"{table.source}, line {row.line}: has more cells than the header; give "
                f"'{beyond[0][:40]}' a heading, or, if a comma has split a number, write decimals "
                "with a point and no thousands separator."
            )


def _is_for_numbers(table: Table, place: int) -> bool:
    """Whether a column is plainly meant for numbers, such as a temperature, and no row is long."""
    length = len(table.header.cells)
    return not _TEXT_HEADING.search(table.heading(place)) and all(
        len(row.cells) <= length
        if NUMBER.fullmatch(row.cell(place))
        else len(row.cells) == length and row.cell(place).casefold() in _NOT_GIVEN
        for row in table.rows
        if any(row.cells[1:])
    )


def _possible_numbers(row: Row, last_needed: int) -> list[str]:
    """Neighbouring cells that read as one number, with no quote or space between them."""
    pairs = map(",".join, pairwise(row.cells[: last_needed + 2]))
    return [
        p for p in pairs if p in row.text and (_DECIMAL.fullmatch(p) or _THOUSANDS.fullmatch(p))
    ]


def _has_bare_value(row: Row, place: int) -> bool:
    """True of `,105` and `,105 ppm`, but not of `,"105"`, `, 105` or a note such as `,20 °C`."""
    cell = row.cell(place)
    return f"{row.cell(place - 1)},{cell}" in row.text and any(
        NUMBER.fullmatch(column.split_unit(cell)[0]) for column in (FIELD, LAMBDA_EFF)
    )


def _likeliest(pairs: list[str]) -> str:
    return next(filter(_FEW_THOUSANDS.fullmatch, reversed(pairs)), pairs[-1])


def _size(cell: str) -> float:
    return abs(to_float(cell)) if NUMBER.fullmatch(cell) else 0.0
