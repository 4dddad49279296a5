"""What `design` looks for. `--help` is built from this, so it imports no NumPy."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from polyhpc.cards.settings import Clauses
from polyhpc.core.limits import MAX_FIELD_KA_M
from polyhpc.core.load import FieldList, Preloads
from polyhpc.learn.settings import PredictSettings
from polyhpc.support.settings import TextOrObject, listed
from polyhpc.workflows.datasheet_settings import CardUse

# A range without a count is searched at this many values.
RANGE_COUNT = 121
Spread = Annotated[float, Field(ge=0, le=90)]
Elongation = Annotated[float, Field(ge=0.1, le=10)]


class DesignSettings(CardUse, PredictSettings):
    """The fibre's axis and the grains' long axis are the rod's, x."""

    maximise: TextOrObject = Field(
        None, description="The quantity to make as high as possible, or in Python a function."
    )
    minimise: TextOrObject = Field(None, description="Or the one to make as low as possible.")
    require: Clauses = Field((), description="A limit on any quantity, such as `'k33>=0.6'`.")
    amplitude: float = Field(
        0.0,
        ge=0,
        le=MAX_FIELD_KA_M,
        description="Take the stroke and the loss over a swing of this many kA/m each way from "
        "the bias.",
    )
    compare: TextOrObject = Field(None, description="A structure to judge beside the winner.")
    fields_kA_m: FieldList | None = Field(
        None,
        description="The bias field in kA/m, or several to choose from, such as `10:200`. By "
        "default the trained range.",
    )
    stress_mpa: Preloads | None = Field(
        None, description="The preload, or several to choose from. By default the trained range."
    )
    min_spread_deg: Spread = Field(5.0, description="The sharpest texture that you can make.")
    max_spread_deg: Spread = Field(40.0, description="The broadest.")
    min_elongation: Elongation = Field(0.2, description="A grain's least length over its width.")
    max_elongation: Elongation = Field(5.0, description="Its greatest.")
    candidates: int = Field(4, ge=1, le=50, description="How many of the best the solver checks.")
    seed: int = Field(1, ge=0, lt=2**32, description="For the grains and for the search.")

    @property
    def needs_cards(self) -> bool:
        """Whether the question is one that only a card can answer."""
        return bool(self.like or self.amplitude or self.loads)

    @field_validator("fields_kA_m", "stress_mpa", mode="before")
    @classmethod
    def _with_counts(cls, given: Any) -> Any:
        if given is None:
            return None
        return [
            f"{one}:{RANGE_COUNT}" if str(one).count(":") == 1 else one for one in listed(given)
        ]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.maximise) == bool(self.minimise):
            raise ValueError(
                "give one of --maximise and --minimise, with a quantity such as stroke"
            )
        for key in ("spread_deg", "elongation"):
            least, most = (getattr(self, f"{end}_{key}") for end in ("min", "max"))
            if least > most:
                raise ValueError(f"min_{key} is {least:g}, over max_{key}, which is {most:g}")
        return self
