"""One case over several ranks, under the real mpiexec and srun."""

import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pytest

from polyhpc.errors import PolyhpcError
from polyhpc.solver.leading import leading_ranks
from polyhpc.solver.solve import ranks_of, solve
from tests.slurm import slurm  # noqa: F401
from tests.solver.cases import FAULTS, REFERENCE, polycrystal, simulate
from tests.support import LOOPBACK, ROOT, command, json_lines, polyhpc

CASES = [
    ((12, 12, 12), {}),
    ((13, 9, 7), {"boundary": "free", "stress_mpa": -50}),
    ((5, 2, 1), {"stiffness": "uniform"}),
    ((10, 34, 11), {"cell_nm": 4}),
    ((21, 67, 1), {"cell_nm": 4}),
]
FIELDS = [900, 600]
SIMULATE = ("simulate", REFERENCE / "fibre_odd.npz", "--fields=1000", "--json")


def mpiexec(ranks):
    return (*LOOPBACK, str(Path(sys.executable).with_name("mpiexec")), "-n", str(ranks))


def run_on_ranks(ranks, function, launcher=()):
    program = f"from tests.solver.test_mpi import {function.__name__} as main; main()"
    words = [*launcher, *mpiexec(ranks), sys.executable, "-c", program]
    return subprocess.run(words, capture_output=True, text=True, timeout=300, cwd=ROOT)


def solve_cases(solver=solve):
    rows = []
    for grid, settings in CASES:
        structure = polycrystal(grid, 5)
        last = simulate(structure, FIELDS, dict(settings), solver)[-1]
        assert last.converged
        energy = sum(last.energies_J_m3.values())
        rows.append([last.lambda_eff, *last.grain_lambda, last.mean_m[0], energy])
    return rows


# With pieces so small, these grids take several rounds of transposes.
@patch("polyhpc.solver.backends.convolution._LEAST_PIECE_BYTES", 2**13)
def print_cases():
    with leading_ranks() as solver:
        print(json.dumps(solve_cases(solver)))


def print_whether_memory_is_shared():
    from mpi4py import MPI

    ranks = ranks_of(MPI.COMM_WORLD)
    shared = [ranks.shared_zeros((mb, 2**18), np.dtype("f4")) is not None for mb in (1, 100)]
    if ranks.rank == 0:
        print(json.dumps(shared))


def print_whether_a_hindered_rank_shares():
    from mpi4py import MPI

    ranks, shared = ranks_of(MPI.COMM_WORLD), []
    # These keep rank 0 from making the memory, and rank 1 from opening or from mapping it.
    for rank, limit in [
        (0, resource.RLIMIT_FSIZE),
        (1, resource.RLIMIT_NOFILE),
        (1, resource.RLIMIT_AS),
    ]:
        usual = resource.getrlimit(limit)
        if ranks.rank == rank:
            room = psutil.Process().memory_info().vms + 2**22 if limit == resource.RLIMIT_AS else 0
            resource.setrlimit(limit, (room, usual[1]))
        shared.append(ranks.shared_zeros((8, 2**18), np.dtype("f4")) is not None)
        resource.setrlimit(limit, usual)
    shared.append(ranks.shared_zeros((8, 2**18), np.dtype("f4")) is not None)
    if each := ranks.gather(shared):
        print(json.dumps(each))


def fail_on_later_ranks():
    from polyhpc.solver.backends import launcher

    comm = launcher.world()
    with launcher.ending_together(comm):
        if comm.rank:
            raise MemoryError("no room")
        comm.Barrier()


def fail_between_solves():
    with suppress(PolyhpcError), leading_ranks() as solver:
        with pytest.raises(PolyhpcError, match="needs an x-plane"):
            simulate(polycrystal((1, 4, 4), 2), [900], solver=solver)
        [result] = simulate(polycrystal((4, 4, 4), 2), [900], solver=solver)
        raise PolyhpcError("a card that cannot be made")
    print(result.converged)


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


def test_all_ranks_turn_to_messages_if_one_cannot_share_memory():
    done = run_on_ranks(2, print_whether_a_hindered_rank_shares)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[False, False, False, True]] * 2


def test_ranks_that_are_told_only_their_pmi_id_share_a_case():
    launcher = *mpiexec(2), "-pmi-port"
    names = subprocess.check_output([*launcher, "env"], text=True)
    assert "PMI_ID=1" in names
    assert "PMI_SIZE" not in names
    [row] = json_lines(polyhpc(*SIMULATE, "--cell-nm=6,8,10", launcher=launcher))
    assert row["lambda_eff"] == pytest.approx(919.7e-6, rel=5e-4)


def test_ranks_with_the_variables_of_pals_share_a_case():
    rename = 'export PALS_RANKID=$PMI_ID; exec "$@"'
    program = "from mpi4py import MPI; import os; del os.environ['PMI_ID'];"
    program += "from polyhpc.solver.backends.launcher import world; print(world().size)"
    words = *mpiexec(2), "-pmi-port", "sh", "-c", rename, "sh", sys.executable, "-c", program
    assert subprocess.check_output(words, text=True, cwd=ROOT).count("2") == 2


@pytest.mark.parametrize(
    "variables",
    [{"PALS_RANKID": "1"}, {"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "2"}, {"PMI_ID": "3"}],
)
def test_ranks_that_mpi_does_not_join_are_refused(variables):
    done = polyhpc(*SIMULATE, launcher=LOOPBACK, env=os.environ | variables, status=2)
    assert "separate worlds" in done.stderr


@pytest.mark.parametrize("name", ["simulate", "datasheet", "stiffness"])
@pytest.mark.parametrize("variable", ["RANK", "NEWRUN_TASK_RANK", "NEW_RANKID", "ALPS_APP_PE"])
def test_the_later_ranks_of_an_unknown_launcher_do_nothing(name, variable, monkeypatch):
    monkeypatch.setenv(variable, "1")
    done = command(name, FAULTS / "crystal.npz", status=2)
    assert f"{variable}=1" in done.stderr
    assert not done.stdout


def test_the_first_rank_of_an_unknown_launcher_works_alone(monkeypatch):
    for name, value in {"NEWRUN_TASK_RANK": "0", "FRANK": "1", "MY_RANK": "major"}.items():
        monkeypatch.setenv(name, value)
    assert json_lines(command(*SIMULATE, "--cell-nm=6,8,10"))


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


def test_the_ranks_outlast_a_refusal_and_end_quietly_when_the_first_gives_up():
    done = run_on_ranks(2, fail_between_solves)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n", "")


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
