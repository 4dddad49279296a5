"""Training a model on a store, and writing the run's folder."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from polyhpc.core.case import Conditions
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.data.samples import Sample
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
from polyhpc.learn.models.base import Model
from polyhpc.learn.models.choice import new_model
from polyhpc.learn.prediction.calibration import (
    LEAST_STRUCTURES,
    NOT_ASKED_FOR,
    Calibration,
    too_few,
)
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.prediction.trained_range import TrainedRange
from polyhpc.learn.process_group import ProcessGroup, alone
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.task import Task
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.learn.training.data import labelled_targets, training_data
from polyhpc.learn.training.descriptions import Descriptions
from polyhpc.learn.training.plan import TrainingPlan, common_points, points_of
from polyhpc.learn.training.trainer import Trainer
from polyhpc.support.files import require_writable


def train(
    store: str | Path,
    run: str | Path,
    settings: TrainSettings | None = None,
    restart: bool = False,
    ranks: ProcessGroup | None = None,
    quiet: bool = False,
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

    Returns:
        The content of metrics.json. Only the leading rank is sure to get it.
    """
    store, run, settings = Path(store), Path(run), settings or TrainSettings.parse({})
    ranks = ranks or alone(settings.device)
    require_writable(run / runs.METRICS)
    parent = _parent(settings, run)
    snapshot, task, physics, samples = training_data(store, settings)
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
    if not state.twins_together and any(s.draw != own_draw(s) for s in in_turn(parts)):
        # The checkpoint may have learned from a twin of what is now a test structure.
        state = TrainingCheckpoint(state.plan)
    learned = labelled_targets(parts, task)
    known = _known_to(parent, settings, samples)
    held_out, calibration = _plan_calibration(parts, settings, known)
    splits = [parts, *held_out]
    # A checkpoint of an earlier release may be of a model with a fingerprint.
    waves = parent.model.fingerprint_waves if parent else state.plan.settings.get("fingerprint", 0)
    model = _new_model(settings, parts["train"], physics, task, parent, waves).to(ranks.device)
    models = [model, *(copy.deepcopy(model) for _ in held_out)]
    descriptions = Descriptions(model, in_turn(parts))
    # Wait until every rank has read the folder, before the leader changes it.
    ranks.all_values(None)
    if restart and ranks.leads:
        runs.discard(run)

    Trainer(descriptions, settings, ranks, quiet, "source" in snapshot.physics).fit_in_turn(
        models, splits, state, run / runs.CHECKPOINT
    )
    if not ranks.leads:
        return {}
    table, *others = (
        predictions(its_parts, task, descriptions.estimates(one, in_turn(its_parts)))
        for one, its_parts in zip(models, splits, strict=True)
    )
    predictor = Predictor(
        model,
        {name: calibration or calibrate(model, name, table, others) for name in learned},
        TrainedRange.of(parts["train"], physics, task.inputs),
        snapshot.physics,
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


def _parent(settings: TrainSettings, run: Path) -> Predictor | None:
    if settings.start_from is None:
        return None
    if runs.find_run(settings.start_from).resolve() == run.resolve():
        raise InputError(f"{run}: is the run to start from; choose another folder for this one.")
    parent = Predictor.load(settings.start_from)
    for key, value in parent.model.architecture:
        if getattr(settings, key) != value:
            raise InputError(f"{key}: {settings.start_from} has {value}; leave this setting out.")
    return parent


def _known_to(
    parent: Predictor | None, settings: TrainSettings, samples: Sequence[Sample]
) -> frozenset[int]:
    """Return the `orientation_hash` of each structure that the parent model learned from."""
    if parent is None or parent.known_structures:
        return parent.known_structures if parent else frozenset()
    # A run of format version 1 lists only their names and numbers of grains.
    table = runs.read_predictions(str(settings.start_from)).query("part != 'test'")
    listed = set(zip(table["structure"], table["grains"], strict=True))
    return frozenset(orientation_hash(s) for s in samples if (s.name, s.graph.grains) in listed)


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
    if len(fresh) < LEAST_STRUCTURES:
        return [], Calibration.absent(too_few(len(fresh), len(met)))
    return calibration_splits(parts, fresh), None


def _new_model(
    settings: TrainSettings,
    training: Sequence[Sample],
    physics: Conditions,
    task: Task,
    parent: Predictor | None,
    fingerprint: int,
) -> Model:
    """Build an untrained model, or a copy of the parent."""
    has_areas = any(sample.graph.normal is not None for sample in training)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        has_areas = parent.model.contact_areas if parent else has_areas
        model = new_model(settings.architecture(), physics, has_areas, task, fingerprint)
    if parent:
        model.load_state_dict(parent.model.state_dict())
    return model
