"""The stages of a training: read the labels, fit the models, and write the run's files."""

import copy
import itertools
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
import torch

from polyhpc.learn import runs
from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.data.samples import Sample, read_samples
from polyhpc.learn.data.splits import Split, calibration_splits, in_turn, orientation_hash
from polyhpc.learn.evaluation.evaluate import calibrate, evaluate, predictions
from polyhpc.learn.explain.attributions import write_attributions
from polyhpc.learn.explain.integrated_gradients import explain_test_part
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
from polyhpc.learn.process_group import ProcessGroup
from polyhpc.learn.scope import Scope
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.learn.training.data import labelled_targets, training_labels
from polyhpc.learn.training.fine_tuning import align
from polyhpc.learn.training.fit import fit
from polyhpc.learn.training.plan import TrainingPlan, common_points, points_of
from polyhpc.store.reader import Snapshot
from polyhpc.support.progress import Progress

ERRORS = "MARE {train_mare:.2%} (validation {validation_mare:.2%})"
# The full learning rate would undo much of what a smaller training has found.
WARM_RATE_SHARE = 0.3


class Labels(NamedTuple):
    """What a training reads from a store."""

    snapshot: Snapshot
    scope: Scope
    samples: list[Sample]
    plan: TrainingPlan
    """For the labels that every rank has."""

    @classmethod
    def read(
        cls, store: Path, settings: TrainSettings, ranks: ProcessGroup, cases: Collection[str] = ()
    ) -> Self:
        """Read what `settings` select, from the `cases` with these ids or else from all."""
        snapshot, scope = training_labels(store, settings, cases)
        samples = read_samples(snapshot, scope=scope)
        points = common_points(ranks.all_values(points_of(samples)))
        return cls(snapshot, scope, samples, TrainingPlan.of(settings, points))

    def as_planned(self, plan: TrainingPlan) -> Self:
        """Keep only the labels of `plan`."""
        return self._replace(samples=plan.select(self.samples), plan=plan)


class Trainer:
    """A run's own model, which has the number 0, and those that calibrate its intervals.

    Args:
        labels: As planned in `state`.
        parts: Their split.
        settings: The architecture, and the optimiser's settings.
        state: Where each model's training stands. `fit` keeps it up to date.
        ranks: The processes that share the work. Each makes the same calls, up to `fit`.
        parent: A model to fine-tune.
    """

    def __init__(
        self,
        labels: Labels,
        parts: Split,
        settings: TrainSettings,
        state: TrainingCheckpoint,
        ranks: ProcessGroup,
        parent: Predictor | None = None,
    ) -> None:
        self._labels, self._settings, self._state, self._ranks = labels, settings, state, ranks
        self._parent, scope = parent, labels.scope
        self._learned = labelled_targets(parts, scope)
        self._known = _known_to(parent, labels.samples) if parent else frozenset()
        held_out, self._no_calibration = _plan_calibration(parts, settings, self._known)
        self._splits = [parts, *held_out]
        has_areas = any(sample.graph.normal is not None for sample in parts["train"])
        blueprint = Blueprint(settings.architecture(), scope, has_areas, state.fingerprint)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            model = new_model(parent.model.blueprint._replace(scope=scope) if parent else blueprint)
        if parent:
            model.load_state_dict(parent.model.state_dict())
        model.to(ranks.device)
        self._models = [model, *(copy.deepcopy(model) for _ in held_out)]
        self._descriptions = Descriptions(model, in_turn(parts))
        self._warm_settings: TrainSettings | None = None

    def start_warm(self, weights: dict[str, torch.Tensor], epochs: int) -> None:
        """Let the run's own model go on from the `weights` of a smaller training, for `epochs`.

        The models that calibrate still start afresh, since those weights know what they hold out.
        """
        shapes = {name: one.shape for name, one in self._models[0].state_dict().items()}
        # A phase that the smaller training lacked changes the network.
        if shapes == {name: one.shape for name, one in weights.items()}:
            self._models[0].load_state_dict(weights)
            rate = self._settings.learning_rate * WARM_RATE_SHARE
            changes = {"epochs": epochs, "learning_rate": rate}
            self._warm_settings = self._settings.model_copy(update=changes)

    def fit(self, checkpoint: Path, quiet: bool = False) -> None:
        """Train each model in turn, and save the state to the file `checkpoint` now and then."""
        state, saved = self._state, time.monotonic()
        stages = {"epoch": range(1), "calibration epoch": range(1, len(self._models))}
        for unit, numbers in stages.items():
            total = sum(self._settings_of(number).epochs for number in numbers)
            done = sum(len(state.fit(number).history) for number in numbers)
            with Progress(unit, total, done, shown=not quiet) as progress:
                for row in itertools.chain.from_iterable(map(self._epochs, numbers)):
                    if time.monotonic() - saved >= self._settings.checkpoint_seconds:
                        state.write(checkpoint)
                        saved = time.monotonic()
                    progress.advance(remark=ERRORS.format(**row) if unit == "epoch" else "")

    def predictions(self, number: int = 0) -> pd.DataFrame:
        """Return the `evaluate.predictions` of one model, in all parts of its own split."""
        parts = self._splits[number]
        found = self._descriptions.estimates(self._models[number], in_turn(parts))
        return predictions(parts, self._labels.scope, found)

    def write_run(self, run: Path, **more_metrics: Any) -> None:
        """Calibrate, evaluate and explain the fitted model, and write the folder `run`."""
        (snapshot, scope, samples, plan), parts = self._labels, self._splits[0]
        model, (table, *others) = self._models[0], map(self.predictions, range(len(self._models)))
        predictor = Predictor(
            model,
            {
                name: self._no_calibration or calibrate(model, name, table, others)
                for name in self._learned
            },
            TrainedRange.of(parts["train"], scope),
            snapshot.physics | scope.preload_axis,
            self._known | set(map(orientation_hash, parts["train"] + parts["validation"])),
        )
        table, scores = evaluate(predictor, parts, table, others)
        trained_range = predictor.trained_range.with_blind_spots(parts["validation"], table)
        predictor = replace(predictor, trained_range=trained_range)
        test_names = {sample.name for sample in parts["test"]}
        tested = [sample for sample in samples if sample.name in test_names]
        attributions = explain_test_part(
            model.requires_grad_(False).eval(), self._learned[0], tested, snapshot, run
        )
        about = {
            "model": self._settings.model,
            "split": self._settings.split,
            "store": str(snapshot.path.resolve()),
            "physics": predictor.physics,
            "inputs": predictor.trained_range.inputs,
            "epochs": self._settings_of(0).epochs,
            "training_seconds": sum(row["seconds"] for row in self._state.history),
            "device": self._ranks.device.type,
            "ranks": self._ranks.size,
        }
        # Nobody may take the files of an earlier run and of this one for a whole.
        for name in (runs.METRICS, runs.SLOPE_ERRORS):
            (run / name).unlink(missing_ok=True)
        predictor.save(run)
        runs.write_table(run / runs.HISTORY, pd.DataFrame(self._state.fit(0).history))
        runs.write_table(run / runs.PREDICTIONS, table)
        write_attributions(run / runs.TEST_ATTRIBUTIONS, attributions)
        runs.write_json(run / runs.METRICS, about | scores | plan.provenance() | more_metrics)

    def _settings_of(self, number: int) -> TrainSettings:
        return self._settings if number else self._warm_settings or self._settings

    def _epochs(self, number: int) -> Iterator[dict[str, float]]:
        model, parts = self._models[number], self._splits[number]
        items, validation = (self._descriptions.items(parts[p]) for p in ("train", "validation"))
        if self._parent:
            estimates = self._descriptions.estimates(model, parts["train"]).mean
            align(model, estimates, parts["train"], "source" in self._labels.snapshot.physics)
        elif number or self._warm_settings is None:
            model.set_scales(Graphs.join(items))
        state = self._state.fit(number)
        return fit(model, items, validation, self._settings_of(number), state, self._ranks)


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
