"""The speed of method domains on one core, beside another release. It needs an idle machine.

    python benchmarks/domains_speed.py --against FOLDER [sheet card sweep steel pores] [--pairs 3]

FOLDER is a checkout of the other release. Each time is the CPU time of a fresh process, after its
loops have loaded. The rod is a 32³ ⟨112⟩ one of 100 grains.

    sheet   the rod's default data sheet. Each release chooses its own preloads and fields.
    card    the rod's card, beside the other release's data sheet
    sweep   41 fields up to 200 kA/m, under 7 MPa of compression
    steel   21 fields up to 2.5 kA/m on 200 random grains of silicon steel, under 50 MPa of tension
    pores   the sweep with 20% pores
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import common  # noqa: F401 (one thread)

HERE = Path(__file__).resolve()
# Older releases lack this material.
STEEL = HERE.parents[1] / "polyhpc" / "core" / "materials" / "silicon-steel.yaml"
ROWS = "sheet", "card", "sweep", "steel", "pores"


def own_seconds(row: str, grid: int) -> float:
    """With the release that is on the path, through calls that every release has."""
    import polyhpc

    keys = {"grid": grid, "cell_nm": 10_000}
    porosity = 0.2 if row == "pores" else 0
    rod = polyhpc.generate(grains=100, texture="fibre", porosity=porosity, **keys)
    sheet = polyhpc.generate(grains=200, **keys)
    small = polyhpc.generate(grid=8, grains=4, cell_nm=10_000, porosity=porosity)
    polyhpc.simulate(small, [50, 52, 54], stress_mpa=-7)
    polyhpc.datasheet(small, [50, 52, 54], [-7])

    began = time.process_time()
    if row == "card":
        polyhpc.card(rod)  # It raises an error unless every point converges.
    elif row == "sheet":
        assert polyhpc.datasheet(rod)["converged"].all()
    elif row == "steel":
        labels = polyhpc.simulate(sheet, "0:2.5:21", stress_mpa=50, material=str(STEEL))
        assert labels["converged"].all()
    else:
        assert polyhpc.simulate(rod, "0:200:41", stress_mpa=-7)["converged"].all()
    return time.process_time() - began


def seconds(release: Path, row: str, grid: int) -> float:
    words = [sys.executable, str(HERE), row, "--own", f"--grid={grid}"]
    env = os.environ | {"PYTHONPATH": str(release.resolve()), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=ROWS[:4], help="by default all but pores")
    parser.add_argument("--against", type=Path, help="a checkout of another release")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--grid", type=int, default=32)
    parser.add_argument("--own", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(ROWS)}")
    if options.own:
        print(own_seconds(*options.rows, options.grid))
        return

    others: dict[tuple[str, int], float] = {}  # The sheet and the card share theirs.
    for row in options.rows:
        theirs, ours = "sheet" if row == "card" else row, []
        for pair in range(options.pairs):
            if options.against and (theirs, pair) not in others:
                others[theirs, pair] = seconds(options.against, theirs, options.grid)
            ours.append(seconds(HERE.parents[1], row, options.grid))
        line = f"{row}: {median(ours):.1f} s"
        if options.against:
            times = [others[theirs, pair] for pair in range(options.pairs)]
            gains = sorted(other / own for other, own in zip(times, ours, strict=True))
            line += (
                f" against {median(times):.1f} s for the other release's "
                f"{'own default sheet' if theirs == 'sheet' else theirs}: "
                f"{median(gains):.2f}× as fast ({gains[0]:.2f} to {gains[-1]:.2f})"
            )
        print(line, flush=True)


if __name__ == "__main__":
    main()
