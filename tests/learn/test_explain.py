import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.explain.attributions import read_attributions
from polyhpc.learn.explain.integrated_gradients import explain, explanations, integrate
from polyhpc.learn.models.geometry import cube_axis_on
from polyhpc.learn.models.grain import GrainModel
from polyhpc.learn.prediction.predict import predict
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.settings import ExplainSettings
from polyhpc.structure.orientation import from_bunge, to_bunge
from tests.learn.cases import PHYSICS, sample, structure
from tests.support import command

MOVED = {"size": {"size"}, "orientation": {"orientation", "phi1", "Phi", "phi2"}}


@pytest.mark.parametrize("baseline", MOVED)
@pytest.mark.parametrize("trained", ["run", "paper_run"])
def test_attributions_add_up_to_the_change_from_the_baseline(
    trained, baseline, store, request, tmp_path
):
    run = request.getfixturevalue(trained)
    summary = explain(run, store, tmp_path / "a.h5", ExplainSettings(baseline=baseline, limit=6))
    found = read_attributions(tmp_path / "a.h5")
    expected = predict(run, map(structure, range(6)), [1000])
    assert [one.name for one in found.structures] == expected["structure"].tolist()
    for one, prediction in zip(found.structures, expected["lambda_eff"], strict=True):
        assert one.prediction == pytest.approx(prediction, rel=1e-4)
        assert one.attribution.sum() == pytest.approx(
            prediction - one.baseline_prediction, rel=0.01, abs=1e-9
        )
        moved = {
            name for name, used in zip(found.features, one.attribution.any(0), strict=True) if used
        }
        assert moved <= MOVED[baseline]
        correlation = np.corrcoef(one.volume_fraction, np.abs(one.grain_attribution))[0, 1]
        assert one.size_r2 == pytest.approx(correlation**2)
    assert summary["max_completeness_error"] < 0.01
    assert summary["size_r2"]["max"] == max(one.size_r2 for one in found.structures)


@pytest.mark.parametrize("baseline", MOVED)
def test_a_batch_gives_what_one_graph_and_one_step_at_a_time_give(run, baseline):
    model, samples = Predictor.load(run).model, [sample(0).at(900), sample(1).at(500)]
    batched, one_by_one = (integrate(model, samples, baseline, 3, budget) for budget in (10_000, 1))
    for one, expected in zip(batched, one_by_one, strict=True):
        np.testing.assert_allclose(one.attribution, expected.attribution, atol=2e-9)


def test_near_saturation_each_grain_gets_its_share_of_the_closed_form():
    one = sample(4, texture="random").at(50_000)
    squares = from_bunge(one.graph.euler).as_matrix()[:, 0] ** 2
    above_100 = 3 * 1550e-6 * (squares * np.roll(squares, 1, axis=1)).sum(axis=1)
    for baseline, strain in {"size": 90e-6 + above_100, "orientation": above_100}.items():
        [found] = integrate(GrainModel.uncorrected(PHYSICS), [one], baseline, 6, 10_000)
        np.testing.assert_allclose(found.grain_attribution / one.volume_fraction, strain, atol=3e-5)


def test_the_orientation_baseline_is_the_structure_with_cube_axes_on_the_field(run):
    made = structure(2, texture="random")
    turned = cube_axis_on(from_bunge(made.euler), (1, 0, 0))
    assert np.abs(turned.as_matrix()[:, 0]).max(axis=1) == pytest.approx(1)
    assert (turned * from_bunge(made.euler).inv()).magnitude().max() <= np.arccos(3**-0.5)
    one = sample(2, texture="random").at(800)
    [found] = integrate(Predictor.load(run).model, [one], "orientation", 2, 10_000)
    expected = predict(run, [replace(made, euler=to_bunge(turned))], [800])["lambda_eff"].item()
    assert found.baseline_prediction == pytest.approx(expected, abs=1e-8)


def test_steps_are_doubled_until_the_tolerance_is_met(run):
    settings = ExplainSettings(baseline="orientation", field_kA_m=300, steps=2, tolerance=1e-4)
    [[found]] = explanations(Predictor.load(run).model, [sample(2, texture="random")], settings)
    assert found.steps > 2
    assert found.completeness_error <= 1e-4


def test_structures_are_chosen_by_name(run, store, tmp_path):
    name = structure(9).name
    explain(run, store, tmp_path / "a.h5", ExplainSettings(structures=(name,), steps=2))
    assert [one.name for one in read_attributions(tmp_path / "a.h5").structures] == [name]
    with pytest.raises(InputError, match="no labelled structure named 'nobody'"):
        explain(run, store, tmp_path / "b.h5", ExplainSettings(structures=("nobody",)))
    assert not (tmp_path / "b.h5").exists()


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    with h5py.File(tmp_path / "newer.h5", "w") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match="format version 3"):
        read_attributions(tmp_path / "newer.h5")
    (tmp_path / "text.h5").write_text("hello")
    with pytest.raises(InputError, match="not a whole file"):
        read_attributions(tmp_path / "text.h5")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_is_open_elsewhere_is_read(mode, run, tmp_path):
    path = shutil.copy(run / runs.TEST_ATTRIBUTIONS, tmp_path / "a.h5")
    hold = f"import h5py, sys; file = h5py.File(sys.argv[1], '{mode}'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, path], **pipes) as other:
        other.stdout.readline()
        assert read_attributions(path).structures
        other.communicate(b"\n")
    with h5py.File(path, mode):
        assert read_attributions(path).structures
    with pytest.raises(InputError, match="No such file"):
        read_attributions(tmp_path / "absent.h5")


def test_a_point_outside_the_training_is_flagged(run, store, tmp_path):
    flags = "explain", run, store, "-o", tmp_path / "far.h5", "--limit", 1, "--field", 9000
    assert "the field is higher than any in training" in command(*flags).stderr
