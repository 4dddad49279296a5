"""How a model is trained and explained: one description for flags, YAML and the Python API."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.samples import Sample
from polyhpc.settings import Settings, read_yaml
from polyhpc.solver.settings import MAX_FIELD_KA_M

FOLDS = 10
Width = Annotated[int, Field(ge=1, le=1024)]
Device = Literal["auto", "cpu", "cuda"]

MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "grain": {
        "epochs": 100,
        "batch_size": 8,
        "learning_rate": 1e-2,
        "weight_decay": 0.1,
        "widths": (16, 48),
        "members": 5,
    },
    "paper": {
        "epochs": 2000,
        "batch_size": 32,
        "learning_rate": 1e-4,
        "weight_decay": 0.0,
        "widths": (60, 3),
        "members": 1,
    },
}


def _plain(key: Any) -> str:
    return re.sub("[- ]", "_", str(key).strip().casefold())


class Architecture(Settings):
    """All that fixes the shapes of the weights."""

    model: Literal["grain", "paper"] = Field(
        "grain", description="`grain` is the default model; `paper` is the GCN of Dai et al."
    )
    widths: tuple[Width, Width] = Field(
        description="`grain`: of messages and of hidden layers (16, 48). "
        "`paper`: of the two graph layers (60, 3)."
    )
    members: int = Field(ge=1, le=32, description="Networks in the ensemble (5; `paper` has 1).")
    edges: bool = Field(True, description="False hides the contacts between grains.")
    fingerprint: int = Field(
        0,
        ge=0,
        le=4096,
        description="Inputs by which `grain` can recognise a structure that it trained on. They "
        "help at new fields of known structures (`split: point`), and not on new structures.",
    )
    max_grains: int = Field(
        300, ge=1, le=20_000, description="`paper` pads to this many grains; `grain` has no cap."
    )

    @model_validator(mode="before")
    @classmethod
    def _model_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        named = {_plain(key): value for key, value in given.items()}
        inherited = {}
        if parent := named.get("start_from"):
            inherited = runs.read_json(runs.find_run(str(parent)) / runs.MODEL)["architecture"]
        model = str((inherited | named).get("model")).strip().casefold()
        defaults = MODEL_DEFAULTS.get(model, MODEL_DEFAULTS["grain"]) | inherited
        if parent:
            defaults["learning_rate"] /= 10
        missing = (defaults.keys() & cls.model_fields.keys()) - named.keys()
        return {key: defaults[key] for key in missing} | given

    @model_validator(mode="after")
    def _paper_has_no_ensemble(self) -> Self:
        if self.model == "paper" and self.members > 1:
            raise ValueError("members: the paper's model is a single network; leave this out")
        return self

    def require_room(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if self.model == "paper" and sample.graph.grains > self.max_grains:
                raise InputError(
                    f"{sample.name}: has {sample.graph.grains} grains, and this `paper` model "
                    f"takes {self.max_grains}; train with a larger max_grains, or use `grain`."
                )


class TrainSettings(Architecture):
    split: Literal["structure", "point"] = Field(
        "structure",
        description="`point` is the paper's split, which tests on structures seen in training.",
    )
    fold: int = Field(
        0, ge=0, lt=FOLDS, description="The tenth that is the test part; the next one validates."
    )
    hold_out: Literal["random", "fibre", "component"] | None = Field(
        None, description="Make this whole family of textures the test part."
    )
    drop_negative: bool = Field(False, description="Leave out negative labels, as the paper does.")
    train_structures: int | None = Field(
        None, ge=1, description="Train on at most this many structures."
    )
    epochs: int = Field(ge=1, le=1_000_000, description="100, or 2000 for `paper`.")
    batch_size: int = Field(
        ge=1, description="Over all ranks: 8 structures, or 32 points for `paper`."
    )
    learning_rate: float = Field(
        gt=0,
        le=1,
        description="A peak of 1e-2, or 1e-4 for `paper`; a tenth of that with `start_from`.",
    )
    weight_decay: float = Field(ge=0, le=10, description="AdamW's: 0.1, or 0 for `paper`.")
    seed: int = Field(0, ge=0, lt=2**32, description="For weights and shuffling, not the split.")
    start_from: str | None = Field(
        None, description="A run whose architecture and weights this one starts from."
    )
    intervals: bool = Field(
        True,
        description="Calibrate 90% intervals, which takes about twice as long as the training "
        "itself. The studies leave them out unless this is set.",
    )
    device: Device = Field("auto", description="`auto` takes a GPU where there is one.")
    checkpoint_seconds: float = Field(
        30.0, ge=0, description="Save at the first end of an epoch after this long."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.hold_out and self.split == "point":
            raise ValueError("hold_out keeps whole structures for the test; set split to structure")
        return self

    @classmethod
    def from_file_and_flags(cls, path: Path | None, flags: dict[str, Any]) -> Self:
        """Flags win. They are checked alone first, so that their faults do not name the file."""
        from_flags = cls.parse(flags)
        if path is None:
            return from_flags
        keys = read_yaml(path) or {}
        if isinstance(keys, dict):
            keys = {key: value for key, value in keys.items() if _plain(key) not in flags} | flags
        return cls.parse(keys, path)

    def architecture(self) -> Architecture:
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))


class ExplainSettings(Settings):
    baseline: Literal["size", "orientation"] = Field(
        "size",
        description="`size`, the paper's, sets every grain's size feature to zero. `orientation` "
        "turns every grain's nearest ⟨100⟩ onto the field.",
    )
    field_kA_m: float | None = Field(
        None,
        ge=-MAX_FIELD_KA_M,
        le=MAX_FIELD_KA_M,
        description="By default, the highest at which each structure has a label.",
    )
    structures: tuple[str, ...] | None = Field(None, description="Explain only these, by name.")
    limit: int | None = Field(None, ge=1, description="Explain at most this many structures.")
    steps: int = Field(
        8, ge=2, le=1024, description="Gauss points on the path, doubled where they are too few."
    )
    tolerance: float = Field(
        0.005, gt=0, description="The completeness error above which the steps are doubled."
    )
    device: Device = Field("auto", description="`auto` takes a GPU where there is one.")
