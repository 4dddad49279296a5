"""Oxford Instruments' .ctf maps, whose last header line names the columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.limits import check_scan_points
from polyhpc.core.text import open_text
from polyhpc.errors import InputError
from polyhpc.structure.ebsd.points import LAUE_CLASSES, Crystal, Points
from polyhpc.structure.ebsd.segmentation import grains_of
from polyhpc.structure.ebsd.text import (
    NUMBER,
    Line,
    header_number,
    read_header,
    read_rows,
    row_width,
)
from polyhpc.structure.grain_map import GrainMap
from polyhpc.structure.read_options import ReadOptions

_COLUMNS = ("Euler1", "Euler2", "Euler3", "X", "Y", "Phase")
# Three lengths and three angles, the name, and the number of the Laue class.
_TRIPLE = rf"{NUMBER}(?:[;\s]+{NUMBER}){{2}};?"
_PHASE = re.compile(rf"{_TRIPLE}([\s,;]) *{_TRIPLE}\1 *(.*?) *\1(\d+)(?:\1|$)", re.IGNORECASE)
# Where spaces part them, a name may hold numbers too. The last two are the class and space group.
_SPACED_PHASE = re.compile(
    rf"{_TRIPLE}( ) *{_TRIPLE} +(.*?) +(1[01]|[1-9]) +\d{{1,3}}(?!\S| +\d{{1,3}}(?!\S))"
)
_EMPTY_CELL = re.compile(r'([\t;,])[ "]*\1[\s;,"]*[-+.\d]')


def read(path: Path, options: ReadOptions) -> GrainMap:
    """Read a map, and segment it into grains."""
    with open_text(path, "export the map as .ctf") as stream:
        header, first = read_header(stream, last="euler ?1")
        names = _column_names(header, path)
        if first is None:
            raise InputError(
                f"{path}: ends at line {header[-1].number:,} with no points; copy it again."
            )
        columns = [names.index(name.casefold()) for name in _COLUMNS]
        if row_width(first) < len(names) and _has_gap_before(first, max(columns)):
            raise InputError(
                f"{path}: {first} has an empty cell, so its numbers do not line up with the "
                "columns; fill that column with zeros, or delete it with its heading."
            )
        across, down = (header_number(header, key) for key in ("xcells", "ycells"))
        promised = int(across * down) if across and down else None
        check_scan_points(promised or 0, path)
        rows, lines = read_rows(stream, first, columns, path)
    if rows.shape[1] < len(_COLUMNS):
        raise InputError(f"{path}: {first} has too few numbers for its columns; copy it again.")
    angles = rows[:, :3]
    phase = np.where(np.isfinite(rows[:, [0, 1, 2, 5]]).all(axis=1), rows[:, 5], 0).astype(np.int32)
    if not options.degrees:
        _require_degrees(angles[phase > 0], path)
    crystals = _crystals(header, path) or {int(n): Crystal() for n in np.unique(phase) if n > 0}
    euler = np.radians(angles)
    points = Points(path, lines, rows[:, 3:5], euler, phase, crystals, promised, "oxford")
    return grains_of(points, options)


def _column_names(header: Sequence[Line], path: Path) -> list[str]:
    wanted = {name.casefold() for name in _COLUMNS}
    for line in reversed(header):
        names = re.split(r"[\s,;]+", re.sub(r"(?<=euler) (?=\d)", "", line.text.casefold()))
        if wanted <= set(names):
            return names
    first, last = (header[0], header[-1].number) if header else ("line 1", 1)
    raise InputError(
        f"{path}: nothing from {first} to line {last:,} names the columns {', '.join(_COLUMNS)}; "
        "export the map as .ctf, or copy it again if it was cut short."
    )


def _has_gap_before(row: Line, column: int) -> bool:
    gap = _EMPTY_CELL.search(row.text)
    return bool(gap and row.text.count(gap[1], 0, gap.start()) < column)


def _crystals(header: Sequence[Line], path: Path) -> dict[int, Crystal]:
    counts = ((place, header_number([line], "phases")) for place, line in enumerate(header, 1))
    listed = next((header[place:][: int(count)] for place, count in counts if count), [])
    crystals = {}
    for number, line in enumerate(listed, 1):
        if not (match := _SPACED_PHASE.match(line.text) or _PHASE.match(line.text)):
            raise InputError(
                f"{path}: {line} should give phase {number}: its lattice's lengths and angles, its "
                "name and its Laue class; export the map again."
            )
        laue_class = dict(enumerate(LAUE_CLASSES, 1)).get(int(match[3]))
        crystals[number] = Crystal(match[2], laue_class, a_along_x=False)
    return crystals


def _require_degrees(angles: NDArray[np.float64], path: Path) -> None:
    """Some programs write radians, which fill the range up to 2π and are not round."""
    if np.pi / 2 < np.abs(angles).max(initial=0) < 2 * np.pi + 0.02 and (angles % 0.5).any():
        raise InputError(
            f"{path}: its Euler angles are all within 2π, and .ctf files have degrees; convert "
            "radians to degrees, or confirm with --degrees."
        )
