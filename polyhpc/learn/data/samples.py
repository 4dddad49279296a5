"""Samples: grain graphs with their points and labels, from a store or from a structure."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from polyhpc.core.case import Conditions
from polyhpc.errors import InputError
from polyhpc.learn.data.labels import point_table
from polyhpc.learn.task import Task, phase_numbers
from polyhpc.store.reader import Snapshot
from polyhpc.store.selection import choices
from polyhpc.store.tables import CELL_COLUMNS
from polyhpc.structure.graph import GrainGraph, contact_corners, grain_graph
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.orientation import from_bunge

# For graphs that were imported without voxels. The paper's labels are reproduced with this size.
ASSUMED_CELL_NM = (2.0, 2.0, 2.0)


@dataclass(frozen=True, eq=False)
class Sample:
    """One structure, and the *points* at which it is labelled or is to be predicted.

    A point is a field with a value of each of the task's inputs.
    """

    name: str
    graph: GrainGraph
    cell_nm: tuple[float, float, float]
    fields_kA_m: NDArray[np.float64]
    """[points]"""
    conditions: NDArray[np.float64]
    """[points, inputs]"""
    labels: NDArray[np.float64]
    """[points, targets], in the store's units, or NaN where there is no label."""
    grain_labels: NDArray[np.float64] | None = None
    """[grains, points]: each grain's own λeff, if the store has it."""
    texture: str | None = None
    """The generator's family: random, fibre or component."""
    structure_id: str = ""
    """The store's id, with the voxel size added if the store has the structure at several."""
    draw: int = 0
    """The hash that decides the structure's fold. Twins share it. `splits.split` sets it."""
    corners: NDArray[np.float64] | None = None
    """[pairs, 3]: the `contact_corners` of the graph's edges, if there were voxels."""

    @classmethod
    def unlabelled(
        cls,
        structure: Microstructure,
        fields_kA_m: Sequence[float],
        cell_nm: Sequence[float] | None = None,
        conditions: ArrayLike = (),
    ) -> Self:
        """Make a sample to predict. `cell_nm` overrides the voxel size; see `at` for the rest."""
        graph, cell = grain_graph(structure, cell_nm), structure.cell_edges_nm(cell_nm)
        corners, none = contact_corners(structure.grain_ids, graph.edges), np.empty(0)
        sample = cls(structure.name, graph, cell, none, none, none, corners=corners)
        return sample.at(fields_kA_m, conditions)

    @property
    def points(self) -> NDArray[np.float64]:
        """[points, 1 + inputs]: the field, and then the other conditions."""
        return np.column_stack([self.fields_kA_m, self.conditions])

    @property
    def voxel_nm3(self) -> float:
        """The volume of one voxel."""
        return math.prod(self.cell_nm)

    @property
    def volume_fraction(self) -> NDArray[np.float64]:
        """[grains]: each grain's share of the box."""
        return self.graph.voxels / self.graph.voxels.sum()

    def phase_fraction(self, phase: int) -> float:
        """Return the share of the box that is of this phase."""
        return float(self.volume_fraction @ (self.graph.grain_phases() == phase))

    @cached_property
    def orientations(self) -> Rotation:
        """[grains]: the rotations from the crystal frame to the sample frame."""
        return from_bunge(self.graph.euler)

    @cached_property
    def fabric(self) -> NDArray[np.float64]:
        """[pairs, 3, 3]: the mean of n ⊗ n over each contact, where n is its unit normal.

        It is exact for a flat contact at any slant. Without voxels it is that of a sphere.
        """
        area = self.graph.axis_area_nm2
        if area is None or self.corners is None:
            return np.tile(np.eye(3) / 3, (len(self.graph.edges), 1, 1))
        faces, (i, j) = area * self.cell_nm / self.voxel_nm3, ([1, 0, 0], [2, 2, 1])
        # On a flat contact, every face of the rarer kind is at a step.
        flatness = (self.corners / np.minimum(faces[:, i], faces[:, j]).clip(min=1)).clip(-1, 1)
        fabric = np.zeros((len(area), 3, 3))
        fabric[:, i, j] = fabric[:, j, i] = flatness * area[:, j] * area[:, i]
        diagonal = area * area.sum(axis=1, keepdims=True) - np.abs(fabric).sum(axis=2)
        fabric[:, range(3), range(3)] = diagonal
        return fabric / diagonal.sum(axis=1)[:, None, None]

    def only(self, chosen: NDArray[np.bool_] | slice) -> Self:
        """Return the sample at the points that the mask or slice `chosen` selects."""
        return replace(
            self,
            fields_kA_m=self.fields_kA_m[chosen],
            conditions=self.conditions[chosen],
            labels=self.labels[chosen],
            grain_labels=None if self.grain_labels is None else self.grain_labels[:, chosen],
        )

    def at(self, fields_kA_m: ArrayLike, conditions: ArrayLike = ()) -> Self:
        """Return the sample without labels, at every field for each row of `conditions` in turn.

        `conditions` is [inputs] or [rows, inputs].
        """
        fields, rows = np.array(fields_kA_m, float).ravel(), np.array(conditions, float, ndmin=2)
        return replace(
            self,
            fields_kA_m=np.tile(fields, len(rows)),
            conditions=rows.repeat(len(fields), axis=0),
            labels=np.full((len(fields) * len(rows), 1), np.nan),
            grain_labels=None,
        )


def read_samples(
    snapshot: Snapshot,
    names: Sequence[str] | None = None,
    task: Task | None = None,
    physics: Conditions | None = None,
) -> list[Sample]:
    """Return a sample for each structure that has a converged label, in the store's order.

    Args:
        snapshot: An open store.
        names: Read only these structures. By default, all.
        task: The inputs and targets to read. By default, λeff against the field.
        physics: The model's conditions, which hold wherever the labels state none.
    """
    if snapshot.labels.empty:
        raise InputError(f"{snapshot.path}: has no converged labels; run its campaign first.")
    task, physics = task or Task(), physics or Conditions.parse({})
    labels = point_table(snapshot, task, physics)
    if names is not None:
        # A name without a voxel size stands for the structure at all of its sizes.
        plain = labels["structure"].str.replace(r"@[\d.e+x-]+nm$", "", regex=True)
        if missing := set(names) - set(labels["structure"]) - set(plain):
            raise InputError(f"{snapshot.path}: has no labelled structure named '{min(missing)}'.")
        labels = labels[labels["structure"].isin(names) | plain.isin(names)].reset_index(drop=True)

    rows_of = labels.groupby("structure", sort=False).indices
    graphs, grain_lambda = snapshot.graphs(rows_of), snapshot.grain_lambda(labels)
    structures = snapshot.structures
    described = structures.to_dict("index")
    at_several_sizes = structures["structure_id"].duplicated(keep=False)
    fields, conditions, values = (
        labels[columns].to_numpy(float)
        for columns in ("field_kA_m", list(task.inputs), list(task.targets))
    )
    samples = []
    for name, rows in rows_of.items():
        x, y, z = (described[name][column] for column in CELL_COLUMNS)
        texture = described[name].get("texture")
        if phase_numbers(physics) and graphs[name].phase is not None:
            _require_phases_told(snapshot, name, labels["material"].iloc[rows])
        per_grain = [table for row in rows if (table := grain_lambda[row]) is not None]
        voxels = None if math.isnan(x) else snapshot.microstructure(name).grain_ids
        samples.append(
            Sample(
                name,
                graphs[name],
                ASSUMED_CELL_NM if math.isnan(x) else (x, y, z),
                fields[rows],
                conditions[rows],
                values[rows],
                np.column_stack(per_grain) if len(per_grain) == len(rows) else None,
                texture if isinstance(texture, str) else None,
                described[name]["structure_id"]
                + (f"@{x},{y},{z}" if at_several_sizes[name] else ""),
                corners=None if voxels is None else contact_corners(voxels, graphs[name].edges),
            )
        )
    return samples


def _require_phases_told(snapshot: Snapshot, name: str, materials: Iterable[str]) -> None:
    if any("=" not in material for material in materials):
        raise InputError(
            f"{snapshot.path}: solves the phases of {name} as one material, and others as several, "
            f"which a model cannot tell apart; {choices('material', snapshot.labels['material'])}."
        )
