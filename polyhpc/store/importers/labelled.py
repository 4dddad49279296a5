"""Putting checked labels in a store: all of them, or none if any is at odds with it."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyhpc.core.quantities import Result
from polyhpc.errors import InputError
from polyhpc.store.conditions import StoredConditions
from polyhpc.store.folder import StoreFolder
from polyhpc.store.reader import Snapshot
from polyhpc.store.records import SolvedCase, StoredStructure
from polyhpc.store.removal import remove_cases
from polyhpc.store.resume import FileVersions, resume
from polyhpc.store.tables import CELL_COLUMNS
from polyhpc.store.writer import Writer

Curves = dict[tuple[float, float], float]
"""One structure's λeff, as a strain, at each pair of preload in MPa and field in kA/m."""


class Label(NamedTuple):
    """One row of a table of measurements, in the units of the store."""

    source: str
    """The file, and the sheet of a workbook."""
    line: int
    field_kA_m: float
    lambda_eff: float
    """As a strain."""
    stress_mpa: float = 0.0
    """The preload along x, negative in compression."""

    @property
    def where(self) -> str:
        """The file and line, for messages."""
        return f"{self.source}, line {self.line}"


@dataclasses.dataclass(frozen=True)
class Imported:
    """What an import read, and what it changed."""

    structures: int
    grains: int
    labels: int
    new_labels: int
    fields_kA_m: tuple[float, float]
    lambda_eff: tuple[float, float]
    """The least and the greatest, like `fields_kA_m`."""
    stress_mpa: list[float]
    """The distinct preloads."""
    superseded: list[str]
    """The structures whose files have been edited since they were last stored."""
    namesakes: list[str]
    """Other structures of the same names, from files that the store has no record of."""
    like_strokes: list[str]
    """Structures whose strain is exactly zero at zero field under a preload, as λeff is not."""
    set_aside: tuple[Path, ...]
    """Damaged shards that were taken out of the store."""


def curves(labels: Iterable[Label]) -> Curves:
    """Each preload's labels, from high field to low. A row that is repeated counts once."""
    first: dict[tuple[float, float], Label] = {}
    for label in labels:
        earlier = first.setdefault((label.stress_mpa, label.field_kA_m), label)
        if earlier.lambda_eff != label.lambda_eff:
            both = (
                f"{label.source}, lines {earlier.line} and {label.line}"
                if earlier.source == label.source
                else f"{earlier.where}, and {label.where}"
            )
            raise InputError(
                f"{both}: one structure has two values of λeff at "
                f"{_point(label.stress_mpa, label.field_kA_m)}; keep one branch of a loop, or the "
                "mean of repeats."
            )
    return {point: first[point].lambda_eff for point in sorted(first, reverse=True)}


def add_to_store(
    store: Path, labelled: Sequence[tuple[StoredStructure, Curves]], source: str, replace: bool
) -> Imported:
    """Store a case for each structure and preload. `source` becomes the labels' `method`.

    `labelled` pairs each structure, whose `origin` is the `place_of` its file, with its labels.
    Without `replace`, a label that differs from one in the store is refused.
    """
    held: dict[str, Curves] = {}
    resized: list[str] = []
    before = Snapshot(store, thorough=True) if StoreFolder(store).exists() else None
    if before:
        held, resized = _held(before, labelled, source, replace)
    holdings = resume(store)
    labelled = [
        (dataclasses.replace(one, origin=holdings.files.origin(one.origin, one.id)), values)
        for one, values in labelled
    ]
    coming = {structure.origin: structure.id for structure, _ in labelled}
    stale = holdings.files.stale(coming)
    new_labels, cases = 0, list[SolvedCase]()
    for structure, values in labelled:
        new = values.items() - held.get(structure.id, {}).items()
        new_labels += len(new)
        if new or replace or structure.id in stale:
            cases += _cases(structure, held.get(structure.id, {}) | values, source)
    if cases:  # Otherwise a store of an earlier format stays readable by its own release.
        with Writer(store) as writer:
            for case in cases:
                writer.add(case)
    if resized:
        remove_cases(store, resized)
    stresses, fields, strains = zip(
        *((*point, value) for _, values in labelled for point, value in values.items()), strict=True
    )
    return Imported(
        len(labelled),
        sum(structure.graph.grains for structure, _ in labelled),
        len(fields),
        new_labels,
        (min(fields), max(fields)),
        (min(strains), max(strains)),
        sorted(set(stresses), reverse=True),
        [s.name for s, _ in labelled if holdings.files.latest.get(s.origin, s.id) != s.id],
        _namesakes(before, [s for s, _ in labelled], holdings.files) if before else [],
        [s.name for s, values in labelled if _starts_from_zero(values)],
        holdings.damaged,
    )


def _starts_from_zero(values: Curves) -> bool:
    return any(stress and field == value == 0 for (stress, field), value in values.items())


def _namesakes(before: Snapshot, coming: list[StoredStructure], files: FileVersions) -> list[str]:
    """Format 1 kept no file's path, so an edit of such a file shows only in the name."""
    names, ids = {one.name for one in coming if one.origin}, {one.id for one in coming}
    held = before.tables.cases[["structure", "structure_id"]].drop_duplicates()
    return [
        f"{name}~{structure_id[:8]}"
        for name, structure_id in held.itertuples(index=False)
        if name in names and structure_id not in ids and not files.has_origin(structure_id)
    ]


def _cases(structure: StoredStructure, values: Curves, source: str) -> Iterator[SolvedCase]:
    for stress_mpa, points in itertools.groupby(
        sorted(values.items(), reverse=True), lambda item: item[0][0]
    ):
        results = [
            Result({"field_kA_m": field, "lambda_eff": value, "converged": True})
            for (_, field), value in points
        ]
        fields = [result.field_kA_m for result in results]
        yield SolvedCase.of(
            structure, StoredConditions.imported(source, fields, stress_mpa), results
        )


def _held(
    snapshot: Snapshot,
    labelled: Sequence[tuple[StoredStructure, Curves]],
    source: str,
    replace: bool,
) -> tuple[dict[str, Curves], list[str]]:
    """The store's labels from this source by structure id, and its cases of another voxel size.

    Unless told to `replace` them, it refuses to change any.
    """
    # Superseded labels count too, because their file may have been restored.
    rows, groups = snapshot.rows, snapshot.tables.groups
    of_source = rows["group"].isin(groups.index[groups["method"] == source])
    labels = snapshot.table(rows[of_source & ~rows["repeated"]]).fillna({"stress_mpa": 0.0})
    held: dict[str, Curves] = {}
    points = labels[["structure_id", "stress_mpa", "field_kA_m", "lambda_eff"]]
    for structure_id, stress_mpa, field, value in points.itertuples(index=False):
        held.setdefault(structure_id, {})[stress_mpa, field] = value
    cases = snapshot.tables.cases
    imported = [one.keys.get("source") == source for one in snapshot.tables.conditions]
    cases = cases[np.array(imported, bool)[cases["conditions"]]]
    places_of, resized = cases.groupby("structure_id").indices, []
    for structure, values in labelled:
        clashes = [
            f"a λeff of {old:g} at {_point(*point)}, not {values[point]:g}"
            for point, old in held.get(structure.id, {}).items()
            if values.get(point, old) != old
        ]
        own = cases.take(places_of.get(structure.id, []))[["id", *CELL_COLUMNS]]
        for case, *cell in own.itertuples(index=False):
            if structure.cell_nm and not np.allclose(cell, structure.cell_nm, rtol=1e-10, atol=0):
                clashes.append(f"cells of {tuple(cell)} nm, not {structure.cell_nm}")
                resized.append(case)
        if clashes and not replace:
            raise InputError(
                f"{snapshot.path}: already holds {structure.name} with {clashes[0]}; give "
                "--replace to overwrite it, or name another store."
            )
    return held, resized


def _point(stress_mpa: float, field_kA_m: float) -> str:
    return f"{field_kA_m:g} kA/m" + (f" and {stress_mpa:g} MPa" if stress_mpa else "")
