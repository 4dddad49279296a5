"""The columns of a table of labels, the units they may name, and the signs of a wrong unit."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.limits import MAX_FIELD_KA_M
from polyhpc.errors import InputError
from polyhpc.store.importers.numbers import NUMBER

# Four times the largest magnetostriction of Terfenol-D.
MAX_STRAIN = 1e-2
# As for a simulated preload, and far past the strength of any magnet.
MAX_STRESS_MPA = 1e4

_OERSTED = 1 / (4 * np.pi)
_PSI_MPA = 0.45359237 * 9.80665 / 25.4**2
_WITH_UNIT = re.compile(rf"({NUMBER.pattern})\s*([^\d\s.,]\D*2?)")


def squeezed(heading: str) -> str:
    """Both `Field (kA/m)` and `field_kA_m` become `fieldkam`. Signs with a meaning are kept."""
    return re.sub(r"[^\w%‰±⊥⟂]|_", "", unicodedata.normalize("NFKC", heading).casefold())


@dataclass(frozen=True)
class Column:
    """A column that an import reads, with the headings and the units that it may have."""

    name: str
    synonyms: str
    """A regular expression for the heading without its unit, as `squeezed` leaves it."""
    units: dict[str, float]
    """What one of each is in the store's unit, which comes first."""
    other_units: re.Pattern[str] | None = None
    """Finds, in a title, a unit that is not the store's."""

    @cached_property
    def factors(self) -> dict[str, float]:
        """`units`, by their squeezed names."""
        return {squeezed(unit): factor for unit, factor in self.units.items()}

    def unit_in(self, heading: str) -> str | None:
        """The squeezed rest of a heading that starts with this column's name, or else None."""
        match = re.match(f"(?:{self.synonyms})(?:in(?=.))?", squeezed(heading))
        return squeezed(heading)[match.end() :] if match else None

    def is_headed(self, heading: str) -> bool:
        """Whether a heading is this column's name, alone or with a known unit."""
        return (unit := self.unit_in(heading)) == "" or unit in self.factors

    def split_unit(self, cell: str) -> tuple[str, str]:
        """`512 ppm` gives `512` and `ppm`. A cell with no known unit comes back whole."""
        parts = _WITH_UNIT.fullmatch(cell)
        if parts and squeezed(parts[2]) in self.factors:
            return parts[1], squeezed(parts[2])
        return cell, ""


MU0_H = "(μ|mu|u)[0o]h"
# Of μ0H. The field of 1 Oe has a μ0H of 1 G.
FLUX_UNITS = {"T": 1e4, "tesla": 1e4, "mT": 10.0, "G": 1.0, "gauss": 1.0, "kG": 1e3}

STRUCTURE = Column("structure", "(micro)?structure(file(name)?|path)?|file(name|path)?|path", {})
FIELD = Column(
    "field_kA_m",
    f"(applied|magnetic|external)*(field(strength)?({MU0_H}|h)?|{MU0_H}|h)(x|app(lied)?|ext)?",
    {"kA/m": 1.0, "kA m⁻¹": 1.0, "A/m": 1e-3, "A m⁻¹": 1e-3, "A/cm": 0.1, "MA/m": 1e3}
    | {"Oe": _OERSTED, "oersted": _OERSTED, "kOe": 1e3 * _OERSTED}
    | {unit: gauss * _OERSTED for unit, gauss in FLUX_UNITS.items()},
    re.compile(
        r"(?<![a-z])(k?oe|oersteds?|m?a/c?m|teslas?|mt|k?gauss|(μ|mu)_?[0₀]\W?h)(?![a-z])"
        r"|[(\[](t|k?g)[)\]]|\bin (t|k?g)\b|^(t|k?g)( ppm| %)?$"
    ),
)
LAMBDA_EFF = Column(
    "lambda_eff",
    "(measured|effective)?(lambda|λ|magnetostriction)(eff(ective)?)?(measured)?",
    {"strain": 1.0, "%": 1e-2, "percent": 1e-2, "‰": 1e-3}
    # Excel writes µε as µe in Windows-1252.
    | dict.fromkeys(("ppm", "microstrain", "µε", "µe", "µm/m", "1e-6", "10⁻⁶", "x10⁻⁶"), 1e-6),
    re.compile(r"(?<![a-z\d])(?<!\d )(ppm|percent|microstrain)(?![a-z])|[(\[]%[)\]]|\bin %"),
)
COLUMNS = (STRUCTURE, FIELD, LAMBDA_EFF)
"""The columns that every table has."""
PRELOAD = Column(
    "stress_mpa",
    "(applied|(uni)?axial|mechanical|static|bias|compressive|tensile|pre)*"
    "((stress|load|compression|tension|vorspannung)+(σ|sigma)?|σ|sigma)(xx?|0|pre|bias)?",
    {"MPa": 1.0, "kPa": 1e-3, "Pa": 1e-6, "GPa": 1e3, "N/mm²": 1.0, "N/m²": 1e-6}
    | {"psi": _PSI_MPA, "ksi": 1e3 * _PSI_MPA},
)


def check_remarks(column: Column, remarks: Iterable[str], source: str | Path, fix: str) -> None:
    """Refuse titles and comments that name another unit for a column read in the store's."""
    for remark in remarks:
        if column.other_units and (unit := column.other_units.search(remark.casefold())):
            raise InputError(f"{source}: a title or comment says '{unit[0]}'; {fix}.")


def check_labels(
    fields_kA_m: NDArray[np.float64],
    lambda_eff: NDArray[np.float64],
    lines: Sequence[int],
    source: str | Path,
    ppm_fix: str,
) -> None:
    """Refuse a field or a λeff (a strain) too large for its unit. Each array has a value a line."""
    if (wrong := np.flatnonzero(np.abs(lambda_eff) > MAX_STRAIN)).size:
        raise InputError(
            f"{source}, line {lines[wrong[0]]}: a λeff of {lambda_eff[wrong[0]]:g} is too large "
            f"for a strain, and looks like ppm or percent; {ppm_fix}."
        )
    if (wrong := np.flatnonzero(np.abs(fields_kA_m) > MAX_FIELD_KA_M)).size:
        raise InputError(
            f"{source}, line {lines[wrong[0]]}: a field of {fields_kA_m[wrong[0]]:g} kA/m is past "
            f"the limit of {MAX_FIELD_KA_M}, and looks like A/m; give fields in kA/m."
        )
