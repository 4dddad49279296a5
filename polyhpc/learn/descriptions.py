"""Graphs as a model's `forward` takes them, worked out once for all the models of a training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from polyhpc.learn.graphs import Graphs
from polyhpc.learn.models.base import Model
from polyhpc.learn.predictor import chunks, described, member_estimates
from polyhpc.learn.samples import Sample


class Descriptions:
    """They hold no weights, so any model of the same architecture and physics can use them."""

    def __init__(self, model: Model, samples: Sequence[Sample]) -> None:
        graphs = (one for batch in described(model, samples) for one in batch.split())
        self._graphs = dict(zip(samples, graphs, strict=True))
        self._batches_points, self._device = model.batches_points, model.device
        self._fields = max(len(sample.fields_kA_m) for sample in samples)

    def items(self, samples: Sequence[Sample]) -> list[Graphs]:
        """What a training batch is drawn from: whole structures, or single labels."""
        if not self._batches_points:
            return [self._graphs[sample] for sample in samples]
        return [_at(self._graphs[s], i) for s in samples for i in range(len(s.fields_kA_m))]

    def batches(self, samples: Sequence[Sample]) -> Iterator[Graphs]:
        for chunk in chunks(samples, self._fields, self._device):
            yield Graphs.join([self._graphs[sample] for sample in chunk])

    def estimates(self, model: Model, samples: Sequence[Sample]) -> NDArray[np.float64]:
        """[members, points]: λeff at each field of each sample in turn."""
        return member_estimates(model.eval(), self.batches(samples), samples)


def _at(graph: Graphs, field: int) -> Graphs:
    """One field of a graph whose other inputs are the same at every field."""
    names = ("field_kA_m", "label", "grain_label")
    return replace(graph, **{name: getattr(graph, name)[:, field, None] for name in names})
