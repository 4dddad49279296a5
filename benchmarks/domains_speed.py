"""The speed and memory of method domains on one core, as ratios to F from the same run.

The structure is a 32³ ⟨112⟩ rod of 100 grains under 7 MPa of compression.
"""

import argparse
import time
import tracemalloc
from functools import partial
from statistics import median
from typing import Any

from common import fft_unit_seconds

import polyhpc
from polyhpc.core.case import Case
from polyhpc.solver.solve import solve

TERFENOL_FIELDS_KA_M = [0, 10, 20, 50, 100, 240]
GALFENOL_FIELDS_KA_M = [0, 2, 5, 10, 20, 30]


def rod(
    grid: int = 32, fields_kA_m: list[int] = TERFENOL_FIELDS_KA_M, porosity: float = 0, **keys: Any
) -> Case:
    structure = polyhpc.generate(
        grid=grid, grains=100, texture="fibre", cell_nm=320_000 / grid, porosity=porosity
    )
    return Case.of(structure, fields_kA_m=fields_kA_m, stress_mpa=-7, **keys)


def label_seconds(case: Case, **options: Any) -> float:
    """With its share of the set-up."""
    began = time.perf_counter()
    results = solve(case, **options)
    assert all(result.converged for result in results)
    return (time.perf_counter() - began) / len(results)


def peak_bytes(case: Case) -> int:
    """All that NumPy and FFTW's arrays allocate during a solve."""
    tracemalloc.start()
    solve(case)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    large = rod(64)
    others = {
        "a data-sheet row": partial(label_seconds, rod(), slopes=True),
        "Galfenol at 0–30 kA/m": partial(
            label_seconds, rod(fields_kA_m=GALFENOL_FIELDS_KA_M, material="galfenol")
        ),
        "at 2000 kA/m": partial(label_seconds, rod(fields_kA_m=[2000])),
        "20% pores": partial(label_seconds, rod(porosity=0.2)),
        "64³": partial(label_seconds, large),
    }
    label = partial(label_seconds, rod())
    for timed in (label, *others.values()):
        timed()  # Compiles, and builds the tables.

    # The machine's speed drifts, so each ratio is to labels timed just before and after.
    ratios: dict[str, list[float]] = {name: [] for name in ("a label, in F", *others)}
    for _ in range(parser.parse_args().rounds):
        unit, before = fft_unit_seconds(), label()
        ratios["a label, in F"].append(before / unit)
        for name, timed in others.items():
            seconds, after = timed(), label()
            ratios[name].append(2 * seconds / (before + after))
            before = after
    print(f"F is {1e3 * unit:.1f} ms, and a label {before:.2f} s. Median (least to most):")
    for name, each in ratios.items():
        print(f"{name}: {median(each):.2f} ({min(each):.2f} to {max(each):.2f})")
    print(f"{peak_bytes(large) / large.outline.voxels:.0f} bytes a voxel at 64³")


if __name__ == "__main__":
    main()
