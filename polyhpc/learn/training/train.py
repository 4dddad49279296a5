"""Training a model on a store, and writing the run's folder."""

import copy
import itertools
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from polyhpc.learn import runs
from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.data.samples import Sample, read_samples
from polyhpc.learn.data.splits import (
    Split,
    calibration_splits,
    in_turn,
    orientation_hash,
    own_draw,
    split,
)
from polyhpc.learn.evaluation.evaluate import calibrate, evaluate, predictions
from polyhpc.learn.explain.attributions import write_attributions
from polyhpc.learn.explain.integrated_gradients import explain_test_part
from polyhpc.learn.migrations import kept_with_its_twins
from polyhpc.learn.models.base import Blueprint
from polyhpc.learn.models.choice import new_model
from polyhpc.learn.models.inference import Descriptions
from polyhpc.learn.prediction.calibration import (
    LEAST_CALIBRATED,
    NOT_ASKED_FOR,
    Calibration,
    too_few,
)
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.prediction.trained_range import TrainedRange
from polyhpc.learn.process_group import ProcessGroup, alone
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.learn.training.data import labelled_targets, training_labels
from polyhpc.learn.training.fine_tuning import align, load_parent
from polyhpc.learn.training.fit import fit
from polyhpc.learn.training.plan import TrainingPlan, common_points, points_of
from polyhpc.support.files import require_writable
from polyhpc.support.progress import Progress

ERRORS = "MARE {train_mare:.2%} (validation {validation_mare:.2%})"


def train(
    store: str | Path,
    run: str | Path,
    settings: TrainSettings | None = None,
    restart: bool = False,
    ranks: ProcessGroup | None = None,
    quiet: bool = False,
    longer: tuple[Path, TrainSettings] | None = None,
) -> dict[str, Any]:
    """Train a model, or resume its training. A finished run is left as it is.

    A run uses the labels that the store had when it began, even if the store grows.

    Args:
        store: The store of labels.
        run: The folder to write.
        settings: By default, those of the `grain` model.
        restart: Discard the run that the folder holds.
        ranks: The processes that share the work. By default, this one alone.
        quiet: Show no progress.
        longer: The folder and settings of a training that differs only by more epochs. Where the
            learning rate is constant, it gets this one's last state as its checkpoint.

    Returns:
        The content of metrics.json. Only the leading rank is sure to get it.
    """
    store, run, settings = Path(store), Path(run), settings or TrainSettings.parse({})
    ranks = ranks or alone(settings.device)
    require_writable(run / runs.METRICS)
    parent = load_parent(settings, run)
    snapshot, scope = training_labels(store, settings)
    samples = read_samples(snapshot, scope=scope)
    state = TrainingCheckpoint(
        TrainingPlan.of(settings, common_points(ranks.all_values(points_of(samples))))
    )
    if not restart and state.plan.is_finished(run, settings.intervals):
        return runs.read_metrics(run)
    if not restart and (run / runs.CHECKPOINT).exists():
        wanted, state = state.plan, TrainingCheckpoint.read(run / runs.CHECKPOINT)
        wanted.require_continues(state.plan, run)

    samples = state.plan.select(samples)
    settings.require_room(samples)
    parts = split(samples, settings)
    twins = (sample for sample in in_turn(parts) if sample.draw != own_draw(sample))
    if not all(kept_with_its_twins(state.version, bool(s.generated_as)) for s in twins):
        # The checkpoint may have learned from a twin of what is now a test structure.
        state = TrainingCheckpoint(state.plan, fingerprint=state.fingerprint)
    learned = labelled_targets(parts, scope)
    known = _known_to(parent, samples) if parent else frozenset()
    held_out, calibration = _plan_calibration(parts, settings, known)
    splits = [parts, *held_out]
    has_areas = any(sample.graph.normal is not None for sample in parts["train"])
    blueprint = Blueprint(settings.architecture(), scope, has_areas, state.fingerprint)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = new_model(parent.model.blueprint._replace(scope=scope) if parent else blueprint)
    if parent:
        model.load_state_dict(parent.model.state_dict())
    model.to(ranks.device)
    models = [model, *(copy.deepcopy(model) for _ in held_out)]
    descriptions = Descriptions(model, in_turn(parts))
    # Wait until every rank has read the folder, before the leader changes it.
    ranks.all_values(None)
    if restart and ranks.leads:
        runs.discard(run)

    def epochs(number: int) -> Iterator[dict[str, float]]:
        one, training = models[number], splits[number]["train"]
        items = descriptions.items(training)
        validation = descriptions.items(splits[number]["validation"])
        if parent:
            align(
                one,
                descriptions.estimates(one, training).mean,
                training,
                "source" in snapshot.physics,
            )
        else:
            one.set_scales(Graphs.join(items))
        return fit(one, items, validation, settings, state.fit(number), ranks)

    _run_in_turn(epochs, len(models), state, settings, run / runs.CHECKPOINT, quiet)
    if not ranks.leads:
        return {}
    if longer:
        state.hand_on(*longer)
    table, *others = (
        predictions(its_parts, scope, descriptions.estimates(one, in_turn(its_parts)))
        for one, its_parts in zip(models, splits, strict=True)
    )
    predictor = Predictor(
        model,
        {name: calibration or calibrate(model, name, table, others) for name in learned},
        TrainedRange.of(parts["train"], scope),
        snapshot.physics | scope.preload_axis,
        known | {orientation_hash(sample) for sample in parts["train"] + parts["validation"]},
    )
    table, scores = evaluate(predictor, parts, table, others)
    trained_range = predictor.trained_range.with_blind_spots(parts["validation"], table)
    predictor = replace(predictor, trained_range=trained_range)
    about = {
        "model": settings.model,
        "split": settings.split,
        "store": str(store.resolve()),
        "physics": predictor.physics,
        "inputs": predictor.trained_range.inputs,
        "epochs": settings.epochs,
        "training_seconds": sum(row["seconds"] for row in state.history),
        "device": ranks.device.type,
        "ranks": ranks.size,
    }
    (run / runs.SLOPE_ERRORS).unlink(missing_ok=True)
    predictor.save(run)
    runs.write_table(run / runs.HISTORY, pd.DataFrame(state.fit(0).history))
    runs.write_table(run / runs.PREDICTIONS, table)
    test_names = {sample.name for sample in parts["test"]}
    tested = [sample for sample in samples if sample.name in test_names]
    attributions = explain_test_part(
        model.requires_grad_(False).eval(), learned[0], tested, snapshot, run
    )
    write_attributions(run / runs.TEST_ATTRIBUTIONS, attributions)
    runs.write_json(run / runs.METRICS, about | scores | state.plan.provenance())
    (run / runs.CHECKPOINT).unlink(missing_ok=True)
    return runs.read_metrics(run)


def _run_in_turn(
    epochs: Callable[[int], Iterator[dict[str, float]]],
    models: int,
    state: TrainingCheckpoint,
    settings: TrainSettings,
    path: Path,
    quiet: bool,
) -> None:
    """Run the `epochs` of each model by its number, with progress, saving `state` to `path`."""
    saved = time.monotonic()
    for unit, numbers in {"epoch": [0], "calibration epoch": range(1, models)}.items():
        done = sum(len(state.fit(number).history) for number in numbers)
        with Progress(unit, len(numbers) * settings.epochs, done, shown=not quiet) as progress:
            for row in itertools.chain.from_iterable(map(epochs, numbers)):
                if time.monotonic() - saved >= settings.checkpoint_seconds:
                    state.write(path)
                    saved = time.monotonic()
                progress.advance(remark=ERRORS.format(**row) if unit == "epoch" else "")


def _known_to(parent: Predictor, samples: Sequence[Sample]) -> frozenset[int]:
    """Return the `orientation_hash` of each structure that the parent model learned from."""
    named = (s for s in samples if (s.name, s.graph.grains) in parent.known_names)
    return parent.known_structures.union(map(orientation_hash, named))


def _plan_calibration(
    parts: Split, settings: TrainSettings, known: Collection[int]
) -> tuple[list[Split], Calibration | None]:
    """Return the calibration splits and None, or no splits and a calibration that says why.

    Structures that are `known` to a parent model are left out, as its errors on them are too low.
    """
    if not settings.intervals:
        return [], Calibration.absent(NOT_ASKED_FOR)
    learned = parts["train"] + parts["validation"]
    met = {sample.draw for sample in learned if orientation_hash(sample) in known}
    fresh = {sample.draw for sample in learned} - met
    if len(fresh) < LEAST_CALIBRATED:
        return [], Calibration.absent(too_few(len(fresh), len(met)))
    return calibration_splits(parts, fresh), None
