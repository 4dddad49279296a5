"""A run knows the physics of its labels, and nothing in it takes the field to lie along x."""

from dataclasses import replace

import numpy as np
import pytest

from polyhpc.core.case import Conditions
from polyhpc.core.numerics import METHODS
from polyhpc.learn import runs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.data.texture import saturated_strain, texture_moments
from polyhpc.learn.explain.integrated_gradients import explain
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.settings import ExplainSettings
from polyhpc.learn.training.train import train
from polyhpc.store.conditions import StoredConditions
from tests.learn.cases import (
    FIELDS,
    case,
    sample,
    settings,
    solved,
    structure,
    write_store,
)
from tests.solver.cases import simulate
from tests.support import command

REVISION = METHODS["relax"].revision


def store_of(path, count=1, **keys):
    return write_store(path, [solved(structure(i), **keys) for i in range(count)])


def physics_of(**keys):
    described = Conditions.parse(keys).describe() | {"revision": REVISION, "cell_nm": [6, 6, 6]}
    del described["fields_kA_m"]
    return described


def test_a_run_records_the_physics_of_its_labels_with_their_revision(run, tmp_path):
    assert Predictor.load(run).physics == runs.read_metrics(run)["physics"] == physics_of()
    older = StoredConditions.of(case(0).conditions.keys | {"revision": REVISION - 1})
    write_store(tmp_path / "store", [replace(case(i), conditions=older) for i in range(3)])
    train(tmp_path / "store", tmp_path / "run", settings(start_from=str(run)))
    assert Predictor.load(tmp_path / "run").physics["revision"] == REVISION - 1
    summary = explain(run, tmp_path / "store", tmp_path / "a.h5", ExplainSettings(limit=1))
    assert summary["structures"] == 1


def test_a_fine_tuned_run_has_the_conditions_of_its_own_labels(run, store, tmp_path):
    keys = {"boundary": "free", "stress_mpa": -10, "field_direction": (0, 1, 0)}
    loaded, tuned = store_of(tmp_path / "store", 4, **keys), tmp_path / "run"
    train(loaded, tuned, settings(start_from=str(run)))
    assert Predictor.load(tuned).physics == physics_of(**keys)
    command("explain", tuned, loaded, "-o", tmp_path / "a.h5", "--limit", 1)
    command("explain", tuned, store, "-o", tmp_path / "b.h5", status=2)

    rows = runs.read_predictions(tuned).groupby("structure")["saturation"].first()
    expected = saturated_strain(sample(0), Conditions.parse(keys))
    assert rows[structure(0).name] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"material": "galfenol"}, "material.lambda111"),
        ({"boundary": "free"}, "boundary: free there, clamped here"),
        ({"boundary": "free", "stress_mpa": -10}, "stress_mpa"),
        ({"field_direction": (0, 0, 1)}, "field_direction"),
        ({"stiffness": "uniform"}, "stiffness"),
    ],
)
def test_explain_refuses_a_store_of_other_physics(keys, named, run, tmp_path):
    other = store_of(tmp_path / "store", **keys)
    assert named in command("explain", run, other, "-o", tmp_path / "a.h5", status=2).stderr
    assert not (tmp_path / "a.h5").exists()


@pytest.mark.parametrize(
    "keys", [{"torque_tolerance": 1e-3, "cell_nm": 6}, {"field_step": 0.1}, {"method": "llg"}]
)
def test_explain_takes_a_store_that_differs_only_in_numerics(keys, run, tmp_path):
    other = store_of(tmp_path / "store", **keys)
    assert explain(run, other, tmp_path / "a.h5")["structures"] == 1


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 1, 0), (1, 1, 0), (-1, 2, 3)])
def test_the_saturation_baseline_is_the_solver_s_answer_in_a_huge_field(direction):
    keys, made = {"field_direction": direction}, structure(3)
    [saturated] = simulate(made, [50_000], keys)
    found = saturated_strain(Sample.unlabelled(made, FIELDS), Conditions.parse(keys))
    assert found == pytest.approx(saturated.lambda_eff, abs=10e-6)


def test_texture_moments_turn_with_the_field():
    along_x, along_z = (
        sample(0, grid=12, grains=200, texture="fibre", fibre_axis=axis, spread_deg=0)
        for axis in "xz"
    )
    turned = texture_moments(along_z, (0, 0, 1))
    np.testing.assert_allclose(turned[:4], texture_moments(along_x)[:4], atol=1e-9)
