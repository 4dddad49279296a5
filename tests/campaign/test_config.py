"""Campaign files, and the job scripts that they become."""

import json
import subprocess
from pathlib import Path

import pytest

from polyhpc.campaign.cluster import ClusterSettings, JobShape, walltime_s
from polyhpc.campaign.config import Campaign
from polyhpc.campaign.plan import plan, slurm_share
from polyhpc.campaign.queues import BatchQueue
from polyhpc.errors import InputError
from tests.campaign.campaigns import AWKWARD, write_campaign
from tests.support import ROOT, command


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.stem)
def test_the_example_files_are_valid(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    todo = plan(Campaign.from_yaml(path))
    assert len(todo.missing) == todo.campaign.structures.generate.count
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"feilds_kA_m": [1]}, "did you mean 'fields_kA_m'"),
        ({"count": -3}, "structures.generate.count"),
        ({"count": 10**9}, "structures.generate.count"),
        ({"structures": {}}, "either generate or files"),
        ({"structures": {"files": "nowhere/*.npz"}}, "no file matches nowhere/*.npz"),
        ({"fields_kA_m": [800000]}, "fields are in kA/m"),
        ({"fields_kA_m": []}, "at least one"),
        ({"store": ""}, "give a folder"),
        ({"solver": {"ranks": 9}}, "x-plane"),
        ({"cluster": {"queue": "long"}}, "'queue' is for a batch system"),
        ({"cluster": {"kind": "sge", "account": "a"}}, "'account' is for pbs and slurm"),
        ({"cluster": {"kind": "slurm", "security": False}}, "unknown key 'security'"),
        ({"cluster": {"kind": "slurm", "memory": 16}}, "such as 16GiB"),
        ({"cluster": {"kind": "slurm", "walltime": "2h"}}, "such as '12:00:00'"),
        ({"cluster": {"kind": "slurm", "queue": "a\nrm -r x"}}, "one line"),
        ({"cluster": {"kind": "slurm", "python": "apptainer exec a python"}}, "as a list"),
        ({"cluster": {"kind": "slurm", "cores": 2}, "solver": {"ranks": 4}}, "raise cores"),
        ({"cluster": {"kind": "lsf"}}, "needs bsub"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(keys, cause, tmp_path):
    done = command("launch-campaign", write_campaign(tmp_path, **keys), status=2)
    [message] = done.stderr.splitlines()
    assert cause in message
    assert not (tmp_path / "store").exists()


def test_a_comma_in_the_fields_is_a_question_only_where_it_may_be_in_a_number(tmp_path):
    path, head = tmp_path / "campaign.yaml", "store: s\nstructures: {generate: {count: 5}}\n"
    path.write_text(head + "fields_kA_m: [1000,50]")
    assert Campaign.from_yaml(path).fields_kA_m == (1000, 50)
    for line, cause in (
        ("fields_kA_m: [1,000]", "fields_kA_m: is '1,000' one number or two?"),
        ("solver:\n  cell_nm: 2,5", "cell_nm: is '2,5' one number or two?"),
        ("solver: {cell_nm: 2,5}", "write decimals with a point"),
    ):
        path.write_text(head + line)
        assert cause in command("launch-campaign", path, "--dry-run", status=2).stderr


def test_a_file_as_people_type_it_is_the_same_campaign(tmp_path):
    (tmp_path / "clean.yaml").write_text(
        "store: s\nstructures: {generate: {count: 5}}\nfields_kA_m: [1000, 800]\n"
        "cluster: {kind: slurm, workers: 4, walltime: '12:00:00', job_name: '7'}\n"
    )
    (tmp_path / "typed.yaml").write_text(
        "Store: s\n\nStructures: {Generate: {Count: 5}}\nfields_ka_m: 1e3, 8e2\n"
        "cluster:\n  kind: SLURM\n  n_workers: 4\n  walltime: 12:00:00\n  job-name: 7\n",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    assert Campaign.from_yaml(tmp_path / "typed.yaml") == Campaign.from_yaml(
        tmp_path / "clean.yaml"
    )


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
    assert ClusterSettings(kind="pbs", cores=16, jobs=2).job_shape(gpu=True) == JobShape(16, 1, 2)


def _script(gpu=False, **keys):
    cluster = ClusterSettings(**keys)
    queue = BatchQueue(cluster, cluster.job_shape(gpu=gpu), gpu, Path("store"))
    return queue.job("job-1", "tls://127.0.0.1:1", Path(AWKWARD)).job_script()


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


def test_a_dry_run_measures_the_cost_and_writes_nothing(tmp_path):
    cluster = {"kind": "pbs", "cores": 4, "walltime": "01:00:00"}
    config = write_campaign(tmp_path, count=1000, cluster=cluster)
    shown = json.loads(command("launch-campaign", config, "--dry-run", "--json").stdout)
    assert shown["missing"][::999] == ["seed1-000000", "seed1-000999"]
    assert "#PBS -l walltime=01:00:00" in shown["job_script"]
    assert shown["cases_timed"] == 5
    assert shown["core_hours"] == pytest.approx(1000 * shown["seconds_per_case"] / 3600)
    assert shown["core_hours"] > 0
    assert not (tmp_path / "store").exists()


def _as_task(monkeypatch, tasks, task, **array):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", str(tasks))
    monkeypatch.setenv("SLURM_PROCID", str(task))
    for name, value in array.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))


def test_the_shares_of_an_array_cover_each_case_once(monkeypatch):
    cases = []
    for index, tasks in ((4, 1), (6, 3), (8, 2)):
        for task in range(tasks):
            _as_task(monkeypatch, tasks, task, ID=index, MIN=4, MAX=8, STEP=2, COUNT=3)
            cases += range(100)[slurm_share()]
    assert sorted(cases) == list(range(100))

    _as_task(monkeypatch, 1, 0, ID=1, MIN=1, MAX=7, STEP=1, COUNT=3)
    with pytest.raises(InputError, match="gaps"):
        slurm_share()
