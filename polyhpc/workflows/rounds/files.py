"""What the driver and a round's training leave for each other, in `rounds/` of the run's folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from polyhpc.learn import runs
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.plan import TrainingPlan


class RoundFiles(NamedTuple):
    """Of the round with this `number`, counted from 1. Each file appears whole or not at all."""

    run: Path
    number: int

    @property
    def record(self) -> Path:
        """The `Record` of all rounds. A round is finished once it is listed there."""
        return self.run / "rounds" / "record.json"

    @property
    def request(self) -> Path:
        return self._own("request.json")

    @property
    def checkpoint(self) -> Path:
        """It outlasts the round, since the next one starts from its weights."""
        return self._own(runs.CHECKPOINT)

    @property
    def held_out(self) -> Path:
        return self._own("held-out.json")

    @property
    def closed(self) -> Path:
        """The `Record` with which this round's model became the run."""
        return self._own("closed.json")

    def before(self, rounds: int = 1) -> "RoundFiles":
        """Those of an earlier round."""
        return self._replace(number=self.number - rounds)

    def _own(self, name: str) -> Path:
        return self.record.with_name(f"{self.number:04d}-{name}")


@dataclass(frozen=True)
class Request:
    """What a round trains on. It is written before the round begins."""

    structures: list[str]
    """Their keys, by place."""
    places: dict[str, int]
    """By a structure's id. A sweep of the generator gives one place several."""
    cases: list[str]
    settings: dict[str, Any]
    """Those that decide the weights."""

    def write(self, path: Path) -> None:
        runs.write_json(path, asdict(self), indent=None)

    @classmethod
    def read(cls, path: Path) -> Self:
        with runs.reading(path):
            saved = runs.read_json(path)
            # A setting that was added since has its default.
            saved["settings"] = TrainingPlan.of(TrainSettings.parse(saved["settings"]), {}).settings
            return cls(**{key: saved[key] for key in cls.__annotations__})
