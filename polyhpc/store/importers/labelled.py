"""Putting checked labels in a store: all of them, or none if any is at odds with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyhpc.errors import InputError
from polyhpc.store.folder import StoreFolder
from polyhpc.store.identity import Physics, case_id
from polyhpc.store.quantities import FIELD, IMPORTED, LAMBDA_EFF, label_table
from polyhpc.store.reader import CELL_COLUMNS, Snapshot
from polyhpc.store.records import Case, StoredStructure
from polyhpc.store.resume import resume
from polyhpc.store.writer import Writer

Curve = dict[float, float]
"""λeff, as a strain, at each field in kA/m."""


class Label(NamedTuple):
    source: str
    """The file, and the sheet of a workbook."""
    line: int
    field_kA_m: float
    lambda_eff: float
    """As a strain."""

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.line}"


@dataclass(frozen=True)
class Imported:
    structures: int
    grains: int
    labels: int
    new_labels: int
    fields_kA_m: tuple[float, float]
    lambda_eff: tuple[float, float]
    """The least and the greatest, like `fields_kA_m`."""
    set_aside: tuple[Path, ...]
    """Damaged shards that were taken out of the store."""


def curve(labels: Iterable[Label]) -> Curve:
    """From high field to low. A row that is repeated counts once."""
    first: dict[float, Label] = {}
    for label in labels:
        earlier = first.setdefault(label.field_kA_m, label)
        if earlier.lambda_eff != label.lambda_eff:
            both = (
                f"{label.source}, lines {earlier.line} and {label.line}"
                if earlier.source == label.source
                else f"{earlier.where}, and {label.where}"
            )
            raise InputError(
                f"{both}: one structure has two values of λeff at {label.field_kA_m:g} kA/m; "
                "keep one branch of a loop, or the mean of repeats."
            )
    return {field: first[field].lambda_eff for field in sorted(first, reverse=True)}


def add_to_store(
    store: Path, labelled: Sequence[tuple[StoredStructure, Curve]], physics: Physics, replace: bool
) -> Imported:
    held = _held(store, labelled, replace) if StoreFolder(store).exists() else {}
    set_aside = resume(store, physics).damaged
    new_labels = 0
    with Writer(store, physics) as writer:
        for structure, values in labelled:
            new = len(values.items() - held.get(structure.id, {}).items())
            new_labels += new
            if new or replace:
                table = label_table(IMPORTED, [(*label, True) for label in values.items()])
                writer.add(
                    Case(case_id(structure.id, [*values], physics), structure, IMPORTED, table)
                )
    fields, strains = zip(
        *(label for _, values in labelled for label in values.items()), strict=True
    )
    return Imported(
        len(labelled),
        sum(structure.graph.grains for structure, _ in labelled),
        len(fields),
        new_labels,
        (min(fields), max(fields)),
        (min(strains), max(strains)),
        set_aside,
    )


def _held(
    store: Path, labelled: Sequence[tuple[StoredStructure, Curve]], replace: bool
) -> dict[str, Curve]:
    """The store's curves by structure id. Unless told to replace them, refuse to change any."""
    snapshot = Snapshot(store, thorough=True)
    held: dict[str, Curve] = {}
    rows = snapshot.labels[["structure_id", FIELD.name, LAMBDA_EFF.name]]
    for structure_id, field, value in rows.itertuples(index=False):
        held.setdefault(structure_id, {})[field] = value
    if replace:
        return held
    cells = snapshot.structures.set_index("structure_id")[CELL_COLUMNS]
    for structure, values in labelled:
        if structure.id not in held:
            continue
        clashes = [
            f"a λeff of {old:g} at {field:g} kA/m, not {values[field]:g}"
            for field, old in held[structure.id].items()
            if values.get(field, old) != old
        ]
        cell = tuple(cells.loc[structure.id])
        if structure.cell_nm and not np.allclose(cell, structure.cell_nm, rtol=1e-6, atol=0):
            clashes.append(f"cells of {cell} nm, not {structure.cell_nm}")
        if clashes:
            raise InputError(
                f"{store}: already holds {structure.name} with {clashes[0]}; give --replace to "
                "overwrite it, or name another store."
            )
    return held
