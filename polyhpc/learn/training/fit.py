"""The training loop. All ranks draw the same batches, and each computes its share of a batch."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from polyhpc.errors import PolyhpcError
from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.models.base import Model, known_error
from polyhpc.learn.models.inference import in_batches
from polyhpc.learn.process_group import ProcessGroup
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import FitState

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
    network: torch.nn.Module = model
    if ranks.launched:
        # The buffers never change, and broadcasting them would make every pass wait for all ranks.
        group = ranks.for_tensors
        network = DistributedDataParallel(model, broadcast_buffers=False, process_group=group)
    labels = torch.cat([item.label for item in items])
    points, sizes = labels.isfinite().any(dim=2).sum(dim=1).numpy(force=True), _sizes(labels)
    validation = list(in_batches(model, validation))

    for epoch in range(len(state.history), settings.epochs):
        started, steps = time.monotonic(), []
        model.train()
        with _denormals_flushed():
            for batch, rate in _batches(len(items), epoch, settings):
                if settings.anneals:
                    optimiser.param_groups[0]["lr"] = settings.learning_rate * rate
                graphs = _share_of(items, batch, ranks)
                estimate = network(graphs)
                summed = model.loss(estimate, graphs)
                optimiser.zero_grad()
                # DDP averages over the ranks. This factor gives the mean over the batch's labels.
                (summed * (ranks.size / max(points[batch].sum(), 1))).backward()
                optimiser.step()
                steps.append((summed.detach(), estimate.total.detach(), graphs.label))
        losses, members, seen = zip(*steps, strict=True)
        errors = _errors(torch.cat(members, dim=1), torch.cat(seen))
        totals = ranks.sum(torch.cat([torch.stack(losses).sum()[None], errors]))
        loss = float(totals[0]) / int(points.sum())
        if not math.isfinite(loss):
            raise PolyhpcError(f"training diverged in epoch {epoch + 1}; lower learning_rate.")
        if not ranks.leads:
            continue
        mare = _validation_mare(model, validation)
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


def _batches(count: int, epoch: int, settings: TrainSettings) -> Iterator[tuple[np.ndarray, float]]:
    """The indices in each batch of an epoch, with the share of the peak learning rate there.

    Shuffling depends only on the seed and the epoch, so a checkpoint needs no random state.
    """
    order = np.random.default_rng([settings.seed, epoch]).permutation(count)
    batches = np.split(order, range(settings.batch_size, count, settings.batch_size))
    for step, batch in enumerate(batches):
        done = (epoch + (step + 0.5) / len(batches)) / settings.epochs
        yield batch, min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)


def _share_of(items: Sequence[Graphs], batch: np.ndarray, ranks: ProcessGroup) -> Graphs:
    if len(share := batch[ranks.rank :: ranks.size]):
        return Graphs.join([items[index] for index in share])
    # Every rank must take the step, or the others would hang. Without labels, it adds no gradient.
    idle = items[batch[0]]
    return replace(idle, label=idle.label * math.nan, grain_label=idle.grain_label * math.nan)


@torch.no_grad()
def _validation_mare(model: Model, batches: Sequence[Graphs]) -> float:
    model.eval()
    members = torch.cat([model(graphs).total for graphs in batches], dim=1)
    labels = torch.cat([graphs.label for graphs in batches])
    return _mare(_errors(members, labels), _sizes(labels))


def _errors(members: Tensor, labels: Tensor) -> Tensor:
    """[targets]: the sum of the absolute errors."""
    return known_error(members.mean(dim=0), labels).abs().double().sum(dim=(0, 1))


def _sizes(labels: Tensor) -> Tensor:
    return labels.abs().nansum(dim=(0, 1)).double()


def _mare(errors: Tensor, sizes: Tensor) -> float:
    """The mean over the targets, leaving out any that are zero throughout."""
    return float((errors / sizes)[sizes > 0].mean() if sizes.any() else errors.sum())
