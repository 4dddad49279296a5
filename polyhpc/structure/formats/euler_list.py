"""Textures as lists of Euler angles with optional weights, as MTEX and VPSC write them."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from polyhpc.errors import InputError
from polyhpc.structure.ebsd.points import LAUE_CLASS_OF, Crystal
from polyhpc.structure.ebsd.text import (
    NUMBER,
    Line,
    read_header,
    read_rows,
    row_width,
    written_in_radians,
)
from polyhpc.structure.grain_map import GrainMap
from polyhpc.structure.orientation import from_bunge, to_bunge
from polyhpc.structure.read_options import ReadOptions
from polyhpc.support.files import require_content
from polyhpc.support.text import read_text

# The fourth line of VPSC's files gives the angles' convention and their count.
_VPSC = re.compile(r"(?im)^[ \t]*([bkr])[ \t,;]+(\d+)\b.*$")
_BUNGE, _KOCKS, _ROE = "bkr"
# Matthies' α, β and γ are Roe's angles. Kocks' headings differ from Roe's only by a small φ.
_HEADINGS = {
    ("phi1", "phi", "phi2"): _BUNGE,
    ("φ1", "φ", "φ2"): _BUNGE,
    ("euler1", "euler2", "euler3"): _BUNGE,
    ("alpha", "beta", "gamma"): _ROE,
    ("psi", "theta", "phi"): _ROE,
}
_WEIGHT = re.compile(r"w|wt|(weight|wgt|vol|frac|area|count).*")
_DENSITY = re.compile(r"value|odf|density|intensity|mrd")
_UNUSED = re.compile(r"id|index|no|grain(id)?|x|y|z")
_RIGHT_ANGLE = np.pi / 2 + 1e-3
_NAME_THEM = "head its columns `phi1 Phi phi2` and, if it has one, `weight`, and delete any others"
_SAMPLE_IT = "in MTEX, `export_VPSC(odf, 'texture.txt')` writes a list"


def read(path: Path, options: ReadOptions) -> tuple[GrainMap, NDArray[np.float64]]:
    """A grain of one voxel for each orientation, and their weights [grains]."""
    require_content(path)
    text = read_text(path, "give a structure file, or a list of Euler angles")
    if re.search(r"(?m)^%%.* component", text):
        raise InputError(f"{path}: holds an ODF's components, not orientations; {_SAMPLE_IT}.")
    is_vpsc = _VPSC.search(text)
    rows, lines, convention, is_density = (_vpsc if is_vpsc else _table)(text, path)
    angles, weights = rows[:, :3], rows[:, 3] if rows.shape[1] > 3 else np.ones(len(rows))
    # An ODF's series expansion may dip under zero.
    weights = np.maximum(weights, 0) if is_density else weights
    if (bad := ~np.isfinite(rows).all(axis=1) | (weights < 0)).any() or not weights.any():
        raise InputError(
            f"{path}: line {lines[bad.argmax()]:,} needs three finite angles, and a weight above 0."
        )
    euler = angles if written_in_radians(angles, options, path) else np.radians(angles)
    if (steep := np.abs(euler[:, 1]) > np.pi + 0.01).any() and not is_vpsc:
        raise InputError(
            f"{path}: the second angle of line {lines[steep.argmax()]:,} is past 180°, so these "
            f"may not be Bunge's; {_NAME_THEM}."
        )
    if is_density:
        weights = weights * _cell_volumes(euler)
    is_quarter = is_density and _is_grid(euler) and euler[:, 0].max() < _RIGHT_ANGLE
    copies = _sample_symmetry(text, "mmm" if is_quarter else "1", path)
    kept = _in_bunge(euler, convention)[weights > 0]
    euler = np.vstack([to_bunge(copy * from_bunge(kept)) for copy in copies])
    stated = re.search(r'crystal symmetry:[\s"]*([^\s",]+)', text)
    crystal = Crystal(laue_class=LAUE_CLASS_OF.get(stated[1]) if stated else None)
    ids = np.arange(len(euler), dtype=np.int32)
    grains = GrainMap(
        path, ids[:, None, None], ids + np.int64(1), euler, lattices={"1": crystal.lattice}
    )
    return grains, np.tile(weights[weights > 0], len(copies))


_Rows = tuple[NDArray[np.float64], NDArray[np.int32], str, bool]
"""Angles and any weights [rows, 3 or 4], their lines, their convention, and whether the weights
are an ODF's densities."""


def _vpsc(text: str, path: Path) -> _Rows:
    start, *later = _VPSC.finditer(text)
    if later:
        raise InputError(
            f"{path}: holds {len(later) + 1} textures, one for each step of VPSC; keep one."
        )
    # The three lines above may hold anything. Blank ones in their place keep the numbering.
    stream = io.StringIO("\n" * text.count("\n", 0, start.end()) + text[start.end() :], None)
    rows, lines = read_rows(stream, _first_row(stream, path)[1], range(4), path)
    if len(rows) != int(start[2]):
        raise InputError(
            f"{path}: has {len(rows):,} orientations, and its header states {int(start[2]):,}; "
            "copy it again, or correct that count."
        )
    return rows, lines, start[1].casefold(), False


def _table(text: str, path: Path) -> _Rows:
    stream = io.StringIO(text, None)
    header, first = _first_row(stream, path)
    if headed := _headings(header):
        return _named_columns(stream, first, *headed, path)
    rows, lines = read_rows(stream, first, range(4), path)
    has_four = rows.shape[1] == 4
    is_numbered = has_four and len(rows) > 1 and (np.diff(rows[:, 0]) == 1).all()
    are_quaternions = has_four and np.allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-3)
    # Values on a grid are as likely to be an ODF's densities as weights.
    is_graded = has_four and np.ptp(rows[:, 3]) > 0 and _is_grid(rows[:, :3])
    if row_width(first) > 4 or is_numbered or are_quaternions or is_graded:
        raise InputError(
            f"{path}: the columns of {first} may not be three Euler angles and a weight; "
            f"{_NAME_THEM}. An ODF's values on a grid are headed `density`."
        )
    return rows, lines, _BUNGE, False


def _first_row(stream: io.StringIO, path: Path) -> tuple[list[Line], Line]:
    header, first = read_header(stream, columns=3)
    if first is None:
        raise InputError(
            f"{path}: is no known kind of structure file, and has no row of three Euler angles; "
            "give one or the other."
        )
    # A first row with one bad cell would pass for a title.
    above = header[-1].text if header and not _headings(header[-1:]) else ""
    numbers = [cell for cell in re.split(r"[\s,;]+", above) if re.fullmatch(NUMBER, cell)]
    if len(numbers) >= row_width(first) - 1 and not above.startswith(("% ", "# ")):
        raise InputError(
            f"{path}: {header[-1]} is neither a row of numbers nor a heading; correct it, or if it "
            "is a title, start it with `# `."
        )
    return header, first


def _headings(header: Sequence[Line]) -> tuple[list[str], tuple[str, str, str], str] | None:
    """The columns' names, those of the angles, and their convention."""
    for line in reversed(header):
        plain = re.sub(r"\(.*?\)|\[.*?\]|[%#_]|(?<=[a-z]) (?=\d\b)", "", line.text)
        words = re.split(r"[\s,;]+", plain.strip())
        names = [word.casefold() for word in words]
        for angles, convention in _HEADINGS.items():
            if {*angles} <= {*names}:
                return names, angles, _KOCKS if {"Psi", "phi"} <= {*words} else convention
    return None


def _named_columns(
    stream: io.StringIO,
    first: Line,
    names: list[str],
    angles: tuple[str, str, str],
    convention: str,
    path: Path,
) -> _Rows:
    others = [name for name in names if name not in angles and not _UNUSED.fullmatch(name)]
    weight = next((n for n in others if _WEIGHT.fullmatch(n) or _DENSITY.fullmatch(n)), None)
    if len(names) != row_width(first) or (others and not weight) or "phase" in others:
        raise InputError(
            f"{path}: it is not clear what the headings ({', '.join(names)}) say of {first}; "
            f"{_NAME_THEM}."
        )
    columns = [names.index(name) for name in (*angles, weight) if name]
    rows, lines = read_rows(stream, first, columns, path)
    return rows, lines, convention, bool(weight and _DENSITY.fullmatch(weight))


def _is_grid(angles: NDArray[np.float64]) -> bool:
    """Whether the rows have every combination of several values of each angle."""
    counts = [len(np.unique(one)) for one in angles.T]
    return min(counts) > 2 and np.prod(counts, dtype=float) == len(angles)


def _cell_volumes(euler: NDArray[np.float64]) -> NDArray[np.float64]:
    """[rows]: the share of all orientations that each row of an ODF stands for, in any unit."""
    volumes = np.ones(len(euler))
    for axis in range(3) if _is_grid(euler) else ():
        values, which = np.unique(euler[:, axis], return_inverse=True)
        edges = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
        if axis == 1:
            edges = -np.cos(edges)
        elif axis == 0 and values[-1] < _RIGHT_ANGLE:
            edges[-1] = np.pi / 2  # An orthorhombic sample has mirrors at both ends.
        elif abs(np.sin(2 * (values[-1] - values[0]))) > 1e-3:
            # It stops a step short of a right angle, so its ends are whole cells.
            edges = np.arange(len(edges))
        volumes *= np.diff(edges)[which]
    return volumes


def _in_bunge(euler: NDArray[np.float64], convention: str) -> NDArray[np.float64]:
    if convention == _BUNGE:
        return euler
    psi, theta, phi = euler.T
    third = phi - np.pi / 2 if convention == _ROE else np.pi / 2 - phi
    return np.column_stack([psi + np.pi / 2, theta, third])


def _sample_symmetry(text: str, unless_stated: str, path: Path) -> Rotation:
    """An ODF lists only one of the orientations that the sample's symmetry makes alike."""
    stated = re.search(r'specimen symmetry:[\s"]*([^\s",]*)', text)
    name = stated[1] if stated else unless_stated
    if name in ("", "1", "-1", "triclinic"):
        return Rotation.identity(1)
    if name in ("222", "mmm", "orthorhombic"):
        return Rotation.create_group("D2")
    raise InputError(
        f"{path}: its specimen symmetry is {name}, and only triclinic and orthorhombic are read; "
        "export it with one of those."
    )
