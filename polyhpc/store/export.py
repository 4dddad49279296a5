"""A store's labels as a CSV file that is the same, byte for byte, however the store was filled."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from polyhpc.errors import InputError
from polyhpc.store.reader import Snapshot, open_store
from polyhpc.support.files import require_writable
from polyhpc.support.spreadsheet import write_csv


def export(
    store: str | Path,
    output: Path,
    run_columns: bool = False,
    where: Sequence[str] = (),
    superseded: bool = False,
) -> int:
    """Write a row for each label that meets `where`, converged or not, and return how many.

    `run_columns` adds the values that differ from run to run. `superseded` adds the superseded
    labels, and a column that marks them.
    """
    if output.suffix.casefold() != ".csv":
        raise InputError(f"{output}: export writes .csv files; end the name so.")
    require_writable(output)
    table = _table(open_store(store, where), run_columns, superseded)
    write_csv(table, output)
    return len(table)


def _table(snapshot: Snapshot, run_columns: bool, superseded: bool) -> pd.DataFrame:
    rows = snapshot.rows[~snapshot.rows["repeated"]] if superseded else snapshot.current_rows
    varying = [name for name, quantity in snapshot.quantities.items() if quantity.role == "run"]
    labels = snapshot.table(rows).drop(columns=[] if run_columns else varying)
    structures = snapshot.tables.structures.drop(columns=["structure_id", "case", "superseded"])
    table = labels.loc[:, :"step"].join(structures, on="structure").join(labels.loc[:, "method":])
    if superseded:
        table["superseded"] = rows["superseded"].to_numpy()
    return table
