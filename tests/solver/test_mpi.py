"""One case over several ranks, under the real mpiexec and srun."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from polyhpc.solver.solve import ranks_of
from tests.slurm import slurm  # noqa: F401
from tests.solver.cases import FAULTS, REFERENCE, polycrystal, simulate
from tests.support import LOOPBACK, ROOT, json_lines, polyhpc

CASES = [
    ((12, 12, 12), {}),
    ((13, 9, 7), {"boundary": "free", "stress_mpa": -50}),
    ((5, 2, 1), {"stiffness": "uniform"}),
    ((18, 34, 121), {"cell_nm": 4}),  # several rounds of transposes
]
FIELDS = [900, 600]
SIMULATE = ("simulate", REFERENCE / "fibre_odd.npz", "--fields=1000", "--json")


def mpiexec(ranks):
    return (*LOOPBACK, str(Path(sys.executable).with_name("mpiexec")), "-n", str(ranks))


def run_on_ranks(ranks, function, launcher=()):
    program = f"from tests.solver.test_mpi import {function.__name__} as main; main()"
    command = [*launcher, *mpiexec(ranks), sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=ROOT)


def solve_cases(comm=None):
    rows = []
    for grid, settings in CASES:
        structure = None if comm and comm.rank else polycrystal(grid, 5)
        last = simulate(structure, FIELDS, dict(settings), comm)[-1]
        assert last.converged
        energy = sum(last.energies_J_m3.values())
        rows.append([last.lambda_eff, *last.grain_lambda, last.mean_m[0], energy])
    return rows


def print_cases():
    from mpi4py import MPI

    rows = solve_cases(MPI.COMM_WORLD)
    if MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1:
        print(json.dumps(rows))


def print_whether_memory_is_shared():
    from mpi4py import MPI

    ranks = ranks_of(MPI.COMM_WORLD)
    shared = [ranks.shared_zeros((mb, 2**18), np.dtype("f4")) is not None for mb in (1, 100)]
    ranks.release()
    if ranks.rank == 0:
        print(json.dumps(shared))


def fail_on_later_ranks():
    from polyhpc.solver.backends import launcher

    comm = launcher.world()
    with launcher.ending_together(comm):
        if comm.rank:
            raise MemoryError("no room")
        comm.Barrier()


@pytest.fixture(scope="module")
def serial():
    return solve_cases()


@pytest.mark.parametrize(
    ("ranks", "nodes"), [(1, 1), (2, 1), (3, 1), (4, 1), (2, 2), (3, 3), (4, 2)]
)
def test_any_number_of_ranks_gives_the_serial_labels(ranks, nodes, serial, monkeypatch):
    monkeypatch.setenv("MPIR_CVAR_NUM_CLIQUES", str(nodes))  # MPICH takes each for a node.
    done = run_on_ranks(ranks, print_cases)
    assert done.returncode == 0, done.stderr
    for found, expected in zip(json.loads(done.stdout), serial, strict=True):
        assert found == pytest.approx(expected, rel=5e-4)


def test_only_the_ranks_of_one_node_share_memory(monkeypatch):
    assert json.loads(run_on_ranks(2, print_whether_memory_is_shared).stdout)[0]
    monkeypatch.setenv("MPIR_CVAR_NUM_CLIQUES", "2")
    assert json.loads(run_on_ranks(2, print_whether_memory_is_shared).stdout) == [False, False]


def test_ranks_do_not_overfill_the_shared_memory_of_a_container():
    mount = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    container = "unshare", "--mount", "sh", "-c", mount, "sh"
    if subprocess.call([*container, "true"], stderr=subprocess.DEVNULL):
        pytest.skip("a private /dev/shm needs root")
    done = run_on_ranks(2, print_whether_memory_is_shared, container)
    assert json.loads(done.stdout) == [True, False]


def test_the_command_prints_each_result_once():
    [row] = json_lines(polyhpc(*SIMULATE, "--cell-nm=6,8,10", launcher=mpiexec(2)))
    assert row["lambda_eff"] == pytest.approx(919.7e-6, rel=5e-4)


def test_bad_input_gives_one_message():
    done = polyhpc(*SIMULATE, launcher=mpiexec(3), status=2)
    assert done.stderr.count("polyhpc:") == 1


def test_an_error_on_some_ranks_ends_them_all_with_one_message():
    done = run_on_ranks(3, fail_on_later_ranks)
    assert done.returncode != 0
    assert done.stderr.count("no room") == 1


@pytest.mark.slurm
def test_srun_shares_a_case_and_separate_worlds_are_caught(slurm):  # noqa: F811
    arguments, srun = (*SIMULATE, "--cell-nm=6,8,10"), (*slurm.launcher, "srun", "-n", "2")
    [row] = json_lines(polyhpc(*arguments, launcher=(*srun, "-K", "--mpi=pmi2")))
    assert row["lambda_eff"] == pytest.approx(919.7e-6, rel=5e-4)
    refusal = polyhpc(*arguments, launcher=(*srun, "--mpi=none"), status=2)
    assert refusal.stderr.count("separate worlds") == 1
    assert not refusal.stdout


def test_ranks_descend_as_slowly_as_one_process():
    done = polyhpc("simulate", FAULTS / "twelve_b.npz", "--json", launcher=mpiexec(2))
    assert 1e6 * json_lines(done)[-1]["lambda_eff"] == pytest.approx(685.7, abs=0.2)
