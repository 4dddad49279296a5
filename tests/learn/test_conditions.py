"""A run knows the physics of its labels, and nothing in it takes the field to lie along x."""

from dataclasses import replace

import numpy as np
import pytest

from polyhpc.learn import runs
from polyhpc.learn.explain import explain
from polyhpc.learn.predictor import Predictor
from polyhpc.learn.samples import Sample
from polyhpc.learn.settings import ExplainSettings
from polyhpc.learn.texture import saturated_strain, texture_moments
from polyhpc.learn.train import train
from polyhpc.solver.settings import PHYSICS_REVISION, SolverSettings
from polyhpc.solver.sweep import simulate
from polyhpc.store.identity import case_id
from polyhpc.store.writer import Writer
from tests.learn.cases import (
    FIELDS,
    PHYSICS,
    case,
    sample,
    settings,
    solved,
    structure,
    write_store,
)
from tests.support import command


def store_of(path, count=1, **keys):
    physics = SolverSettings.parse(keys)
    return write_store(path, [solved(structure(i), FIELDS, physics) for i in range(count)], physics)


def test_a_run_records_the_physics_of_its_labels_with_their_revision(run, tmp_path):
    assert Predictor.load(run).physics == runs.read_metrics(run)["physics"] == PHYSICS.physics()
    older = PHYSICS.physics() | {"revision": PHYSICS_REVISION - 1}
    with Writer(tmp_path / "store", older) as writer:
        for one in map(case, range(3)):
            writer.add(replace(one, id=case_id(one.structure.id, FIELDS, older)))
    train(tmp_path / "store", tmp_path / "run", settings(start_from=str(run)))
    assert Predictor.load(tmp_path / "run").physics["revision"] == PHYSICS_REVISION - 1
    summary = explain(run, tmp_path / "store", tmp_path / "a.h5", ExplainSettings(limit=1))
    assert summary["structures"] == 1


def test_a_fine_tuned_run_has_the_conditions_of_its_own_labels(run, store, tmp_path):
    keys = {"boundary": "free", "stress_mpa": -10, "field_direction": (0, 1, 0)}
    loaded, tuned = store_of(tmp_path / "store", 4, **keys), tmp_path / "run"
    train(loaded, tuned, settings(start_from=str(run)))
    assert Predictor.load(tuned).physics == SolverSettings.parse(keys).physics()
    command("explain", tuned, loaded, "-o", tmp_path / "a.h5", "--limit", 1)
    command("explain", tuned, store, "-o", tmp_path / "b.h5", status=2)

    rows = runs.read_predictions(tuned).groupby("structure")["saturation"].first()
    expected = saturated_strain(sample(0), SolverSettings.parse(keys))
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


def test_explain_takes_a_store_that_differs_only_in_numerics(run, tmp_path):
    other = store_of(tmp_path / "store", torque_tolerance=1e-3, cell_nm=6)
    assert explain(run, other, tmp_path / "a.h5")["structures"] == 1


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 1, 0), (1, 1, 0), (-1, 2, 3)])
def test_the_saturation_baseline_is_the_solver_s_answer_in_a_huge_field(direction):
    physics, made = SolverSettings(field_direction=direction), structure(3)
    [saturated] = simulate(made, [50_000], physics)
    found = saturated_strain(Sample.unlabelled(made, FIELDS), physics)
    assert found == pytest.approx(saturated.lambda_eff, abs=10e-6)


def test_texture_moments_turn_with_the_field():
    along_x, along_z = (
        sample(0, grid=12, grains=200, texture="fibre", fibre_axis=axis, spread_deg=0)
        for axis in "xz"
    )
    turned = texture_moments(along_z, (0, 0, 1))
    np.testing.assert_allclose(turned[:4], texture_moments(along_x)[:4], atol=1e-9)
