"""One case on several threads."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import polyhpc
from polyhpc.core.case import Case
from polyhpc.solver.backends import threads
from polyhpc.solver.backends.threads import Threads, most_threads
from polyhpc.solver.solve import solve

CASES = {
    "relax": ({}, {"fields_kA_m": [900, 600], "cell_nm": 4}),
    "llg": ({}, {"fields_kA_m": [900], "cell_nm": 4, "duration_ns": 0.001}),
    "domains": ({"porosity": 0.1}, {"fields_kA_m": [100], "cell_um": 10}),
    "stiffness": ({"porosity": 0.1}, {"fields_kA_m": [0], "material": "galfenol"}),
}


@pytest.fixture
def on_idle_cores(monkeypatch):
    """Eight cores, however busy this machine is."""
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    monkeypatch.setattr(threads.CoreUse, "SHORTEST_S", np.inf)


def helpers():
    return {thread for thread in threading.enumerate() if thread.name.startswith("polyhpc")}


@pytest.mark.parametrize("method", CASES)
def test_threads_change_no_bit_of_a_result(method, on_idle_cores, monkeypatch):
    recipe, keys = CASES[method]
    case = Case.of(polyhpc.generate(grid=(46, 36, 31), grains=9, **recipe), method=method, **keys)

    def solved(limit):
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        before, seen = helpers(), []

        def observe(result, voxels):
            assert bool(helpers() - before) == (limit != "1")
            seen.extend([{**result.values, "seconds": 0}, result.grain_lambda])
            seen.append(voxels and voxels.stress_mpa())

        solve(case, observe=observe)
        return seen

    np.testing.assert_equal(solved("1"), solved("3"))


@pytest.mark.parametrize(
    ("variable", "edge", "count"),
    [("", 128, 8), ("", 16, 1), ("1", 128, 1), ("4,2", 128, 4), ("64", 128, 8), ("0", 128, 8)],
)
def test_the_case_the_cores_and_openmp_limit_the_threads(
    variable, edge, count, on_idle_cores, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert most_threads(edge**3) == count


def test_an_error_on_any_thread_is_raised(on_idle_cores):
    def fails_on_a_helper(_):
        time.sleep(0.05)
        if threading.current_thread() is not threading.main_thread():
            raise MemoryError

    with pytest.raises(MemoryError):
        Threads(2).map(fails_on_a_helper, range(20))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) > 16, reason="too many cores to keep busy")
def test_cores_that_other_programs_use_are_left_to_them():
    spin = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        team, deadline = Threads(2), time.monotonic() + 60
        while team.count > 1 and time.monotonic() < deadline:
            team.map(time.sleep, [0.1, 0.1])
    finally:
        for process in others:
            process.kill()
            process.wait()
    assert team.count == 1
