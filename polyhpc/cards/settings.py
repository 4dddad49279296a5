"""The keys of the card's commands. `--help` is built from these, so this imports no NumPy."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from polyhpc.core.limits import MAX_FIELD_KA_M
from polyhpc.core.load import X_AXIS, Direction, Preload
from polyhpc.support.settings import Settings, TextOrObject, as_clauses

Clauses = Annotated[tuple[str, ...], BeforeValidator(as_clauses)]


class Like(Settings):
    # A path or a name; from Python, a `Card` too.
    like: TextOrObject = Field(
        None, description="Take the calibration of this card, or of `terfenol-d-rod`."
    )


class CardSettings(Like):
    """What `card` solves."""

    direction: Direction = Field(
        X_AXIS, description="Of the field, the stress and the strain, in the sample frame."
    )
    device: Literal["cpu", "cuda"] = Field("cpu", description="Solve on the CPU or on a GPU.")


class OpenCircuit(Settings):
    demagnetising_factor: float = Field(
        0.0, ge=0, le=1, description="N: the sample's field is the applied one less N J / μ0."
    )


class Mounting(OpenCircuit):
    """What the sample works against."""

    spring_gpa: float = Field(
        0.0, ge=0, le=1e5, description="A spring's stiffness × the sample's length / its area."
    )


FREE = Mounting()


class _TableSettings(Settings):
    stress_mpa: Preload | None = Field(
        None, description="Negative in compression; for a table with no such column. By default 0."
    )
    column: Clauses = Field(
        (), description='Names or numbers a table\'s column: `field="H appl"` or `strain=3`.'
    )


class FitSettings(_TableSettings, OpenCircuit):
    """How `fit` reads the measurements, and judges the result."""

    hold: Clauses = Field((), description="Keep a number at a value, as in `pinning_shape=3`.")
    most_error: float = Field(
        0.06, gt=0, le=1, description="The largest error of a fit that counts as a calibration."
    )
    credit: str | None = Field(None, description="Whose measurements they are; the card keeps it.")


class LoopSettings(_TableSettings):
    """A steady cycle, or the path in a table."""

    bias: float = Field(
        0.0, ge=-MAX_FIELD_KA_M, le=MAX_FIELD_KA_M, description="The mean field, in kA/m."
    )
    amplitude: float = Field(
        0.0, ge=0, le=MAX_FIELD_KA_M, description="The field swings by this each way, in kA/m."
    )
    stress_amplitude_mpa: Preload = Field(0.0, description="The same for the stress, in phase.")
    path: Path | None = Field(None, description="Or a table of the field, the stress or both.")
    cycles: int = Field(1, ge=1, description="Times through the path; the last is printed.")

    @model_validator(mode="after")
    def _one_path(self) -> Self:
        swings = self.amplitude or self.stress_amplitude_mpa
        if bool(swings) == bool(self.path):
            raise ValueError("give either an amplitude, of the field or the stress, or a path")
        return self
