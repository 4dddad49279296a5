"""What `simulate` says when it cannot give a label."""

import numpy as np
import pytest

from polyhpc.core.material import BUILT_IN
from tests.solver.cases import REFERENCE
from tests.support import command, json_lines, limited, polyhpc

STRUCTURE = REFERENCE / "random_16.npz"


def test_an_unconverged_field_is_marked_and_gives_status_1():
    done = command("simulate", STRUCTURE, "--cell-nm=8", "--max-evaluations=3", "--json", status=1)
    rows = json_lines(done)
    assert [(row["converged"], row["evaluations"]) for row in rows] == [(False, 3)] * 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "give --cell-nm"),
        (["--cell-nm=-2"], "cell_nm"),
        (["--cell-nm=2,5"], "comma"),
        (["--cell-nm=2e-9"], "cell_nm"),
        (["--cell-nm=8", "--fields=8e5"], "kA/m"),
        (["--cell-nm=8", "--fields=nan"], "kA/m"),
        (["--cell-nm=8", "--fields=800;600"], "not a list of numbers"),
        (["--cell-nm=8", "--fields=800,800"], "twice"),
        (["--cell-nm=8", "--stiffness=soft"], "stiffness"),
        (["--cell-nm=8", "--stress-mpa=-10"], "set boundary to free"),
        (["--cell-nm=8", "--field-direction=0,0,0"], "direction"),
        (["--cell-nm=8", "--torque-tolerance=1e-20"], "rounding"),
        (["--cell-nm=8", "--field-step=0.1", "--method=llg"], "needs --method relax"),
        (["--cell-nm=8", "--material=unobtainium"], "terfenol-d"),
    ],
)
def test_bad_flags_get_one_message(flags, cause):
    done = command("simulate", STRUCTURE, *flags, status=2)
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not done.stdout


def test_a_material_file_is_used_and_a_wrong_unit_is_caught(tmp_path):
    path, text = tmp_path / "mine.yaml", BUILT_IN["terfenol-d"].read_text()
    arguments = ("simulate", STRUCTURE, "--cell-nm=8", "--fields=900", "--json", "--material", path)
    path.write_text(text.replace("90.0e-6", "0").replace("1640.0e-6", "0"))
    assert json_lines(command(*arguments))[0]["lambda_eff"] == 0
    path.write_text(text.replace("1640.0e-6", "1640"))
    assert "lambda111" in command(*arguments, status=2).stderr


def test_a_solve_that_cannot_fit_says_so_first_and_names_the_ranks(tmp_path):
    path = tmp_path / "large.npz"
    np.savez_compressed(path, grain_ids=np.zeros((300,) * 3, np.int8), euler=np.ones((1, 3)))
    done = polyhpc("simulate", path, "--cell-nm=2", status=2, launcher=limited(f"-v {3 * 2**20}"))
    assert "MPI ranks" in done.stderr
