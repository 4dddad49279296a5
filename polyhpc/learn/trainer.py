"""Training a run's models one after another, with a checkpoint to go on from."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyhpc.learn.checkpoint import Checkpoint, FitState
from polyhpc.learn.descriptions import Descriptions
from polyhpc.learn.fit import fit
from polyhpc.learn.graphs import Graphs
from polyhpc.learn.models.base import Model
from polyhpc.learn.progress import progress
from polyhpc.learn.ranks import Ranks
from polyhpc.learn.samples import Sample
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.splits import Split

# Predictions that vary by less than this strain say little of a factor, which then stays near one.
LEAST_SPREAD = 20e-6
ERRORS = "MARE {train_mare:.2%} (validation {validation_mare:.2%})"


@dataclass(frozen=True)
class Trainer:
    descriptions: Descriptions
    settings: TrainSettings
    ranks: Ranks
    quiet: bool

    def fit_in_turn(
        self, models: Sequence[Model], splits: Sequence[Split], state: Checkpoint, path: Path
    ) -> None:
        """Train each new model on its split: the run's own, and then those that calibrate it."""
        saved = time.monotonic()
        for unit, numbers in {"epoch": [0], "calibration epoch": range(1, len(models))}.items():
            fits = {number: state.fit(number) for number in numbers}
            done = sum(len(one.history) for one in fits.values())
            with progress(unit, len(fits) * self.settings.epochs, done, not self.quiet) as advance:
                for number, fit_state in fits.items():
                    for row in self._epochs(models[number], splits[number], fit_state):
                        if time.monotonic() - saved >= self.settings.checkpoint_seconds:
                            state.write(path)
                            saved = time.monotonic()
                        advance(1, "" if number else ERRORS.format(**row))

    def _epochs(self, model: Model, parts: Split, state: FitState) -> Iterator[dict[str, float]]:
        items = self.descriptions.items(parts["train"])
        validation = list(self.descriptions.batches(parts["validation"]))
        if self.settings.start_from:
            self._align(model, parts["train"])
        else:
            model.set_scales(Graphs.join(items))
        return fit(model, items, validation, self.settings, state, self.ranks)

    def _align(self, model: Model, training: Sequence[Sample]) -> None:
        """Fit a straight line from the parent's predictions to the new labels.

        Measurements differ from a simulation mostly by a factor and an offset. Left to gradient
        descent, those would be learned from whatever tells a few structures apart.
        """
        predicted = self.descriptions.estimates(model, training).mean(axis=0)
        labels = np.hstack([sample.labels for sample in training])
        (variance, covariance), _ = np.cov(predicted, labels, bias=True)
        gain = (max(covariance, 0) + LEAST_SPREAD**2) / (variance + LEAST_SPREAD**2)
        model.rescale(gain, labels.mean() - gain * predicted.mean())
