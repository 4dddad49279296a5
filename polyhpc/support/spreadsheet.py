"""Tables as CSV files that a spreadsheet opens safely."""

import re
from pathlib import Path

import pandas as pd

from polyhpc.errors import PolyhpcError
from polyhpc.support.files import published

# A spreadsheet runs a cell that starts with one of these; an apostrophe before it keeps it text.
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")


def write_csv(table: pd.DataFrame, output: Path) -> None:
    """Write every digit of `table`, without its index, whole or not at all."""
    try:
        with published(output) as draft:
            _as_text(table).to_csv(draft, index=False, lineterminator="\r\n")
    except OSError as error:
        raise PolyhpcError(f"{output}: cannot be written: {error.strerror}.") from None


def csv_text(table: pd.DataFrame, float_format: str) -> str:
    """The same in memory, with numbers in a format such as `%.5g`."""
    return _as_text(table).to_csv(index=False, lineterminator="\r\n", float_format=float_format)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        words = table[name].dropna().unique().tolist()
        if formulas := {word: f"'{word}" for word in words if _FORMULA.match(str(word))}:
            table[name] = table[name].map(formulas).fillna(table[name])
    return table
