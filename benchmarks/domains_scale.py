"""How method domains grows with the cores and with the grid. It needs an idle machine.

    python benchmarks/domains_scale.py datasheet card
    python benchmarks/domains_scale.py 64 256 1000,1000,1 --ways one threads ranks

`datasheet` and `card` are the defaults for the 32³ rod, on one core and on several. A grid is one
label of that rod, or of a map with a grain for 200 voxels, through `polyhpc simulate`. Its time a
voxel is compared with the first grid's. A tiny grid's time and peak memory are taken off.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

POLYHPC = [sys.executable, "-m", "polyhpc"]
CALL = """
import hashlib, json, sys, time, polyhpc
rod = polyhpc.generate(grid=32, grains=100, texture="fibre", cell_um=10)
polyhpc.datasheet(rod, [50, 52, 54], -7)  # loads the compiled loops
began = time.perf_counter()
found = getattr(polyhpc, sys.argv[1])(rod)
seconds = time.perf_counter() - began
values = found.table.values if sys.argv[1] == "card" else found.select_dtypes(float).to_numpy()
print(json.dumps({"seconds": seconds, "bits": hashlib.sha256(values.tobytes()).hexdigest()}))
"""
# A larger grid is solved once.
MOST_REPEATED_VOXELS = 64**3


def run(words: list[Any], release: Path, cores: int = 1) -> dict[str, Any]:
    """What the command prints as JSON, its `whole_s`, and the `bytes` of its largest process."""
    env = os.environ | {"PYTHONPATH": str(release), "OMP_NUM_THREADS": str(cores)}
    pipes, began = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}, time.perf_counter()
    with subprocess.Popen(list(map(str, words)), cwd=release, env=env, **pipes) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    found = json.loads(printed) if printed.startswith(b"{") else {}
    return found | {"whole_s": time.perf_counter() - began, "bytes": 1024 * usage.ru_maxrss}


def time_call(name: str, release: Path, options: argparse.Namespace) -> None:
    words = [sys.executable, "-c", CALL, name]
    pairs = [[run(words, release, n) for n in (1, options.cores)] for _ in range(options.pairs)]
    gains = sorted(one["seconds"] / several["seconds"] for one, several in pairs)
    is_same = len({one["bits"] for pair in pairs for one in pair}) == 1
    print(
        f"{name}: {median(one['seconds'] for one, _ in pairs):.1f} s on one core; on "
        f"{options.cores}, {median(gains):.2f}× ({gains[0]:.2f} to {gains[-1]:.2f}), with "
        f"{'the same' if is_same else 'OTHER'} bits",
        flush=True,
    )


def time_grids(grids: list[str], release: Path, options: argparse.Namespace, folder: Path) -> None:
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", options.cores]
    ways = {
        "one": ([], 1, 1),
        "threads": ([], options.cores, 1),
        "ranks": (mpiexec, 1, options.cores),
    }
    label = "simulate", folder / "grid.npz", "--fields=200", "--stress-mpa=-7", "--json"
    tiny, first_s = {}, None
    for grid in ("8", *grids):
        sides = [int(side) for side in grid.split(",")]
        voxels = math.prod(sides) if len(sides) == 3 else sides[0] ** 3
        grains = voxels // 200 if 1 in sides else 100
        label[1].unlink(missing_ok=True)
        recipe = f"--grid={grid}", f"--grains={grains}", "--texture=fibre", "--cell-um=10"
        made_s = run([*POLYHPC, "generate", "-o", label[1], *recipe], release)["whole_s"]
        for way in options.ways:
            launcher, threads, ranks = ways[way]
            repeats = options.pairs if voxels <= MOST_REPEATED_VOXELS else 1
            if way not in tiny:  # The first run may compile.
                tiny[way] = [run([*launcher, *POLYHPC, *label], release) for _ in range(2)][-1]
                continue
            runs = [run([*launcher, *POLYHPC, *label], release, threads) for _ in range(repeats)]
            seconds, whole_s, peak = (
                median(one[key] for one in runs) for key in ("seconds", "whole_s", "bytes")
            )
            starting_s, seconds = whole_s - seconds, seconds - tiny[way]["seconds"]
            first_s = first_s or seconds / voxels
            print(
                f"{grid}, {way}: {seconds:.1f} s, or {1e6 * seconds / voxels:.1f} µs a voxel "
                f"({seconds / voxels / first_s:.2f}×); {ranks * peak / 1e9:.2f} GB, or "
                f"{ranks * (peak - tiny[way]['bytes']) / voxels:.0f} bytes a voxel; "
                f"{starting_s:.1f} s more to start and end, and {made_s:.1f} s to generate",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", help="datasheet, card, or grids")
    parser.add_argument("--ways", nargs="+", choices=["one", "threads", "ranks"], default=["one"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--against", type=Path, help="a checkout of another release, timed too")
    options = parser.parse_args()
    for release in filter(None, (Path(__file__).parents[1], options.against)):
        print(release := release.resolve())
        for name in filter(str.isalpha, options.work):
            time_call(name, release, options)
        if grids := [one for one in options.work if not one.isalpha()]:
            with tempfile.TemporaryDirectory() as folder:
                time_grids(grids, release, options, Path(folder))


if __name__ == "__main__":
    main()
