"""What a model was trained on, and in words how a new case differs from it."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyhpc.learn.field_coverage import WIDEST_GAP, FieldCoverage
from polyhpc.learn.measures import MEASURES, in_steps, measure
from polyhpc.learn.neighbourhood import LONGEST_REACH, Neighbourhood
from polyhpc.learn.samples import Sample

# Where only the extremes are known: new structures of the same kind pass them by a little.
MARGIN = 0.03
# The chance below which it is no accident that all like structures lack labels at a field.
NO_ACCIDENT = 1e-3


@dataclass(frozen=True)
class TrainedRange:
    limits: dict[str, tuple[float, float]]
    """The least and greatest value of each measure."""
    fields_kA_m: list[float]
    field_direction: tuple[float, float, float]
    neighbourhood: Neighbourhood | None = None
    """None in a run of format version 1, which kept only the limits."""
    field_spans_kA_m: Sequence[tuple[float, float]] = ()
    """Each training structure's lowest and highest field."""

    @classmethod
    def of(cls, samples: Sequence[Sample], field_direction: tuple[float, float, float]) -> Self:
        measured = [measure(sample, field_direction) for sample in samples]
        near = Neighbourhood.of(measured, [sample.draw for sample in samples])
        return cls(
            {name: (min(values), max(values)) for name, values in near.values.items()},
            np.unique(np.hstack([sample.fields_kA_m for sample in samples])).tolist(),
            field_direction,
            near,
            [(float(s.fields_kA_m.min()), float(s.fields_kA_m.max())) for s in samples],
        )

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        if saved.get("neighbourhood"):
            saved = saved | {"neighbourhood": Neighbourhood(**saved["neighbourhood"])}
        return cls(**saved)

    @property
    def usual_cell_nm(self) -> float:
        if self.neighbourhood:
            return statistics.median_low(self.neighbourhood.values["cell_nm"])
        return statistics.geometric_mean(self.limits["cell_nm"])

    def outside(self, sample: Sample) -> list[list[str]]:
        """For each of the sample's fields, a phrase for each way in which the case is outside."""
        measured, fields = measure(sample, self.field_direction), sample.fields_kA_m
        unlike: list[tuple[str, ...]] = [
            (n,) for n in measured if self._past_limits(n, measured[n])
        ]
        lacking = np.zeros(len(fields), int)
        if self.neighbourhood:
            distances = self.neighbourhood.distances(measured)
            unlike += self.neighbourhood.out_of_reach(distances)
            lacking = self._nearest_without_labels(fields, distances)
        shared = [self._structure_phrase(names, measured) for names in dict.fromkeys(unlike)]
        covered = self._coverage.covers(fields)
        return [
            self._field_phrases(*at) + shared for at in zip(fields, covered, lacking, strict=True)
        ]

    def _past_limits(self, name: str, value: float) -> bool:
        """For a measure that distance alone cannot judge."""
        kind = MEASURES[name]
        if name not in self.limits:
            # The run has no record of it, and is trusted with the usual shapes alone.
            usual = kind.usual if kind.usual is not None else value
            return bool(abs(in_steps(name, value) - in_steps(name, usual)) > LONGEST_REACH)
        if self.neighbourhood and not kind.chosen:
            return False
        low, high = self.limits[name]
        slack = 1e-6 * max(high, 1) + (0 if kind.chosen else MARGIN * (high - low))
        return not low - slack <= value <= high + slack

    def _nearest_without_labels(
        self, fields_kA_m: NDArray[np.float64], distances: NDArray[np.float64]
    ) -> NDArray[np.intp]:
        """[fields]: how many of the most like structures lack labels there, if no accident."""
        at = self._coverage.position(fields_kA_m)[:, None]
        low, high = self._spans[:, np.argsort((distances**2).sum(axis=0))]
        labelled = (low - WIDEST_GAP / 2 <= at) & (at <= high + WIDEST_GAP / 2)
        lacking = labelled.argmax(axis=1)
        return np.where((1 - labelled.mean(axis=1)) ** lacking < NO_ACCIDENT, lacking, 0)

    def _field_phrases(self, field_kA_m: float, covered: bool, lacking: int) -> list[str]:
        low, high = self.fields_kA_m[0], self.fields_kA_m[-1]
        if not (covered and low - 1e-6 * abs(low) <= field_kA_m <= high + 1e-6 * abs(high)):
            return [_phrase("field_kA_m", "the field", field_kA_m, self.fields_kA_m)]
        if lacking:
            return [
                f"field_kA_m is {field_kA_m:.4g}: the {lacking} training structures most like "
                "this one have no labels near this field"
            ]
        return []

    def _structure_phrase(self, names: Sequence[str], measured: Mapping[str, float]) -> str:
        stated = " and ".join(f"{name} is {measured[name]:.4g}" for name in names)
        meaning = " and ".join(MEASURES[name].meaning for name in names)
        if len(names) > 1:
            return f"{stated}: no training structure is like this in both {meaning}"
        [name] = names
        if name not in self.limits:
            return f"{stated}: the run has no record of {meaning} in training"
        trained = self.neighbourhood.values[name] if self.neighbourhood else self.limits[name]
        return _phrase(name, meaning, measured[name], trained)

    @cached_property
    def _coverage(self) -> FieldCoverage:
        return FieldCoverage.of(self.fields_kA_m)

    @cached_property
    def _spans(self) -> NDArray[np.float64]:
        return self._coverage.position(self.field_spans_kA_m).T


def _phrase(name: str, meaning: str, value: float, trained: Sequence[float]) -> str:
    low, high = min(trained), max(trained)
    if low < value < high:
        below = max(one for one in trained if one < value)
        above = min(one for one in trained if one > value)
        seen, how = f"nothing between {below:.4g} and {above:.4g}", "lies in a gap of the training"
    else:
        seen = f"{low:.4g}" if f"{low:.4g}" == f"{high:.4g}" else f"{low:.4g} to {high:.4g}"
        how = f"is {'lower' if value < low else 'higher'} than any in training"
    return f"{name} is {value:.4g} (trained on {seen}): {meaning} {how}"
