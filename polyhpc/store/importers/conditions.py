"""Refusing a condition that a table states and the import would not read.

That is a field that is not along x, or a preload anywhere but in its own column. Such labels would
pass for those of an unloaded rod in a field along its axis.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from polyhpc.errors import InputError
from polyhpc.store.importers.numbers import NUMBER, to_float
from polyhpc.store.importers.table import Table
from polyhpc.store.importers.units import MU0_H

_STRESS_UNIT = r"[kmg]?pa|[kp]si|n ?/? ?mm ?[2²]"
_FIELD = rf"field|({MU0_H}|h|b)(app|ext)?|direction|dir|n"
_ANGLE = r"angle|winkel|theta|azimuth|°|\b(phi|alpha|θ|φ|α|tilt|rotation|deg(rees?)?|rad)\b"
_ZERO = r"[-+−]?(0+[.,]?0*|[.,]0+)(e[-+−]?\d+)?"
NOT_GIVEN = r"|[-–—]|n/?a|none"
NO_LOAD = rf"{_ZERO}\s*({_STRESS_UNIT}|k?n|bar)?|no|none|false|free|zero|unloaded|no load"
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
        return bool(re.fullmatch(f"{self.harmless}|{NOT_GIVEN}", cell.casefold()))


# The first that fits a heading decides.
_CONDITIONS = (
    _Condition(
        _PRELOAD,
        heading=r"stress|preload|spannung|vorlast|contrainte|^[fp] n$|^bias$"
        r"|\b(load(s|ed|ing)?|σ\w*"
        r"|sig(ma\w*)?|pressure|force|(pre)?(compress\w+|tension)|tensile|bar|kn|lbf|kgf"
        rf"|{_STRESS_UNIT})\b",
        unless=rf"{_ABOUT_LAMBDA}|modulus|young|(yield|tensile|ive) strength|hardness"
        r"|anneal|relie|sinter|^e gpa",
        harmless=NO_LOAD,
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
        rf"|^(applied )?({MU0_H}|h|b)([yz]\b|perp|trans|bias)",
        unless=_ABOUT_LAMBDA,
        harmless=rf"{_ZERO}\D*",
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
        harmless=rf"{_ZERO}\s*(°|deg\w*|rad)?|[(\[]?1(\.0*)?([,; ]+{_ZERO}){{2}}[)\]]?"
        r"|(along )?\+?x([ -]axis)?|parallel|longitudinal|axial|∥|\|\|"
        r"|up|down|(a|de)scending|(in|de)creasing",  # the direction of a sweep
    ),
)

_STRESS = re.compile(rf"(?<![\d.,])({NUMBER.pattern})\s*(?:{_STRESS_UNIT})\b")
_LOAD = re.compile(r"load|stress(?![ -]?(relie|anneal))|compress|tension|bias|σ")
_NAME_AND_VALUE = re.compile(r"(?P<name>\D{1,40}?)[\s:=]+(?P<value>[-+−]?\d[\d.,]*\D{0,8})")
_FIELD_ACROSS = re.compile(
    r"^(transverse|perpendicular|[⊥⟂])$|(transverse|perpendicular) field"
    r"|\b(field|h)( direction)?\W*(along|in|is|∥|\|\||[:=])?\s*\b([yz]|transverse|perpendicular)\b"
)


def check_conditions(table: Table, needed: Collection[int]) -> None:
    """Refuse a preload or a field direction in any column but those at the indices `needed`."""
    check_no_condition_in(table.remarks, table.source)
    words = {place: _words(table.heading(place)) for place in range(table.width)}
    # Beside a φ, θ is the polar angle, and θ = 0 is the z axis.
    if any(re.search(r"\b(phi|φ)\b", each) for each in words.values()):
        words = {place: re.sub("theta|θ", "polar", each) for place, each in words.items()}
    for place in sorted(words.keys() - set(needed)):
        condition = _condition_of(words[place])
        first_lines: dict[str, int] = {}
        for row in table.rows:
            first_lines.setdefault(row.cell(place), row.line)
        for cell, line in first_lines.items():
            where = f"{table.source}, line {line}"
            if condition is None:
                check_no_condition_in([cell], where)
            elif not condition.allows(cell):
                raise InputError(
                    f"{where}: '{cell[:40]}' under '{table.heading(place)[:60]}' gives "
                    f"{_with_fix(condition.meaning)}, or rename the column if it means something "
                    "else."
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
    if setting and (condition := _condition_of(_words(setting["name"]))):
        return None if condition.allows(setting["value"]) else condition.meaning
    return None


def _words(heading: str) -> str:
    """`fieldAngle_deg` becomes `field angle deg`, while `kPa` and `μ0H` stay whole."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z\d])", " ", unicodedata.normalize("NFKC", heading))
    return " ".join(re.findall(r"[^\W_]+|[°⊥⟂]", spaced.casefold()))


def _condition_of(words: str) -> _Condition | None:
    fitting = (each for each in _CONDITIONS if re.search(each.heading, words))
    return next((each for each in fitting if not re.search(each.unless, words)), None)
