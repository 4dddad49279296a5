"""Training and explaining on several ranks, with the real launchers."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from polyhpc.learn import runs
from polyhpc.learn.explain.attributions import read_attributions
from polyhpc.learn.explain.integrated_gradients import explain
from polyhpc.learn.process_group import tensor_backend
from polyhpc.learn.settings import ExplainSettings, TrainSettings
from polyhpc.learn.training.plan import common_points
from polyhpc.learn.training.train import train
from tests.slurm import slurm  # noqa: F401
from tests.support import LOOPBACK, ROOT, command, json_lines, polyhpc

# Batches of 5 and a last of 1: two ranks get unequal shares, and at the last step one gets nothing.
UNEVEN = "epochs: 4\nbatch_size: 5\ntrain_structures: 21\ndevice: cpu\n"
TORCHRUN = [
    *LOOPBACK,
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]


@pytest.fixture(scope="module")
def single(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("single")
    (folder / "train.yaml").write_text(UNEVEN)
    train(store, folder, TrainSettings.from_yaml(folder / "train.yaml"))
    return folder


def assert_matches(run, single):
    assert runs.read_metrics(run)["ranks"] == 2
    weights, expected = (load_file(folder / runs.WEIGHTS) for folder in (run, single))
    for name in expected:
        np.testing.assert_allclose(weights[name], expected[name], atol=1e-4, err_msg=name)
    history, expected = (runs.read_history(r).drop(columns="seconds") for r in (run, single))
    np.testing.assert_allclose(history, expected, rtol=1e-4)
    widths, expected = (runs.read_predictions(r)["uncertainty"] for r in (run, single))
    np.testing.assert_allclose(widths, expected, rtol=1e-2, equal_nan=False)


def test_two_ranks_under_torchrun_learn_an_energy_as_one_does(bulk_store, tmp_path):
    # At the default rate, so few steps magnify the ranks' different rounding.
    keys = "intervals: false\nmembers: 2\nlearning_rate: 3e-3\n"
    (config := tmp_path / "train.yaml").write_text(UNEVEN + keys)
    flags = ["-o", tmp_path / "two", "--config", config, "--json"]
    done = polyhpc("train", bulk_store, *flags, launcher=TORCHRUN)
    [metrics] = json_lines(done)
    assert metrics.pop("slopes") and metrics["ranks"] == 2
    assert metrics == runs.read_metrics(tmp_path / "two")
    assert done.stderr.count("epoch 4/4") == 1
    train(bulk_store, tmp_path / "one", TrainSettings.from_yaml(config))
    one, two = (runs.read_predictions(tmp_path / run)["stroke_predicted"] for run in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=2e-6)


@pytest.mark.slurm
def test_the_job_scripts_train_and_explain_on_two_nodes(slurm, store, single, tmp_path):  # noqa: F811
    run, log = tmp_path / "a run's $folder", tmp_path / "log"
    nodes = "--nodes=2", "--ntasks-per-node=1"
    job = slurm.submit(
        *nodes, "jobs/train.sh", store, run, "--config", single / "train.yaml", log=log
    )
    assert slurm.wait(job) == 0, log.read_text()
    assert_matches(run, single)

    job = slurm.submit("jobs/explain.sh", run, store, run / "shared.h5", "--limit", 5, log=log)
    assert slurm.wait(job) == 0, log.read_text()
    explain(run, store, run / "alone.h5", ExplainSettings(limit=5))
    shared, alone = (read_attributions(run / name).structures for name in ("shared.h5", "alone.h5"))
    assert [one.name for one in shared] == [one.name for one in alone]
    for one, expected in zip(shared, alone, strict=True):
        np.testing.assert_allclose(one.attribution, expected.attribution, atol=1e-9)
    assert not list(tmp_path.rglob(".ranks-*"))


@pytest.mark.slurm
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_tasks_of_srun_meet_where_files_cannot_be_locked(slurm, tmp_path):  # noqa: F811
    # As on Lustre without its `flock` option.
    source = "#include <errno.h>\nint flock(int file, int how) { errno = ENOSYS; return -1; }"
    library = tmp_path / "no_flock.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=source, text=True, check=True
    )
    program = (
        "import pathlib, sys; from polyhpc.learn.process_group import launched_ranks\n"
        "with launched_ranks('cpu', pathlib.Path(sys.argv[1])) as group:"
        " print(group.all_values(group.rank))"
    )
    task = "env", f"LD_PRELOAD={library}", sys.executable, "-c", program, tmp_path / "new/run"
    assert slurm.run("srun", "-K", "-N2", *task, cwd=ROOT).splitlines() == ["[0, 1]"] * 2
    assert not any((tmp_path / "new").iterdir())


@pytest.mark.parametrize(
    "variables",
    [
        {"PMI_SIZE": "2", "PMI_RANK": "0"},
        {"PMI_SIZE": "4", "PMI_RANK": "0", "SLURM_STEP_NUM_TASKS": "2"},
        {"PMI_ID": "1"},
        {"PALS_RANKID": "1"},
        {"NEWRUN_TASK_RANK": "1"},
    ],
)
def test_ranks_that_cannot_join_neither_train_nor_explain(variables, tmp_path, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for words in (["train"], ["explain", "terfenol-d"]):
        done = command(*words, tmp_path / "store", "-o", tmp_path / "output", status=2)
        assert "use torchrun or srun" in done.stderr
    assert not any(tmp_path.iterdir())


def test_nccl_is_used_only_where_each_rank_has_a_gpu_of_its_own():
    assert tensor_backend(["a"]) == tensor_backend(["a", "b"]) == "nccl"
    for gpus in (["a", "a"], ["a", "b", "a"], ["a", None], [None]):
        assert tensor_backend(gpus) == "gloo"


def test_ranks_keep_to_the_labels_that_all_of_them_saw():
    early = {"a": [[1000.0, 1e-3]], "b": [[1000.0, 2e-3]]}
    late = {"a": [[1000.0, 1e-3], [800.0, 9e-4]], "b": [[1000.0, 2e-3]], "c": [[1000.0, 3e-3]]}
    assert common_points([late, early]) == common_points([early, late]) == early
