"""The state of an unfinished training. Its file holds tensors and JSON, and no code."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from polyhpc.errors import InputError
from polyhpc.learn import migrations, runs
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.plan import TrainingPlan
from polyhpc.support.files import published

GROUPS = ("weights", "best_weights", "optimiser")


@dataclass
class FitState:
    """The state of one model's training, after its last finished epoch."""

    history: list[dict[str, float]] = field(default_factory=list)
    """A row for each finished epoch."""
    weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    """The weights of the epoch with the lowest validation error, if the model keeps those."""
    optimiser: dict[str, Tensor] = field(default_factory=dict)
    """Empty once the learning rate has annealed, since no epoch can follow."""

    def take(self, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        """Record the current state of `model` and `optimiser`. The tensors are not copied."""
        self.weights = model.state_dict()
        self.optimiser = {
            f"{index}.{name}": value
            for index, state in optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        """Load the recorded state into `model` and `optimiser`."""
        model.load_state_dict(self.weights)
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in self.optimiser.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


@dataclass
class TrainingCheckpoint:
    """A run's plan, and the state of each model that it trains."""

    plan: TrainingPlan
    fits: list[FitState] = field(default_factory=list)
    """The run's own model first, and then the calibration models."""
    version: int = runs.FORMAT_VERSION
    """Of the file that it was read from."""
    fingerprint: int = 0
    """As in the models' `Blueprint`."""

    @property
    def history(self) -> list[dict[str, float]]:
        """The finished epochs of all the models, in the order of training."""
        return [row for fit in self.fits for row in fit.history]

    def fit(self, number: int) -> FitState:
        """Return the state of model `number`. The number after the last adds an empty state."""
        if number == len(self.fits):
            self.fits.append(FitState())
        return self.fits[number]

    def hand_on(self, run: Path, settings: TrainSettings) -> None:
        """Let a longer training go on from this finished one, unless its folder `run` is in use.

        At a constant learning rate, these epochs are exactly the first ones of that training.
        """
        plan = TrainingPlan.of(settings, self.plan.points)
        epochs = self.plan.settings["epochs"]
        if settings.epochs < epochs or plan.settings | {"epochs": epochs} != self.plan.settings:
            raise InputError(f"{run}: may differ from the training before it only by more epochs.")
        is_begun = (run / runs.CHECKPOINT).exists() or (run / runs.METRICS).exists()
        if all(fit.optimiser for fit in self.fits) and not is_begun:
            replace(self, plan=plan).write(run / runs.CHECKPOINT)

    def write(self, path: Path) -> None:
        """Write a safetensors file, whole or not at all."""
        tensors = {
            f"{number}/{group}/{name}": tensor
            for number, fit in enumerate(self.fits)
            for group in GROUPS
            for name, tensor in getattr(fit, group).items()
        }
        histories = [fit.history for fit in self.fits]
        rest = {"plan": vars(self.plan), "histories": histories, "fingerprint": self.fingerprint}
        metadata = {"format_version": str(runs.FORMAT_VERSION), "state": json.dumps(rest)}
        with published(path) as draft:
            draft.write_bytes(save(tensors, metadata))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a checkpoint of any format version. A damaged one is an `InputError`."""
        with runs.reading(path), safe_open(path, "pt") as file:
            runs.require_known_version(version := int(file.metadata()["format_version"]), path)
            saved = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
            rest, saved = migrations.checkpoint(version, file.metadata()["state"], saved)
            fits = [FitState(history) for history in rest.pop("histories")]
            for key, tensor in saved.items():
                number, group, name = key.split("/")
                getattr(fits[int(number)], group)[name] = tensor
            return cls(TrainingPlan(**rest.pop("plan")), fits, version, **rest)
