"""The settings of training and explaining, shared by flags, YAML files and the Python API.

The command line's help is built from these models, so this module imports no numerical library.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from polyhpc.core.limits import MAX_FIELD_KA_M
from polyhpc.core.load import Axis, FieldList, Preload, Preloads
from polyhpc.errors import InputError
from polyhpc.support.settings import (
    Settings,
    TextOrObject,
    as_clauses,
    listed,
    plain_key,
    read_yaml,
)

if TYPE_CHECKING:
    from polyhpc.learn.data.samples import Sample

FOLDS = 10
Width = Annotated[int, Field(ge=1, le=1024)]
Device = Literal["auto", "cpu", "cuda"]
Where = Annotated[
    tuple[str, ...],
    BeforeValidator(as_clauses),
    Field(description="Only the labels that meet each `KEY=VALUE`, as in `stress_mpa=-7`."),
]
PreloadAxis = Annotated[
    Axis | None, Field(description="The axis of `stress_mpa`, x by default. A model knows one.")
]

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


class Architecture(Settings):
    """The settings that define a network. A fine-tuned model inherits them from its parent."""

    model: Literal["grain", "paper"] = Field(
        "grain", description="`grain` is the default model; `paper` is the GCN of Dai et al."
    )
    widths: tuple[Width, Width] = Field(
        description="`grain`: of messages and of hidden layers (16, 48). "
        "`paper`: of the two graph layers (60, 3)."
    )
    members: int = Field(ge=1, le=32, description="Networks in the ensemble (5; `paper` has 1).")
    edges: bool = Field(True, description="The model sees the contacts between grains.")
    max_grains: int = Field(
        300, ge=1, le=20_000, description="`paper` pads to this many grains; `grain` has no cap."
    )

    @model_validator(mode="before")
    @classmethod
    def _model_defaults(cls, given: Any) -> Any:
        """Fill in the defaults that depend on the model, or on the run named by `start_from`."""
        if not isinstance(given, dict):
            return given
        named = {plain_key(key): value for key, value in given.items()}
        inherited = {}
        if parent := named.get("start_from"):
            from polyhpc.learn import runs  # Here, because it imports pandas.

            inherited = runs.read_model(str(parent))["architecture"]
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

    def require_room(self, samples: Iterable["Sample"]) -> None:
        """Refuse samples that the `paper` model cannot take: too many grains, or several sizes."""
        for sample in samples:
            if self.model == "paper" and "@" in sample.structure_id:
                raise InputError(
                    f"{sample.name}: is there at several voxel sizes, which the `paper` model "
                    f"cannot tell apart; choose one, as with --where cell_nm={sample.cell_nm[0]:g}."
                )
            if self.model == "paper" and sample.graph.grains > self.max_grains:
                raise InputError(
                    f"{sample.name}: has {sample.graph.grains} grains, and this `paper` model "
                    f"takes {self.max_grains}; train with a larger max_grains, or use `grain`."
                )


class TrainSettings(Architecture):
    """The architecture, the split of the labels, and the optimiser's settings."""

    target: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        (),
        description="A quantity to learn: `stroke`, or any that the store has. By default "
        "`lambda_eff`; for `domains` also `stroke` and `polarisation_T`; or `stiffness_gpa`.",
    )
    where: Where = ()
    split: Literal["structure", "point"] = Field(
        "structure",
        description="`point` is the paper's split, which tests on structures seen in training.",
    )
    fold: int = Field(
        0, ge=0, lt=FOLDS, description="The tenth that is the test part; the next one validates."
    )
    hold_out: Literal["random", "fibre", "component", "blend"] | None = Field(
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
        """Combine a YAML file, if `path` is given, with `flags`. A flag overrides the file.

        The flags are first checked alone, so that a wrong flag is not blamed on the file.
        """
        from_flags = cls.parse(flags)
        if path is None:
            return from_flags
        keys = read_yaml(path) or {}
        if isinstance(keys, dict):
            keys = {
                key: value for key, value in keys.items() if plain_key(key) not in flags
            } | flags
        return cls.parse(keys, path)

    @property
    def anneals(self) -> bool:
        """If True, the learning rate decays to zero and the best epoch is kept.

        If False, the rate is constant and the last epoch is kept.
        """
        return self.model != "paper"

    def architecture(self) -> Architecture:
        """Return only the settings that define the network."""
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))


class PredictSettings(Settings):
    """The points at which a model is asked."""

    fields_kA_m: FieldList | None = Field(
        None,
        description="The fields, in kA/m; `0:200:41` is from, to and count. By default 1000 to "
        "200, or for a model of `domains` nine across its range.",
    )
    stress_mpa: Preloads | None = Field(
        None,
        description="The preloads, for a model that was trained on several. By default 0.",
    )
    stress_direction: PreloadAxis = None
    material: TextOrObject = Field(
        None, description="For a model of swept constants: a material that has the values wanted."
    )


class ExplainSettings(Settings):
    """Which structures are explained, from which baseline, and how precisely."""

    target: str | None = Field(
        None, description="The quantity to explain. By default the model's first."
    )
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
    stress_mpa: Preload | None = Field(
        None,
        description="For a model of several preloads. By default, the middle one of each "
        "structure's labels.",
    )
    stress_direction: PreloadAxis = None
    structures: tuple[str, ...] | None = Field(None, description="Explain only these, by name.")
    where: Where = ()
    limit: int | None = Field(None, ge=1, description="Explain at most this many structures.")
    steps: int = Field(
        8, ge=2, le=1024, description="Gauss points on the path, doubled where they are too few."
    )
    tolerance: float = Field(
        0.005, gt=0, description="The completeness error above which the steps are doubled."
    )
    device: Device = Field("auto", description="`auto` takes a GPU where there is one.")
