"""Structures with their fields and labels, as learning takes them from a store or a file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from polyhpc.errors import InputError
from polyhpc.store.reader import CELL_COLUMNS, Snapshot
from polyhpc.structure.graph import GrainGraph, grain_graph
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.orientation import from_bunge

# For graphs that were imported without voxels. The paper's labels are reproduced with this size.
ASSUMED_CELL_NM = (2.0, 2.0, 2.0)


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    graph: GrainGraph
    cell_nm: tuple[float, float, float]
    fields_kA_m: NDArray[np.float64]
    labels: NDArray[np.float64]
    """λeff at each field, or NaN."""
    grain_labels: NDArray[np.float64] | None = None
    """[grains, fields]"""
    texture: str | None = None
    structure_id: str = ""
    draw: int = 0
    """The hash that chooses its fold, which its twins share. `split` sets it."""

    @classmethod
    def unlabelled(
        cls,
        structure: Microstructure,
        fields_kA_m: Sequence[float],
        cell_nm: Sequence[float] | None = None,
    ) -> Self:
        fields = np.array(fields_kA_m, dtype=float)
        graph, cell = grain_graph(structure, cell_nm), structure.cell_edges_nm(cell_nm)
        return cls(structure.name, graph, cell, fields, np.full_like(fields, np.nan))

    @property
    def voxel_nm3(self) -> float:
        return math.prod(self.cell_nm)

    @property
    def volume_fraction(self) -> NDArray[np.float64]:
        return self.graph.voxels / self.graph.voxels.sum()

    @cached_property
    def orientations(self) -> Rotation:
        return from_bunge(self.graph.euler)

    def only(self, chosen: NDArray[np.bool_] | slice) -> Self:
        """The same structure at some of its fields."""
        return replace(
            self,
            fields_kA_m=self.fields_kA_m[chosen],
            labels=self.labels[chosen],
            grain_labels=None if self.grain_labels is None else self.grain_labels[:, chosen],
        )

    def at(self, field_kA_m: float) -> Self:
        """The same structure at one field, with no label."""
        fields, labels = np.array([field_kA_m], dtype=float), np.array([np.nan])
        return replace(self, fields_kA_m=fields, labels=labels, grain_labels=None)


def read_samples(snapshot: Snapshot, names: Sequence[str] | None = None) -> list[Sample]:
    """Every structure that has a converged label, or the named ones, in the store's order."""
    labels = snapshot.labels
    if names is not None:
        if missing := set(names) - set(labels["structure"]):
            raise InputError(f"{snapshot.path}: has no labelled structure named '{min(missing)}'.")
        labels = labels[labels["structure"].isin(names)].reset_index(drop=True)
    if labels.empty:
        raise InputError(f"{snapshot.path}: has no converged labels; run its campaign first.")
    if labels.duplicated(["structure", "field_kA_m"]).any():
        raise InputError(
            f"{snapshot.path}: visits a field twice, as in a hysteresis loop, and a model takes "
            "one label a field; use a store of plain sweeps."
        )

    rows_of = labels.groupby("structure", sort=False).indices
    graphs, grain_lambda = snapshot.graphs(rows_of), snapshot.grain_lambda(labels)
    described = snapshot.structures.to_dict("index")
    fields, values = labels["field_kA_m"].to_numpy(), labels["lambda_eff"].to_numpy()
    samples = []
    for name, rows in rows_of.items():
        x, y, z = (described[name][column] for column in CELL_COLUMNS)
        texture = described[name].get("texture")
        per_grain = [table for row in rows if (table := grain_lambda[row]) is not None]
        samples.append(
            Sample(
                name,
                graphs[name],
                ASSUMED_CELL_NM if math.isnan(x) else (x, y, z),
                fields[rows],
                values[rows],
                np.column_stack(per_grain) if len(per_grain) == len(rows) else None,
                texture if isinstance(texture, str) else None,
                described[name]["structure_id"],
            )
        )
    return samples
