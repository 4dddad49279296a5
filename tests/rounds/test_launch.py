"""Learning campaigns on real Dask workers and a real Slurm, with kills."""
# ruff: noqa: F811

import os
import subprocess
import sys

import pytest

from polyhpc.learn import runs
from polyhpc.store.reader import open_store
from polyhpc.workflows.rounds.files import RoundFiles
from tests.rounds.learning import TRAINING, drive, record_of, write_learning
from tests.slurm import slurm, wait_until  # noqa: F401
from tests.support import LOOPBACK, POLYHPC, command, json_lines, polyhpc

QUICK = {"until_error": 0.5, "training": TRAINING | {"intervals": False}}


def test_a_worker_trains_and_the_same_command_goes_on_after_a_kill(tmp_path):
    config, run = write_learning(tmp_path, 1000, QUICK | {"round": 50}), tmp_path / "model"
    words = [*LOOPBACK, *POLYHPC, "launch-campaign", config]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as driver:
        wait_until(lambda: RoundFiles(run, 1).request.exists() or driver.poll() is not None)
        driver.kill()
    stored = open_store(tmp_path / "store").done
    done = polyhpc("launch-campaign", config, "--json", launcher=LOOPBACK)
    [summary] = json_lines(done)
    rounds = summary["learning"]["rounds"]
    assert summary["learning"]["outcome"] == "reached" and rounds[0]["structures"] == 50
    assert done.stderr.count("After round") == len(rounds) and rounds[-1]["core_s_per_case"] > 0
    assert stored < open_store(tmp_path / "store").done
    assert len(stored) + summary["solved"] == 1000 - summary["missing"] <= 250
    assert runs.read_metrics(run)["learning"] == summary["learning"]


@pytest.mark.slurm
def test_a_slurm_job_trains_with_ddp_while_others_solve_and_outlives_a_killed_step(slurm, tmp_path):
    cluster = {"kind": "slurm", "jobs": 1, "job_extra_directives": ["-w node1"]}
    config = write_learning(tmp_path, 100, QUICK | {"round": 50}, cluster=cluster)
    run, log = tmp_path / "model", tmp_path / "log"
    drive(write_learning(tmp_path, 50, QUICK | {"round": 50}, name="first.yaml"), rounds=1)
    environment = os.environ | {"POLYHPC_ENV": sys.prefix}
    job = slurm.submit("jobs/learn.sh", config, log=log, env=environment)

    def first_step():
        return f"{job}.0" in slurm.run("squeue", "--steps", "--noheader", "--format=%i").split()

    wait_until(lambda: first_step() or not slurm.jobs(f"--jobs={job}"))
    slurm.run("scancel", "--signal=KILL", f"{job}.0")
    assert slurm.wait(job) == 0, log.read_text()
    record = record_of(run)
    assert record.outcome == "reached" and [one.structures for one in record.rounds] == [50, 100]
    assert runs.read_metrics(run)["ranks"] == 2
    wait_until(lambda: not slurm.jobs())


def test_flags_that_cannot_serve_a_learning_campaign_are_refused(tmp_path, monkeypatch):
    config = write_learning(tmp_path, 40)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    refusal = command("launch-campaign", config, "--train-with-srun", status=2)
    assert "submit jobs/learn.sh" in refusal.stderr
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setenv("SLURM_PROCID", "0")
    refusal = command("launch-campaign", config, "--in-allocation", status=2)
    assert "needs one driver" in refusal.stderr
