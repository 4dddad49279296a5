"""EDAX's .ang maps. A row has three Euler angles, x, y, image quality, confidence and phase."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.limits import check_scan_points
from polyhpc.core.phases import says_nothing
from polyhpc.core.text import open_text
from polyhpc.errors import InputError
from polyhpc.structure.ebsd.points import LAUE_CLASSES, Crystal, Points
from polyhpc.structure.ebsd.segmentation import grains_of
from polyhpc.structure.ebsd.text import Line, header_number, read_header, read_rows
from polyhpc.structure.grain_map import GrainMap
from polyhpc.structure.read_options import ReadOptions

# EDAX's codes, and the point groups that other programs write in their place.
_LAUE_CLASSES = {
    code: laue_class
    for laue_class, codes in zip(
        LAUE_CLASSES,
        (
            "1",
            "2 20 m",
            "22 222 mm2",
            "4 -4",
            "42 422 4mm -42m -4m2",
            "3",
            "32 321 312 3m 3m1 31m -3m1 -31m",
            "6 -6",
            "62 622 6mm -6m2 -62m",
            "23 m3",
            "43 432 -43m m3m",
        ),
        strict=True,
    )
    for code in (laue_class, *codes.split())
}
_KEY = re.compile(r"#[\s,;]*(phase|materialname|formula|symmetry)\b[:\s,;]*(.*)", re.IGNORECASE)
_MOST_TITLE_LINES = 10


def read(path: Path, options: ReadOptions) -> GrainMap:
    """Read a map, and segment it into grains."""
    with open_text(path, "export the map as .ang") as stream:
        header, first = read_header(stream)
        _require_ang(header, first, path)
        assert first
        check_scan_points((promised := _promised(header)) or 0, path)
        rows, lines = read_rows(stream, first, (0, 1, 2, 3, 4, 6, 7), path)
    euler = np.radians(rows[:, :3]) if options.degrees else rows[:, :3]
    # A point that was not indexed has angles of 4π, or a confidence of −1.
    indexed = np.isfinite(euler).all(axis=1) & ~np.isclose(euler, 4 * np.pi, atol=2e-2).any(axis=1)
    indexed &= ~(rows[:, 5:6] < 0).any(axis=1)
    if (too_large := indexed & (np.abs(euler) > 4 * np.pi).any(axis=1)).any():
        raise InputError(
            f"{path}: line {lines[too_large.argmax()]:,} has an Euler angle past 4π, and .ang "
            "files have radians; if these are degrees, give --degrees."
        )
    written = np.nan_to_num(rows[:, 6]) if rows.shape[1] > 6 else np.zeros(len(rows))
    phase, crystals = _numbered(written.astype(np.int32), indexed, _crystals(header))
    if indexed.any() and not phase.any():
        raise InputError(
            f"{path}: its header lists {len(crystals)} phase(s), and no point has one of their "
            "numbers; export the map with its phases, or keep one phase in the header."
        )
    # ASTAR, which maps in a transmission microscope, writes nanometres.
    in_nm = any("acom res" in line.text.casefold() for line in header)
    position_um = rows[:, 3:5] / (1e3 if in_nm else 1)
    points = Points(path, lines, position_um, euler, phase, crystals, promised, "edax-2")
    return grains_of(points, options)


def _require_ang(header: Sequence[Line], first: Line | None, path: Path) -> None:
    titles = [line for line in header if not line.text.startswith("#")]
    if titles and "channel text file" in titles[0].text.casefold():
        raise InputError(f"{path}: {titles[0]} is that of a .ctf file; end its name in .ctf.")
    if titles and (first is None or len(titles) > _MOST_TITLE_LINES):
        raise InputError(
            f"{path}: {titles[0]} is neither a # header line nor a row of numbers; export the map "
            "as .ang."
        )
    if first is None:
        last = header[-1].number if header else 1
        raise InputError(f"{path}: ends at line {last:,} with no points; copy it again.")


def _crystals(header: Sequence[Line]) -> dict[int, Crystal]:
    """A phase's lines begin with its number, or in older files with its name."""
    blocks: list[dict[str, str]] = []
    for match in filter(None, (_KEY.match(line.text) for line in header)):
        key, value = match[1].casefold(), " ".join(match[2].split())
        if key == "phase" and not value.isdecimal():
            continue
        if not blocks or key in blocks[-1] or key == "phase":
            blocks.append({})
        blocks[-1][key] = value
    return {
        int(block.get("phase", place)): Crystal(
            _name(block), _LAUE_CLASSES.get(block.get("symmetry", "").casefold())
        )
        for place, block in enumerate(blocks, 1)
    }


def _name(block: dict[str, str]) -> str:
    names = block.get("materialname", ""), block.get("formula", "")
    return next((name for name in names if not says_nothing(name)), names[0])


def _numbered(
    written: NDArray[np.int32], indexed: NDArray[np.bool_], crystals: dict[int, Crystal]
) -> tuple[NDArray[np.int32], dict[int, Crystal]]:
    """Phases from 1, with 0 for points that were not indexed.

    In the file, 0 is the phase of a map that has only one, or else marks such a point.
    """
    present = np.unique(written[indexed & (written >= 0)]).tolist()
    if present == [0] and len(crystals) <= 1:
        return np.int32(1) * (indexed & (written == 0)), {
            1: next(iter(crystals.values()), Crystal())
        }
    if 0 in crystals:
        written, crystals = written + 1, {number + 1: one for number, one in crystals.items()}
    phase = np.where(indexed, np.maximum(written, 0), 0)
    return phase, crystals or {number: Crystal() for number in present if number}


def _promised(header: Sequence[Line]) -> int | None:
    odd, even, rows = (header_number(header, key) for key in ("ncols_odd", "ncols_even", "nrows"))
    return int(odd * ((rows + 1) // 2) + (even or odd) * (rows // 2)) if odd and rows else None
