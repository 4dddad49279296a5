"""The Case: a structure with its phases, its materials, a load path and numerics.

A method takes a Case and yields named quantities at each field. Users type the keys of these
values in one flat list, whether as flags, in YAML or as Python keywords.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from polyhpc.core.limits import MAX_CELL_NM, MIN_CELL_NM
from polyhpc.core.load import X_AXIS, LoadPath, direction_text
from polyhpc.core.material import Materials, Substance, material_text, with_exchange
from polyhpc.core.numerics import METHODS, MethodFacts, Numerics
from polyhpc.core.phases import Phase, assigned
from polyhpc.core.scale import ANY_CELL_NM, method_for, mixture_cautions
from polyhpc.errors import InputError
from polyhpc.support.hashing import rounded
from polyhpc.support.settings import Settings, listed, parse_together

if TYPE_CHECKING:
    from polyhpc.structure.microstructure import Microstructure

CellEdge = Annotated[float, Field(ge=MIN_CELL_NM, le=MAX_CELL_NM)]
CellEdgeUm = Annotated[float, Field(ge=MIN_CELL_NM / 1e3, le=MAX_CELL_NM / 1e3)]


class VoxelSize(Settings):
    """A size that replaces the structure's own."""

    cell_nm: tuple[CellEdge, ...] | None = Field(
        None,
        description="Voxel edges x,y,z, or the x edge alone, which keeps the structure's aspect. "
        "By default, the structure's own.",
    )

    cell_um: tuple[CellEdgeUm, ...] | None = Field(None, description="The same in micrometres.")

    @field_validator("cell_nm", "cell_um", mode="before")
    @classmethod
    def _one_or_three(cls, given: Any) -> Any:
        if given is not None and len(listed(given)) not in (1, 3):
            raise ValueError("give one edge or three (x,y,z), with a decimal point, not a comma")
        return None if given is None else listed(given)

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if self.cell_nm and self.cell_um:
            raise ValueError("cell_nm and cell_um both give the voxel's size; keep one")
        return self

    @property
    def edges_nm(self) -> tuple[float, ...] | None:
        """One edge or three, in whichever unit they were given; None if they were not."""
        return tuple(rounded(1e3 * edge) for edge in self.cell_um) if self.cell_um else self.cell_nm

    def cautions(self, structure: Microstructure) -> list[str]:
        """One, if at this size or its own the structure's grains are too small for `domains`."""
        if not (self.edges_nm or structure.cell_nm):
            return []
        cell_nm = structure.cell_edges_nm(self.edges_nm)
        return mixture_cautions(structure.shape, cell_nm, structure.grains)


CONDITION_MODELS = (Materials, LoadPath, Numerics)


@dataclass(frozen=True)
class Request:
    """Conditions as they were asked for, whose method may still depend on the structure."""

    materials: Materials
    load: LoadPath
    numerics: Numerics

    def by(self, method: str, phases: Sequence[Phase] = (), name: str = "") -> Conditions:
        """The conditions for the structure `name`, with this method in place of `auto`."""
        numerics = self.numerics
        if numerics.method == "auto":
            numerics = numerics.model_copy(update={"method": method})
        materials = assigned(self.materials, phases, name) if phases else self.materials
        return Conditions(materials, self.load, numerics)

    def method_for(
        self, shape: Sequence[int], cell_nm: Sequence[float], grains: int, name: str
    ) -> str:
        """The method for the structure `name`, which has this many grains on this grid."""
        asked = self.numerics.method
        return method_for(shape, cell_nm, grains, name) if asked == "auto" else asked

    def on(self, structure: Microstructure, size: VoxelSize) -> Case:
        """The case of this structure, at this size or at its own."""
        asked = METHODS.get(self.numerics.method)
        needs_no_size = asked and not asked.has_length_scale and not structure.cell_nm
        # There the size sets only the axes of pictures.
        sized = structure.resized(size.edges_nm or ([ANY_CELL_NM] if needs_no_size else None))
        method = self.method_for(sized.shape, sized.cell_edges_nm(), sized.grains, sized.name)
        return self.by(method, sized.phases, sized.name).on(sized)


@dataclass(frozen=True)
class Conditions:
    """All of a case but its structure. A campaign applies the same ones to many structures.

    Its method is never `auto`, its boundary is always set, and its materials are `assigned`.
    """

    materials: Materials
    load: LoadPath
    numerics: Numerics

    def __post_init__(self) -> None:
        load = self.load if self.method.is_magnetic else LoadPath(fields_kA_m=(0,))
        load = load.model_copy(update={"boundary": load.boundary or self.method.boundary})
        object.__setattr__(self, "load", load)
        name = self.numerics.method
        if load.stress_mpa and load.boundary == "clamped":
            raise InputError("stress_mpa has no effect on a clamped box; set boundary to free.")
        timed, ignored = load.duration_ns is not None, self.method.ignores
        if timed and "duration_ns" in ignored:
            raise InputError(f"duration_ns needs method llg: {name} has no time.")
        if self.materials.damping == 0 and not timed and "damping" not in ignored:
            raise InputError("with no damping there is no equilibrium; set duration_ns.")
        self._require_fit_materials()

    def _require_fit_materials(self) -> None:
        name, magnets = self.numerics.method, self.materials.magnets
        if len(self.materials.by_phase) > 1 and not self.method.takes_phases:
            raise InputError(
                f"method {name} takes one material and no pores; --method domains takes several, "
                "and holds for grains of micrometres and more."
            )
        if self.method.is_magnetic and not magnets:
            raise InputError(
                f"material: method {name} needs a magnet, and none has the key saturation_A_m; "
                "`polyhpc stiffness` takes other solids."
            )
        lacking = [one for one in magnets if one.smoothing_J_m3 is None]
        if lacking and "material.smoothing_J_m3" not in self.method.ignores:
            suggested = float(f"{max(abs(lacking[0].k1_J_m3) / 30, 100):.1g}")
            raise InputError(
                f"material: method {name} needs the key smoothing_J_m3; add it to the material. "
                f"Try `smoothing_J_m3: {suggested:g}`, about a thirtieth of |K1| as in the "
                "built-in materials, and fit it to a measured curve if you have one."
            )

    @staticmethod
    def parse(keys: Mapping[str, Any], source: str = "") -> Conditions:
        """From a flat mapping such as `{"method": "llg"}`. An error names `source`.

        With no structure to choose by, the method is `relax` unless the keys name another.
        """
        if "material" in keys and keys.get("method") == "domains":  # `describe` leaves it out.
            keys = {**keys, "material": with_exchange(keys["material"])}
        return Request(*parse_together(keys, *CONDITION_MODELS, source=source)).by("relax")

    @property
    def method(self) -> MethodFacts:
        return METHODS[self.numerics.method]

    @property
    def caution(self) -> str | None:
        """What users should be told before these conditions are solved, if anything."""
        if self.load.turns and self.method.remembers == "nothing":
            return (
                f"method {self.numerics.method} has no hysteresis, so both branches of this loop "
                "are the same curve, which is about the mean of a measured loop's two."
            )
        return None

    def on(self, structure: Microstructure) -> Case:
        """The case of this structure under these conditions."""
        return Case(structure, self.materials, self.load, self.numerics)

    def summary(self) -> dict[str, Any]:
        """What every output names beside its numbers."""
        return summary_of(self.describe())

    def describe(self) -> dict[str, Any]:
        """Every key that can change a converged label, ready for JSON and for `parse`.

        The fields are in visiting order, and a plain descent is described as one however it was
        asked for. `stress_direction` is left out if it is x, or if there is no stress.
        """
        keys: dict[str, Any] = {}
        for value in (self.numerics, self.materials, self.load):
            keys |= value.model_dump(mode="json", exclude={"max_evaluations", "material"})
        keys = {key: value for key, value in keys.items() if key not in self.method.ignores}
        if not self.load.stress_mpa or self.load.stress_direction == X_AXIS:
            keys.pop("stress_direction", None)
        each = {phase: self._constants(one) for phase, one in self.materials.by_phase.items()}
        keys["material"] = each if len(each) > 1 else each.popitem()[1]
        keys["fields_kA_m"] = path = self.load.path_kA_m
        if len(path) == 1 or (path[0] >= 0 and path == sorted(set(path), reverse=True)):
            keys["field_order"] = "descending"
        return keys

    def _constants(self, material: Substance) -> dict[str, Any]:
        ignored = {key.removeprefix("material.") for key in self.method.ignores}
        constants = material.model_dump(mode="json", exclude=ignored, exclude_none=True)
        return constants | {"name": material.true_name(constants)}


def summary_of(described: Mapping[str, Any]) -> dict[str, Any]:
    """The method, material, boundary and preload in `Conditions.describe()` or a run's physics."""
    axis = tuple(described.get("stress_direction", X_AXIS))
    return {
        "method": described.get("method") or described.get("source"),
        "material": material_text(described.get("material") or {}),
        "boundary": described.get("boundary"),
        "stress_mpa": described.get("stress_mpa"),
    } | ({} if axis == X_AXIS else {"stress_direction": direction_text(axis)})


def summary_text(summary: Mapping[str, Any]) -> str:
    """Such as `relax, terfenol-d, clamped, preload 0 MPa`."""
    words = [summary[key] for key in ("method", "material", "boundary")]
    if summary["stress_mpa"] is not None:
        along = f" along {summary['stress_direction']}" if "stress_direction" in summary else ""
        words.append(f"preload {summary['stress_mpa'] + 0.0:g} MPa{along}")
    return ", ".join(filter(None, words))


@dataclass(frozen=True)
class Outline:
    """A case without its grains: enough to tell whether it can be solved, and at what cost."""

    shape: tuple[int, int, int]
    cell_nm: tuple[float, float, float]
    conditions: Conditions

    @property
    def voxels(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Case:
    """One structure, whose voxels have a size, taken along one load path."""

    structure: Microstructure
    materials: Materials
    load: LoadPath
    numerics: Numerics

    def __post_init__(self) -> None:
        present = {str(phase.number) for phase in self.structure.phases}
        given = self.materials.by_phase.keys()
        if len(given) > 1 and present - given:
            raise InputError(
                f"{self.structure.name}: phase {min(present - given)} has no material."
            )

    @classmethod
    def of(cls, structure: Microstructure, **keys: Any) -> Case:
        """From keywords: `Case.of(rod, fields_kA_m=[800], boundary="free", cell_nm=4)`."""
        size, *values = parse_together(keys, VoxelSize, *CONDITION_MODELS)
        return Request(*values).on(structure, size)

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.materials, self.load, self.numerics)

    def grain_materials(self) -> list[int]:
        """[grains]: where each grain's material is among the values of `materials.by_phase`."""
        places = {one.number: self.materials.place_of(one.number) for one in self.structure.phases}
        return [places[number] for number in self.structure.grain_phases().tolist()]

    @property
    def outline(self) -> Outline:
        return Outline(self.structure.shape, self.structure.cell_edges_nm(), self.conditions)
