"""Independent sweeps on several cores."""

import signal
import threading

import numpy as np
import psutil
import pytest

import polyhpc
from polyhpc.core.case import Case
from polyhpc.errors import InputError
from polyhpc.solver.backends import threads
from polyhpc.solver.solve import solve
from polyhpc.workflows import side_by_side
from polyhpc.workflows.side_by_side import Sharing, keeping_processes, solve_each

ROD = polyhpc.generate(grid=6, grains=9, cell_um=10)


@pytest.fixture
def cores(monkeypatch):
    """Sets how many there are. They seem idle, however busy this machine is."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads.CoreUse, "idle_since", lambda *_: 64)
    monkeypatch.setattr(threads.CoreUse, "SHORTEST_S", 0.01)
    return lambda count: monkeypatch.setenv("SLURM_CPUS_PER_TASK", str(count))


def sweeps(fields="10:20:3", **keys):
    return [Case.of(ROD, fields_kA_m=fields, stress_mpa=one, **keys) for one in (0, -7, -14)]


def values(solved):
    return [[{**one.values, "seconds": 0} for one in results] for results in solved]


@pytest.mark.parametrize(
    ("count", "cases", "edge", "free_gb", "sharing"),
    [
        (2, 4, 32, 99, (2, 0, 1)),
        (2, 4, 16, 99, (1, 1, 1)),
        (2, 4, 64, 99, (1, 0, 2)),
        (2, 1, 32, 99, (1, 0, 2)),
        (16, 4, 32, 99, (1, 3, 2)),
        (16, 21, 12, 99, (1, 15, 1)),
        (16, 4, 64, 99, (4, 0, 4)),
        (64, 4, 256, 99, (1, 3, 16)),
        (64, 4, 256, 20, (1, 1, 16)),
        (16, 21, 12, 0.1, (1, 0, 1)),
    ],
)
def test_the_grid_the_cores_and_the_memory_decide(
    count, cases, edge, free_gb, sharing, cores, monkeypatch
):
    cores(count)
    monkeypatch.setattr(side_by_side, "available_bytes", lambda: int(1e9 * free_gb))
    assert Sharing.of(cases, edge**3, 500 * edge**3) == sharing
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert Sharing.of(cases, edge**3, 500 * edge**3) == (1, 0, 1)


def test_another_process_gives_the_same_bits_and_its_death_loses_nothing(cores):
    cores(2)
    before, seen = set(psutil.Process().children()), []
    expected = values(solve(case, slopes=True) for case in sweeps())
    with keeping_processes() as processes:
        assert processes.started(Sharing(1, 1, 1))[0].result()
        [child] = set(psutil.Process().children()) - before
        written = child.io_counters().write_chars
        found = solve_each(sweeps(), solve, lambda _, one: seen.append(one), slopes=True)
        np.testing.assert_equal(values(found), expected)
        assert len(seen) == 9 and child.io_counters().write_chars > written
        child.kill()
        found = solve_each(sweeps(), solve, lambda *_: None, slopes=True)
        np.testing.assert_equal(values(found), expected)
        with pytest.raises(InputError, match="need free"):
            clamped = [Case.of(ROD, fields_kA_m=10, boundary="clamped")] * 2
            solve_each(clamped, solve, print, slopes=True)
    assert set(psutil.Process().children()) <= before


def test_a_data_sheet_is_the_same_on_threads(cores, monkeypatch):
    monkeypatch.setattr(threads, "VOXELS_PER_THREAD", 16)
    sheets = []
    for count in (1, 2):
        cores(count)
        sheets.append(polyhpc.datasheet(ROD, [10, 12], [0, -7, -14]))
    assert Sharing.of(3, 6**3, 0) == (2, 0, 1) and sheets[0].equals(sheets[1])


def test_an_interrupt_ends_every_sweep(cores, monkeypatch):
    monkeypatch.setattr(threads, "VOXELS_PER_THREAD", 16)
    cores(2)
    seen = []

    def interrupt(_, result):
        seen.append(result)
        if len(seen) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solve_each(sweeps("1:200:200"), solve, interrupt)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert len(seen) < 100


def test_no_process_starts_on_busy_cores(cores, monkeypatch):
    cores(2)
    monkeypatch.setattr(threads.CoreUse, "idle_since", lambda *_: 1)
    with keeping_processes() as processes:
        assert processes.started(Sharing(1, 1, 1))[0].result() is None


def test_a_launcher_s_ranks_take_no_more_cores(cores, monkeypatch):
    cores(2)
    monkeypatch.setenv("PMI_SIZE", "2")
    seen = set()
    solve_each(sweeps(10), solve, lambda *_: seen.add(threading.current_thread()))
    assert seen == {threading.main_thread()}
