import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.learn import runs
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import FitState, TrainingCheckpoint
from polyhpc.learn.training.plan import TrainingPlan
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


def paper_chain(folder, **keys):
    search = studies.search(settings(model="paper", max_grains=20, epochs=4, **keys))
    chains = studies._chains([(folder / name, one) for name, one in search.trainings.items()])
    assert [[one.epochs for _, one in chain] for chain in chains] == [[1, 2, 4]] * 27
    return chains[0]


def test_only_trainings_at_a_constant_rate_share_a_task(tmp_path):
    assert paper_chain(tmp_path)[-1][0].name == "rate0.0001-epochs4-widths60x3"
    assert len(studies._chains(list(studies.search(settings(epochs=4)).trainings.items()))) == 81


def test_a_training_that_goes_on_from_a_shorter_one_is_the_same_as_alone(store, tmp_path):
    chain = paper_chain(tmp_path, intervals=True)[1:]
    (short, _), (long, wanted) = chain
    train(store, *chain[0], longer=chain[1])
    assert len(TrainingCheckpoint.read(long / runs.CHECKPOINT).history) == 2 * 4
    studies._train_in_turn(store, chain)
    train(store, alone := tmp_path / "alone", wanted)

    assert runs.read_history(long)[:2].equals(runs.read_history(short))
    assert runs.read_predictions(long)["uncertainty"].notna().all()
    for name in (runs.WEIGHTS, runs.MODEL, runs.PREDICTIONS):
        assert (long / name).read_bytes() == (alone / name).read_bytes()


def test_a_state_is_handed_only_to_the_same_training_at_a_constant_rate(tmp_path):
    wanted = settings(model="paper")
    state = TrainingCheckpoint(TrainingPlan.of(wanted, {}), [FitState([{"epoch": 1}])])
    state.hand_on(tmp_path, settings(model="paper", epochs=9))
    assert not list(tmp_path.iterdir())
    for keys in ({"epochs": 1}, {"epochs": 9, "seed": 1}):
        with pytest.raises(InputError, match="only by more epochs"):
            state.hand_on(tmp_path, settings(model="paper", **keys))
