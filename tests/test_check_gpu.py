"""`check-gpu`, on torch's CPU device."""

import os
from dataclasses import replace

import pytest

from polyhpc.solver.solve import solve
from polyhpc.workflows.check import references
from polyhpc.workflows.check.steps import STEPS
from tests.support import LOOPBACK, command, json_lines, polyhpc

ON_THE_CPU = "check-gpu", "--device=cpu", "--no-compile"


def test_every_step_passes_and_leaves_nothing(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = polyhpc(*ON_THE_CPU, "--json", launcher=LOOPBACK, env=env, cwd=tmp_path)
    rows = {row["step"]: row for row in json_lines(done)}
    assert list(rows) == list(STEPS) and all(row["passed"] for row in rows.values())
    assert 0 < rows["relax"]["error"] < 0.005 and 0 < rows["domains"]["error"] < 0.003
    assert 0 < rows["card"]["error"] < 0.003 and rows["bulk-model"]["error"] < 1e-6
    assert rows["relax-speed"]["ms_per_label"] > 0 and rows["domains-speed"]["ms_per_label"] > 0
    assert not list(tmp_path.glob("polyhpc-check-*"))


def test_a_missing_library_fails_only_the_steps_that_need_it(tmp_path):
    missing = ["dask", "distributed", "numba", "pyfftw", "mpi4py", "petsc4py"]
    for name in missing:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = polyhpc(*ON_THE_CPU, "--only=explain", "--only=campaign", status=1, env=env)
    _, _, campaign, explain = done.stdout.splitlines()
    assert campaign.split()[:2] == ["campaign", "FAILED"] and "is not installed" in campaign
    assert explain.split()[:2] == ["explain", "passed"]
    assert "these steps failed: campaign;" in done.stderr


def test_without_a_gpu_it_stops_before_any_step(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = polyhpc("check-gpu", status=2)
    assert "device cuda: this torch" in done.stderr and "checking" not in done.stderr
    assert not done.stdout


def test_an_unknown_step_is_refused():
    assert "choose among campaign, relax" in command("check-gpu", "--only=llg", status=2).stderr


@pytest.mark.parametrize(
    ("folder", "case_of", "error_of"),
    [
        (references.RELAX, references.relax_case, references.relax_error),
        (references.DOMAINS, references.domains_case, references.domains_error),
    ],
    ids=["relax", "domains"],
)
def test_a_wrong_or_lost_label_shows_in_the_error(folder, case_of, error_of):
    entry = references.entries(folder)[0]
    *others, last = solve(case_of(entry))

    def error_with(factor):
        changed = replace(last, values={**last.values, "lambda_eff": factor * last.lambda_eff})
        return error_of(entry, [*others, changed])

    assert error_with(1) < 0.003 and error_with(1.02) > 0.015
    assert not error_with(float("nan")) <= 1
