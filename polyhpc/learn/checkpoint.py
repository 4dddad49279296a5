"""The state of an unfinished training, in one file that holds tensors and JSON and no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from polyhpc.files import published
from polyhpc.learn import runs
from polyhpc.learn.plan import Plan

GROUPS = ("weights", "best_weights", "optimiser")


@dataclass
class FitState:
    """How far one model has come."""

    history: list[dict[str, float]] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Tensor] = field(default_factory=dict)

    def take(self, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.weights = model.state_dict()
        self.optimiser = {
            f"{index}.{name}": value
            for index, state in optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        model.load_state_dict(self.weights)
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in self.optimiser.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


@dataclass
class Checkpoint:
    plan: Plan
    fits: list[FitState] = field(default_factory=list)
    """The run's own model, and then those that calibrate its intervals, as far as begun."""
    twins_together: bool = True
    """False in format version 1, whose split could put twins in different parts."""

    @property
    def history(self) -> list[dict[str, float]]:
        """Every epoch so far, of one model after another."""
        return [row for fit in self.fits for row in fit.history]

    def fit(self, number: int) -> FitState:
        """The state of that model, which is a new one after the last."""
        if number == len(self.fits):
            self.fits.append(FitState())
        return self.fits[number]

    def write(self, path: Path) -> None:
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
                return cls(Plan(**rest["plan"]), fits, twins_together=version > 1)
        except (OSError, SafetensorError, json.JSONDecodeError, LookupError, TypeError) as error:
            raise runs.damaged(path, error) from None
