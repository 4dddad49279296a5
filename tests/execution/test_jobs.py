"""A cluster's settings, the job scripts that they become, and batch systems' answers."""

import os
import socket
import subprocess
from functools import partial
from pathlib import Path

import pytest

from polyhpc.execution.cluster import ClusterSettings, JobShape, walltime_s
from polyhpc.execution.jobs import job_script
from polyhpc.execution.pool import Done
from polyhpc.execution.scaling import Listed
from polyhpc.execution.work import Work, one_by_one
from tests.campaign.campaigns import AWKWARD, write_campaign
from tests.execution import batch_system
from tests.execution.pools import run
from tests.support import command

BIG = {"generate": {"count": 1, "grid": 64}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cluster": {"queue": "long"}}, "'queue' is for a batch system"),
        ({"cluster": {"kind": "sge", "account": "a"}}, "'account' is for pbs and slurm"),
        ({"cluster": {"kind": "slurm", "security": False}}, "unknown key 'security'"),
        ({"cluster": {"kind": "slurm", "memory": 16}}, "such as 16GiB"),
        ({"cluster": {"kind": "slurm", "walltime": "2h"}}, "such as '12:00:00'"),
        ({"cluster": {"kind": "slurm", "queue": "a\nrm -r x"}}, "one line"),
        ({"cluster": {"kind": "slurm", "python": "apptainer exec a python"}}, "as a list"),
        ({"cluster": {"kind": "slurm", "cores": 2}, "solver": {"ranks": 4}}, "raise cores"),
        ({"cluster": {"kind": "lsf"}}, "needs bsub"),
        (
            {"cluster": {"kind": "slurm", "memory": "1MB"}, "structures": BIG},
            "raise cluster.memory",
        ),
        ({"cluster": {"kind": "existing"}}, "either address or scheduler_file"),
        ({"cluster": {"address": "tls://127.0.0.1:1"}}, "'address' is for existing, not local"),
        ({"cluster": {"kind": "existing", "jobs": 2}}, "'jobs' is for a batch system"),
    ],
)
def test_a_bad_cluster_is_one_message_and_writes_nothing(keys, cause, tmp_path):
    done = command("launch-campaign", write_campaign(tmp_path, **keys), status=2)
    [message] = done.stderr.splitlines()
    assert cause in message
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("kind", "text", "seconds"),
    [
        ("slurm", "30", 1800),
        ("slurm", "1:30", 90),
        ("slurm", "01:30:00", 5400),
        ("slurm", "2-3", 183_600),
        ("slurm", "2-3:10", 184_200),
        ("slurm", "2-03:10:05", 184_205),
        ("pbs", "3600", 3600),
        ("pbs", "1:30", 90),
        ("lsf", "30", 1800),
        ("lsf", "1:30", 5400),
        ("sge", "01:30:00", 5400),
    ],
)
def test_wall_times_mean_what_the_batch_system_takes_them_to(kind, text, seconds):
    assert walltime_s(text, kind) == seconds


def test_a_job_has_a_worker_for_each_set_of_ranks():
    assert ClusterSettings(kind="pbs", cores=16, workers=10).job_shape(ranks=4) == JobShape(
        16, 4, 3
    )
    assert ClusterSettings(kind="pbs", cores=16, jobs=2).job_shape(gpu=True) == JobShape(
        16, 1, 2, gpu=True
    )


def _script(gpu=False, **keys):
    cluster = ClusterSettings(**keys)
    return job_script(cluster, cluster.job_shape(gpu=gpu), Path(AWKWARD))


@pytest.mark.parametrize(
    ("kind", "header"),
    [("slurm", "#SBATCH -p q"), ("pbs", "#PBS -q q"), ("lsf", "#BSUB -q q"), ("sge", "#$ -q q")],
)
def test_paths_stay_text_in_job_scripts(kind, header, tmp_path, monkeypatch):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    monkeypatch.chdir(folder)
    python = folder / "python"
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$PWD" "$OMP_NUM_THREADS" "$@"\n')
    python.chmod(0o755)
    script = _script(kind=kind, queue="q", cores=2, python=str(python))

    done = subprocess.run(["bash"], input=script, capture_output=True, text=True, cwd=tmp_path)

    assert header in script.splitlines()
    words = done.stdout.splitlines()
    assert words[:2] == [str(folder), "1"]
    assert words[-4:] == ["--workers", "2", "--keys", AWKWARD]
    assert not list(tmp_path.rglob("ran"))


def test_a_slurm_job_asks_for_a_gpu_for_each_worker_unless_told_otherwise():
    assert "#SBATCH --gres=gpu:2\n" in _script(gpu=True, kind="slurm", processes=2)
    assert "gres" not in _script(gpu=True, kind="slurm", job_extra_directives=["--gpus=a100:1"])


def test_a_slurm_job_asks_for_memory_in_one_way_only():
    assert "#SBATCH --mem=4G\n" in _script(kind="slurm", cores=2)
    script = _script(kind="slurm", job_extra_directives="--mem-per-cpu=3G")
    assert [line for line in script.splitlines() if "SBATCH --mem" in line] == [
        "#SBATCH --mem-per-cpu=3G"
    ]


def test_an_sge_job_asks_for_its_cores_and_memory_unless_told_how():
    lines = _script(kind="sge", cores=4, memory="6GiB").splitlines()
    assert {"#$ -pe smp 4", "#$ -l mem_free=1536M"} <= set(lines)  # SGE's memory is for each slot.
    own = _script(kind="sge", cores=4, resource_spec="h_vmem=2G", job_extra_directives="-pe omp 4")
    assert {"#$ -pe omp 4", "#$ -l h_vmem=2G"} <= set(own.splitlines())
    assert "smp" not in own
    assert "mem_free" not in own


@pytest.mark.parametrize("kind", batch_system.COMMANDS)
def test_ended_and_refused_jobs_are_replaced_queued_ones_kept_and_all_cancelled_by_id(
    kind, tmp_path, monkeypatch, capsys
):
    """The stand-in prints a banner, hides jobs as squeue does, and fails as an empty bjobs does."""
    batch_system.install(kind, tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("polyhpc.execution.scaling.LONGEST_PAUSE_S", 0.1)
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    with socket.socket() as deaf:  # The first of the driver's addresses does not answer.
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
            deaf.bind(("127.0.0.2", port))
        addresses = f"tls://127.0.0.2:{port},tls://127.0.0.1:{port}"
        listening = {"host": "127.0.0.1", "port": port, "contact_address": addresses}
        cluster = ClusterSettings(kind=kind, jobs=1, cores=2, scheduler_options=listening)
        outcomes = run(Work(partial(one_by_one, abs)), [-1, -2], cluster, tmp_path)

    assert set(outcomes) == {Done(-1, 1), Done(-2, 2)}
    assert {script.stem for script in tmp_path.glob("*.script")} == {"101", "102"}
    assert "a job was refused: Job violates accounting/QOS policy" in capsys.readouterr().err
    where = "--clusters=other " if kind == "slurm" else ""
    assert (tmp_path / "cancelled").read_text() == f"{where}101\n{where}102\n"
    assert not list(tmp_path.glob(".keys-*"))


def test_only_a_job_s_own_request_makes_its_wait_hopeless():
    for reason in ("QOSMaxWallDurationPerJobLimit", "AssocMaxMemPerNode", "QOSMinGRES"):
        assert Listed("short", reason).never_starts
    for reason in ("Priority", "QOSMaxJobsPerUserLimit", "AssocGrpCpuLimit", "PartitionDown", ""):
        assert not Listed("short", reason).never_starts
    assert not Listed("short,long", "PartitionTimeLimit").never_starts
