"""What makes two trainings the same one: their settings and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.calibration import NOT_ASKED_FOR
from polyhpc.learn.samples import Sample
from polyhpc.learn.settings import TrainSettings
from polyhpc.store.identity import digest

Points = dict[str, list[list[float]]]
"""For each structure id, its pairs of field and label."""


def points_of(samples: Sequence[Sample]) -> Points:
    return {s.structure_id: np.column_stack([s.fields_kA_m, s.labels]).tolist() for s in samples}


def common_points(views: Sequence[Points]) -> Points:
    """Ranks open a growing store at different moments, so they keep to what all of them saw."""
    common = {
        key: [pair for pair in pairs if all(pair in view.get(key, ()) for view in views)]
        for key, pairs in views[0].items()
    }
    return {key: pairs for key, pairs in common.items() if pairs}


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    points: Points

    @classmethod
    def of(cls, settings: TrainSettings, points: Points) -> Self:
        """The settings that leave the model's weights unchanged are no part of it."""
        unrelated = {"device", "checkpoint_seconds", "intervals"}
        return cls(settings.model_dump(mode="json", exclude=unrelated), points)

    def provenance(self) -> dict[str, Any]:
        return {"settings": self.settings, "labels_digest": digest(self.points)}

    def select(self, samples: Sequence[Sample]) -> list[Sample]:
        """In order of id, since a structure's name can change as others join the store."""
        by_id = {sample.structure_id: sample for sample in samples}
        return [
            by_id[key].only(np.isin(by_id[key].fields_kA_m, [field for field, _ in pairs]))
            for key, pairs in sorted(self.points.items())
        ]

    def is_finished(self, run: Path, intervals: bool) -> bool:
        """A folder that holds some other finished run, or one without `intervals`, is refused."""
        if not (run / runs.METRICS).exists():
            return False
        metrics = runs.read_metrics(run)
        self._require_same_settings(run, metrics["settings"])
        if metrics["labels_digest"] != digest(self.points):
            raise _occupied(run, "was trained on other labels than the store has now")
        if intervals and metrics.get("no_interval") == NOT_ASKED_FOR:
            raise _occupied(run, "was trained without intervals")
        return True

    def require_continues(self, stopped: "Plan", run: Path) -> None:
        """The store may have grown since."""
        self._require_same_settings(run, stopped.settings)
        if common_points([stopped.points, self.points]) != stopped.points:
            raise _occupied(run, "was started on labels that this store lacks")

    def _require_same_settings(self, run: Path, found: dict[str, Any]) -> None:
        for key, value in self.settings.items():
            if found.get(key) != value:
                raise _occupied(run, f"has {key} = {found.get(key)}, not {value}")


def _occupied(run: Path, difference: str) -> InputError:
    return InputError(
        f"{run}: holds a run that {difference}; choose another folder, or add --restart."
    )
