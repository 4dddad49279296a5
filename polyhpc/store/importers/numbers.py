"""Numbers in the cells of a table, as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.errors import InputError

NUMBER = re.compile(r"[-+−]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+−]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def to_float(word: str) -> float:
    """The value of a word that matches `NUMBER`. A comma in it is a decimal mark."""
    return float(word.replace(",", ".").replace("−", "-"))


def numbers(
    rows: Sequence[tuple[int, list[str]]], source: str | Path, points_are_decimal: bool
) -> NDArray[np.float64]:
    """[rows, cells], with a decimal point or a decimal comma, but never a guess between them.

    Each row is a line number and its cells. `points_are_decimal` says that `1.000` is one, as it
    is in a workbook or between commas.
    """
    # An adjacency matrix has a million cells and two words, so each word is looked at once.
    words = set().union(*(cells for _, cells in rows))

    def refuse(faulty: set[str], cause: str) -> None:
        if faulty:
            line, word = next((n, cell) for n, cells in rows for cell in cells if cell in faulty)
            raise InputError(
                f"{source}, line {line}: {repr(word[:40]) if word else 'a cell'} {cause}."
            )

    refuse(words & {""}, "is empty; give a number or delete the row")
    refuse(
        {word for word in words if word.startswith("=")},
        "is a formula with no saved value; recalculate the file in a spreadsheet and save it",
    )
    refuse(
        {word for word in words if not NUMBER.fullmatch(word)},
        "is not a plain number; write it as in 1000 or 6.1e-4, with no unit or thousands separator",
    )
    pointed, with_comma = ({word for word in words if mark in word} for mark in ".,")
    for marked in (with_comma, set() if points_are_decimal else pointed):
        # One number such as 0,5 shows that its mark is the file's decimal mark.
        if all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
            refuse(marked, "may have a thousands separator; remove it, or add a decimal place")
    if pointed:
        refuse(with_comma, "has a comma where other numbers have a point; use one decimal mark")
    value = {word: to_float(word) for word in words}
    refuse({word for word in words if not np.isfinite(value[word])}, "is too large; correct it")
    return np.array([list(map(value.__getitem__, cells)) for _, cells in rows])
