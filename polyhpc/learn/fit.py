"""The training loop. Every rank sees the same batches, and takes its share of each."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from polyhpc.errors import PolyhpcError
from polyhpc.learn.checkpoint import FitState
from polyhpc.learn.graphs import Graphs
from polyhpc.learn.models.base import Model, known_error
from polyhpc.learn.ranks import Ranks
from polyhpc.learn.settings import TrainSettings

WARM_UP = 0.05


def fit(
    model: Model,
    items: Sequence[Graphs],
    validation: Sequence[Graphs],
    settings: TrainSettings,
    state: FitState,
    ranks: Ranks,
) -> Iterator[dict[str, float]]:
    """Carry `state` to the last epoch. The leader yields each, and ends on the weights kept."""
    optimiser = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    if state.history:
        state.restore(model, optimiser)
    epochs = _Epochs(model, optimiser, items, settings, ranks)
    for epoch in range(len(state.history), settings.epochs):
        started = time.monotonic()
        loss, train_mare = epochs.run(epoch)
        if not math.isfinite(loss):
            raise PolyhpcError(f"training diverged in epoch {epoch + 1}; lower learning_rate.")
        if not ranks.leads:
            continue
        mare = _validation_mare(model, validation)
        if model.anneals and all(mare <= row["validation_mare"] for row in state.history):
            state.best_weights = {name: w.clone() for name, w in model.state_dict().items()}
        state.history.append(
            {
                "epoch": epoch + 1,
                "train_loss": loss,
                "train_mare": train_mare,
                "validation_mare": mare,
                "seconds": time.monotonic() - started,
            }
        )
        state.take(model, optimiser)
        yield state.history[-1]
    # A model that is done needs no more room in a checkpoint than its weights.
    state.optimiser = {}
    if state.best_weights:
        model.load_state_dict(state.best_weights)


class _Epochs:
    """An epoch depends on its number and the seed alone, so no random state needs saving."""

    def __init__(
        self,
        model: Model,
        optimiser: torch.optim.Optimizer,
        items: Sequence[Graphs],
        settings: TrainSettings,
        ranks: Ranks,
    ) -> None:
        self.model, self.optimiser, self.items = model, optimiser, items
        self.settings, self.ranks = settings, ranks
        # Buffers never change, and sending them would make each forward pass a collective call.
        self.network = (
            DistributedDataParallel(model, broadcast_buffers=False) if ranks.launched else model
        )
        labels = torch.cat([item.label for item in items])
        self.points = labels.isfinite().sum(dim=1).numpy(force=True)
        self.label_size = _size(labels)

    def run(self, epoch: int) -> tuple[float, float]:
        """The mean loss and the MARE, over the batches as they came."""
        settings, ranks = self.settings, self.ranks
        order = np.random.default_rng([settings.seed, epoch]).permutation(len(self.items))
        batches = np.split(order, range(settings.batch_size, len(order), settings.batch_size))
        self.model.train()
        totals = torch.zeros(2, device=ranks.device)
        for step, batch in enumerate(batches):
            if self.model.anneals:
                done = (epoch + (step + 0.5) / len(batches)) / settings.epochs
                rate = min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
                self.optimiser.param_groups[0]["lr"] = settings.learning_rate * rate
            graphs = self._share_of(batch)
            estimate = self.network(graphs)
            loss = self.model.loss(estimate, graphs)
            self.optimiser.zero_grad()
            # DDP averages over ranks; this makes it the mean over the whole batch's points.
            (loss * (ranks.size / self.points[batch].sum())).backward()
            self.optimiser.step()
            totals += torch.stack([loss.detach(), _absolute_error(estimate.total.detach(), graphs)])
        loss_sum, error = ranks.sum(totals).tolist()
        return loss_sum / int(self.points.sum()), error / self.label_size

    def _share_of(self, batch: np.ndarray) -> Graphs:
        share = batch[self.ranks.rank :: self.ranks.size]
        if len(share):
            return Graphs.join([self.items[index] for index in share])
        # A rank with no share must still take the step, or the others would wait for ever.
        idle = self.items[batch[0]]
        return replace(idle, label=idle.label * math.nan, grain_label=idle.grain_label * math.nan)


@torch.no_grad()
def _validation_mare(model: Model, batches: Sequence[Graphs]) -> float:
    model.eval()
    error = sum(float(_absolute_error(model(graphs).total, graphs)) for graphs in batches)
    return error / sum(_size(graphs.label) for graphs in batches)


def _absolute_error(members: Tensor, graphs: Graphs) -> Tensor:
    return known_error(members.mean(dim=0), graphs.label).abs().sum()


def _size(labels: Tensor) -> float:
    return max(float(labels.abs().nansum()), 1e-30)
