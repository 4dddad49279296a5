"""A campaign's file."""

import re
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from polyhpc.core.limits import MAX_CASES, check_cases
from polyhpc.core.load import Fields
from polyhpc.core.numerics import Hardware
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.learn.settings import TrainSettings
from polyhpc.structure.read_options import ReadOptions
from polyhpc.structure.settings import GeneratorSettings
from polyhpc.support.settings import Settings, listed, match_keys, plain_key
from polyhpc.workflows.campaign.sweep import (
    CASE_KEYS,
    GENERATOR_KEYS,
    Combination,
    Swept,
    product,
    source_of,
    swept_values,
)

_SOLVER_KEYS = [key for key in (*CASE_KEYS, *Hardware.model_fields) if key != "fields_kA_m"]
# A learning campaign splits its structures itself, and each round starts from the last.
_NOT_IN_ROUNDS = {"target", "split", "fold", "hold_out", "drop_negative", "train_structures"}
_NOT_IN_ROUNDS |= {"where", "start_from"}
FEWEST_IN_A_ROUND = 10
# A constant is a better model than this, so a larger number is a percentage without its sign.
LARGEST_ERROR = 0.5


def _as_folder(given: Any) -> Path:
    if not isinstance(given, Path | str | int) or given == "":
        raise ValueError("give a folder, such as runs/example")
    return Path(str(given)).expanduser()


def _as_section(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise ValueError(f"needs `key: value` lines, not {given!r:.40}")
    return {str(key): value for key, value in (given or {}).items()}


Folder = Annotated[Path, BeforeValidator(_as_folder)]
Section = Annotated[dict[str, Any], BeforeValidator(_as_section)]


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


class Learning(Settings):
    """A model to train as the labels come in."""

    run: Folder = Field(description="The model's folder.")
    target: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        (), description="As in Training. Each must reach `until_error`."
    )
    until_error: float = Field(
        gt=0,
        le=LARGEST_ERROR,
        description="The mean error on new structures, as a share of the labels' range.",
    )
    round: int = Field(100, ge=FEWEST_IN_A_ROUND, description="Structures between trainings.")
    training: Section = Field({}, description="Keys of Training, except those that pick labels.")

    @field_validator("until_error", mode="before")
    @classmethod
    def _as_share(cls, given: Any) -> Any:
        if isinstance(given, str) and (match := re.fullmatch(r"(\d*\.?\d+) *%", given.strip())):
            return float(Decimal(match[1]) / 100)
        if isinstance(given, int | float) and given > LARGEST_ERROR:
            raise ValueError(
                f"is a share of the range; for {given:g}%, write {given:g}% or {given / 100:g}"
            )
        return given

    @model_validator(mode="after")
    def _trainable(self) -> Self:
        self.settings  # noqa: B018 (It refuses bad keys now.)
        return self

    @cached_property
    def settings(self) -> TrainSettings:
        """Of the first round, and of the calibration."""
        keys = match_keys(self.training, TrainSettings.model_fields, "training")
        if fixed := keys.keys() & _NOT_IN_ROUNDS:
            raise ValueError(f"training.{min(fixed)}: is set by the campaign; leave it out")
        return TrainSettings.parse(keys | {"target": self.target}, section="training")


class Campaign(Fields):
    """Every structure of every one of `series` is solved under every one of `combinations`."""

    store: Folder = Field(description="The folder for the labels.")
    seed: int = Field(1, ge=0, description="Starts the series of generated structures.")
    structures: Section = Field(description="`generate` or `files`.")
    solver: Section = Field({}, description="The keys of the case, and its hardware.")
    sweep: Section = Field(
        {},
        description="A list of values for each of some keys of the case or the generator, or of "
        "`material.KEY`. Every combination is solved.",
    )
    cluster: ClusterSettings = Field(ClusterSettings(), description="Where the cases run.")
    learn: Learning | None = Field(None, description="Train in rounds, and stop at an error.")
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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        count = sum(one.generate.count if one.generate else 1 for one in self.series)
        check_cases(count * len(self.combinations), "sweep")
        self.cluster.job_shape(self.hardware.ranks, self.on_gpu)
        return self

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Of each swept key."""
        return swept_values(self.sweep)

    @cached_property
    def series(self) -> list[Structures]:
        """The section `structures`, at each choice of the generator's swept keys."""
        return [self._structures(swept) for swept in product(self.values, GENERATOR_KEYS)]

    @cached_property
    def combinations(self) -> list[Combination]:
        """The keys of the case, at each choice of the other swept keys."""
        keys = match_keys(self.solver, _SOLVER_KEYS, "solver") | {"fields_kA_m": self.fields_kA_m}
        keys = {key: keys[key] for key in CASE_KEYS if key in keys}
        choices = product(self.values, self.values.keys() - GENERATOR_KEYS)
        return [Combination.of(keys, swept) for swept in choices]

    @cached_property
    def hardware(self) -> Hardware:
        keys = match_keys(self.solver, _SOLVER_KEYS, "solver")
        return Hardware.parse({key: keys[key] for key in keys.keys() - CASE_KEYS}, section="solver")

    @property
    def on_gpu(self) -> bool:
        return self.hardware.device == "cuda"

    def _structures(self, swept: Swept) -> Structures:
        keys = match_keys(self.structures, Structures.model_fields, "structures")
        if swept and isinstance(keys.get("generate"), dict):
            typed, own = keys["generate"], dict(swept)
            keys["generate"] = {k: v for k, v in typed.items() if plain_key(k) not in own} | own
        structures = Structures.parse(keys, source_of(swept), "structures")
        if structures.generate:
            return structures
        if swept:
            raise ValueError(f"sweep.{swept[0][0]}: is for structures.generate, and not for files.")
        return structures.for_materials(*(one.request.materials for one in self.combinations))
