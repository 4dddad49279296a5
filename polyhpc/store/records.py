"""What a store holds: solved cases with their labels, and records of the cases that failed."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from polyhpc import __version__
from polyhpc.core.case import Conditions
from polyhpc.core.quantities import CONVERGED, Quantity, Result
from polyhpc.store.conditions import StoredConditions
from polyhpc.store.voxels import PackedVoxels
from polyhpc.structure.graph import GrainGraph, grain_graph
from polyhpc.structure.microstructure import Microstructure

Count = TypeVar("Count", int, NDArray[np.int64])


@dataclass(frozen=True, eq=False)
class StoredStructure:
    """A structure at one voxel size. One that was imported as a graph has no voxels."""

    id: str
    name: str
    graph: GrainGraph
    voxels: PackedVoxels | None = None
    cell_nm: tuple[float, float, float] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    """Such as `{"texture": "fibre"}`. Each becomes a column of the table of structures."""
    origin: str = ""
    """`Origin.text`, if it was read from a file or took its texture from one."""

    @classmethod
    def pack(
        cls, structure: Microstructure, structure_id: str | None = None, origin: str = ""
    ) -> Self:
        """Build the grain graph and compress the voxels of a structure that has a voxel size.

        `structure_id` is by default its `content_id`.
        """
        return cls(
            structure_id or structure.content_id(),
            structure.name,
            grain_graph(structure),
            PackedVoxels.pack(structure.grain_ids),
            structure.cell_edges_nm(),
            {"texture": structure.texture} if structure.texture else {},
            origin,
        )


@dataclass(frozen=True, eq=False)
class SolvedCase:
    """A case with its labels. It pickles small, so build it on the worker."""

    id: str
    structure: StoredStructure
    conditions: StoredConditions
    quantities: tuple[Quantity, ...]
    labels: NDArray[np.void]
    """A row for each field in visiting order, and a column for each of `quantities`."""
    grain_lambda: NDArray[np.float64] | None = None
    """[fields, grains]"""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    made_ns: int = field(default_factory=time.time_ns)

    @classmethod
    def of(
        cls,
        structure: StoredStructure,
        conditions: Conditions | StoredConditions,
        results: Sequence[Result],
        **provenance: Any,
    ) -> Self:
        """From a result for each field. `provenance` records such things as the device."""
        if isinstance(conditions, Conditions):
            conditions = StoredConditions.simulated(conditions)
        if [result.field_kA_m for result in results] != conditions.keys["fields_kA_m"]:
            raise ValueError(f"{structure.name}: its results are at other fields than its case")
        quantities, labels = label_table(results)
        per_grain = [result.grain_lambda for result in results]
        return cls(
            conditions.case_id(structure.id, structure.cell_nm),
            structure,
            conditions,
            quantities,
            labels,
            None if per_grain[0] is None else np.array(per_grain),
            {"polyhpc": __version__} | provenance,
        )

    @property
    def unconverged(self) -> int:
        """How many of its labels did not converge."""
        return int(np.count_nonzero(~self.labels[CONVERGED.name]))


def label_table(results: Sequence[Result]) -> tuple[tuple[Quantity, ...], NDArray[np.void]]:
    """The columns of some results of one method, and a table with a row for each result."""
    rows = [result.row() for result in results]
    dtype = [(quantity.name, quantity.dtype) for quantity in rows[0]]
    return tuple(rows[0]), np.array([tuple(row.values()) for row in rows], dtype)


@dataclass(frozen=True)
class Failure:
    """A case that crashed or hung on every attempt."""

    case: str
    structure: str
    """The name of a generated structure, or the path of a file."""
    reason: str
    attempts: int = 1
    origin: str = ""
    """The `place_of` its file."""
    conditions: dict[str, Any] | None = None
    """`StoredConditions.keys`; None in a record of format 1."""
    swept: str = ""
    """Its values in a campaign's sweep, such as `stress_mpa=-7`."""


def preference(unconverged: Count, made_ns: Count) -> tuple[Count, Count]:
    """Of two copies of a case, the greater is kept: the better converged, and then the newer."""
    return -unconverged, made_ns
