"""Reading a store as it stood at one moment, whatever is written or compacted afterwards."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyhpc.core.quantities import CONVERGED, Quantity
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.store import schema
from polyhpc.store.conditions import MAIN_COLUMNS, StoredConditions
from polyhpc.store.folder import StoreFolder
from polyhpc.store.records import Failure, SolvedCase, StoredStructure
from polyhpc.store.selection import matching
from polyhpc.store.shard import Shard, ShardDamaged, ShardGone
from polyhpc.store.tables import CELL_COLUMNS, SAME_LABEL, Tables
from polyhpc.structure.graph import GrainGraph
from polyhpc.structure.microstructure import Microstructure
from polyhpc.support.settings import as_clauses


def open_store(store: str | Path, where: Iterable[str] | str = ()) -> "Snapshot":
    """A snapshot of the store in a folder. A damaged shard is an error.

    `where` keeps only some labels. It is a clause such as `"stress_mpa=-7"`, a list of clauses, or
    a mapping such as `{"stress_mpa": -7}`.
    """
    snapshot = Snapshot(store)
    if snapshot.damaged:
        raise ShardDamaged(snapshot.damaged[0])
    return snapshot.where(as_clauses(where or ()))


class Snapshot:
    """A store as it stood when it was opened.

    Labels are read at once, and graphs and voxels when they are asked for. Structures go by name.
    A label is *superseded*, and left out, when its structure's file has been edited and stored
    again (see `versions`), or when a later revision of its method has solved it again.
    """

    def __init__(self, store: str | Path, thorough: bool = False, values: bool = True) -> None:
        """Open the store in a folder. Damaged shards are left out, and listed in `damaged`.

        `thorough` checks every byte. Without `values`, the labels can only be counted.
        """
        self._folder = StoreFolder(store)
        self._folder.require()
        self._failed_ids = self._folder.failed_ids()
        reader = schema.read_index if values else schema.read_index_for_counting
        indices, damaged = self._folder.survey(reader, thorough)
        self.path = self._folder.path
        self.shards: list[Shard] = list(indices)
        self.damaged = [shard.path for shard in damaged]
        self.tables = Tables(self._folder, list(indices.values()))
        self.rows = self.tables.labels
        """The rows of `tables.labels` that are chosen, with the repeated and superseded ones."""
        self.quantities: dict[str, Quantity] = self.tables.quantities
        """The unit and meaning of each column of values."""

    def __repr__(self) -> str:
        return f"<store {self.path}: {len(self.structures)} structures, {len(self.labels)} labels>"

    def where(self, clauses: Iterable[str], any_axis: bool = True) -> "Snapshot":
        """The part that meets clauses such as `stress_mpa=-7`; see `selection.matching`."""
        if not (clauses := list(clauses)):
            return self
        chosen = self.tables.labels.index[matching(self.tables, clauses, any_axis)]
        return self.only(self.rows.index.isin(chosen))

    def of_cases(self, ids: Collection[str]) -> "Snapshot":
        """The part that has the labels of these cases, with any copies of them in other cases."""
        is_own = self.tables.cases["id"].isin(ids).to_numpy()[self.rows["case_place"]]
        label = self.rows.groupby(SAME_LABEL, observed=True).ngroup().to_numpy()
        return self.only(np.isin(label, label[is_own]))

    def only(self, chosen: NDArray[np.bool_]) -> "Snapshot":
        """The part that has the `chosen` of `rows`, given as a truth value for each row."""
        # The tables are shared, and the cached properties are worked out anew.
        part = object.__new__(Snapshot)
        kept = {key: value for key, value in vars(self).items() if not hasattr(Snapshot, key)}
        vars(part).update(kept, rows=self.rows[chosen])
        return part

    @cached_property
    def current_rows(self) -> pd.DataFrame:
        """The `rows` that are in `all_labels`."""
        return self.rows[~(self.rows["repeated"] | self.rows["superseded"])]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The converged rows of `all_labels`: what may be trained on."""
        return self.table(self.current_rows[self.current_rows[CONVERGED.name]])

    @cached_property
    def all_labels(self) -> pd.DataFrame:
        """A row for each label that is not superseded, converged or not; see `table`."""
        return self.table(self.current_rows)

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Some `rows` in full: `structure`, each quantity, the ids, `step` and the conditions."""
        tables, rows = self.tables, rows.reset_index(drop=True)
        cases = tables.cases[["structure_id", "case"]].take(rows["case_place"])
        conditions = tables.groups.take(rows["group"]).reset_index(drop=True)
        conditions.insert(MAIN_COLUMNS.index("history"), "history", rows["history"].astype(str))
        values = {"structure": tables.structures.index[rows["structure_place"]]}
        values |= {name: tables.values(one, rows["row"]) for name, one in self.quantities.items()}
        parts = [pd.DataFrame(values), cases.reset_index(drop=True), rows["step"], conditions]
        return pd.concat(parts, axis="columns")

    @cached_property
    def structures(self) -> pd.DataFrame:
        """Indexed by name, in natural order. The shape is 0 and the cell NaN without voxels."""
        places = np.unique(self.current_rows["structure_place"])
        return self.tables.structures.take(places).drop(columns="superseded")

    def conditions(self, rows: pd.DataFrame) -> list[StoredConditions]:
        """The distinct conditions of the cases of some `rows`."""
        places = self.tables.cases["conditions"].to_numpy()[rows["case_place"]]
        return [self.tables.conditions[place] for place in np.unique(places)]

    @cached_property
    def physics(self) -> dict[str, Any]:
        """The settings that all of the labels share, with their revision or their source."""
        first, *others = [one.keys for one in self.conditions(self.current_rows)] or [{}]
        shared = {
            key: value
            for key, value in first.items()
            if key != "fields_kA_m" and all(other.get(key) == value for other in others)
        }
        if "revision" in shared:
            cells = self.structures[CELL_COLUMNS].drop_duplicates().to_numpy().tolist()
            shared["cell_nm"] = cells[0] if len(cells) == 1 else None
        return shared

    @cached_property
    def done(self) -> frozenset[str]:
        """The id of every case in the store."""
        return frozenset(self.tables.cases["id"].tolist())

    @cached_property
    def failures(self) -> list[Failure]:
        """The cases that were given up, and have not been solved since."""
        if not self._failed_ids:
            return []
        return self._folder.failures(self._failed_ids - self.done - self._shard_of.keys())

    def stored_structures(
        self, names: Iterable[str], voxels: bool = False
    ) -> dict[str, StoredStructure]:
        """These structures by name, with their graphs, and their packed `voxels` if asked for."""
        try:
            case_of = {name: self.tables.structures.at[name, "case"] for name in names}
        except KeyError as error:
            raise InputError(f"{self.path}: has no structure named {error}.") from None
        cases = self.cases(case_of.values(), voxels)
        return {name: cases[case].structure for name, case in case_of.items()}

    def graphs(self, names: Iterable[str] | None = None) -> dict[str, GrainGraph]:
        """The grain graphs of these structures, or of all, by name."""
        stored = self.stored_structures(self.structures.index if names is None else names)
        return {name: structure.graph for name, structure in stored.items()}

    def microstructure(self, name: str) -> Microstructure:
        """The structure of that name, with its voxels."""
        structure = self.stored_structures([name], voxels=True)[name]
        if structure.voxels is None:
            raise InputError(f"{self.path}: {name} was imported as a graph, and has no voxels.")
        return Microstructure(
            structure.voxels.unpack(),
            structure.graph.euler,
            structure.cell_nm,
            name=name,
            texture=structure.tags.get("texture"),
            phase=structure.graph.phase,
        )

    def grain_lambda(self, labels: pd.DataFrame) -> list[NDArray[np.float64] | None]:
        """For each of these rows of `labels`, every grain's mean xx eigenstrain, as [grains].

        An imported label gives None.
        """
        cases = self.cases(labels["case"])
        tables = (cases[case].grain_lambda for case in labels["case"])
        steps = zip(tables, labels["step"], strict=True)
        return [None if table is None else table[step] for table, step in steps]

    def cases(self, ids: Iterable[str], voxels: bool = False) -> dict[str, SolvedCase]:
        """The cases with these ids from the column `case`, by id, wherever they have moved."""
        ids, found = set(ids), dict[str, SolvedCase]()
        while waiting := ids - found.keys():
            if lost := waiting - self._shard_of.keys():
                raise PolyhpcError(
                    f"{self.path}: case {min(lost)} has left the store since it was opened; "
                    "run `polyhpc verify` on it."
                )
            wanted = defaultdict(list)
            for case in waiting:
                wanted[self._shard_of[case]].append(case)
            try:
                for shard, its in wanted.items():
                    read = shard.read(partial(schema.read_cases, ids=its, voxels=voxels))
                    found |= {case.id: case for case in read}
            except ShardGone:
                self._shard_of = Snapshot(self.path)._shard_of
        return found

    @cached_property
    def _shard_of(self) -> dict[str, Shard]:
        """By the ids in the column `case`."""
        cases = self.tables.cases
        places = zip(cases["case"].tolist(), cases["shard"].tolist(), strict=True)
        return {case: self.shards[place] for case, place in places}
