"""The tables behind a snapshot: which copy of a case counts, and which labels are superseded."""

import json
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyhpc.core.quantities import CONVERGED, FIELD, LAMBDA_EFF, Quantity
from polyhpc.store.conditions import MAIN_COLUMNS, StoredConditions
from polyhpc.store.folder import StoreFolder
from polyhpc.store.records import preference
from polyhpc.store.schema import Index, case_table
from polyhpc.store.versions import FileVersions, Holding

CELL_COLUMNS = ["cell_x_nm", "cell_y_nm", "cell_z_nm"]
SHAPE_COLUMNS = ["nx", "ny", "nz"]
SAME_LABEL = ["structure_place", "group", "history", FIELD.name]
"""Rows of `Tables.labels` that agree in these columns are copies of one label."""
_DIGITS = re.compile("[0-9]+")


class Tables:
    """Tables refer to each other's rows by their places, which are counted from 0."""

    def __init__(self, folder: StoreFolder, indices: Sequence[Index]) -> None:
        self._folder, self._indices = folder, indices
        self.quantities = {one.name: one for one in (FIELD, LAMBDA_EFF, CONVERGED)}
        for index in sorted(
            indices, key=lambda index: (-len(index.quantities), str(index.quantities))
        ):
            self.quantities |= {quantity.name: quantity for quantity in index.quantities}
        distinct = {one for index in indices for one in index.conditions}
        self.conditions: list[StoredConditions] = sorted(distinct, key=_reading_order)

        group_of, _ = pd.Index([one.group_id for one in self.conditions]).factorize()
        self.groups = _groups(self.conditions, group_of)
        """A row for each group, with its columns of conditions."""
        self.cases = self._best_copies()
        """A row for each case, oldest first."""
        self.cases["group"] = group_of[self.cases["conditions"]]
        files = FileVersions(folder, indices)
        self.cases["superseded"] = self._among(files.superseded())
        self._follow_names(files.names())
        self.structures, self.cases["structure_place"] = self._structures()
        """A row for each structure at each voxel size, by name and in natural order."""
        self.labels = self._labels()
        """A row for each label of each case, in the order of an export."""

    def values(self, quantity: Quantity, rows: NDArray[np.intp]) -> NDArray:
        """A quantity at these values of `labels["row"]`. It is NaN where a shard lacks it."""
        parts = [
            index.labels[quantity.name]
            if quantity.name in (index.labels.dtype.names or ())
            else np.full(len(index.labels), np.nan)
            for index in self._indices
        ]
        return np.concatenate([np.empty(0, quantity.dtype), *parts])[rows]

    def superseded_without(self, ids: Collection[str]) -> NDArray[np.bool_]:
        """For each case, whether an edit would supersede it if the cases `ids` were gone."""
        return self._among(FileVersions(self._folder, self._indices, ids).superseded())

    def _follow_names(self, names: Mapping[str, set[str]]) -> None:
        """A renamed file's structure keeps its name, until another file takes that."""
        if names:
            taken, cases = set[str]().union(*names.values()), self.cases
            cases["structure"] = [
                min(names[one]) if name in taken and name not in names.get(one, {name}) else name
                for one, name in cases[["structure_id", "structure"]].to_numpy()
            ]

    def _among(self, superseded: Collection[Holding]) -> NDArray[np.bool_]:
        if not superseded:
            return np.zeros(len(self.cases), bool)
        curves = np.array([one.curve for one in self.conditions])[self.cases["conditions"]]
        holdings = zip(self.cases["structure_id"].tolist(), curves.tolist(), strict=True)
        return np.array([holding in superseded for holding in holdings], bool)

    def _best_copies(self) -> pd.DataFrame:
        indices, place = self._indices, {one: i for i, one in enumerate(self.conditions)}
        places = (np.array([place[one] for one in index.conditions], int) for index in indices)
        of_cases = (own[one.cases["conditions"]] for own, one in zip(places, indices, strict=True))

        def column(name: str) -> NDArray:
            return np.concatenate([case_table(0, {})[name], *(one.cases[name] for one in indices)])

        sizes = [len(index.cases) for index in indices]
        first_rows = np.cumsum([0, *(len(index.labels) for index in indices)])[:-1]
        texts = {
            name: [cell.decode() for cell in column(name).tolist()]
            for name in ("case", "structure_id", "structure", "tags")
        } | {"id": [one for index in indices for one in index.ids]}
        copies = pd.DataFrame(
            {name: pd.Series(cells, dtype=str) for name, cells in texts.items()}
            | {name: np.diff(column(name))[:, 0] for name in ("grains", "contacts", "labels")}
            | dict(zip(SHAPE_COLUMNS, column("shape").T, strict=True))
            | dict(zip(CELL_COLUMNS, column("cell_nm").T, strict=True))
            | {
                "made_ns": column("made_ns"),
                "shard": np.repeat(np.arange(len(indices)), sizes),
                "first_row": column("labels")[:, 0] + np.repeat(first_rows, sizes),
                "conditions": np.concatenate([np.empty(0, int), *of_cases]),
            }
        )
        worst_first = np.lexsort(preference(column("unconverged"), column("made_ns"))[::-1])
        best = copies.iloc[worst_first].drop_duplicates("id", keep="last")
        return best.sort_values(["made_ns", "case"], ignore_index=True)

    def _structures(self) -> tuple[pd.DataFrame, NDArray[np.intp]]:
        """The structures, and the place among them of each case's."""
        cases = self.cases
        keys = [cases["structure_id"], *(cases[edge].round(9) for edge in CELL_COLUMNS)]
        codes = cases.groupby(keys, dropna=False, sort=False).ngroup()
        table = cases.assign(code=codes).drop_duplicates("code", keep="last")
        table["superseded"] = cases["superseded"].groupby(cases["structure_id"]).transform("all")
        table.index = _distinct_names(table)
        table = table.loc[sorted(table.index.tolist(), key=_natural_order)]
        kind, kinds = table["tags"].factorize()
        tags = pd.DataFrame(map(json.loads, kinds)).reindex(kind).set_index(table.index)
        columns = ["structure_id", "grains", "contacts", *SHAPE_COLUMNS, *CELL_COLUMNS, "case"]
        structures = table[[*columns, "superseded"]].join(tags.sort_index(axis=1), rsuffix="_tag")
        if values := self._folder.swept():
            rows = [values.get(one, {}) for one in table["structure_id"]]
            swept = pd.DataFrame(rows, table.index).sort_index(axis=1)
            structures = structures.join(swept, rsuffix="_swept")
        return structures, np.argsort(table["code"].to_numpy())[codes]

    def _labels(self) -> pd.DataFrame:
        cases, conditions = self.cases, self.conditions
        counts = cases["labels"].to_numpy()
        case = np.repeat(np.arange(len(cases)), counts)
        step = np.arange(len(case)) - (np.cumsum(counts) - counts)[case]
        row, place = (
            cases["first_row"].to_numpy()[case] + step,
            cases["conditions"].to_numpy()[case],
        )
        first_steps = np.cumsum([0, *(len(one.histories) for one in conditions)])
        histories = pd.Categorical([text for one in conditions for text in one.histories])
        labels = pd.DataFrame(
            {
                "case_place": case,
                "structure_place": cases["structure_place"].to_numpy()[case],
                "group": cases["group"].to_numpy()[case],
                "history": histories[first_steps[place] + step],
                "step": step,
                "row": row,
            }
            | {quantity.name: self.values(quantity, row) for quantity in (FIELD, CONVERGED)}
        )
        in_loop = np.array([one.is_loop for one in conditions], bool)[place]

        # Descents of one structure through different lists of fields overlap.
        labels["repeated"] = False
        if len(conditions) > len(self.groups):
            worst_first = labels[~in_loop].sort_values([CONVERGED.name, "case_place"])
            repeated = worst_first.duplicated(SAME_LABEL, keep="last")
            labels.loc[worst_first.index, "repeated"] = repeated

        labels["superseded"] = cases["superseded"].to_numpy()[case]
        revisions = pd.Series([one.keys.get("revision", 0) for one in conditions], dtype=int)
        if revisions.nunique() > 1:
            state = pd.Index([one.state_id for one in conditions]).factorize()[0][place]
            keys = [labels["structure_place"], state, labels["history"], labels[FIELD.name]]
            own = pd.Series(revisions.to_numpy()[place])
            labels["superseded"] |= own < own.groupby(keys, observed=True).transform("max")

        # A descent runs from high field to low, and a loop keeps its order.
        order = (
            labels["history"].cat.codes,
            np.where(in_loop, step, -labels[FIELD.name]),
            np.where(in_loop, place + 1, 0),
            labels["group"],
            labels["structure_place"],
        )
        return labels.iloc[np.lexsort(order)]


def _reading_order(conditions: StoredConditions) -> tuple[object, ...]:
    """By method, material and boundary, then from no preload to the most compression."""
    columns = conditions.columns
    words = (str(columns.get(name)) for name in ("method", "material", "boundary"))
    return *words, -columns.get("stress_mpa", 0), conditions.group_id, conditions.text


def _groups(conditions: Sequence[StoredConditions], group_of: NDArray[np.intp]) -> pd.DataFrame:
    table = pd.DataFrame([one.columns for one in conditions]).dropna(axis="columns", how="all")
    main = [name for name in MAIN_COLUMNS if name != "history"]
    table = table.reindex(columns=[*main, *sorted(set(table.columns) - set(main))])
    return table.groupby(group_of).first().astype({"physics_revision": "Int64"})


def _distinct_names(structures: pd.DataFrame) -> pd.Index:
    """A name gains the start of an id where others share it, and a size where it has several."""
    names, ids, superseded = (
        structures[key] for key in ("structure", "structure_id", "superseded")
    )
    current = structures[~superseded].drop_duplicates(["structure", "structure_id"])["structure"]
    shared = names.isin(current[current.duplicated()]) | superseded
    names = names.mask(shared, names[shared] + "~" + ids[shared].str[:8])
    resized = names.duplicated(keep=False)
    sizes = [
        "x".join(f"{edge:.9g}" for edge in (edges if len(set(edges)) > 1 else edges[:1]))
        for edges in structures.loc[resized, CELL_COLUMNS].to_numpy().tolist()
    ]
    suffixes = pd.Series([f"@{size}nm" for size in sizes], names.index[resized], str)
    return pd.Index(names.mask(resized, names[resized] + suffixes))


def _natural_order(name: str) -> tuple[str, str]:
    """structure-2 comes before structure-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name
