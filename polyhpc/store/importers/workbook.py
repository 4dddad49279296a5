"""Tables in the sheets of an Excel workbook (.xlsx)."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import openpyxl

from polyhpc.errors import InputError
from polyhpc.store.importers.conditions import check_no_condition_in
from polyhpc.store.importers.table import (
    TITLE_LINES,
    Row,
    Table,
    named_columns,
    refuse_labels_among,
    sort_rows,
)

# Room for about 200,000 rows of labels. openpyxl holds every cell as a Python object.
MAX_UNPACKED_BYTES = 32 * 2**20
MAX_SHEET_CELLS = 2_000_000


def read_workbook(path: Path) -> list[Table]:
    """The table of each sheet that has one. A sheet of notes or charts is passed over."""
    tables = []
    for values, formulas in zip(_sheets(path, True), _sheets(path, False), strict=True):
        source = f"{path}, sheet '{values.title}'"
        rows = _rows(values, formulas, source)
        named = [named_columns(row.cells) for row in rows[:TITLE_LINES]]
        # Two columns out of three make a faulty table, which is reported when it is read.
        if max(named, default=0) < 2:
            refuse_labels_among(rows, source)
            check_no_condition_in((" ".join(row.cells) for row in rows), source)
            continue
        start = named.index(max(named))
        titles = [Row(0, [values.title]), *rows[:start]]
        tables.append(sort_rows(source, None, titles, rows[start:]))
    if not tables:
        raise InputError(
            f"{path}: no sheet has a header that names structure, field_kA_m and lambda_eff; "
            "add one above the labels."
        )
    return tables


def _sheets(path: Path, saved_values: bool) -> list[Any]:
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


def _rows(values: Any, formulas: Any, source: str) -> list[Row]:
    if values.max_row * values.max_column > MAX_SHEET_CELLS:
        raise InputError(
            f"{source}: spans {values.dimensions}, which is past the limit of "
            f"{MAX_SHEET_CELLS:,} cells; delete unused rows and columns, or save the table as CSV."
        )
    cells = [[_as_shown(cell) for cell in row] for row in values.iter_rows()]
    for cell in _unsaved(values, formulas):
        cells[cell.row - 1][cell.column - 1] = cell.value if isinstance(cell.value, str) else "="
    # A cell that is merged down several rows belongs to each of them.
    for merged in values.merged_cells.ranges:
        for row in cells[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = cells[merged.min_row - 1][merged.min_col - 1]
    return [Row(number, row) for number, row in enumerate(cells, 1) if any(row)]


def _unsaved(values: Any, formulas: Any) -> list[Any]:
    """The formulas that were never calculated. Scripts save no value for them, or 0 for all."""
    saved = {
        cell: values[cell.coordinate]
        for row in formulas.iter_rows()
        for cell in row
        if cell.data_type == "f"
    }
    placeholders = (None,) if any(cell.value for cell in saved.values()) else (None, 0)
    return [f for f, cell in saved.items() if cell.data_type == "n" and cell.value in placeholders]


def _as_shown(cell: Any) -> str:
    """A cell's text. A number keeps every digit, and any unit that its format shows after it."""
    if cell.value is None:
        return ""
    if cell.data_type != "n":
        return str(cell.value).strip()
    positive_format = cell.number_format.partition(";")[0]
    literals = r'"([^"]*)"|\\(.)'
    if "%" in re.sub(literals, "", positive_format):
        return f"{100 * cell.value:.15g}%"
    unit = "".join(quoted + escaped for quoted, escaped in re.findall(literals, positive_format))
    return f"{cell.value:.15g}{unit}".strip()
