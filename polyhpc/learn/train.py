"""From a store to a finished run folder, starting anew or from where a run was stopped."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from polyhpc.errors import InputError
from polyhpc.files import require_writable
from polyhpc.learn import runs
from polyhpc.learn.calibration import LEAST_STRUCTURES, NOT_ASKED_FOR, Calibration, too_few
from polyhpc.learn.checkpoint import Checkpoint
from polyhpc.learn.descriptions import Descriptions
from polyhpc.learn.evaluate import calibrate, evaluate, predictions
from polyhpc.learn.models.base import Model
from polyhpc.learn.plan import Plan, common_points, points_of
from polyhpc.learn.predictor import MODELS, Predictor
from polyhpc.learn.ranks import Ranks, alone
from polyhpc.learn.samples import Sample, read_samples
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.splits import (
    Split,
    calibration_splits,
    in_turn,
    orientation_hash,
    own_draw,
    split,
)
from polyhpc.learn.trained_range import TrainedRange
from polyhpc.learn.trainer import Trainer
from polyhpc.solver.settings import SolverSettings
from polyhpc.store.reader import open_store


def train(
    store: str | Path,
    run: str | Path,
    settings: TrainSettings | None = None,
    restart: bool = False,
    ranks: Ranks | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Train, or resume, or find the work done. Returns the metrics on the leading rank.

    A run keeps to the labels that the store had when it began. `restart` discards the folder's run.
    """
    store, run, settings = Path(store), Path(run), settings or TrainSettings.parse({})
    ranks = ranks or alone(settings.device)
    require_writable(run / runs.METRICS)
    parent = _parent(settings, run)
    snapshot = open_store(store)
    samples = read_samples(snapshot)
    state = Checkpoint(Plan.of(settings, common_points(ranks.all_values(points_of(samples)))))
    if not restart and state.plan.is_finished(run, settings.intervals):
        return runs.read_metrics(run)
    if not restart and (run / runs.CHECKPOINT).exists():
        wanted, state = state.plan, Checkpoint.read(run / runs.CHECKPOINT)
        wanted.require_continues(state.plan, run)

    samples = state.plan.select(samples)
    settings.require_room(samples)
    parts = split(samples, settings)
    if not state.twins_together and any(s.draw != own_draw(s) for s in in_turn(parts)):
        # Its weights may have learned from what is now in the test part.
        state = Checkpoint(state.plan)
    known = _known_to(parent, settings, samples)
    held_out, calibration = _plan_calibration(parts, settings, known)
    splits = [parts, *held_out]
    physics = snapshot.solver_settings
    models = [
        _new_model(settings, parts["train"], physics, parent).to(ranks.device) for _ in splits
    ]
    descriptions = Descriptions(models[0], in_turn(parts))
    # No rank may still be looking at the folder when the leader changes it.
    ranks.all_values(None)
    if restart and ranks.leads:
        runs.discard(run)

    Trainer(descriptions, settings, ranks, quiet).fit_in_turn(
        models, splits, state, run / runs.CHECKPOINT
    )
    if not ranks.leads:
        return {}
    table, *others = (
        predictions(its_parts, descriptions.estimates(model, in_turn(its_parts)))
        for model, its_parts in zip(models, splits, strict=True)
    )
    predictor = Predictor(
        models[0],
        calibration or calibrate(table, others),
        TrainedRange.of(parts["train"], models[0].physics.field_direction),
        snapshot.physics,
        known | {orientation_hash(sample) for sample in parts["train"] + parts["validation"]},
    )
    table, scores = evaluate(predictor, parts, table)
    about = {
        "model": settings.model,
        "split": settings.split,
        "store": str(store.resolve()),
        "physics": predictor.physics,
        "epochs": settings.epochs,
        "training_seconds": sum(row["seconds"] for row in state.history),
        "device": ranks.device.type,
        "ranks": ranks.size,
    }
    predictor.save(run)
    runs.write_table(run / runs.HISTORY, pd.DataFrame(state.fit(0).history))
    runs.write_table(run / runs.PREDICTIONS, table)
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
    """The structures that the starting weights have learned from."""
    if parent is None or parent.known_structures:
        return parent.known_structures if parent else frozenset()
    # A run of format version 1 has only their names and numbers of grains.
    table = runs.read_predictions(str(settings.start_from)).query("part != 'test'")
    listed = set(zip(table["structure"], table["grains"], strict=True))
    return frozenset(orientation_hash(s) for s in samples if (s.name, s.graph.grains) in listed)


def _plan_calibration(
    parts: Split, settings: TrainSettings, known: Collection[int]
) -> tuple[list[Split], Calibration | None]:
    """The splits to calibrate on, or none and the calibration that says why.

    A parent's errors on the structures that it has `known` say nothing of new ones.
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
    physics: SolverSettings | None,
    parent: Predictor | None,
) -> Model:
    """Imported labels state no physics, so the mean field takes the parent's or the default."""
    physics = physics or (parent.model.physics if parent else SolverSettings.parse({}))
    has_areas = any(sample.graph.normal is not None for sample in training)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = MODELS[settings.model](
            settings.architecture(), physics, parent.model.contact_areas if parent else has_areas
        )
    if parent:
        model.load_state_dict(parent.model.state_dict())
    return model
