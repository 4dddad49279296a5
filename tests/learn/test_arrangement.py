"""Structures whose like grains lie together: layers, colonies and bicrystals."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polyhpc
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.prediction.blind_spots import OPEN_END, blind_spots
from polyhpc.learn.prediction.measures import measure
from polyhpc.structure.microstructure import Microstructure
from tests.learn.bulk import rod
from tests.support import outside_data

FAULTS = Path(__file__).with_name("faults")
BULK = "terfenol-d-bulk"


def two_grains(inside, cell_nm=(1e4, 1e4, 1e4)):
    return Microstructure(inside.astype(int), np.array([[0.3, 0.9, 1.7], [2, 0.4, 1]]), cell_nm)


def measured(made):
    return measure(Sample.unlabelled(made, [1]), (1, 0, 0))


@pytest.mark.parametrize("cell_nm", [(1, 1, 1), (1, 3, 2)])
@pytest.mark.parametrize("indices", [(0, 0, 1), (1, 1, 0), (1, -2, 0), (2, 1, -1), (-1, 1, 1)])
def test_the_fabric_of_layers_is_their_normal_s_at_any_slant(indices, cell_nm):
    layers = two_grains(np.tensordot(indices, np.indices((24,) * 3), 1) % 24 < 12, cell_nm)
    normal = np.divide(indices, cell_nm) / np.linalg.norm(np.divide(indices, cell_nm))
    [fabric] = Sample.unlabelled(layers, [1]).fabric
    np.testing.assert_allclose(fabric, np.outer(normal, normal), atol=1e-9)
    assert measured(layers)["layering"] > 0.95


def test_a_sphere_has_no_fabric():
    sphere = two_grains(np.linalg.norm(np.indices((20,) * 3) - 9.5, axis=0) < 7)
    np.testing.assert_allclose(Sample.unlabelled(sphere, [1]).fabric[0], np.eye(3) / 3, atol=1e-9)


def test_clustering_is_the_order_of_the_grains_and_not_their_texture():
    layers = polyhpc.load(FAULTS / "cut_layers.npz")
    shuffled = replace(layers, euler=np.random.default_rng(0).permutation(layers.euler))
    assert measured(layers)["clustering"] > 0.4
    assert measured(shuffled)["clustering"] < 0.1


@pytest.mark.parametrize("name", ["bicrystal", "cut_layers"])
def test_a_model_of_ordinary_structures_flags_them(name, bulk_run):
    found = polyhpc.predict(bulk_run, [FAULTS / f"{name}.npz", rod(2)], [40], stress_mpa=-8)
    assert "layering of like grains is higher" in " ".join(found["outside"][0])
    assert not found["outside"][1]


@pytest.mark.parametrize(("held_of_layered", "spots"), [(0.9, {}), (0.5, {"layering": 0.8})])
def test_a_kind_whose_intervals_fail_in_validation_is_a_blind_spot(held_of_layered, spots):
    rng = np.random.default_rng(0)
    draws = {"grains": rng.integers(2, 200, 300), "clustering": rng.random(300)}
    measures = pd.DataFrame(draws | {"layering": rng.random(300)})
    held = np.where(measures["layering"] > 0.8, held_of_layered, 0.93).repeat(10)
    errors = np.where(rng.random(3000) < held, 0.5, 2.0)
    columns = {"structure": measures.index.repeat(10), "lambda_eff": 0.0, "predicted": errors}
    found = blind_spots(pd.DataFrame(columns).assign(uncertainty=1.0), measures.to_dict("index"))
    assert found == {key: (pytest.approx(low, abs=0.02), OPEN_END) for key, low in spots.items()}


@pytest.mark.parametrize(
    ("name", "field_kA_m", "right_ppm"), [("bicrystal", 20, -8), ("cut_layers", 80, 1066)]
)
def test_the_shipped_model_is_right_or_says_that_it_does_not_know(name, field_kA_m, right_ppm):
    path = FAULTS / f"{name}.npz"
    solved = polyhpc.simulate(path, [field_kA_m], stress_mpa=-10)["lambda_eff"].item()
    assert 1e6 * solved == pytest.approx(right_ppm, abs=1)
    [found] = polyhpc.predict(BULK, path, [field_kA_m], stress_mpa=-10).itertuples()
    assert found.outside or abs(found.lambda_eff - solved) <= found.uncertainty


def test_the_shipped_model_gives_the_stroke_of_a_real_map():
    scan, keys = outside_data("samples/ebsd/hexagonal_grid.ang"), {"material": "terfenol-d"}
    solved = polyhpc.datasheet(scan, [250], -10, **keys)["stroke"].item()
    [found] = polyhpc.predict(BULK, scan, [250], stress_mpa=-10, **keys).itertuples()
    assert not found.outside
    assert abs(found.stroke - solved) <= found.stroke_uncertainty
