"""A cache of `Model.describe` for a training's samples, so that it is done once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.base import Model
from polyhpc.learn.models.inference import Predicted, batch_estimates, chunks, described


class Descriptions:
    """The described graph of each sample, on the model's device.

    Describing uses no weights, so all models of the same architecture and physics can share this.
    """

    def __init__(self, model: Model, samples: Sequence[Sample]) -> None:
        graphs = (one for batch in described(model, samples) for one in batch.split())
        self._graphs = dict(zip(samples, graphs, strict=True))
        self._model = model
        self._points = max(len(sample.fields_kA_m) for sample in samples)

    def items(self, samples: Sequence[Sample]) -> list[Graphs]:
        """Return the items that batches are drawn from: whole structures, or single labels."""
        if not self._model.batches_points:
            return [self._graphs[sample] for sample in samples]
        return [_at(self._graphs[s], i) for s in samples for i in range(len(s.fields_kA_m))]

    def batches(self, samples: Sequence[Sample]) -> Iterator[Graphs]:
        """Yield the described `samples` in order, in batches that fit the device."""
        for chunk in chunks(self._model, samples, self._points):
            yield Graphs.join([self._graphs[sample] for sample in chunk])

    def estimates(self, model: Model, samples: Sequence[Sample]) -> Predicted:
        """Return the targets that `model` predicts at each point of each sample in turn."""
        return batch_estimates(model.eval(), self.batches(samples), samples)


def _at(graph: Graphs, field: int) -> Graphs:
    """Select one field of a graph. Its other inputs must not depend on the field."""
    names = ("field_kA_m", "conditions", "label", "grain_label")
    return replace(graph, **{name: getattr(graph, name)[:, field, None] for name in names})
