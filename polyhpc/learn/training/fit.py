"""The training loop: its epochs, their batches and their history."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from polyhpc.errors import PolyhpcError
from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.models.base import Model, known_error
from polyhpc.learn.process_group import ProcessGroup
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import FitState
from polyhpc.learn.training.steps import labelled_points, steps_for

WARM_UP = 0.05
"""The fraction of the training over which the learning rate rises from zero."""


def fit(
    model: Model,
    items: Sequence[Graphs],
    validation: Sequence[Graphs],
    settings: TrainSettings,
    state: FitState,
    ranks: ProcessGroup,
) -> Iterator[dict[str, float]]:
    """Train `model` from the epoch that `state` has reached to the last one.

    At the end, the leading rank's model has the weights to keep.

    Args:
        model: The model, which is changed in place.
        items: The described training data, from `Descriptions.items`.
        validation: The described validation data, likewise.
        settings: The number of epochs and the optimiser's settings.
        state: Where to resume. The leading rank updates it after every epoch.
        ranks: The processes that share each batch.

    Yields:
        Each epoch's row of the history, on the leading rank only.
    """
    optimiser = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    if state.history:
        state.restore(model, optimiser)
    steps = steps_for(model, optimiser, items, validation, ranks)
    labels = torch.cat([item.label for item in items])
    points, sizes = int(labelled_points(labels).sum()), _sizes(labels)

    for epoch in range(len(state.history), settings.epochs):
        started = time.monotonic()
        with _denormals_flushed():
            summed, members, seen = steps.epoch(_batches(len(items), epoch, settings, optimiser))
        totals = ranks.sum(torch.cat([summed[None], _errors(members, seen)]))
        loss = float(totals[0]) / points
        if not math.isfinite(loss):
            raise PolyhpcError(f"training diverged in epoch {epoch + 1}; lower learning_rate.")
        if not ranks.leads:
            continue
        members, seen = steps.validate()
        mare = _mare(_errors(members, seen), _sizes(seen))
        if settings.anneals and all(mare <= row["validation_mare"] for row in state.history):
            state.best_weights = {name: w.clone() for name, w in model.state_dict().items()}
        state.history.append(
            {
                "epoch": epoch + 1,
                "train_loss": loss,
                "train_mare": _mare(totals[1:], sizes),
                "validation_mare": mare,
                "seconds": time.monotonic() - started,
            }
        )
        state.take(model, optimiser)
        yield state.history[-1]
    if settings.anneals:
        state.optimiser = {}
    if state.best_weights:
        model.load_state_dict(state.best_weights)


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Adam's moments of a dead unit decay to denormal numbers, which are slow, and stay there."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _batches(
    count: int, epoch: int, settings: TrainSettings, optimiser: Optimizer
) -> Iterator[np.ndarray]:
    """The indices in each batch of an epoch. Before each, `optimiser` gets its learning rate.

    Shuffling depends only on the seed and the epoch, so a checkpoint needs no random state.
    """
    order = np.random.default_rng([settings.seed, epoch]).permutation(count)
    batches = np.split(order, range(settings.batch_size, count, settings.batch_size))
    for step, batch in enumerate(batches):
        if settings.anneals:
            done = (epoch + (step + 0.5) / len(batches)) / settings.epochs
            share = min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
            optimiser.param_groups[0]["lr"] = settings.learning_rate * share
        yield batch


def _errors(members: Tensor, labels: Tensor) -> Tensor:
    """[targets]: the sum of the absolute errors."""
    return known_error(members.mean(dim=0), labels).abs().double().sum(dim=(0, 1))


def _sizes(labels: Tensor) -> Tensor:
    return labels.abs().nansum(dim=(0, 1)).double()


def _mare(errors: Tensor, sizes: Tensor) -> float:
    """The mean over the targets, leaving out any that are zero throughout."""
    return float((errors / sizes)[sizes > 0].mean() if sizes.any() else errors.sum())
