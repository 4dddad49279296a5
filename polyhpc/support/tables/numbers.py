"""Numbers in the cells of a table, as people and spreadsheets write them."""

import math
import re
from pathlib import Path

import pandas as pd

from polyhpc.errors import InputError

NUMBER = re.compile(r"[-+−]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+−]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def to_float(word: str) -> float:
    """The value of a word that matches `NUMBER`. A comma in it is a decimal mark."""
    return float(word.replace(",", ".").replace("−", "-"))


def _ungrouped(words: list[str]) -> list[str]:
    """Without a thousands separator that cannot be a decimal mark, as one `1,234.5` shows."""
    for mark, proof in ((",", r"\.\d+"), (".", r",\d+"), ("\xa0", ""), ("\u202f", "")):
        grouped = rf"[-+−]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+"
        if not proof or any(map(re.compile(grouped + proof).fullmatch, words)):
            is_grouped = re.compile(rf"{grouped}({proof or '[.,][0-9]+'})?").fullmatch
            words = [word.replace(mark, "") if is_grouped(word) else word for word in words]
    return words


def numbers(cells: pd.DataFrame, source: str | Path, points_are_decimal: bool) -> pd.DataFrame:
    """The values of text cells, with a decimal point or comma, but never a guess between them.

    The index gives line numbers, and an empty cell is NaN. `points_are_decimal` says that `1.000`
    is one, as it is in a workbook or between commas.
    """
    codes, distinct = pd.factorize(cells.to_numpy().ravel())
    plain = dict(zip(distinct, _ungrouped(list(distinct)), strict=True))
    words = set(plain.values()) - {""}

    def refuse(faulty: set[str], cause: str) -> None:
        if faulty:
            (line, _), word = next(cells.stack()[lambda flat: flat.map(plain).isin(faulty)].items())
            raise InputError(f"{source}, line {line}: {word[:40]!r} {cause}.")

    refuse(
        {word for word in words if word.startswith("=")},
        "is a formula with no saved value; recalculate the file in a spreadsheet and save it",
    )
    refuse(
        {word for word in words if not NUMBER.fullmatch(word) or math.isinf(to_float(word))},
        "is not a plain number; write it as in 1000 or -6.1e-4, with no thousands separator",
    )
    pointed, with_comma = ({word for word in words if mark in word} for mark in ".,")
    for marked in (with_comma, set() if points_are_decimal else pointed):
        # One number such as 0,5 shows that its mark is the file's decimal mark.
        if all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
            refuse(marked, "may have a thousands separator; remove it, or add a decimal place")
    if pointed:
        refuse(with_comma, "has a comma where other numbers have a point; use one decimal mark")
    values = pd.Series([to_float(word or "nan") for word in plain.values()], dtype=float).to_numpy()
    return pd.DataFrame(values[codes].reshape(cells.shape), cells.index, cells.columns)
