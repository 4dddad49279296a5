import copy

import numpy as np
import pytest
import torch

from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.data.samples import read_samples
from polyhpc.learn.models.base import Blueprint
from polyhpc.learn.models.choice import new_model
from polyhpc.learn.models.inference import Descriptions
from polyhpc.learn.process_group import alone
from polyhpc.learn.scope import Scope
from polyhpc.learn.settings import Architecture
from polyhpc.learn.training.paper_steps import PaperSteps
from polyhpc.learn.training.steps import AutogradSteps, steps_for
from polyhpc.store.reader import open_store
from tests.learn.cases import PHYSICS


def near(ours, theirs):
    return theirs.any() and (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max()


def errors(estimates, labels):
    """Whatever their order."""
    return (estimates - labels).nan_to_num().ravel().sort().values


@pytest.mark.parametrize(
    "keys",
    [
        {"max_grains": 20},
        {"max_grains": 41, "widths": (7, 6)},
        {"max_grains": 20, "widths": (9, 1), "edges": False},
    ],
)
def test_the_compiled_steps_are_those_of_autograd_and_adamw(store, keys):
    torch.manual_seed(0)
    model = new_model(Blueprint(Architecture.parse({"model": "paper", **keys}), Scope(PHYSICS)))
    samples = read_samples(open_store(store))
    items = Descriptions(model, samples).items(samples)
    model.set_scales(Graphs.join(items))
    order = np.random.default_rng(0).permutation(len(items))
    first, *batches, _ = np.split(order, [5, 37, 38, 45])
    for unlabelled in first[0], batches[1][0]:
        items[unlabelled].label.fill_(np.nan)
    twin = copy.deepcopy(model)
    # A large ε keeps a gradient that is nearly zero from magnifying its rounding error.
    ours, theirs = (
        torch.optim.AdamW(one.parameters(), 1e-3, eps=1e-4, weight_decay=1) for one in (model, twin)
    )
    data = items, items[:35], alone("cpu")
    reference = AutogradSteps(twin, theirs, *data)

    # The second time, both go on from the state of their optimiser.
    for epoch in [first], batches:
        steps = steps_for(model, ours, *data)
        assert isinstance(steps, PaperSteps)
        (loss, *found), (expected_loss, *expected) = steps.epoch(epoch), reference.epoch(epoch)
        assert near(loss, expected_loss)
        assert near(errors(*found), errors(*expected))
        assert near(errors(*steps.validate()), errors(*reference.validate()))
        for one, other in zip(model.parameters(), twin.parameters(), strict=True):
            assert near(one, other)
            assert ours.state[one].keys() == theirs.state[other].keys()
            assert all(map(near, ours.state[one].values(), theirs.state[other].values()))
