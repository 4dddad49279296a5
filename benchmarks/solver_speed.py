"""The speed and memory of method relax on one core, as ratios within one run.

    python benchmarks/solver_speed.py                    the two sweeps, an evaluation, and memory
    python benchmarks/solver_speed.py --against FOLDER   the sweeps, beside another checkout's

F is 16 planned float32 64³ real FFTs. Run it on a quiet machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path
from statistics import median

from common import REFERENCE, bench_cases, best_seconds, fft_unit_seconds, peak_megabytes

# isort: split
import numpy as np

from polyhpc.core.case import Case
from polyhpc.solver.solve import solve
from polyhpc.structure.formats import read_structure


def both_sweeps(stiffness: str) -> tuple[float, int, float]:
    """Seconds, with all set-up but the reading of files; evaluations; and the largest error."""
    entries = [(read_structure(REFERENCE / one["structure"]), one) for one in bench_cases()]
    began, results, expected_ppm = time.perf_counter(), [], []
    for structure, entry in entries:
        keys = {"fields_kA_m": entry["fields_kA_m"], "cell_nm": 2, "stiffness": stiffness}
        results += solve(Case.of(structure, **keys))
        expected_ppm += entry["lambda_eff_ppm"]
    seconds = time.perf_counter() - began
    assert all(result.converged for result in results)
    error = np.abs(1e6 * np.array([one.lambda_eff for one in results]) / expected_ppm - 1).max()
    return seconds, sum(result.evaluations for result in results), error


def evaluation_and_memory(copies: int) -> tuple[float, float]:
    """The seconds of an evaluation and the solve's own megabytes, on copies³ × 64³ voxels."""
    # Other releases run this file too, and have no such modules.
    from polyhpc.solver.backends.grains import Grains
    from polyhpc.solver.backends.ranks import Ranks
    from polyhpc.solver.micromagnetics.slab import Slab

    one = read_structure(REFERENCE / "bench_random_64.npz")
    tiled = replace(one, grain_ids=np.tile(one.grain_ids, (copies,) * 3))
    case = Case.of(tiled, fields_kA_m=[1000], cell_nm=2, stiffness="uniform")
    tracemalloc.start()
    solve(case)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    slab = Slab(Grains(case, Ranks()))
    state, gradient = slab.new_field(3), slab.new_field(3)
    slab.saturate(state, (1, 0, 0))
    return best_seconds(lambda: slab.evaluate(state, 1, gradient), 40 // copies), peak_bytes / 1e6


def one_round() -> dict[str, float]:
    """Both sweeps and F, once the loops are compiled."""
    one = read_structure(REFERENCE / "bench_random_64.npz")
    solve(Case.of(one, fields_kA_m=[800], cell_nm=2, stiffness="uniform"))
    unit_s = fft_unit_seconds()
    seconds, evaluations, error = both_sweeps("uniform")
    return {"seconds": seconds, "unit_s": unit_s, "evaluations": evaluations, "error": error}


def round_of(release: Path) -> dict[str, float]:
    command = sys.executable, Path(__file__).resolve(), "--one-round"
    environment = os.environ | {"PYTHONPATH": str(release)}
    return json.loads(subprocess.check_output(command, env=environment))


def summary(rounds: list[dict[str, float]]) -> str:
    costs, last = [one["seconds"] / one["unit_s"] for one in rounds], rounds[-1]
    return (
        f"{median(costs):.0f} F ({min(costs):.0f} to {max(costs):.0f}), with F "
        f"{1e3 * last['unit_s']:.1f} ms; {last['evaluations']} evaluations; "
        f"labels within {last['error']:.3%}"
    )


def compare(other: Path, pairs: int) -> None:
    releases = Path(__file__).resolve().parents[1], other.resolve()
    timed = [[round_of(release) for release in releases] for _ in range(pairs)]
    for release, *rounds in zip(releases, *timed, strict=True):
        print(f"{release}: {summary(rounds)}")
    ratio = median(ours["seconds"] / theirs["seconds"] for ours, theirs in timed)
    print(f"this checkout takes {ratio:.2f}× as long")


def measure(count: int) -> None:
    rounds = [one_round() for _ in range(count)]
    process_mb, seconds, unit_s = peak_megabytes(), rounds[-1]["seconds"], rounds[-1]["unit_s"]
    print(f"both sweeps: {summary(rounds)}")
    grain_seconds, evaluations, _ = min(both_sweeps("grain") for _ in range(2))
    print(f"grain against uniform: {grain_seconds / seconds:.2f}×, {evaluations} evaluations")
    (small_s, small_mb), (large_s, large_mb) = map(evaluation_and_memory, (1, 2))
    print(f"one evaluation at 64³: {small_s / unit_s:.2f} F")
    print(f"64³ peaks at {process_mb:.0f} MB, of which the solve is {small_mb:.0f} MB")
    print(
        f"128³ against 64³: {large_s / small_s:.1f}× an evaluation, and "
        f"{large_mb / small_mb:.1f}× the solve's memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=Path, help="a checkout of another release")
    parser.add_argument("--one-round", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one_round:
        print(json.dumps(one_round()))
    elif not options.against:
        measure(options.rounds)
    elif (options.against / "polyhpc").is_dir():
        compare(options.against, options.rounds)
    else:  # Python would fall back on the installed package.
        parser.error(f"--against: {options.against} holds no polyhpc folder")


if __name__ == "__main__":
    main()
