"""A card and its file: the table, the calibration, and where each came from."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, model_validator

from polyhpc.cards import pinning
from polyhpc.cards.cells import Numbers
from polyhpc.cards.energy import Energy, energy_of
from polyhpc.cards.spacing import Array
from polyhpc.cards.table import MOST_POINTS, ROWS, ResponseTable
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.support.files import published, require_content
from polyhpc.support.settings import Settings

FORMAT, VERSION = "polyhpc card", 1
BUILT_IN = {path.stem: path for path in Path(__file__).with_name("built_in").glob("*.json")}
MOST_TABLE_ERROR = 0.01
_MOST_BYTES = 20_000_000
# A path may pass a measured range by this share of its size, or this stress, without remark.
_MARGIN, _MARGIN_MPA = 0.05, 0.5

Kind = Literal["loop", "first loop", "branch", "first curve", "curve without hysteresis"]
"""A `first` one starts from the demagnetised sample, and a `branch` from a loop's tip."""


class Origin(Settings):
    """What the table was solved for."""

    structure: str
    structure_id: str
    grains: int
    grid: tuple[int, int, int]
    solved_grid: tuple[int, int, int]
    direction: tuple[float, float, float]
    material: str
    constants: dict[str, Any]
    """As in `Conditions.describe()`."""
    cautions: tuple[str, ...] = ()
    polyhpc_version: str
    solver_revision: int
    table_error: float
    """The largest share of J's or λ's range by which the card missed the solver, off the table."""


class FittedCurve(Settings):
    """A measurement. An error is the root mean square, over the largest measured value."""

    name: str
    kind: Kind
    rows: int
    field_kA_m: tuple[float, float]
    stress_mpa: tuple[float, float]
    """The lowest and the highest."""
    errors_before: dict[str, float]
    errors: dict[str, float]
    """By quantity: `flux_density_T` or `polarisation_T`, and `strain`."""
    loss_J_m3: float | None = None
    """The area of a closed loop as measured ..."""
    fitted_loss_J_m3: float | None = None
    """... and as the card gives it."""


class Calibration(Settings):
    """The fitted numbers, and what they were fitted to."""

    numbers: Numbers
    uncertainties: dict[str, float]
    """One standard deviation. A number that is not listed was held."""
    curves: tuple[FittedCurve, ...] = Field(min_length=1)
    fitted_on: Origin
    credit: str = ""
    """For the measurements."""

    @property
    def most_field_kA_m(self) -> float:
        return float(np.abs([curve.field_kA_m for curve in self.curves]).max())

    @property
    def stresses_mpa(self) -> Array:
        """[curves, 2]: each one's lowest and highest."""
        return np.array([curve.stress_mpa for curve in self.curves])

    @property
    def range_text(self) -> str:
        return f"{self.most_field_kA_m:.3g} kA/m, at {span_text(self.stresses_mpa)} MPa"


class _StoredTable(Settings):
    """`ResponseTable`, with each of its `ROWS` indexed [field][stress]."""

    youngs_gpa: float = Field(gt=0)
    field_scale_kA_m: float = Field(gt=0)
    stress_scale_mpa: float = Field(gt=0)
    fields_kA_m: list[float] = Field(min_length=3)
    stresses_mpa: list[float] = Field(min_length=3)
    values: dict[str, list[list[float]]]

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        fields, stresses = self.fields_kA_m, self.stresses_mpa
        is_rising = all((np.diff(nodes) > 0).all() for nodes in (fields, stresses))
        if not is_rising or fields[0] or not stresses[0] == -stresses[-1]:
            raise ValueError("its fields and stresses are out of order, or some are missing")
        for name in ROWS:
            if [len(row) for row in self.values.get(name, [])] != [len(stresses)] * len(fields):
                raise ValueError(f"{name} lacks a value for some field and stress")
        if len(fields) * len(stresses) > MOST_POINTS or np.max(self.values[ROWS[0]]) <= 0:
            raise ValueError("it is no table that `polyhpc card` solves")
        return self


class _StoredCard(Settings):
    model_config = ConfigDict(extra="ignore")

    origin: Origin
    calibration: Calibration | None
    table: _StoredTable


@dataclass(frozen=True, eq=False)
class MaterialLaw:
    """A sample's polarisation and strain along one direction, at any field and stress."""

    table: ResponseTable
    calibration: Calibration | None

    @cached_property
    def energy(self) -> Energy:
        return energy_of(self.table)

    @property
    def numbers(self) -> Numbers:
        return self.calibration.numbers if self.calibration else Numbers()

    @cached_property
    def cells(self) -> pinning.Cells:
        return self.numbers.cells(self.table.youngs_gpa)

    @cached_property
    def unloaded_strain(self) -> float:
        """A residual stress strains the cells before any load."""
        return pinning.from_demagnetised(self.energy, self.cells, np.zeros(1), np.zeros(1))[1, 0]

    def anhysteretic(self, fields_kA_m: ArrayLike, stresses_mpa: ArrayLike) -> Array:
        """[2, points]: J, and the strain from the unloaded sample, without hysteresis."""
        points = np.array(np.broadcast_arrays(fields_kA_m, stresses_mpa)) * [[1e3], [1e6]]
        cells = self.cells._replace(pinning_A_m=0 * self.cells.pinning_A_m)
        return pinning.from_demagnetised(self.energy, cells, *points) - [
            [0],
            [self.unloaded_strain],
        ]

    def strain_at_rest(self, stresses_mpa: ArrayLike) -> Array:
        """[stresses]: that of the demagnetised sample at zero field."""
        levels, places = np.unique(stresses_mpa, return_inverse=True)
        return self.anhysteretic(0, levels)[1, places]


@dataclass(frozen=True, eq=False)
class Card(MaterialLaw):
    """A law, and where it came from."""

    origin: Origin

    def like(self, other: "Card") -> "Card":
        """This table with the other card's calibration."""
        return replace(self, calibration=other.calibration_for(self.origin.constants))

    def calibration_for(self, constants: Mapping[str, Any]) -> Calibration:
        """This card's calibration, for another structure whose material has these `constants`."""
        if not self.calibration:
            raise InputError("like: that card has no calibration; name one that `fit` wrote.")
        if (own := self.calibration.fitted_on).constants != constants:
            raise InputError(
                f"like: that card was calibrated for {own.material}, and this structure's material "
                "has other constants; use the same material, or fit a measurement of this one."
            )
        return self.calibration

    def about(self) -> dict[str, str]:
        """Where the card came from, in words."""
        origin, calibration = self.origin, self.calibration
        about = {
            "structure": f"{origin.structure}, {origin.grains} grains",
            "material": origin.material,
            "direction": ",".join(f"{part:.3g}" for part in origin.direction),
            "calibration": "none, so no hysteresis",
        }
        if calibration:
            names = "; ".join(curve.name for curve in calibration.curves)
            error = max(max(curve.errors.values()) for curve in calibration.curves)
            about["calibration"] = f"fitted to {names}, within {error:.1%}"
            if not self._is_fitted_here:
                about["calibration"] += f", on {calibration.fitted_on.structure}"
            if calibration.credit:
                about["credit"] = calibration.credit
        return about

    def cautions(self, fields_kA_m: ArrayLike, stresses_mpa: ArrayLike) -> list[str]:
        """What a user should be told who asks for these fields and stresses inside the sample."""
        said, stresses = list(self.origin.cautions), np.asarray(stresses_mpa)
        if self.origin.table_error > MOST_TABLE_ERROR:
            said.append(f"The card's table is up to {self.origin.table_error:.1%} from the solver.")
        if abs(stresses).max() > (solved_mpa := self.table.stresses_mpa[-1]):
            said.append(f"The card was solved only up to ±{solved_mpa:g} MPa.")
        if not self.calibration:
            return [*said, "The card is not calibrated, so it has no hysteresis and no loss."]
        measured, ends = self.calibration.most_field_kA_m, self.calibration.stresses_mpa
        if (field := np.abs(fields_kA_m).max()) > (1 + _MARGIN) * measured:
            said.append(
                f"The field reaches {field:.3g} kA/m, outside what was measured: up to "
                f"{measured:.3g} kA/m."
            )
        margin = _MARGIN * abs(ends).max() + _MARGIN_MPA
        if stresses.min() < ends.min() - margin or stresses.max() > ends.max() + margin:
            said.append(
                f"The stress is {span_text(stresses)} MPa, outside what was measured: "
                f"{span_text(ends)} MPa."
            )
        if not self.numbers.pinning_kA_m:
            said.append("No measurement showed hysteresis, so the card has none, and no loss.")
        if not any("strain" in curve.errors for curve in self.calibration.curves):
            said.append("No strain was measured, so the card's strain is the solver's.")
        if not self._is_fitted_here:
            said.append("The calibration is carried over from another texture or direction.")
        return said

    @property
    def _is_fitted_here(self) -> bool:
        return not self.calibration or self.calibration.fitted_on == self.origin

    def save(self, path: str | Path) -> None:
        """Write the card as JSON, whole or not at all."""
        table = {name: getattr(self.table, name) for name in _StoredTable.model_fields}
        table["values"] = dict(zip(ROWS, self.table.values, strict=True))
        calibration = self.calibration and self.calibration.model_dump()
        head = {"format": FORMAT, "version": VERSION, "origin": self.origin.model_dump()}
        # The part that people read is indented, and the table is one line.
        text = json.dumps(head | {"calibration": calibration}, indent=1).removesuffix("\n}")
        rows = json.dumps(table, separators=(",", ":"), default=np.ndarray.tolist)
        try:
            with published(Path(path)) as draft:
                draft.write_text(f'{text},\n "table": {rows}\n}}\n')
        except OSError as error:
            raise PolyhpcError(f"{path}: cannot be written: {error.strerror}.") from None


def read_card(name_or_path: Card | str | Path) -> Card:
    """The card in a file, or a built-in one by its name. A `Card` comes back as it is."""
    if isinstance(name_or_path, Card):
        return name_or_path
    path = Path(name_or_path)
    if not path.is_file():
        if str(name_or_path).casefold() not in BUILT_IN:
            raise InputError(
                f"{path}: no such card; give a file that `polyhpc card` or `fit` wrote, or "
                f"{' or '.join(BUILT_IN)}."
            )
        path = BUILT_IN[str(name_or_path).casefold()]
    content = _content(path)
    if (version := content.get("version")) != VERSION:
        raise InputError(
            f"{path}: is a card of version {version}, and this polyhpc reads version {VERSION}; "
            "upgrade polyhpc."
        )
    try:
        stored = _StoredCard.parse(content)
    except InputError as error:
        raise InputError(f"{path}: the card is damaged ({error}); copy or make it again.") from None
    table = stored.table.model_dump()
    table |= {name: np.array(table[name]) for name in ("fields_kA_m", "stresses_mpa")}
    table["values"] = np.array([stored.table.values[name] for name in ROWS])
    return Card(ResponseTable(**table), stored.calibration, stored.origin)


def _content(path: Path) -> Mapping[str, Any]:
    require_content(path)
    with path.open("rb") as stream:
        text = stream.read(_MOST_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        if FORMAT.encode() in text[:100]:
            raise InputError(f"{path}: the card is cut short or damaged; copy it again.") from None
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path}: is not a card; make one from a structure with `polyhpc card`.")
    return content


def span_text(values: ArrayLike) -> str:
    """Such as `-7 to 12`, or one number if all are the same."""
    ends = np.asarray(values).min(), np.asarray(values).max()
    return " to ".join(dict.fromkeys(f"{end + 0.0:.3g}" for end in ends))
