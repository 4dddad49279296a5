"""Timing helpers. Speeds are ratios to F from the same run, so they carry across machines."""

import os

for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REFERENCE = Path(__file__).parent.parent / "tests" / "solver" / "reference"


def bench_cases() -> list[dict[str, Any]]:
    return json.loads((REFERENCE / "bench.json").read_text())


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    """After one call to warm up. Other work on the machine can only ever add time."""
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def peak_megabytes() -> float:
    """Not getrusage, which starts from the peak of the process that forked this one."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def fft_unit_seconds() -> float:
    """F: 16 planned float32 64³ real FFTs, 8 each way, on the same two arrays.

    FFTW plans by timing, and a poor plan would flatter us, so this is the best of five.
    """
    return min(_sixteen_ffts_seconds() for _ in range(5))


def _sixteen_ffts_seconds() -> float:
    import numpy as np
    import pyfftw

    real = pyfftw.empty_aligned((64, 64, 64), "float32")
    spectrum = pyfftw.empty_aligned((64, 64, 33), "complex64")
    forward = pyfftw.FFTW(real, spectrum, (0, 1, 2), flags=("FFTW_MEASURE",))
    backward = pyfftw.FFTW(spectrum, real, (0, 1, 2), "FFTW_BACKWARD", flags=("FFTW_MEASURE",))
    # Unnormalised round trips would overflow anything but zeros, which take FFTW as long.
    real[...] = np.float32(0)

    def sixteen() -> None:
        for _ in range(8):
            forward.execute()
            backward.execute()

    seconds = best_seconds(sixteen, 30)
    pyfftw.forget_wisdom()  # or the solver would borrow these plans
    return seconds
