"""A trained model with its calibration and range. Its files hold numbers only, never code."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from polyhpc import __version__
from polyhpc.files import published
from polyhpc.learn import runs
from polyhpc.learn.calibration import Calibration
from polyhpc.learn.graphs import Graphs, in_chunks, load
from polyhpc.learn.model_file import read_model
from polyhpc.learn.models.base import Model
from polyhpc.learn.models.grain import GrainModel
from polyhpc.learn.models.paper import PaperModel
from polyhpc.learn.samples import Sample
from polyhpc.learn.settings import Architecture
from polyhpc.learn.trained_range import TrainedRange
from polyhpc.solver.settings import SolverSettings

MODELS: dict[str, type[Model]] = {"grain": GrainModel, "paper": PaperModel}
# Grains × fields in one pass: on a CPU, about what stays in the cache.
BUDGET = {"cpu": 10_000, "cuda": 150_000}
FIELDS_AT_ONCE = 8


@dataclass(frozen=True)
class Predictor:
    model: Model
    calibration: Calibration
    trained_range: TrainedRange
    physics: dict[str, Any]
    """Of the labels that it learned last: the solver's settings and revision, or their source."""
    known_structures: frozenset[int]
    """The `orientation_hash` of each structure that it or a parent learned from."""

    @classmethod
    def load(cls, run: str | Path) -> Self:
        folder = runs.find_run(run)
        path = folder / runs.MODEL
        saved = read_model(folder)
        try:
            architecture = Architecture.parse(saved["architecture"], path)
            physics = SolverSettings.parse(saved["solver"], path)
            model = MODELS[architecture.model](architecture, physics, saved["contact_areas"])
            extras = (
                Calibration(**saved["calibration"]),
                TrainedRange.from_json(saved["trained_range"]),
                saved["physics"],
                frozenset(int(text, 16) for text in saved["known_structures"]),
            )
        except (KeyError, TypeError) as error:
            raise runs.damaged(path, error) from None
        try:
            model.load_state_dict(load_file(folder / runs.WEIGHTS))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise runs.damaged(folder / runs.WEIGHTS, error) from None
        return cls(model.requires_grad_(False).eval(), *extras)

    def save(self, folder: Path) -> None:
        with published(folder / runs.WEIGHTS) as draft:
            draft.write_bytes(save(self.model.state_dict()))
        solver = self.model.physics.physics()
        del solver["revision"]
        described = {
            "polyhpc": __version__,
            "architecture": self.model.architecture.model_dump(),
            "contact_areas": self.model.contact_areas,
            "physics": self.physics,
            "solver": solver,
            "calibration": asdict(self.calibration),
            "trained_range": asdict(self.trained_range),
            "known_structures": [f"{known:016x}" for known in sorted(self.known_structures)],
        }
        runs.write_json(folder / runs.MODEL, described, indent=None)

    def predict(self, samples: Sequence[Sample]) -> pd.DataFrame:
        """A row for each field of each sample."""
        members = estimates(self.model, samples)
        fields_kA_m = np.hstack([sample.fields_kA_m for sample in samples])
        intervals = self.calibration.intervals(fields_kA_m, members.std(axis=0))
        return pd.DataFrame(
            {
                "structure": [sample.name for sample in samples for _ in sample.fields_kA_m],
                "field_kA_m": fields_kA_m,
                "lambda_eff": members.mean(axis=0),
                "uncertainty": intervals["uncertainty"],
                "outside": [row for s in samples for row in self.trained_range.outside(s)],
                "no_interval": intervals["no_interval"],
            }
        )


def chunks(samples: Sequence[Sample], fields: int, device: torch.device) -> list[Sequence[Sample]]:
    """Runs of samples that fill one pass, with a row of `fields` for each."""
    sizes = [load(sample.graph.grains) * fields for sample in samples]
    return [samples[chunk] for chunk in in_chunks(sizes, BUDGET[device.type])]


def encoded(model: Model, samples: Sequence[Sample]) -> Iterator[Graphs]:
    """The samples in batches on the model's device."""
    fields = max(len(sample.fields_kA_m) for sample in samples)
    for chunk in chunks(samples, fields, model.device):
        yield Graphs.join([model.encode(sample, fields) for sample in chunk]).to(model.device)


def described(model: Model, samples: Sequence[Sample]) -> Iterator[Graphs]:
    """The same, ready for the model's `forward`."""
    return map(model.describe, encoded(model, samples))


def estimates(model: Model, samples: Sequence[Sample]) -> NDArray[np.float64]:
    """[members, points]: λeff at each field of each sample in turn."""
    pieces = [
        sample.only(slice(start, start + FIELDS_AT_ONCE))
        if len(sample.fields_kA_m) > FIELDS_AT_ONCE
        else sample
        for sample in samples
        for start in range(0, len(sample.fields_kA_m), FIELDS_AT_ONCE)
    ]
    return member_estimates(model, described(model, pieces), pieces)


@torch.inference_mode()
def member_estimates(
    model: Model, batches: Iterable[Graphs], samples: Sequence[Sample]
) -> NDArray[np.float64]:
    """The same from the described `batches` of `samples`, less the fields that fill their rows."""
    padded = torch.cat([model(batch).total for batch in batches], dim=1)
    wanted = np.arange(padded.shape[2]) < [[len(sample.fields_kA_m)] for sample in samples]
    return padded.double().numpy(force=True)[:, wanted]
