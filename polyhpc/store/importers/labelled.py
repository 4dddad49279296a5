"""Putting checked labels in a store: all of them, or none if any is at odds with it."""

import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyhpc.core.quantities import COLUMNS, CONVERGED, FIELD, Result
from polyhpc.errors import InputError
from polyhpc.store.conditions import StoredConditions
from polyhpc.store.folder import StoreFolder
from polyhpc.store.losses import forget_losses
from polyhpc.store.origins import Place
from polyhpc.store.reader import Snapshot
from polyhpc.store.records import SolvedCase, StoredStructure
from polyhpc.store.removal import remove_cases
from polyhpc.store.resume import resume
from polyhpc.store.versions import FileVersions, Reading
from polyhpc.store.writer import Writer

Curve = dict[tuple[float, str], float]
"""One structure's values at one preload, by field in kA/m and by the store's column."""

# A corrected table may give one of these in place of another.
_STRAINS = frozenset({"lambda_eff", "strain_xx", "stroke"})


class Label(NamedTuple):
    """One row of a table of measurements, in the units of the store."""

    source: str
    """The file, and the sheet of a workbook."""
    line: int
    field_kA_m: float
    values: Mapping[str, float]
    """By the store's column."""
    stress_mpa: float = 0.0
    """The preload along x, negative in compression."""

    @property
    def where(self) -> str:
        """The file and line, for messages."""
        return f"{self.source}, line {self.line}"


class Labelled(NamedTuple):
    """A structure, the place of its file, and its curve at each preload in MPa."""

    structure: StoredStructure
    place: Place
    curves: dict[float, Curve]


@dataclasses.dataclass(frozen=True)
class Imported:
    """What an import read, and what it changed."""

    structures: int
    grains: int
    labels: int
    new_labels: int
    fields_kA_m: tuple[float, float]
    ranges: dict[str, tuple[float, float]]
    """The least and the greatest of each column, like `fields_kA_m`."""
    stress_mpa: list[float]
    """The distinct preloads."""
    notes: list[str]
    """For the user, on edited files and damaged shards."""


def curves(labels: Iterable[Label]) -> dict[float, Curve]:
    """The curve at each preload. A row that is repeated counts once."""
    first: dict[tuple[float, float, str], Label] = {}
    found: dict[float, Curve] = defaultdict(dict)
    for label in labels:
        for name, value in label.values.items():
            earlier = first.setdefault((label.stress_mpa, label.field_kA_m, name), label)
            if earlier.values[name] != value:
                both = f"{earlier.where}, and {label.where}"
                if earlier.source == label.source:
                    both = f"{label.source}, lines {earlier.line} and {label.line}"
                raise InputError(
                    f"{both}: one structure has two values of {name} at "
                    f"{_point(label.stress_mpa, label.field_kA_m)}; keep one branch of a loop, or "
                    "the mean of repeats."
                )
            found[label.stress_mpa][label.field_kA_m, name] = value
    return dict(found)


def add_to_store(store: Path, labelled: Sequence[Labelled], source: str, replace: bool) -> Imported:
    """Store a case for each structure and preload. `source` becomes the labels' `method`.

    With `replace`, each curve takes the place of the store's, whole. Without it, they are joined,
    and a value that differs from the store's is refused.
    """
    folder = StoreFolder(store)
    before = Snapshot(store, thorough=True) if folder.exists() else None
    held = _held(before, source, {one.structure.id for one in labelled}) if before else {}
    files = resume(store, dry_run=True).files
    cases, outdated, readings, new_labels = [], list[str](), [], 0
    for structure, place, coming in labelled:
        structure = dataclasses.replace(structure, origin=files.origin(place).text)
        own = held.get(structure.id, {})
        resized = _is_resized(structure, own, store, replace)
        for stress_mpa in own.keys() | coming.keys() if resized else coming:
            earlier, curve = own.get(stress_mpa, {}), coming.get(stress_mpa, {})
            old = {k: v for case in earlier.values() for k, v in _curve_of(case).items()}
            tables = _tables(earlier.values(), curve)
            new = (_not_replaced(old, curve, tables) if replace else _joinable(old, curve)) | curve
            for clash in (key for key in curve if old.get(key, curve[key]) != curve[key]):
                cause = f"a {clash[1]} of {old[clash]:g} at {_point(stress_mpa, clash[0])}"
                _require_replace(replace, store, structure, f"{cause}, not {curve[clash]:g}")
            new_labels += len({field for (field, _), _ in curve.items() - old.items()})
            if new != old or resized or len(earlier) > 1:
                cases.append(_case(structure, source, stress_mpa, new, tables))
                outdated += earlier
        ids = {stress_mpa: _conditions(source, stress_mpa, {}).curve for stress_mpa in coming}
        stored = [(structure.id, ids[stress_mpa]) for stress_mpa in ids.keys() & own.keys()]
        readings.append(Reading(place, structure.id, stored, ids.values()))

    notes = [f"a damaged shard was set aside as {path}" for path in resume(store).damaged]
    notes += _namesakes(before, labelled, files) if before else []
    notes += files.follow(readings)
    if cases:  # Otherwise a store of an earlier format stays readable by its own release.
        # Later than any copy that it replaces, whichever machine's clock dated that.
        dates = (c.made_ns for own in held.values() for each in own.values() for c in each.values())
        made_ns = max(time.time_ns(), max(dates, default=0) + 1)
        with Writer(store) as writer:
            for case in cases:
                writer.add(dataclasses.replace(case, made_ns=made_ns))
    if outdated:
        remove_cases(store, outdated, before_ns=made_ns)
    given = [(s.name, _conditions(source, *item)) for s, _, own in labelled for item in own.items()]
    forget_losses(folder, given, whole=replace)
    return _summary(labelled, new_labels, notes)


def _held(
    snapshot: Snapshot, source: str, structure_ids: set[str]
) -> dict[str, dict[float, dict[str, SolvedCase]]]:
    """The cases from this source, oldest first, by structure id, preload and case id.

    Superseded ones count too, because their file may have been restored.
    """
    cases = snapshot.tables.cases
    imported = np.array([one.keys.get("source") == source for one in snapshot.tables.conditions])
    cases = cases[cases["structure_id"].isin(structure_ids) & (imported[cases["conditions"]] > 0)]
    read = snapshot.cases(cases["case"])
    held: dict[str, dict[float, dict[str, SolvedCase]]] = defaultdict(lambda: defaultdict(dict))
    for case_id, case in zip(cases["id"], map(read.__getitem__, cases["case"]), strict=True):
        held[case.structure.id][case.conditions.keys.get("stress_mpa", 0.0)][case_id] = case
    return held


def _curve_of(case: SolvedCase) -> Curve:
    names = [quantity.name for quantity in case.quantities if quantity.role == "property"]
    cells = (((row[FIELD.name], name), row[name]) for row in case.labels for name in names)
    return {key: float(value) for key, value in cells if not math.isnan(value)}


def _tables(earlier: Iterable[SolvedCase], curve: Curve) -> set[frozenset[str]]:
    """The sets of columns that have come together in one table, for this curve."""
    stored = (names for case in earlier for names in case.provenance.get("tables", ()))
    return {frozenset(name for _, name in curve), *map(frozenset, stored)} - {frozenset()}


def _not_replaced(old: Curve, curve: Curve, tables: set[frozenset[str]]) -> Curve:
    """The other quantities, if they came from other tables, as a polarisation may."""
    names = {name for _, name in curve}
    names |= _STRAINS if names & _STRAINS else set()
    names = names.union(*(table for table in tables if table & names))
    return {key: value for key, value in old.items() if key[1] not in names}


def _joinable(old: Curve, curve: Curve) -> Curve:
    """All but a gauge's readings that an earlier release took from this table for λeff."""
    gauge = {(field, value) for (field, name), value in curve.items() if name in _STRAINS}
    return {key: v for key, v in old.items() if key[1] != "lambda_eff" or (key[0], v) not in gauge}


def _is_resized(
    structure: StoredStructure,
    own: Mapping[float, Mapping[str, SolvedCase]],
    store: Path,
    replace: bool,
) -> bool:
    for cell_nm in {case.structure.cell_nm for each in own.values() for case in each.values()}:
        if cell_nm and structure.cell_nm and not np.allclose(cell_nm, structure.cell_nm, 1e-10, 0):
            cause = f"cells of {cell_nm} nm, not {structure.cell_nm}"
            _require_replace(replace, store, structure, cause)
            return True
    return False


def _require_replace(replace: bool, store: Path, structure: StoredStructure, cause: str) -> None:
    if not replace:
        raise InputError(
            f"{store}: already holds {structure.name} with {cause}; give --replace to put the "
            "table's curves in place of the store's, or name another store."
        )


def _conditions(source: str, stress_mpa: float, curve: Curve) -> StoredConditions:
    fields = sorted({float(field) for field, _ in curve}, reverse=True)
    return StoredConditions.imported(source, fields, stress_mpa)


def _case(
    structure: StoredStructure,
    source: str,
    stress_mpa: float,
    curve: Curve,
    tables: set[frozenset[str]],
) -> SolvedCase:
    conditions, names = _conditions(source, stress_mpa, curve), {name for _, name in curve}
    results = [
        Result(
            {FIELD.name: field, CONVERGED.name: True}
            | {name: curve.get((field, name), math.nan) for name in names}
        )
        for field in conditions.keys["fields_kA_m"]
    ]
    kept = sorted(sorted(table) for table in tables if table <= names)
    return SolvedCase.of(structure, conditions, results, tables=kept)


def _namesakes(before: Snapshot, coming: Sequence[Labelled], files: FileVersions) -> list[str]:
    """Format 1 kept no file's path, so an edit of such a file shows only in the name."""
    names = {one.structure.name for one in coming}
    known = {one.structure.id for one in coming} | files.structure_ids()
    held = before.tables.cases[["structure", "structure_id"]].drop_duplicates()
    return [
        "the store keeps another structure of the same name; if that is an earlier version of the "
        f"file, run `polyhpc remove {before.path} --structure {name}~{structure_id[:8]}`"
        for name, structure_id in held.itertuples(index=False)
        if name in names and structure_id not in known
    ]


def _summary(labelled: Sequence[Labelled], new_labels: int, notes: list[str]) -> Imported:
    fields, values = list[float](), defaultdict(list)
    for curve in (curve for one in labelled for curve in one.curves.values()):
        fields += {field for field, _ in curve}
        for (_, name), value in curve.items():
            values[name].append(value)
    return Imported(
        len(labelled),
        sum(one.structure.graph.grains for one in labelled),
        len(fields),
        new_labels,
        (min(fields), max(fields)),
        {name: (min(values[name]), max(values[name])) for name in COLUMNS if name in values},
        sorted({stress for one in labelled for stress in one.curves}, reverse=True),
        notes,
    )


def _point(stress_mpa: float, field_kA_m: float) -> str:
    return f"{field_kA_m:g} kA/m" + (f" and {stress_mpa:g} MPa" if stress_mpa else "")
