import json
import os
import pickle
import shutil
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from polyhpc.core.case import Case
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.data.samples import read_samples
from polyhpc.learn.evaluation.scores import scores
from polyhpc.learn.prediction.predict import predict
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.learn.training.train import train
from polyhpc.solver.solve import solve
from polyhpc.store.importers.measured import import_measurements
from polyhpc.store.reader import open_store
from polyhpc.structure.formats.npz import write_npz
from tests.learn.cases import (
    FIELDS,
    STRUCTURES,
    case,
    settings,
    solved,
    structure,
    with_labels,
    write_store,
)
from tests.slurm import wait_until
from tests.support import POLYHPC


def same_weights(first, second):
    one, other = (load_file(run / runs.WEIGHTS) for run in (first, second))
    return all(torch.equal(one[name], other[name]) for name in one)


def test_the_default_model_beats_the_baselines_on_new_structures(run):
    metrics, table = runs.read_metrics(run), runs.read_predictions(run)
    assert metrics["split"] == "structure"
    assert table.groupby("structure")["part"].nunique().max() == 1
    for name in ("median", "saturation", "texture_regression"):
        assert metrics["test_mare"] < metrics["baselines"][name]["test_mare"]
    trained = table[table["part"] == "train"]
    uncorrected = scores(trained["mean_field"], trained["lambda_eff"], "train")
    assert runs.read_history(run)["train_mare"].iloc[-1] < uncorrected["train_mare"] / 2


def test_the_metrics_are_those_of_the_saved_model_at_its_best_epoch(run):
    metrics, table = runs.read_metrics(run), runs.read_predictions(run)
    tested = table[table["part"] == "test"]
    made = {structure(index).name: structure(index) for index in range(STRUCTURES)}
    again = predict(run, [made[name] for name in tested["structure"].unique()], FIELDS)
    error = np.abs(again["lambda_eff"] - tested["lambda_eff"].to_numpy())
    assert metrics["test_mare"] == pytest.approx(
        error.sum() / tested["lambda_eff"].abs().sum(), 1e-3
    )
    assert metrics["test_mae"] == pytest.approx(error.mean(), 1e-3)
    best = runs.read_history(run)["validation_mare"].min()
    assert metrics["validation_mare"] == pytest.approx(best, 1e-3)


def test_the_simple_baselines_are_what_they_are_called(run, store):
    table = runs.read_predictions(run)
    at_600 = table[table["field_kA_m"] == 600]
    assert set(at_600["median"]) == {at_600[at_600["part"] == "train"]["lambda_eff"].median()}
    made = structure(3)
    [saturated] = solve(Case.of(made, fields_kA_m=[50_000]))
    formula = table[table["structure"] == made.name]["saturation"]
    assert formula.to_numpy() == pytest.approx(saturated.lambda_eff, rel=0.015)


def test_the_test_part_s_labels_change_nothing_but_its_scores(store, tmp_path):
    train(store, tmp_path / "a", settings())
    table = runs.read_predictions(tmp_path / "a")
    tested = set(table[table["part"] == "test"]["structure"])
    cases = [case(index) for index in range(STRUCTURES)]
    spoiled = [with_labels(c, lambda_eff=0.01) if c.structure.name in tested else c for c in cases]
    train(write_store(tmp_path / "store", spoiled), tmp_path / "b", settings())
    assert same_weights(tmp_path / "a", tmp_path / "b")
    other = runs.read_predictions(tmp_path / "b")
    assert table["uncertainty"].notna().all()
    assert other.drop(columns="lambda_eff").equals(table.drop(columns="lambda_eff"))


def test_labels_that_did_not_converge_are_never_read(tmp_path):
    cases = [
        with_labels(case(0), converged=[True, False, True]),
        with_labels(case(1), converged=False),
    ]
    [only] = read_samples(open_store(write_store(tmp_path, cases)))
    assert only.fields_kA_m.tolist() == [1000, 300]
    assert only.volume_fraction @ only.grain_labels == pytest.approx(only.labels[:, 0], rel=1e-4)


def test_a_hysteresis_loop_is_refused(tmp_path):
    cases = [solved(structure(0), [900, 600, 900], field_order="given")]
    with pytest.raises(InputError, match="reach 900 kA/m by different ways"):
        train(write_store(tmp_path / "store", cases), tmp_path / "run", settings())
    assert not (tmp_path / "run").exists()


def test_a_killed_run_resumes_exactly_though_the_store_has_grown(tmp_path):
    store, killed = write_store(tmp_path / "store", range(12)), tmp_path / "killed"
    config = tmp_path / "train.yaml"
    config.write_text("epochs: 60\nbatch_size: 4\ncheckpoint_seconds: 0\ndevice: cpu\n")
    wanted = TrainSettings.from_yaml(config)
    train(store, tmp_path / "whole", wanted)

    # With this, the command would stop if torch's warning on PyTorch Geometric reached users.
    env = os.environ | {"PYTHONWARNINGS": "error:`torch.jit.script`"}
    words = [*POLYHPC, "train", store, "-o", killed, "--config", config]
    with subprocess.Popen(words, env=env) as process:
        wait_until((killed / runs.CHECKPOINT).exists, every_s=0.01)
        process.kill()
    assert 0 < len(TrainingCheckpoint.read(killed / runs.CHECKPOINT).history) < 60
    with pytest.raises(InputError, match="has not finished"):
        runs.find_run(killed)
    with pytest.raises(InputError, match="epochs = 60, not 2"):
        train(store, killed, settings(batch_size=4))
    with pytest.raises(InputError, match="labels that this store lacks"):
        train(write_store(tmp_path / "other", range(8)), killed, wanted)

    train(write_store(store, range(12, 20)), killed, wanted)
    assert same_weights(killed, tmp_path / "whole")
    resumed, whole = (runs.read_history(run) for run in (killed, tmp_path / "whole"))
    assert resumed.drop(columns="seconds").equals(whole.drop(columns="seconds"))


def test_a_run_that_is_stopped_while_it_calibrates_resumes_exactly(store, tmp_path, monkeypatch):
    wanted, stopped = settings(epochs=4, checkpoint_seconds=0), tmp_path / "stopped"
    train(store, tmp_path / "whole", wanted)
    write = TrainingCheckpoint.write

    def write_and_stop(state, path):
        write(state, path)
        if len(state.history) == 10:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(TrainingCheckpoint, "write", write_and_stop)
        train(store, stopped, wanted)
    fits = TrainingCheckpoint.read(stopped / runs.CHECKPOINT).fits
    assert [len(fit.history) for fit in fits] == [4, 4, 2, 0]
    train(store, stopped, wanted)
    assert same_weights(stopped, tmp_path / "whole")
    assert runs.read_predictions(stopped).equals(runs.read_predictions(tmp_path / "whole"))


def test_a_finished_run_is_kept_unless_told_to_restart(tmp_path):
    store, run = write_store(tmp_path / "store", range(5)), tmp_path / "run"
    first = train(store, run, settings())
    assert train(store, run, settings()) == first
    with pytest.raises(InputError, match=r"seed = 0, not 1.*--restart"):
        train(store, run, settings(seed=1))
    with pytest.raises(InputError, match="other labels"):
        train(write_store(store, [5]), run, settings())
    (run / "notes.txt").write_text("mine")
    assert sum(train(store, run, settings(), restart=True)["structures"].values()) == 6
    assert (run / "notes.txt").read_text() == "mine"


def test_fine_tuning_on_a_few_measurements_learns_their_factor_and_offset(run, tmp_path):
    rows = ["structure,field_kA_m,lambda_eff"]
    for index in range(8):
        write_npz(tmp_path / f"{index}.npz", structure(index))
        for field, label in zip(FIELDS, case(index).labels["lambda_eff"], strict=True):
            rows.append(f"{index}.npz,{field},{0.8 * label + 200e-6}")
    (tmp_path / "measured.csv").write_text("\n".join(rows))
    import_measurements(tmp_path / "measured.csv", tmp_path / "store")

    train(tmp_path / "store", tmp_path / "tuned", TrainSettings.parse({"start_from": str(run)}))
    new = [structure(index) for index in range(8, 20)]
    before, after = (predict(r, new, FIELDS)["lambda_eff"] for r in (run, tmp_path / "tuned"))
    np.testing.assert_allclose(after, 0.8 * before + 200e-6, atol=30e-6)
    assert Predictor.load(tmp_path / "tuned").physics["source"] == "measured"
    assert runs.read_metrics(tmp_path / "tuned")["physics"]["source"] == "measured"


def test_a_run_starts_from_its_parent_s_weights_and_architecture(store, paper_run, tmp_path):
    still = settings(start_from=str(paper_run), learning_rate=1e-30, epochs=1)
    assert (still.model, still.max_grains, still.batch_size) == ("paper", 20, 32)
    train(store, tmp_path / "run", still)
    child, parent = (load_file(run / runs.WEIGHTS) for run in (tmp_path / "run", paper_run))
    assert torch.equal(child["dense.0.weight"], parent["dense.0.weight"])
    with pytest.raises(InputError, match=r"max_grains: .* has 20"):
        train(store, tmp_path / "other", settings(start_from=str(paper_run), max_grains=30))
    with pytest.raises(InputError, match="is the run to start from"):
        train(store, paper_run, still, restart=True)


@pytest.mark.parametrize("keys", [{}, {"model": "paper", "max_grains": 4700}])
def test_graphs_of_4700_grains_train(keys, large_store, tmp_path):
    train(large_store, tmp_path, settings(epochs=3, **keys))
    assert set(runs.read_predictions(tmp_path)["grains"]) == {4700}
    loss = runs.read_history(tmp_path)["train_loss"]
    assert np.isfinite(loss).all()
    assert loss.nunique() == 3


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    made = [structure(index, grid=32, grains=4700, texture="random") for index in range(3)]
    cases = [solved(one, [2000, 1000], stiffness="uniform") for one in made]
    return write_store(tmp_path_factory.mktemp("large"), cases)


@pytest.mark.parametrize("name", [runs.WEIGHTS, runs.CHECKPOINT])
def test_a_pickle_in_place_of_weights_is_refused_unread(name, run, store, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    copy = shutil.copytree(run, tmp_path / "run")
    (copy / name).write_bytes(pickle.dumps(Touch()))
    with pytest.raises(InputError, match=f"{name}: is missing or damaged"):
        if name == runs.WEIGHTS:
            predict(copy, [structure(0)], FIELDS)
        else:
            (copy / runs.METRICS).unlink()
            train(store, copy, settings())
    assert not (tmp_path / "touched").exists()


def test_a_run_of_a_newer_format_is_refused(run, tmp_path):
    path = shutil.copytree(run, tmp_path / "run") / runs.MODEL
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 5}))
    with pytest.raises(InputError, match=r"format version 5.*upgrade"):
        predict(path.parent, [structure(0)], FIELDS)
