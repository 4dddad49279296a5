"""Refusing a condition that a table states and the import would not read.

That is a field that is not along x, or a preload anywhere but in its own column. Such labels would
pass for those of an unloaded rod in a field along its axis.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from polyhpc.core.measured_columns import MU0, STRESS, STRESS_UNIT, ZERO
from polyhpc.errors import InputError
from polyhpc.support.tables.columns import words
from polyhpc.support.tables.numbers import NUMBER, to_float
from polyhpc.support.tables.table import NOT_GIVEN, Table

_FIELD = rf"field|({MU0}h|h|b)(app|ext)?|direction|dir|n"
_ANGLE = r"angle|winkel|theta|azimuth|°|\b(phi|alpha|θ|φ|α|tilt|rotation|deg(rees?)?|rad)\b"
_PRELOAD = "a preload"
_ABOUT_LAMBDA = r"\b(ppm|lambda|λ\w*)\b"
_NOT_OF_THE_FIELD = (
    r"\b(temp\w*|[cfk]|celsius|euler|bunge|phi [12]|misorient\w+|spread|phase|texture|fib(re|er)"
    r"|growth|rolling)\b"
)


@dataclass(frozen=True)
class _Condition:
    """A kind of column. The patterns are regular expressions for lower-case text."""

    meaning: str
    heading: str
    """Finds this condition among a heading's words."""
    unless: str
    """Finds words that give the heading another meaning."""
    harmless: str
    """Matches the cells that agree with no load and a field along x."""

    def allows(self, cell: str) -> bool:
        return bool(re.fullmatch(f"{self.harmless}|none|{NOT_GIVEN}", cell.casefold()))


# The first that fits a heading decides.
_CONDITIONS = (
    _Condition(
        _PRELOAD,
        heading=r"stress|preload|spannung|vorlast|contrainte|^[fp] n$|^bias$"
        r"|\b(load(s|ed|ing)?|σ\w*"
        r"|sig(ma\w*)?|pressure|force|(pre)?(compress\w+|tension)|tensile|bar|kn|lbf|kgf"
        rf"|{STRESS_UNIT})\b",
        unless=rf"{_ABOUT_LAMBDA}|modulus|young|(yield|tensile|ive) strength|hardness"
        r"|anneal|relie|sinter|^e gpa",
        harmless=STRESS.zero,
    ),
    _Condition(
        "a field direction",
        heading=rf"\bpolar\b|^(?=.*({_ANGLE})).*\b([yz]|normal)\b",
        unless=_NOT_OF_THE_FIELD,
        harmless=r"90([.,]0*)?\s*(°|deg)?",
    ),
    _Condition(
        "a second field, or one across the x axis",
        heading=rf"^(?=.*\b({_FIELD})\b).*(\b([yz]|transv?\w*|perp\w*|bias|offset)\b|[⊥⟂])"
        rf"|^(applied )?({MU0}h|h|b)([yz]\b|perp|trans|bias)",
        unless=_ABOUT_LAMBDA,
        harmless=rf"{ZERO}\D*",
    ),
    _Condition(
        "a field direction",
        heading=r"\b(direction|dir) x$",
        unless=_NOT_OF_THE_FIELD,
        harmless=r"\+?1([.,]0*)?",
    ),
    _Condition(
        "a field direction",
        heading=rf"{_ANGLE}|direction|richtung"
        r"|\b((field|h)?(dir|axis)|orientation|field (vector|along))\b",
        unless=_NOT_OF_THE_FIELD,
        harmless=rf"{ZERO}\s*(°|deg\w*|rad)?|[(\[]?1(\.0*)?([,; ]+{ZERO}){{2}}[)\]]?"
        r"|(along )?\+?x([ -]axis)?|parallel|longitudinal|axial|∥|\|\|"
        r"|up|down|(a|de)scending|(in|de)creasing",  # the direction of a sweep
    ),
)

_STRESS = re.compile(rf"(?<![\d.,])({NUMBER.pattern})\s*(?:{STRESS_UNIT})\b")
_LOAD = re.compile(r"load|stress(?![ -]?(relie|anneal))|compress|tension|bias|σ")
_NAME_AND_VALUE = re.compile(r"(?P<name>\D{1,40}?)[\s:=]+(?P<value>[-+−]?\d[\d.,]*\D{0,8})")
_FIELD_ACROSS = re.compile(
    r"^(transverse|perpendicular|[⊥⟂])$|(transverse|perpendicular) field"
    r"|\b(field|h)( direction)?\W*(along|in|is|∥|\|\||[:=])?\s*\b([yz]|transverse|perpendicular)\b"
)


def check_conditions(table: Table) -> None:
    """Refuse a preload or a field direction in a title, or in any column that is not read."""
    check_no_condition_in(table.remarks, table.source)
    # Beside a φ, θ is the polar angle, and θ = 0 is the z axis.
    has_phi = any({"phi", "φ"} & {*words(heading)} for heading in table.headings)
    for place in table.unread:
        heading = table.headings[place]
        condition = _condition_of(re.sub("(?i)theta|θ", "polar", heading) if has_phi else heading)
        for line, cell in table.cells[place].drop_duplicates().items():
            where = f"{table.source}, line {line}"
            if condition is None:
                check_no_condition_in([cell], where)
            elif not condition.allows(cell):
                raise InputError(
                    f"{where}: '{cell[:40]}' under '{heading[:60]}' gives "
                    f"{_with_fix(condition.meaning)}. If the column means something else, give "
                    f"`--column ignore={place + 1}`."
                )


def check_no_condition_in(remarks: Iterable[str], source: str | Path) -> None:
    """Refuse a title, comment or note such as `-7 MPa`, `Angle: 45` or `field along y`."""
    for remark in remarks:
        if meaning := _condition_in(remark.strip("# ")):
            raise InputError(
                f"{source}: '{remark[:60]}' gives {_with_fix(meaning)}, or reword it if it means "
                "something else."
            )


def _with_fix(meaning: str) -> str:
    if meaning == _PRELOAD:
        return (
            f"{meaning} that cannot be read from there; move it to a table's column stress_mpa, "
            "negative in compression (a force must be divided by the sample's cross-section)"
        )
    return f"{meaning}, and only a field along x can be imported; leave out those labels"


def _condition_in(remark: str) -> str | None:
    text = remark.casefold()
    stressed = any(map(to_float, _STRESS.findall(text)))
    if stressed and (_STRESS.fullmatch(text) or _LOAD.search(text)):
        return _PRELOAD
    if _FIELD_ACROSS.search(text):
        return "a field direction"
    setting = _NAME_AND_VALUE.fullmatch(remark)
    if setting and (condition := _condition_of(setting["name"])):
        return None if condition.allows(setting["value"]) else condition.meaning
    return None


def _condition_of(heading: str) -> _Condition | None:
    text = " ".join(word.lstrip("-−–") for word in words(heading))
    fitting = (each for each in _CONDITIONS if re.search(each.heading, text))
    return next((each for each in fitting if not re.search(each.unless, text)), None)
