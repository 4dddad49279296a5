"""Running a model on many samples, in batches that fit the device."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from polyhpc.learn.data.graphs import Graphs, in_chunks
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.base import Model

# Grains × fields in one pass. On a CPU, this is about what fits in the cache.
BUDGET = {"cpu": 10_000, "cuda": 150_000}


class Predicted(NamedTuple):
    """A row for each point of each sample in turn."""

    mean: NDArray[np.float64]
    """[points, outputs]: of the ensemble."""
    spread: NDArray[np.float64]
    """[points, targets]: grows with the error to expect."""


def chunks(model: Model, samples: Sequence[Sample], points: int) -> list[Sequence[Sample]]:
    """Cut `samples` into consecutive groups that fit one pass of `model`, at `points` each."""
    sizes = [model.cost(sample.graph.grains, points) for sample in samples]
    return [samples[chunk] for chunk in in_chunks(sizes, BUDGET[model.device.type])]


def encoded(model: Model, samples: Sequence[Sample]) -> Iterator[Graphs]:
    """Yield the encoded `samples` in batches, on the model's device."""
    points = max(len(sample.fields_kA_m) for sample in samples)
    for chunk in chunks(model, samples, points):
        yield Graphs.join([model.encode(sample, points) for sample in chunk]).to(model.device)


def described(model: Model, samples: Sequence[Sample]) -> Iterator[Graphs]:
    """Yield the encoded and described `samples` in batches, ready for the model's `forward`."""
    return map(model.describe, encoded(model, samples))


def estimates(model: Model, samples: Sequence[Sample]) -> Predicted:
    """Return all the `outputs` of `model`."""
    step = model.points_at_once
    pieces = [
        sample.only(slice(start, start + step)) if len(sample.fields_kA_m) > step else sample
        for sample in samples
        for start in range(0, len(sample.fields_kA_m), step)
    ]
    return batch_estimates(model, described(model, pieces), pieces, slopes=True)


def batch_estimates(
    model: Model, batches: Iterable[Graphs], samples: Sequence[Sample], slopes: bool = False
) -> Predicted:
    """Return the targets, and any `slopes`, from `batches` of `samples` that are described."""
    means, spreads = [], []
    for batch in batches:
        # Inference mode is faster, but an energy cannot be differentiated in it.
        with torch.inference_mode(model.outputs == model.task.targets), torch.no_grad():
            total, _, spread = model.with_slopes(batch) if slopes else model(batch)
        means.append(total.double().mean(dim=0))
        spreads.append(total.double().std(dim=0, correction=0) if spread is None else spread)
    wanted = np.arange(means[0].shape[1]) < [[len(sample.fields_kA_m)] for sample in samples]
    return Predicted(
        *(torch.cat(one).double().numpy(force=True)[wanted] for one in (means, spreads))
    )
