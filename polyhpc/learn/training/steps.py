"""The steps of an optimiser. All ranks get the same batch, and each computes its share of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.models.base import Model
from polyhpc.learn.models.inference import in_batches
from polyhpc.learn.models.paper import PaperModel
from polyhpc.learn.process_group import ProcessGroup


class Steps(Protocol):
    """Estimates are [members, items, points, targets], and labels lack the first axis."""

    def epoch(self, batches: Iterable[np.ndarray]) -> tuple[Tensor, Tensor, Tensor]:
        """Update the model and the optimiser by a step for each batch of indices into the items.

        Returns this rank's summed loss, and the estimates and labels that gave it.
        """

    def validate(self) -> tuple[Tensor, Tensor]:
        """Return the estimates and the labels of the validation items."""


def steps_for(
    model: Model,
    optimiser: Optimizer,
    items: Sequence[Graphs],
    validation: Sequence[Graphs],
    ranks: ProcessGroup,
) -> Steps:
    """Return the fastest steps for this model. They go on from the state of `optimiser`."""
    if isinstance(model, PaperModel) and ranks.device.type == "cpu" and not ranks.launched:
        from polyhpc.learn.training.paper_steps import PaperSteps  # Here, as it imports Numba.

        return PaperSteps(model, optimiser, items, validation)
    return AutogradSteps(model, optimiser, items, validation, ranks)


class AutogradSteps:
    """`Steps` for any model, device and number of ranks."""

    def __init__(
        self,
        model: Model,
        optimiser: Optimizer,
        items: Sequence[Graphs],
        validation: Sequence[Graphs],
        ranks: ProcessGroup,
    ) -> None:
        self._model, self._optimiser, self._items, self._ranks = model, optimiser, items, ranks
        self._points = labelled_points(torch.cat([item.label for item in items])).numpy(force=True)
        self._validation = list(in_batches(model, validation))
        self._network: torch.nn.Module = model
        if ranks.launched:
            # The buffers never change, and broadcasting them would make every pass wait for all.
            self._network = DistributedDataParallel(
                model, broadcast_buffers=False, process_group=ranks.for_tensors
            )

    def epoch(self, batches: Iterable[np.ndarray]) -> tuple[Tensor, Tensor, Tensor]:
        self._model.train()
        losses, members, labels = zip(*map(self._step, batches), strict=True)
        return torch.stack(losses).sum(), torch.cat(members, dim=1), torch.cat(labels)

    @torch.no_grad()
    def validate(self) -> tuple[Tensor, Tensor]:
        self._model.eval()
        members = torch.cat([self._model(graphs).total for graphs in self._validation], dim=1)
        return members, torch.cat([graphs.label for graphs in self._validation])

    def _step(self, batch: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        graphs = _share_of(self._items, batch, self._ranks)
        estimate = self._network(graphs)
        summed = self._model.loss(estimate, graphs)
        self._optimiser.zero_grad()
        # DDP averages over the ranks. This factor gives the mean over the batch's labels.
        (summed * (self._ranks.size / max(self._points[batch].sum(), 1))).backward()
        self._optimiser.step()
        return summed.detach(), estimate.total.detach(), graphs.label


def labelled_points(labels: Tensor) -> Tensor:
    """[items]: the number of points that have a label."""
    return labels.isfinite().any(dim=2).sum(dim=1)


def _share_of(items: Sequence[Graphs], batch: np.ndarray, ranks: ProcessGroup) -> Graphs:
    if len(share := batch[ranks.rank :: ranks.size]):
        return Graphs.join([items[index] for index in share])
    # Every rank must take the step, or the others would hang. Without labels, it adds no gradient.
    idle = items[batch[0]]
    return replace(idle, label=idle.label * math.nan, grain_label=idle.grain_label * math.nan)
