"""Integrated gradients with Captum, for many graphs and many steps in each pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from captum.attr import IntegratedGradients
from numpy.typing import NDArray
from torch import Tensor

from polyhpc.files import require_writable
from polyhpc.learn import runs
from polyhpc.learn.attributions import Attributions, Explained, write_attributions
from polyhpc.learn.conditions import require_same_conditions
from polyhpc.learn.graphs import Graphs, in_chunks, load
from polyhpc.learn.models.base import Model
from polyhpc.learn.predictor import Predictor
from polyhpc.learn.progress import progress
from polyhpc.learn.ranks import Ranks, alone
from polyhpc.learn.samples import Sample, read_samples
from polyhpc.learn.settings import ExplainSettings
from polyhpc.store.reader import open_store

# Grains × steps in one pass, whose every intermediate value is kept for the gradient.
BUDGET = {"cpu": 16_000, "cuda": 100_000}
MOST_STEPS = 1024
# A change under this is mostly float32 rounding, and no yardstick for an error.
SMALLEST_CHANGE = 1e-7


def explain(
    run: str | Path,
    store: Path,
    output: Path,
    settings: ExplainSettings | None = None,
    ranks: Ranks | None = None,
) -> dict[str, Any]:
    """Write the attributions of a store's structures. Returns a summary on the leading rank."""
    settings, output = settings or ExplainSettings(), Path(output)
    ranks = ranks or alone(settings.device)
    require_writable(output)
    model = Predictor.load(run).model.to(ranks.device)
    snapshot = open_store(store)
    require_same_conditions(model.physics, snapshot, str(run))
    samples = read_samples(snapshot, settings.structures)
    # Ranks open a growing store at different moments, so they keep to what all of them saw.
    common = set.intersection(*ranks.all_values({sample.structure_id for sample in samples}))
    samples = [sample for sample in samples if sample.structure_id in common][: settings.limit]
    model.architecture.require_room(samples)

    own = samples[ranks.rank :: ranks.size]
    explained = []
    with progress("structure", len(own), 0, ranks.leads) as advance:
        for group in explanations(model, own, settings):
            explained += group
            advance(len(group), "")
    shares = ranks.all_values(explained)
    if not ranks.leads:
        return {}
    attributions = Attributions(
        settings.baseline,
        features(model),
        str(runs.find_run(run).resolve()),
        str(Path(store).resolve()),
        [shares[index % ranks.size][index // ranks.size] for index in range(len(samples))],
    )
    write_attributions(output, attributions)
    return attributions.summary()


def features(model: Model) -> list[str]:
    return list(dict.fromkeys(model.columns))


def explanations(
    model: Model, samples: Sequence[Sample], settings: ExplainSettings
) -> Iterator[list[Explained]]:
    """In order, a group at a time. Those that miss the tolerance get twice the steps."""
    budget = BUDGET[model.device.type]
    field = settings.field_kA_m
    samples = [s.at(s.fields_kA_m.max() if field is None else field) for s in samples]
    for chunk in in_chunks([sample.graph.grains for sample in samples], budget):
        done: dict[Sample, Explained] = {}
        waiting, steps = samples[chunk], settings.steps
        while waiting:
            found = integrate(model, waiting, settings.baseline, steps, budget)
            done |= zip(waiting, found, strict=True)
            steps *= 2
            rough = [s for s in waiting if done[s].completeness_error > settings.tolerance]
            waiting = rough if steps <= MOST_STEPS else []
        yield list(done.values())


def integrate(
    model: Model, samples: Sequence[Sample], baseline: str, steps: int, budget: int
) -> list[Explained]:
    """Each sample at its one field, with about `budget` grains × steps in a pass."""
    explained = []
    for chunk in in_chunks([load(sample.graph.grains) * steps for sample in samples], budget):
        graphs = Graphs.join([model.encode(sample) for sample in samples[chunk]]).to(model.device)
        x = graphs.x
        start = model.without_sizes(x) if baseline == "size" else model.with_cube_axes_on_field(x)

        # Captum repeats its arguments once a step, so the edges stay out of them. To it the whole
        # batch is one example, whose output is a sum in which each grain affects one term.
        def predictions(points: Tensor, graphs: Graphs = graphs) -> Tensor:
            copies = replace(Graphs.join([graphs] * len(points)), x=points.flatten(0, 1))
            return model(model.describe(copies)).total.mean(dim=0).view(len(points), -1)

        shares = IntegratedGradients(lambda points: predictions(points).sum(dim=1)).attribute(
            x[None], start[None], n_steps=steps, internal_batch_size=max(budget // load(len(x)), 1)
        )
        with torch.inference_mode():
            ends = predictions(torch.stack([x, start])).T.tolist()
        grouping = np.equal.outer(model.columns, features(model))
        tables = (table.numpy(force=True) @ grouping for table in shares[0].split(graphs.grains))
        explained += [
            _explained(sample, table.astype(float), prediction, at_baseline, steps)
            for sample, table, (prediction, at_baseline) in zip(
                samples[chunk], tables, ends, strict=True
            )
        ]
    return explained


def _explained(
    sample: Sample, table: NDArray[np.float64], prediction: float, at_baseline: float, steps: int
) -> Explained:
    change = prediction - at_baseline
    error = abs(table.sum() - change) / max(abs(change), SMALLEST_CHANGE)
    size, weight = sample.volume_fraction, np.abs(table.sum(axis=1))
    r2 = np.corrcoef(size, weight)[0, 1] ** 2 if np.ptp(size) and np.ptp(weight) else np.nan
    field = float(sample.fields_kA_m[0])
    return Explained(
        sample.name, field, prediction, at_baseline, float(error), float(r2), steps, size, table
    )
