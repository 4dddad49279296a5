"""How a case is solved: one model for flags, campaign files and the Python API."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from polyhpc.errors import InputError
from polyhpc.settings import Settings, listed
from polyhpc.solver.material import Material, load_material
from polyhpc.structure.settings import CellEdge

# Raised whenever a change to the solver moves labels, so that stores never mix the two.
PHYSICS_REVISION = 2
DEFAULT_FIELDS_KA_M = (1000.0, 800.0, 600.0, 400.0, 200.0)
MAX_FIELD_KA_M = 50_000


class SolverSettings(Settings):
    cell_nm: tuple[CellEdge, ...] | None = Field(
        None,
        description="Voxel edges x,y,z, or the x edge alone, which keeps the structure's aspect. "
        "By default, the structure's own.",
    )
    material: Material = Field(
        default_factory=lambda: load_material("terfenol-d"),
        description="A built-in name (by default `terfenol-d`), a YAML file, or the constants.",
    )
    stiffness: Literal["grain", "uniform"] = Field(
        "grain", description="Cubic and rotated with each grain, or its Voigt average everywhere."
    )
    boundary: Literal["clamped", "free"] = Field(
        "clamped", description="Zero mean strain, or mean stress equal to the applied one."
    )
    stress_mpa: float = Field(
        0.0, ge=-1e4, le=1e4, description="Preload along x, negative in compression; needs `free`."
    )
    field_direction: tuple[float, float, float] = Field(
        (1.0, 0.0, 0.0), description="Direction of a positive field, in the sample frame."
    )
    field_order: Literal["descending", "given"] = Field(
        "descending", description="Visit the fields from high to low, or as listed (a loop)."
    )
    field_step: float = Field(
        0.28,
        ge=0.001,
        le=0.3,
        description="For `relax`: the longest step of the descent, as a share of the field.",
    )
    method: Literal["relax", "llg"] = Field(
        "relax", description="Minimise the energy, or integrate Landau–Lifshitz–Gilbert."
    )
    precision: Literal["float32", "float64"] = Field(
        "float32", description="Of the fields; float64 is used wherever float32 cannot converge."
    )
    torque_tolerance: float = Field(
        1e-4, gt=0, le=1e-2, description="Equilibrium is a largest |m × H| under this, over Ms."
    )
    max_evaluations: int = Field(
        10_000,
        ge=1,
        description="A field, or a step on the way to it, that needs more has not converged; "
        "timed runs ignore it.",
    )
    damping: float = Field(1.0, ge=0, le=100, description="Gilbert damping α, for `llg`.")
    duration_ns: float | None = Field(
        None, gt=0, description="For `llg`: time at each field. By default, until equilibrium."
    )
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where `relax` runs.")
    ranks: int = Field(1, ge=1, description="MPI ranks for each case of a campaign.")

    @field_validator("cell_nm", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return None if given is None else listed(given)

    @field_validator("cell_nm")
    @classmethod
    def _one_or_three(cls, edges: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if edges is not None and len(edges) not in (1, 3):
            raise ValueError("give one edge or three (x,y,z), with a decimal point, not a comma")
        return edges

    @field_validator("field_direction")
    @classmethod
    def _unit_length(cls, direction: tuple[float, ...]) -> tuple[float, ...]:
        length = math.hypot(*direction)
        if length == 0:
            raise ValueError("a direction cannot be 0,0,0")
        # Left alone when already of unit length, so that saving and loading changes no digit.
        return direction if math.isclose(length, 1) else tuple(c / length for c in direction)

    @field_validator("material", mode="before")
    @classmethod
    def _load_material(cls, given: Any) -> Any:
        return load_material(given) if isinstance(given, str | Path) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stress_mpa and self.boundary == "clamped":
            raise ValueError("stress_mpa has no effect on a clamped box; set boundary to free")
        if self.method == "relax" and self.duration_ns is not None:
            raise ValueError("duration_ns needs method llg: relax has no time")
        if self.method == "llg" and self.damping == 0 and self.duration_ns is None:
            raise ValueError("with no damping there is no equilibrium; set duration_ns")
        if self.device == "cuda" and (self.method == "llg" or self.ranks > 1):
            raise ValueError("device cuda runs method relax on one rank; use cpu for llg or ranks")
        return self

    def physics(self) -> dict[str, Any]:
        """All that can change a converged label, as JSON, and nothing about hardware."""
        unrelated = {"device", "ranks", "max_evaluations"}
        unrelated |= {"damping", "duration_ns"} if self.method == "relax" else {"field_step"}
        described = self.model_dump(mode="json", exclude=unrelated)
        del described["material"]["name"]
        return described | {"revision": PHYSICS_REVISION}

    def visiting_order(self, fields_kA_m: Sequence[float]) -> list[float]:
        """The fields, checked, in the order that the solver visits them."""
        fields = [float(field) for field in fields_kA_m]
        if not fields:
            raise InputError("fields: give at least one, in kA/m.")
        for field in fields:
            if not abs(field) <= MAX_FIELD_KA_M:
                raise InputError(
                    f"fields: {field:g} is not within ±{MAX_FIELD_KA_M}; fields are in kA/m."
                )
        if self.field_order == "given":
            return fields
        if len(set(fields)) < len(fields):
            raise InputError("fields: one is listed twice; for a loop, set field_order to given.")
        return sorted(fields, reverse=True)
