"""Running a model on many samples, in batches that fit the device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from polyhpc.learn.data.graphs import Graphs, in_chunks
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.base import Model
from polyhpc.support.progress import Progress

# Grains × fields in one pass. On a CPU, this is about what fits in the cache.
BUDGET = {"cpu": 10_000, "cuda": 150_000}


class Predicted(NamedTuple):
    """A row for each point of each sample in turn."""

    mean: NDArray[np.float64]
    """[points, outputs]: of the ensemble."""
    spread: NDArray[np.float64]
    """[points, targets]: grows with the error to expect."""


def encoded(model: Model, samples: Sequence[Sample]) -> Iterator[Graphs]:
    """Yield the encoded `samples` in batches, on the model's device."""
    points = max(len(sample.points) for sample in samples)
    sizes = [model.cost(sample.graph.grains, points) for sample in samples]
    for chunk in in_chunks(sizes, BUDGET[model.device.type]):
        yield Graphs.join([model.encode(one, points) for one in samples[chunk]]).to(model.device)


def in_batches(model: Model, graphs: Sequence[Graphs]) -> Iterator[Graphs]:
    """Join single `graphs` in order, into batches that fit one pass of `model`."""
    sizes = [model.cost(len(one.x), one.field_kA_m.shape[1]) for one in graphs]
    return (Graphs.join(graphs[chunk]) for chunk in in_chunks(sizes, BUDGET[model.device.type]))


def estimates(model: Model, samples: Sequence[Sample]) -> Predicted:
    """Return all the `outputs` of `model`."""
    step = model.points_at_once
    pieces = [
        sample.only(slice(start, start + step)) if len(sample.points) > step else sample
        for sample in samples
        for start in range(0, len(sample.points), step)
    ]
    return _run(model, map(model.describe, encoded(model, pieces)), pieces, slopes=True)


def _run(
    model: Model, batches: Iterable[Graphs], samples: Sequence[Sample], slopes: bool = False
) -> Predicted:
    """Return the targets, and any `slopes`, from `batches` of `samples` that are described."""
    means, spreads = [], []
    with Progress("structure", len(samples), logged=False) as progress:
        for batch in batches:
            # Inference mode is faster, but an energy cannot be differentiated in it.
            with torch.inference_mode(model.outputs == model.scope.targets), torch.no_grad():
                total, _, spread = model.with_slopes(batch) if slopes else model(batch)
            means.append(total.double().mean(dim=0))
            spreads.append(total.double().std(dim=0, correction=0) if spread is None else spread)
            progress.advance(len(batch.grains))
    wanted = np.arange(means[0].shape[1]) < [[len(sample.points)] for sample in samples]
    return Predicted(
        *(torch.cat(one).double().numpy(force=True)[wanted] for one in (means, spreads))
    )


class Descriptions:
    """The described graph of each sample, on the model's device.

    Describing uses no weights, so all models of the same architecture and physics can share this.
    """

    def __init__(self, model: Model, samples: Sequence[Sample]) -> None:
        graphs = (one for batch in encoded(model, samples) for one in model.describe(batch).split())
        self._graphs = dict(zip(samples, graphs, strict=True))
        self._model = model

    def items(self, samples: Sequence[Sample]) -> list[Graphs]:
        """Return the items that batches are drawn from: whole structures, or single labels."""
        if not self._model.batches_points:
            return [self._graphs[sample] for sample in samples]
        return [_at(self._graphs[s], i) for s in samples for i in range(len(s.points))]

    def estimates(self, model: Model, samples: Sequence[Sample]) -> Predicted:
        """Return the targets that `model` predicts at each point of each sample in turn."""
        graphs = [self._graphs[sample] for sample in samples]
        return _run(model.eval(), in_batches(model, graphs), samples)


def _at(graph: Graphs, field: int) -> Graphs:
    """Select one field of a graph. Its other inputs must not depend on the field."""
    names = ("field_kA_m", "conditions", "label", "grain_label")
    # Contiguous tensors are several times quicker to join.
    return replace(graph, **{n: getattr(graph, n)[:, field, None].contiguous() for n in names})
