import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.learn import runs
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.train import train
from polyhpc.workflows import studies
from tests.learn.cases import settings
from tests.support import LOOPBACK, json_lines, polyhpc


def summary_of(study, store, folder):
    """With the trainings done here beforehand, the study needs no cluster."""
    for name, wanted in study.trainings.items():
        train(store, folder / name, wanted)
    return study.run(store, folder, ClusterSettings())


def test_cross_validation_runs_on_dask_only_what_is_missing(store, tmp_path):
    kept = train(store, tmp_path / "fold1", settings(fold=1))
    (tmp_path / "campaign.yaml").write_text("store: unused\ncluster: {kind: local, workers: 1}\n")
    flags = ["-o", tmp_path, "--epochs", 2, "--folds", 3, "--cluster", tmp_path / "campaign.yaml"]
    [summary] = json_lines(polyhpc("cross-validate", store, *flags, "--json", launcher=LOOPBACK))

    folds = [runs.read_metrics(tmp_path / f"fold{fold}") for fold in range(3)]
    assert folds[1] == kept
    assert [bool(metrics["calibration_structures"]) for metrics in folds] == [False, True, False]
    assert summary["fold_test_mare"] == [metrics["test_mare"] for metrics in folds]
    weights = [metrics["points"]["test"] for metrics in folds]
    pooled = np.average([metrics["test_mae"] for metrics in folds], weights=weights)
    assert summary["test_mae"] == pytest.approx(pooled)
    assert runs.read_json(tmp_path / studies.SUMMARY)["test_mae"] == summary["test_mae"]


def test_the_search_has_81_sets_and_the_paper_s_is_one_of_them():
    paper = settings(model="paper", epochs=2000)
    trainings = list(studies.search(paper).trainings.values())
    assert len(set(trainings)) == 81
    assert paper.model_copy(update={"intervals": False}) in trainings


def test_a_study_calibrates_only_if_asked():
    for keys, calibrates in (({}, False), ({"intervals": True}, True)):
        trainings = studies.learning_curve(settings(**keys), [4], 2).trainings.values()
        assert {wanted.intervals for wanted in trainings} == {calibrates}


def test_the_search_is_won_in_validation(store, tmp_path):
    whole = studies.search(settings(epochs=4))
    few = studies.Study(dict(list(whole.trainings.items())[::40]), whole.summarise)
    summary = summary_of(few, store, tmp_path)
    metrics = {name: runs.read_metrics(tmp_path / name) for name in few.trainings}
    best = min(metrics, key=lambda name: metrics[name]["validation_mare"])
    assert (summary["best"], summary["test_mare"]) == (best, metrics[best]["test_mare"])
    again = train(store, tmp_path / "again", TrainSettings.from_yaml(tmp_path / "best.yaml"))
    assert again["test_mare"] == summary["test_mare"]
    assert again["test_coverage_90"] is not None


def test_the_learning_curve_has_a_point_for_each_size(store, tmp_path):
    curve = summary_of(studies.learning_curve(settings(), [4, 12], 2), store, tmp_path)["curve"]
    assert [(p["train_structures"], len(p["fold_test_mare"])) for p in curve] == [(4, 2), (12, 2)]


@pytest.mark.parametrize(
    ("keys", "sizes", "cause"),
    [({"model": "paper", "max_grains": 5}, [4], "max_grains"), ({}, [2.5], "train_structures")],
)
def test_a_study_is_refused_before_any_job_starts(keys, sizes, cause, store, tmp_path):
    with pytest.raises(InputError, match=cause):
        studies.learning_curve(settings(**keys), sizes).run(store, tmp_path, ClusterSettings())
    assert not list(tmp_path.iterdir())
