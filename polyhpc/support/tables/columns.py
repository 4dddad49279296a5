"""What a column may be headed, and finding it in a header."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from polyhpc.errors import InputError

# A minus sign before a word, and the bars of an absolute value, change a heading's meaning.
_WORD = re.compile(r"(?:(?<![^\W_])[-−–])?[^\W_]+|[%‰±°⊥⟂|]")
_BRACKETED = re.compile(r"[(\[{](.+)[)\]}]\s*$|\s(?:/|in)\s+(.+)")


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """`fieldAngle (°)` gives field, angle and °, while `kPa` and `μ0H` stay whole."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z\d])", " ", unicodedata.normalize("NFKC", text))
    return tuple(_WORD.findall(spaced.casefold()))


def squeezed(text: str) -> str:
    """Both `Field (kA/m)` and `field_kA_m` become `fieldkam`."""
    return "".join(words(text))


@dataclass(frozen=True, eq=False)
class Column:
    """A column that a command reads. Without `units` it holds text."""

    name: str
    headings: str
    """A regular expression for the `squeezed` heading without its unit."""
    units: Mapping[str, float] = field(default_factory=dict)
    """What one of each is in the unit of the result, which comes first."""
    unit_hints: str | None = None
    """If given, values with no unit are in the first, unless this finds another in a title."""
    largest: float = float("inf")
    """A larger value shows a wrong unit."""
    wrong_unit: str = "another unit"
    zero: str = "0"
    """A regular expression for the lower-case words that mean zero."""
    advice: str = ""
    """Sentences for a message that it is missing or has no unit, each after a space."""

    @cached_property
    def factors(self) -> dict[str, float]:
        """`units`, by their squeezed names."""
        return {squeezed(unit): factor for unit, factor in self.units.items()}

    def rests(self, heading: str) -> list[str]:
        """What follows this column's name in a heading, for each way of reading it."""
        parts, name = words(heading), re.compile(f"({self.headings})(in)?")
        ends = (end for end in range(1, 8) if name.fullmatch("".join(parts[:end])))
        return ["".join(parts[end:]) for end in ends]

    def unit_in(self, heading: str) -> str | None:
        """The squeezed unit of a heading that names this column, which may be ""; or None."""
        return next((rest for rest in self.rests(heading) if rest in (*self.factors, "")), None)

    def is_named_by(self, heading: str) -> bool:
        """Whether a heading is this column's name, whatever unit follows in brackets."""
        return self.unit_in(_BRACKETED.sub("", heading)) == ""

    def unit_after(self, heading: str) -> str:
        """What stands where any heading has its unit, whether or not it is a known one."""
        if bracketed := _BRACKETED.search(heading):
            return squeezed(bracketed[1] or bracketed[2])
        endings = ("".join(words(heading)[start:]) for start in range(len(words(heading))))
        return next((ending for ending in endings if ending in self.factors), "")


class Found(NamedTuple):
    """A column in a header."""

    column: Column
    place: int
    title: str
    """Its heading, or the name that `--column` gives it."""
    units: frozenset[str]
    """Those that are stated for it, squeezed."""


class Choices:
    """The columns to look for, with the user's `--column NAME=HEADING` or `NAME=NUMBER`."""

    def __init__(self, columns: Sequence[Column], clauses: Iterable[str] = ()) -> None:
        self.columns = columns
        self.chosen: list[tuple[Column | None, str, str]] = []
        for clause in clauses:
            name, _, heading = (part.strip(" \"'") for part in clause.partition("="))
            column = next((one for one in columns if one.unit_in(name) is not None), None)
            if not heading or not (column or name.casefold() == "ignore"):
                names = ", ".join(dict.fromkeys(one.name for one in columns))
                raise InputError(
                    f"--column {clause}: write NAME=HEADING, or NAME=NUMBER counting from 1. NAME "
                    f"is one of {names}, and may end in a unit; or it is ignore."
                )
            self.chosen.append((column, name, heading))

    def places(self, header: Sequence[str]) -> list[int | None]:
        """Where each of `chosen` is in a header. A heading may be given without its unit."""
        forms = [{squeezed(cell), squeezed(_BRACKETED.sub("", cell))} - {""} for cell in header]
        places: list[int | None] = []
        for _, _, heading in self.chosen:
            named = [place for place, own in enumerate(forms) if squeezed(heading) in own]
            if heading.isdecimal():
                named = [int(heading) - 1] * (0 < int(heading) <= len(header))
            places.append(named[0] if len(named) == 1 else None)
        return places

    def find(self, header: Sequence[str]) -> list[Found]:
        """The columns that a header names. One that is named twice is listed twice."""
        found, places = [], self.places(header)
        for (column, name, _), place in zip(self.chosen, places, strict=True):
            if column and place is not None:
                given, own = column.unit_in(name) or "", column.unit_after(header[place])
                units = {given, own} if own in column.factors or not given else {given}
                found.append(Found(column, place, name, frozenset(units - {""})))
        taken = {column.name for column, _, _ in self.chosen if column}
        for place, heading in enumerate(header):
            for column in () if place in places else self.columns:
                if column.name not in taken and (unit := column.unit_in(heading)) is not None:
                    found.append(Found(column, place, heading, frozenset({unit} - {""})))
        return found
