"""The state of an unfinished training. Its file holds tensors and JSON, and no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from polyhpc.learn import runs
from polyhpc.learn.models.base import Model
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

    def take(self, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        """Record the current state of `model` and `optimiser`. The tensors are not copied."""
        self.weights = model.state_dict()
        self.optimiser = {
            f"{index}.{name}": value
            for index, state in optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, model: Model, optimiser: torch.optim.Optimizer) -> None:
        """Load the recorded state into `model` and `optimiser`."""
        model.load_state_dict(model.upgraded(self.weights))
        parameters = [name for name, _ in model.named_parameters()]
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in self.optimiser.items():
            index, name = key.split(".")
            of = parameters[int(index)]
            state.setdefault(int(index), {})[name] = model.upgraded({of: value})[of]
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


@dataclass
class TrainingCheckpoint:
    """A run's plan, and the state of each model that it trains."""

    plan: TrainingPlan
    fits: list[FitState] = field(default_factory=list)
    """The run's own model first, and then the calibration models."""
    twins_together: bool = True
    """False in format version 1, whose split could put twins in different parts."""

    @property
    def history(self) -> list[dict[str, float]]:
        """The finished epochs of all the models, in the order of training."""
        return [row for fit in self.fits for row in fit.history]

    def fit(self, number: int) -> FitState:
        """Return the state of model `number`. The number after the last adds an empty state."""
        if number == len(self.fits):
            self.fits.append(FitState())
        return self.fits[number]

    def write(self, path: Path) -> None:
        """Write a safetensors file, whole or not at all."""
        tensors = {
            f"{number}/{group}/{name}": tensor
            for number, fit in enumerate(self.fits)
            for group in GROUPS
            for name, tensor in getattr(fit, group).items()
        }
        rest = {"plan": vars(self.plan), "histories": [fit.history for fit in self.fits]}
        metadata = {"format_version": str(runs.FORMAT_VERSION), "state": json.dumps(rest)}
        with published(path) as draft:
            draft.write_bytes(save(tensors, metadata))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a checkpoint of any format version. A damaged one is an `InputError`."""
        try:
            with safe_open(path, "pt") as file:
                version = int(file.metadata()["format_version"])
                runs.require_known_version(version, path)
                rest = json.loads(file.metadata()["state"])
                # Version 1 held one model, and gave it no number.
                histories = [rest["history"]] if version == 1 else rest["histories"]
                fits = [FitState(history) for history in histories]
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    number, group, name = (f"0/{key}" if version == 1 else key).split("/")
                    getattr(fits[int(number)], group)[name] = file.get_tensor(key)
                return cls(TrainingPlan(**rest["plan"]), fits, twins_together=version > 1)
        except (OSError, SafetensorError, json.JSONDecodeError, LookupError, TypeError) as error:
            raise runs.damaged(path, error) from None
