"""How many labels a campaign's chosen structures save against random ones.

    python benchmarks/chooser.py STORE

STORE holds plain draws: for docs/rounds.md, configs/learn.yaml without `learn`, and with
`seed: 900`, `count: 1800` and `grains: [12, 60]`.

For each of five seeds they are shuffled, and a model of the stroke is trained in rounds,
once on chosen structures and once on random ones. Both are tested on the same 490 others.
"""

import argparse
import copy
from pathlib import Path

import common  # noqa: F401 (one thread)

# isort: split
import numpy as np
import torch

from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.base import Blueprint, Model
from polyhpc.learn.models.choice import new_model
from polyhpc.learn.models.inference import Descriptions
from polyhpc.learn.prediction.measures import measure
from polyhpc.learn.process_group import alone
from polyhpc.learn.rounds.choosing import CANDIDATES_EACH, farthest
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import FitState
from polyhpc.learn.training.fit import fit
from polyhpc.learn.training.trainer import Labels

TESTED, VALIDATING, FIRST = 490, 40, 70
CHOSEN_ROUNDS = (80, 80, 80)
# Random draws go on, to find where they reach the error of the chosen ones.
RANDOM_ROUNDS = (*CHOSEN_ROUNDS, 160, 160)


def curves(labels: Labels, described: Descriptions, seed: int) -> list[dict[int, float]]:
    """The test error by the number of training structures: of chosen ones, and of random ones."""
    order = np.random.default_rng(seed).permutation(len(labels.samples))
    parts = np.split(order, np.cumsum([TESTED, VALIDATING, FIRST]))
    test, validation, first, rest = ([labels.samples[index] for index in part] for part in parts)
    truth = np.vstack([sample.labels for sample in test])
    settings = TrainSettings.parse({"batch_size": 16, "epochs": 60, "seed": seed})
    warm = settings.model_copy(update={"epochs": 20, "learning_rate": 3e-3})

    def error_after(model: Model, training: list[Sample], how: TrainSettings) -> float:
        items = described.items(training), described.items(validation)
        list(fit(model, *items, how, FitState(), alone("cpu")))
        errors = np.abs(described.estimates(model, test).mean - truth)
        return np.nanmean(errors) / (np.nanmax(truth) - np.nanmin(truth))

    def measures(samples: list[Sample]) -> list[dict[str, float]]:
        physics = labels.scope.physics
        direction, has_length_scale = physics.load.field_direction, physics.method.has_length_scale
        return [measure(sample, direction, has_length_scale) for sample in samples]

    torch.manual_seed(seed)
    start = new_model(Blueprint(settings.architecture(), labels.scope))
    start.set_scales(Graphs.join(described.items(first)))
    at_first, found = error_after(start, first, settings), []
    for rounds, each in ((CHOSEN_ROUNDS, CANDIDATES_EACH), (RANDOM_ROUNDS, 1)):
        model, training, left = copy.deepcopy(start), list(first), list(rest)
        found.append({FIRST: at_first})
        for count in rounds:
            drawn, left = left[: each * count], left[each * count :]
            training += [drawn[i] for i in farthest(measures(training), measures(drawn), count)]
            found[-1][len(training)] = error_after(model, training, warm)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    settings = TrainSettings.parse({"target": "stroke"})
    labels = Labels.read(parser.parse_args().store, settings, alone("cpu"))
    model = new_model(Blueprint(settings.architecture(), labels.scope))
    described, ratios = Descriptions(model, labels.samples), []
    for seed in range(5):
        chosen, random = curves(labels, described, seed)
        size, error = max(chosen.items())
        best_so_far = np.minimum.accumulate(list(random.values()))
        needed = np.exp(np.interp(-np.log(error), -np.log(best_so_far), np.log(list(random))))
        ratios.append(size / needed)
        print(f"seed {seed}: {error:.3%} takes {size} chosen or {needed:.0f} random", flush=True)
    print(f"chosen over random: {np.mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
