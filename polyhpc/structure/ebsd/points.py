"""What a map's file holds, before its points are put on a grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from polyhpc.core.phases import CUBIC, NOT_STATED

# Each Laue class, with its lattice and SciPy's name for its rotations.
LAUE_CLASSES = {
    "-1": ("triclinic", "C1"),
    "2/m": ("monoclinic", "C2"),
    "mmm": ("orthorhombic", "D2"),
    "4/m": ("tetragonal", "C4"),
    "4/mmm": ("tetragonal", "D4"),
    "-3": ("trigonal", "C3"),
    "-3m": ("trigonal", "D3"),
    "6/m": ("hexagonal", "C6"),
    "6/mmm": ("hexagonal", "D6"),
    "m-3": (CUBIC, "T"),
    "m-3m": (CUBIC, "O"),
}


class Crystal(NamedTuple):
    """One phase of a map. If its symmetry is not stated, it is segmented as cubic."""

    name: str = ""
    laue_class: str | None = None
    a_along_x: bool = True
    """Whether a trigonal crystal's a axis is its x, as for EDAX, and not its y."""

    @property
    def lattice(self) -> str:
        return LAUE_CLASSES[self.laue_class][0] if self.laue_class else NOT_STATED

    @property
    def symmetry(self) -> Rotation:
        _, name = LAUE_CLASSES[self.laue_class or "m-3m"]
        group = Rotation.create_group(name, "Y" if name == "C2" else "Z")
        turn = Rotation.from_euler("z", 0 if self.a_along_x or name != "D3" else np.pi / 2)
        return turn * group * turn.inv()


@dataclass(frozen=True)
class Points:
    """The points of the map at `path`, in the order of its lines."""

    path: Path
    lines: NDArray[np.int32]
    """[points]: where each stands in the file."""
    position_um: NDArray[np.float64]
    """[points, 2]: along the map's own x and y."""
    euler: NDArray[np.float64]
    """[points, 3]: Bunge angles in radians. They mean nothing where `phase` is 0."""
    phase: NDArray[np.int32]
    """[points]: a key of `crystals`, or 0 for a point that was not indexed."""
    crystals: Mapping[int, Crystal]
    promised: int | None
    """How many points the header states."""
    usual_frame: str
    """The vendor's usual `scan_frame`."""
