"""The time and memory of `inspect` on EBSD maps of 4 million points, in both formats.

The maps have 20,000 grains, 0.5° of noise, 8% of points not indexed and 2% indexed wrongly. Each
point is written as any of its 24 equivalent orientations, which is the slowest case.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import polyhpc
from polyhpc.structure.orientation import CUBIC_SYMMETRY, from_bunge, to_bunge

STEP_UM = 0.5


def write_maps(folder: Path, side: int) -> list[Path]:
    rng, points = np.random.default_rng(1), side * side
    grains = polyhpc.generate(grid=(side, side, 1), grains=points // 200)
    noise = Rotation.from_rotvec(rng.normal(scale=np.radians(0.3), size=(points, 3)))
    turned = from_bunge(grains.euler)[grains.grain_ids.ravel()] * noise
    euler = to_bunge(turned * CUBIC_SYMMETRY[rng.integers(24, size=points)])
    luck = rng.random(points)
    euler[luck > 0.98] = rng.random((np.count_nonzero(luck > 0.98), 3)) * 3
    y, x = np.divmod(np.arange(points), side)
    position, indexed, quality = STEP_UM * np.column_stack([x, y]), luck > 0.08, 1e4 * luck

    ang, ctf = folder / "map.ang", folder / "map.ctf"
    columns = np.where(indexed[:, None], euler, 4 * np.pi), position, quality, luck, 0 * x, x, luck
    formats = "%9.5f %9.5f %9.5f %12.5f %12.5f %8.3f %6.3f %2d %6d %7.3f"
    np.savetxt(ang, np.column_stack(columns), formats, header="MaterialName TbDyFe2\nSymmetry 43")
    columns = indexed, position, 0 * x, 0 * x, np.degrees(euler), luck, x % 255, y % 255
    header = (
        "Channel Text File\nPhases\t1\n7.3;7.3;7.3\t90;90;90\tTbDyFe2\t11\t227\n"
        "Phase\tX\tY\tBands\tError\tEuler1\tEuler2\tEuler3\tMAD\tBC\tBS"
    )
    formats = "%d\t%.4f\t%.4f\t%d\t%d\t%.4f\t%.4f\t%.4f\t%.4f\t%d\t%d"
    np.savetxt(ctf, np.column_stack(columns), formats, header=header, comments="")
    return [ang, ctf]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2000)
    parser.add_argument("--write", type=Path, help="only write the maps, into this folder")
    arguments = parser.parse_args()
    if arguments.write:
        write_maps(arguments.write, arguments.side)
        return
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, because a child's peak memory starts from its parent's.
        subprocess.check_call([sys.executable, *sys.argv, "--write", folder])
        for path in sorted(Path(folder).iterdir()):
            began = time.perf_counter()
            words = [sys.executable, "-m", "polyhpc", "inspect", path, "--json"]
            with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
                facts = json.load(run.stdout)
                _, _, usage = os.wait4(run.pid, 0)
            print(
                f"{path.name}, {path.stat().st_size / 1e6:.0f} MB: {facts['scan']['points']:,} "
                f"points and {facts['grains']:,} grains in {time.perf_counter() - began:.0f} s and "
                f"{usage.ru_maxrss / 2**20:.2f} GB"
            )


if __name__ == "__main__":
    main()
