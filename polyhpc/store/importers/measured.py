"""A CSV file or workbook of measurements: a row for each structure file, field and λeff."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from polyhpc.core.limits import check_cases
from polyhpc.core.phases import require_one_material
from polyhpc.errors import InputError
from polyhpc.store.folder import StoreFolder
from polyhpc.store.importers.delimited import read_delimited
from polyhpc.store.importers.labelled import Imported, Label, add_to_store, curves
from polyhpc.store.importers.table_labels import labels_in
from polyhpc.store.importers.workbook import read_workbook
from polyhpc.store.migrations.version_1 import unitless_id
from polyhpc.store.records import StoredStructure, place_of
from polyhpc.store.resume import resume
from polyhpc.structure.formats import read_structure
from polyhpc.structure.read_options import ReadOptions


def import_measurements(
    table: Path,
    store: Path,
    cell_nm: Sequence[float] | None = None,
    options: ReadOptions | None = None,
    replace: bool = False,
) -> Imported:
    """Add the labels in `table`, a text file or an .xlsx workbook, to the folder `store`.

    `cell_nm` (one voxel edge or three) and `options` apply to every structure file that the table
    names. With `replace`, a label may overwrite one that the store holds.
    """
    StoreFolder(store).require_writable()
    rows_of_file = _read_rows(table)
    check_cases(len(rows_of_file), table)
    held = resume(store, dry_run=True).structure_ids
    structures: dict[str, StoredStructure] = {}
    rows_of_structure: dict[str, list[Label]] = defaultdict(list)
    for name, rows in rows_of_file.items():
        path = _find(name, table, rows[0].where)
        read = read_structure(path, options)
        require_one_material(read.phases, str(path), "a table of measurements")
        structure_id = former if (former := unitless_id(read)) in held else read.content_id()
        origin = place_of(path, options or ReadOptions(), store)
        structure = StoredStructure.pack(read.resized(cell_nm), structure_id, origin)
        structures.setdefault(structure.id, structure)
        rows_of_structure[structure.id] += rows
    labelled = [(structures[key], curves(rows)) for key, rows in rows_of_structure.items()]
    return add_to_store(store, labelled, "measured", replace)


def _read_rows(path: Path) -> dict[str, list[Label]]:
    """The labels of each structure file."""
    # An .xlsx workbook is a zip archive, whatever its name.
    tables = read_workbook(path) if zipfile.is_zipfile(path) else [read_delimited(path)]
    rows_of_file = defaultdict(list)
    for table in tables:
        for name, label in labels_in(table):
            rows_of_file[name].append(label)
    if not rows_of_file:
        raise InputError(f"{path}: has no rows under its header; add a row for each label.")
    return rows_of_file


def _find(name: str, table: Path, where: str) -> Path:
    """A structure file, beside the table or from the current folder."""
    if not name:
        raise InputError(f"{where}: names no structure file; name one in every row.")
    given = Path(os.path.expanduser(name.replace("\\", "/")))  # noqa: PTH111
    found = [path for path in (table.parent / given, given) if os.path.isfile(path)]  # noqa: PTH113
    if not found:
        raise InputError(
            f"{where}: no structure file '{name[:200]}' beside the table or in the "
            "current folder; give its path, with its suffix."
        )
    if not found[0].samefile(found[-1]):
        raise InputError(
            f"{where}: '{name}' is both beside the table and in the current folder; "
            "give its full path."
        )
    return found[0]
