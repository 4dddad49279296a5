"""A slope is given only once it has passed against the solver."""

import json
import shutil

import numpy as np
import pytest

import polyhpc
from polyhpc.core.quantities import SLOPES
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.prediction import slope_errors
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.prediction.slope_errors import SlopeError, read_slope_errors, write_slope_errors
from polyhpc.learn.training.train import train
from polyhpc.workflows import slopes
from polyhpc.workflows.slopes import score_slopes
from tests.learn.bulk import rod
from tests.learn.cases import settings, solved, write_store
from tests.phases.structures import RESIN
from tests.support import command, json_lines

GOOD, POOR = SlopeError(0.5, 0.1, 100, 20), SlopeError(0.5, 0.6, 100, 20)


@pytest.fixture
def copied(bulk_run, tmp_path):
    return shutil.copytree(bulk_run, tmp_path / "run")


def test_a_score_is_the_ninth_error_in_ten_and_a_missing_slope_counts_as_wrong():
    solved = np.full(99, 2.0)
    predicted = solved - np.arange(1, 100) / 500
    assert SlopeError.of(predicted, solved, 20).share == pytest.approx(0.09)
    assert not SlopeError.of(predicted, solved, 20).failure
    assert "had 99 of 9" in SlopeError.of(predicted, solved, 9).failure
    predicted[:20] = np.nan
    assert "over 100%" in SlopeError.of(predicted, solved, 20).failure


def test_slopes_that_were_never_scored_are_not_given(bulk_run):
    found = polyhpc.predict(bulk_run, rod(2), [40], stress_mpa=-8)
    assert found[list(SLOPES)].isna().all(axis=None)
    assert "repeat the run's `polyhpc train`" in found["no_slope"].item()


def test_a_slope_that_fails_is_not_printed_optimised_or_explained(copied, bulk_store, tmp_path):
    write_slope_errors(copied, dict.fromkeys(SLOPES, GOOD) | {"k33": POOR})
    polyhpc.save(rod(2), tmp_path / "rod.npz")
    words = "predict", copied, tmp_path / "rod.npz", "--fields", 40, "--stress-mpa=-8"
    [row] = json_lines(command(*words, "--json"))
    assert row["k33"] is row["k33_uncertainty"] is None
    assert row["youngs_gpa_uncertainty"] == pytest.approx(0.1 * row["youngs_gpa"])
    heading, *lines = command(*words).stdout.splitlines()
    assert "k33" not in heading
    assert any(line.startswith("No k33: one point in ten is over 60%") for line in lines)
    with pytest.raises(InputError, match="does not give k33"):
        polyhpc.design(copied, 40, -8, maximise="K33")
    flags = "-o", tmp_path / "a.h5", "--target", "k33"
    assert "does not give k33" in command("explain", copied, bulk_store, *flags, status=2).stderr


def test_the_scores_foretell_the_errors_on_new_structures(copied, bulk_store, monkeypatch):
    scored = score_slopes(copied, bulk_store)
    assert "held-out structures" in scored.withheld["k33"]
    monkeypatch.setattr(slope_errors, "LEAST_SCORED", 1)
    monkeypatch.setattr(slope_errors, "MOST_ERROR", np.inf)
    inside = []
    for index in range(50, 62):
        sheet = polyhpc.datasheet(rod(index), [20, 70, 180], -5)
        found = polyhpc.predict(copied, rod(index), [20, 70, 180], stress_mpa=-5)
        inside += [(found[n] - sheet[n]).abs() <= found[f"{n}_uncertainty"] for n in SLOPES]
    assert np.mean(inside) > 0.8


def test_train_scores_a_finished_run_and_says_when_its_test_part_is_small(
    copied, bulk_store, monkeypatch
):
    monkeypatch.setattr(slopes, "FEWEST_POINTS", 1)
    config = copied.with_name("settings.yaml")
    config.write_text(json.dumps(runs.read_metrics(copied)["settings"]))
    printed = command("train", bulk_store, "-o", copied, "--config", config).stdout
    assert read_slope_errors(copied).keys() == {*SLOPES}
    assert "No d33_nm_A, permeability, youngs_gpa, k33: a check against the solver needs" in printed

    metrics = runs.read_metrics(copied)
    tested, others = metrics["structures"]["test"], metrics["calibration_structures"]
    assert tested + others == 30
    assert f"rest on only {tested} test structure" in printed
    assert f"On {others} others" in printed
    assert f"{1e6 * metrics['targets']['stroke']['calibration_mae']:.1f} ppm" in printed
    command("report", copied, "-o", copied / "page.html")
    assert "so they are rough" in (copied / "page.html").read_text()


def test_slopes_are_scored_on_composites_beside_dense_structures(tmp_path):
    made = [rod(index, grid=5, second_phase=0.3 * (index % 2)) for index in range(8)]
    materials = {1: "terfenol-d", 2: RESIN}
    cases = [
        solved(one, [0, 40, 100], material=materials, stress_mpa=stress_mpa)
        for one in made
        for stress_mpa in (0, -5, -10)
    ]
    store = write_store(tmp_path / "store", cases)
    train(store, tmp_path / "run", settings(members=1))
    predictor = Predictor.load(tmp_path / "run")
    trained = {*runs.read_predictions(tmp_path / "run").query("part == 'train'")["structure"]}
    # These are never flagged.
    for one in (one for one in made if one.name in trained):
        rows = slopes._compared(predictor, one, np.random.default_rng(0))
        assert [row[0] for row in rows] == list(SLOPES)
        assert all(row[3] > 0 for row in rows[1:])
