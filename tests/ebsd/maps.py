"""Small EBSD maps, written as the vendors' programs write them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polyhpc.structure.formats import read_grain_map
from polyhpc.structure.orientation import CUBIC_SYMMETRY, from_bunge, to_bunge
from polyhpc.structure.read_options import ReadOptions

FILES = Path(__file__).with_name("files")
EULER_DEG = np.array([[10, 20, 30], [80, 50, 10], [200, 70, 45], [300, 120, 170.0]])
# Indexed [x, y] in the map's own frame. No flip or turn leaves it the same.
GRAINS = np.repeat(np.repeat([[0, 1], [0, 2], [3, 3]], [3, 4, 5], axis=0), [5, 3], axis=1)


@dataclass
class Map:
    euler: np.ndarray
    """[x, y, 3], in radians."""
    phase: np.ndarray
    """[x, y], with 0 where a point was not indexed."""
    names: list = field(default_factory=lambda: ["Terfenol-D"])
    step_um: float = 2.5
    hexagonal: bool = False

    @classmethod
    def of(cls, grains=GRAINS, euler_deg=EULER_DEG, symmetry=CUBIC_SYMMETRY, **keys):
        """Each point is written as any of its equivalent orientations."""
        any_of = np.random.default_rng(1).integers(len(symmetry), size=grains.size)
        turned = from_bunge(np.radians(euler_deg))[grains.ravel()] * symmetry[any_of]
        return cls(to_bunge(turned).reshape(*grains.shape, 3), np.ones_like(grains), **keys)

    def points(self):
        columns, rows = self.phase.shape
        for j in range(rows):
            shifted = self.hexagonal and j % 2
            y = j * self.step_um * (0.75**0.5 if self.hexagonal else 1)
            for i in range(columns - shifted):
                yield self.euler[i, j], (i + shifted / 2) * self.step_um, y, self.phase[i, j]

    def ang(self, symmetry=43, counts=True):
        lines = ["# TEM_PIXperUM          1.000000", "#"]
        for number, name in reversed(list(enumerate(self.names, 1))):
            lines += [f"# Phase {number}", f"# MaterialName  \t{name}", "# Formula     \tX"]
            lines += [f"# Symmetry              {symmetry}", "# hklFamilies \t 1  1  1 1 0.0 1"]
        columns, rows = self.phase.shape
        if counts:
            lines += [f"# NCOLS_ODD: {columns}", f"# NCOLS_EVEN: {columns - self.hexagonal}"]
            lines += [f"# NROWS: {rows}", "# OPERATOR: \tÅ"]
        for euler, x, y, phase in self.points():
            angles = " ".join(f"{angle:9.5f}" for angle in (euler if phase else [4 * np.pi] * 3))
            number = phase if len(self.names) > 1 else 0
            lines.append(f"{angles} {x:12.5f} {y:12.5f} 2506.8 {0.7 if phase else -1} {number} 1")
        return "\n".join(lines) + "\n"

    def ctf(self, laue_class=11):
        columns, rows = self.phase.shape
        lines = ["Channel Text File", "Prj\tC:\\maps\\rod.cpr", "JobMode\tGrid"]
        lines += [f"XCells\t{columns}", f"YCells\t{rows}", f"Phases\t{len(self.names)}"]
        lines += [f"7.33;7.33;7.33\t90;90;90\t{name}\t{laue_class}\t227" for name in self.names]
        lines.append("Phase\tX\tY\tBands\tError\tEuler1\tEuler2\tEuler3\tMAD\tBC\tBS")
        for euler, x, y, phase in self.points():
            angles = "\t".join(f"{angle:.4f}" for angle in np.degrees(euler))
            lines.append(f"{phase}\t{x:.4f}\t{y:.4f}\t8\t0\t{angles}\t0.6000\t98\t0")
        return "\n".join(lines) + "\n"

    def write(self, path, **keys):
        path.write_text(getattr(self, path.suffix[1:])(**keys))
        return path


def grains_in(path, **options):
    return read_grain_map(path, ReadOptions(**{"scan_frame": "aligned"} | options))


def same_partition(first, second):
    pairs = set(zip(first.ravel().tolist(), second.ravel().tolist(), strict=True))
    return first.shape == second.shape and len(pairs) == len({*first.flat}) == len({*second.flat})
