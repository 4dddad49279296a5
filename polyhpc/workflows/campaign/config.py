"""A campaign's file."""

from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from polyhpc.core.limits import MAX_CASES, check_cases
from polyhpc.core.load import Fields
from polyhpc.core.numerics import Hardware
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.structure.read_options import ReadOptions
from polyhpc.structure.settings import GeneratorSettings
from polyhpc.workflows.campaign.sweep import Combination, combinations, read_solver


class GeneratedSeries(GeneratorSettings):
    """The first `count` structures that a seed gives."""

    count: int = Field(
        ge=1, le=MAX_CASES, description="How many structures; raising it keeps the earlier ones."
    )


class Structures(ReadOptions):
    """Either `generate` or `files`, with the options for reading those or `texture_from`."""

    generate: GeneratedSeries | None = Field(None, description="The generator's settings.")
    files: tuple[str, ...] | None = Field(
        None, min_length=1, description="Structure files, or patterns such as `scans/**/*.vti`."
    )

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.generate is None) == (self.files is None):
            raise ValueError("give either generate or files")
        return self


class Campaign(Fields):
    """Every structure is solved under every one of `combinations`."""

    store: Path = Field(description="The folder for the labels.")
    seed: int = Field(1, ge=0, description="Starts the series of generated structures.")
    structures: Structures = Field(description="`generate` or `files`.")
    solver: dict[str, Any] = Field({}, description="The keys of the case, and its hardware.")
    sweep: dict[str, Any] = Field(
        {},
        description="A list of values for each of some keys of the case, or of `material.KEY`. "
        "Every structure is solved at every combination.",
    )
    cluster: ClusterSettings = Field(ClusterSettings(), description="Where the cases run.")
    attempts: int = Field(
        3, ge=1, le=100, description="A case that crashes or hangs this often is given up."
    )
    case_timeout_s: float | None = Field(
        None,
        gt=0,
        description="A case that takes longer has hung. By default ten minutes, plus 10 ms and "
        "1 µs a voxel for each evaluation that `max_evaluations` allows, or for 100,000 "
        "of them a nanosecond of `duration_ns`.",
    )

    @field_validator("store", mode="before")
    @classmethod
    def _as_folder(cls, given: Any) -> Any:
        if not isinstance(given, Path | str | int) or given == "":
            raise ValueError("give a folder, such as runs/example")
        return Path(str(given)).expanduser()

    @field_validator("solver", "sweep", mode="before")
    @classmethod
    def _may_be_empty(cls, given: Any) -> Any:
        if not isinstance(given, dict | None):
            raise ValueError(f"needs `key: value` lines, not {given!r:.40}")
        return {str(key): value for key, value in (given or {}).items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        count = self.structures.generate.count if self.structures.generate else 1
        check_cases(count * len(self.combinations), "sweep")
        if self.structures.files:
            materials = (one.request.materials for one in self.combinations)
            object.__setattr__(self, "structures", self.structures.for_materials(*materials))
        self.cluster.job_shape(self.hardware.ranks, self.on_gpu)
        return self

    @cached_property
    def combinations(self) -> list[Combination]:
        keys, _ = read_solver(self.solver)
        return combinations(keys | {"fields_kA_m": self.fields_kA_m}, self.sweep)

    @cached_property
    def hardware(self) -> Hardware:
        return read_solver(self.solver)[1]

    @property
    def on_gpu(self) -> bool:
        return self.hardware.device == "cuda"
