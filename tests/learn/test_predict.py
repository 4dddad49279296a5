from dataclasses import replace

import numpy as np
import pytest
from torch_geometric.loader import DataLoader
from torch_geometric.utils import is_undirected

from polyhpc.errors import InputError
from polyhpc.learn.data.dataset import pyg_dataset
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.data.texture import texture_moments
from polyhpc.learn.prediction.predict import predict
from polyhpc.structure.graph import grain_graph
from tests.learn.cases import FIELDS, STRUCTURES, case, sample, structure


def flagged(run, made, field=600, cell_nm=None):
    [outside] = predict(run, [made], [field], cell_nm)["outside"]
    return {phrase.split()[0] for phrase in outside}


def test_each_way_of_leaving_the_trained_range_is_named(run):
    usual = structure(0, grains=12, texture="random")
    assert flagged(run, usual) == set()
    assert flagged(run, usual, field=1001) == flagged(run, usual, field=0) == {"field_kA_m"}
    assert flagged(run, structure(0, grid=15, grains=40, texture="fibre")) == {"grains"}
    assert flagged(run, usual, cell_nm=6.2) == {"cell_nm"}
    assert flagged(run, usual, cell_nm=1000) == {"cell_nm", "grain_size_nm"}
    assert flagged(run, structure(0, grains=12, elongation=8, elongation_axis="y")) >= {
        "elongation_y"
    }


def test_a_structure_with_no_unit_takes_the_trained_cell_size_and_says_so(run):
    made = structure(0, grains=12, texture="random")
    known, unknown = predict(run, [made, replace(made, cell_nm=None)], [600]).to_dict("records")
    assert unknown["lambda_eff"] == pytest.approx(known["lambda_eff"], rel=1e-5)
    assert unknown["cell_nm"] == pytest.approx((6, 6, 6))
    assert unknown["outside"] == ["cell_nm is not given, and is taken as 6"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([np.nan],), "fields"),
        (([8e5],), "kA/m"),
        (([],), "at least one"),
        (([600], -2), "cell_nm"),
    ],
)
def test_bad_fields_and_sizes_are_refused(run, arguments, cause):
    with pytest.raises(InputError, match=cause):
        predict(run, [structure(0)], *arguments)


def test_texture_moments_of_a_random_texture_and_of_a_crystal():
    random = texture_moments(sample(0, grid=24, grains=3000, texture="random", size_spread=0))
    assert (random.pairs, random.triple, random.sharpness) == pytest.approx(
        (1 / 5, 1 / 105, 0), abs=5e-3
    )
    crystal = texture_moments(Sample.unlabelled(structure(0, grains=1), FIELDS))
    assert (crystal.sharpness, crystal.common_torque) == pytest.approx((1, crystal.torque))


def test_a_store_opens_as_a_pyg_data_set(store):
    dataset = pyg_dataset(store)
    data, graph = dataset[3], grain_graph(structure(3))
    assert (len(dataset), data.name) == (STRUCTURES, structure(3).name)
    assert is_undirected(data.edge_index)
    assert data.x.numpy() == pytest.approx(graph.node_features(), rel=1e-6)
    assert data.y.numpy() == pytest.approx(case(3).labels["lambda_eff"], rel=1e-6)
    assert data.edge_attr[:, 0].sum().item() == pytest.approx(2 * graph.area_nm2.sum())
    assert next(iter(DataLoader(dataset, batch_size=4))).y.shape == (4 * len(FIELDS),)
