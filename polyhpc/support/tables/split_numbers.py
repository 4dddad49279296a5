"""Finding a number that its own comma has split over two cells, as in `800,1,105`."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from polyhpc.errors import InputError
from polyhpc.support.tables.columns import Found, squeezed
from polyhpc.support.tables.numbers import NUMBER
from polyhpc.support.tables.sheets import Sheet

_SPLIT = r"[-+−]?(\d+,\d+([eE][-+−]?\d+)?|[1-9]\d{0,2},\d{3}\.\d*)\D*"
_FEW_THOUSANDS = r"[-+−]?[1-9],\d{3}(\.\d*)?\D*"
_OF_WORDS = r"(?i)^$|note|comment|remark|descr|info|name|operator|author|status|bemerk|kommentar"


def refuse_split_numbers(
    sheet: Sheet, cells: pd.DataFrame, headings: Sequence[str], found: Collection[Found]
) -> None:
    """Refuse a row in which two cells read as one number, and a cell does not fit its column.

    A row that leaves out a cell has room for half of a number. A space or a quote after the comma
    shows that they are two.
    """
    read = {one.place for one in found}
    units = {"", *(unit for one in found for unit in one.column.factors)}
    typed, lengths = pd.Series(sheet.typed)[cells.index], sheet.cells.count(axis=1)[cells.index]
    sizes = cells.apply(pd.to_numeric, errors="coerce").abs().fillna(0)
    suspect = pd.Series("", cells.index)
    for place in cells.columns[1:]:
        column, pairs = cells[place], cells[place - 1] + "," + cells[place]
        pairs = pairs.where([pair in text for pair, text in zip(pairs, typed, strict=True)], "")
        if place <= max(read) + 1:
            suspect = pairs.where(pairs.str.fullmatch(_SPLIT), suspect)
        # 1,105 puts a 1 among hundreds, and 105 where others have 20.
        thousands = pairs.str.fullmatch(_FEW_THOUSANDS)
        left, right = sizes[~thousands][[place - 1, place]].max()
        misfit = thousands & (left > 99) & (sizes[place] > max(99, 2 * right))
        if place not in read and any(headings):
            rests = column.str.replace(NUMBER, "", n=1, regex=True).map(squeezed)
            is_number = column.str.match(NUMBER) & rests.isin(units) & (pairs != "")
            of_words = column.str.match(r"(?i)(?!n/?a|nan)[^\W\d]").any()
            if of_words or re.search(_OF_WORDS, headings[place]) or lengths.nunique() > 1:
                misfit |= is_number
            misfit |= pairs.str.fullmatch(r"[-+−]?\d,0\d\d+")
        if (misfit := misfit & (suspect != "")).any():
            line = misfit.idxmax()
            raise InputError(
                f"{sheet.source}, line {line}: is '{suspect[line]}' one number or two? Write "
                "decimals with a point, and no thousands separator. If the row is right, put a "
                "space after its commas, or save the table as .xlsx."
            )
