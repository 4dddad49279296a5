"""One suite for every model: batching, and the symmetries that each claims."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from polyhpc.core.case import Conditions
from polyhpc.errors import InputError
from polyhpc.learn.data.graphs import Graphs, in_chunks
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.base import Blueprint
from polyhpc.learn.models.choice import new_model
from polyhpc.learn.models.grain import GrainModel
from polyhpc.learn.models.inference import encoded, estimates
from polyhpc.learn.scope import Scope
from polyhpc.learn.settings import Architecture
from polyhpc.structure.graph import GrainGraph
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.orientation import CUBIC_SYMMETRY, from_bunge, to_bunge
from tests.learn.cases import FIELDS, PHYSICS, sample, structure
from tests.solver.cases import simulate

KINDS = {
    "grain": ({}, True),
    "grain without areas": ({}, False),
    "grain without edges": ({"edges": False}, True),
    "response": ({}, True),
    "response without edges": ({"edges": False}, True),
    "stiffness": ({}, True),
    "paper": ({"model": "paper", "max_grains": 20, "widths": (60, 10)}, True),
}
SCOPES = {
    "response": Scope(Conditions.parse({"method": "domains"})),
    "stiffness": Scope(Conditions.parse({"method": "stiffness"}), ("stiffness_12_gpa",)),
}
INVARIANT = [kind for kind in KINDS if kind != "paper"]


def untrained(kind):
    """With every weight in play, and corrections as large as the labels."""
    keys, contact_areas = KINDS[kind]
    architecture = Architecture.parse(keys)
    torch.manual_seed(0)
    scope = SCOPES.get(kind.split()[0], Scope(PHYSICS))
    model = new_model(Blueprint(architecture, scope, contact_areas))
    model.set_scales(model.describe(*encoded(model, [sample(index) for index in range(4)])))
    with torch.no_grad():
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
    if kind == "paper":
        model.load_state_dict(
            {"label_mean": torch.tensor(0), "label_spread": torch.tensor(1)}, False
        )
    return model.eval()


def predicted(model, *samples):
    return estimates(model, samples).mean[:, 0]


def same(first, second):
    return np.allclose(first, second, rtol=0, atol=2e-5 * np.abs(second).max())


def renumbered(made, seed):
    new_id = np.random.default_rng(seed).permutation(made.grains).astype(np.int32)
    return replace(made, grain_ids=new_id[made.grain_ids], euler=made.euler[new_id.argsort()])


def relabelled_axes(made, seed):
    symmetry = CUBIC_SYMMETRY[np.random.default_rng(seed).integers(24, size=made.grains)]
    return replace(made, euler=to_bunge(from_bunge(made.euler) * symmetry))


@pytest.mark.parametrize("kind", KINDS)
def test_a_prediction_is_the_same_alone_and_in_a_batch(kind):
    model = untrained(kind)
    samples = [sample(0), sample(1).at(500), sample(2, grains=1), sample(3).only(slice(1, 3))]
    alone = np.hstack([predicted(model, one) for one in samples])
    assert same(predicted(model, *samples), alone)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "stiffness"])
def test_a_field_s_prediction_does_not_depend_on_the_other_fields(kind):
    model, fields = untrained(kind), np.linspace(100, 1200, 11)
    together = predicted(model, Sample.unlabelled(structure(0), fields))
    assert same(together[[0, 10]], predicted(model, sample(0).at(100), sample(0).at(1200)))
    assert len(set(together)) == 11


@pytest.mark.parametrize("change", [renumbered, relabelled_axes])
@pytest.mark.parametrize("kind", KINDS)
def test_only_the_paper_s_model_depends_on_numbering_and_cubic_symmetry(kind, change):
    model = untrained(kind)
    before = predicted(model, *(sample(index) for index in range(4)))
    changed = [Sample.unlabelled(change(structure(index), index), FIELDS) for index in range(4)]
    assert same(predicted(model, *changed), before) == (kind in INVARIANT)


@pytest.mark.parametrize("kind", INVARIANT)
def test_a_box_repeated_twice_is_the_same_material(kind):
    model, one = untrained(kind), sample(0)
    graph = one.graph
    twice = GrainGraph(
        np.tile(graph.euler, (2, 1)),
        np.tile(graph.voxels, 2),
        np.vstack([graph.edges, graph.edges + graph.grains]),
        np.tile(graph.axis_area_nm2, (2, 1)),
        np.tile(graph.normal, (2, 1)),
    )
    doubled = replace(one, graph=twice, corners=np.tile(one.corners, (2, 1)))
    assert same(predicted(model, doubled), predicted(model, one))


@pytest.mark.parametrize("kind", KINDS)
def test_rewiring_the_edges_changes_the_prediction(kind):
    model, one = untrained(kind), sample(1, grains=20, texture="random")
    other_ends = np.random.default_rng(0).permutation(20).astype(np.int32)[one.graph.edges]
    rewired = replace(one, graph=replace(one.graph, edges=np.sort(other_ends, axis=1)))
    unchanged = same(predicted(model, rewired), predicted(model, one))
    assert unchanged == kind.endswith("without edges")


@pytest.mark.parametrize("kind", ["grain", "grain without areas"])
def test_normals_reach_the_prediction_through_the_learned_messages(kind):
    model, one = untrained(kind), sample(1, texture="random")
    turned = replace(one, graph=replace(one.graph, normal=np.roll(one.graph.normal, 1, axis=1)))
    assert same(predicted(model, turned), predicted(model, one)) == (kind != "grain")


def test_the_paper_s_layers_are_the_published_formula():
    model, graph = untrained("paper"), sample(0).graph
    adjacency = np.eye(graph.grains)
    adjacency[tuple(graph.edges.T)] = adjacency[tuple(graph.edges.T[::-1])] = 1
    smooth = adjacency / np.sqrt(np.outer(adjacency.sum(axis=0), adjacency.sum(axis=0)))
    features = graph.node_features()
    features[:, 3:] = (features[:, 3:] - features[:, 3:].mean(0)) / features[:, 3:].std(0)
    w = {name: value.numpy() for name, value in model.state_dict().items()}
    hidden = np.maximum(smooth @ features @ w["first.weight"].T + w["first.bias"], 0)
    hidden = np.maximum(smooth @ hidden @ w["second.weight"].T + w["second_bias"], 0)
    row = np.pad(hidden, [(0, 20 - graph.grains), (0, 0)]).ravel()
    expected = model.dense(torch.tensor([*row, 0.1], dtype=torch.float32)).item()
    assert predicted(model, sample(0).at(1000)) == pytest.approx(expected, rel=1e-4)


def test_the_paper_s_model_refuses_more_grains_than_it_pads_to():
    with pytest.raises(InputError, match=r"has 21 grains.*max_grains"):
        predicted(untrained("paper"), sample(0, grains=21))


@pytest.mark.parametrize(
    "physics",
    [
        {},
        {"stiffness": "uniform"},
        {"boundary": "free", "stress_mpa": -20},
        {"field_direction": (1, 1, 0)},
        {"boundary": "free", "stress_mpa": -40, "stress_direction": (1, 2, -1)},
    ],
)
def test_the_mean_field_of_a_single_crystal_is_the_solver_s_answer(physics):
    crystal = Microstructure(np.zeros((2, 2, 2), np.int32), np.array([[0.3, 0.5, 0.2]]), (2, 2, 2))
    solved = [result.lambda_eff for result in simulate(crystal, FIELDS[:2], physics)]
    found = predicted(
        GrainModel.uncorrected(Conditions.parse(physics)), Sample.unlabelled(crystal, FIELDS[:2])
    )
    assert found == pytest.approx(solved, abs=3e-6)


def test_the_mean_field_settles_in_a_soft_magnet_with_coarse_grains():
    physics = {"material": "galfenol"}
    made, fields = structure(0, texture="random", grains=20, cell_nm=1000), [200, 60]
    solved = [result.lambda_eff for result in simulate(made, fields, physics)]
    found = predicted(
        GrainModel.uncorrected(Conditions.parse(physics)), Sample.unlabelled(made, fields)
    )
    assert found == pytest.approx(solved, rel=0.1)


def test_the_mean_field_saturates_to_the_closed_form():
    one = sample(4, texture="random").at(50_000)
    squares = from_bunge(one.graph.euler).as_matrix()[:, 0] ** 2
    pairs = (squares * np.roll(squares, 1, axis=1)).sum(axis=1)
    saturated = one.volume_fraction @ (90e-6 + 3 * 1550e-6 * pairs)
    assert predicted(GrainModel.uncorrected(PHYSICS), one) == pytest.approx(saturated, rel=0.01)


def test_graphs_come_apart_as_they_were_joined():
    model = untrained("grain")
    singles = [model.encode(sample(index, grains=n)) for index, n in enumerate([5, 1, 9])]
    joined = Graphs.join([Graphs.join(singles[:2]), singles[2]])
    assert joined.batch.tolist() == [0] * 5 + [1] + [2] * 9
    for before, after in zip(singles, joined.split(), strict=True):
        assert torch.equal(before.edge_index, after.edge_index)
        assert torch.equal(before.x, after.x)
    assert in_chunks([4, 4, 20, 1, 1], 10) == [slice(0, 2), slice(2, 3), slice(3, 5)]
