"""Training a run's models one after another, with progress and checkpoints."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyhpc.core.progress import Progress
from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.data.splits import Split
from polyhpc.learn.models.base import Model, Rescalable
from polyhpc.learn.process_group import ProcessGroup
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.task import LAMBDA_EFF
from polyhpc.learn.training.checkpoint import FitState, TrainingCheckpoint
from polyhpc.learn.training.descriptions import Descriptions
from polyhpc.learn.training.fit import fit

# Regularises the fitted gain towards one when the predictions vary by less than this strain.
LEAST_SPREAD = 20e-6
ERRORS = "MARE {train_mare:.2%} (validation {validation_mare:.2%})"


@dataclass(frozen=True)
class Trainer:
    """What the run's own model and its calibration models share in training."""

    descriptions: Descriptions
    settings: TrainSettings
    ranks: ProcessGroup
    quiet: bool

    def fit_in_turn(
        self,
        models: Sequence[Model],
        splits: Sequence[Split],
        state: TrainingCheckpoint,
        path: Path,
    ) -> None:
        """Train each model on its split.

        Args:
            models: New models. The first is the run's own, and the others calibrate it.
            splits: One for each model.
            state: Where to resume. It is updated as training goes on.
            path: The file to which `state` is saved.
        """
        saved = time.monotonic()
        for unit, numbers in {"epoch": [0], "calibration epoch": range(1, len(models))}.items():
            fits = {number: state.fit(number) for number in numbers}
            done = sum(len(one.history) for one in fits.values())
            total = len(fits) * self.settings.epochs
            with Progress(unit, total, done, shown=not self.quiet) as progress:
                for number, fit_state in fits.items():
                    for row in self._epochs(models[number], splits[number], fit_state):
                        if time.monotonic() - saved >= self.settings.checkpoint_seconds:
                            state.write(path)
                            saved = time.monotonic()
                        progress.advance(remark="" if number else ERRORS.format(**row))

    def _epochs(self, model: Model, parts: Split, state: FitState) -> Iterator[dict[str, float]]:
        items = self.descriptions.items(parts["train"])
        validation = list(self.descriptions.batches(parts["validation"]))
        if self.settings.start_from:
            self._align(model, parts["train"])
        else:
            model.set_scales(Graphs.join(items))
        return fit(model, items, validation, self.settings, state, self.ranks)

    def _align(self, model: Model, training: Sequence[Sample]) -> None:
        """Rescale a copy of the parent by a linear fit of its λeff to the new labels.

        Measurements differ from a simulation mostly by a factor and an offset. Gradient descent on
        a few structures would wrongly explain these by differences between the structures.
        """
        if not isinstance(model, Rescalable) or model.task.targets[0] != LAMBDA_EFF:
            return
        predicted = self.descriptions.estimates(model, training).mean[:, 0]
        labels = np.hstack([sample.labels[:, 0] for sample in training])
        (variance, covariance), _ = np.cov(predicted, labels, bias=True)
        gain = (max(covariance, 0) + LEAST_SPREAD**2) / (variance + LEAST_SPREAD**2)
        model.rescale(gain, labels.mean() - gain * predicted.mean())
