"""What a model was trained on, and how a new case differs from it.

A case is inside if, in each measure and in each pair of measures, some training structure lies
within reach of it. The reach follows from how far the training structures lie from one another,
so gaps and empty corners are outside, and a new structure of the trained kind seldom is.
"""

import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from polyhpc.learn.field_coverage import WIDEST_GAP, FieldCoverage
from polyhpc.learn.measures import MEASURES, measure
from polyhpc.learn.samples import Sample

Floats = NDArray[np.float64]

# The reach is this many times the distance within which nearly every structure has a neighbour.
REACH_FACTOR, NEARLY_EVERY = 2, 0.99
# In steps of one measure. However sparse the training, a case that is far from it all is unlike it.
SHORTEST_REACH, LONGEST_REACH = 1.5, 5
# The chance below which it is no accident that all like structures lack labels at a field.
NO_ACCIDENT = 1e-3


@dataclass(frozen=True)
class TrainedRange:
    limits: dict[str, tuple[float, float]]
    """The least and greatest value of each measure."""
    structures: dict[str, list[float]]
    """Each training structure's value of each measure; empty in a run of format version 1."""
    field_spans_kA_m: list[tuple[float, float]]
    """Each training structure's lowest and highest field."""
    fields_kA_m: list[float]
    field_direction: tuple[float, float, float]

    @classmethod
    def of(cls, samples: Sequence[Sample], field_direction: tuple[float, float, float]) -> Self:
        rows = [measure(sample, field_direction) for sample in samples]
        table = pd.DataFrame(rows, dtype=float).dropna(axis="columns")
        structures = {name: [float(f"{v:.7g}") for v in table[name]] for name in table}
        return cls(
            {name: (min(values), max(values)) for name, values in structures.items()},
            structures,
            [(float(s.fields_kA_m.min()), float(s.fields_kA_m.max())) for s in samples],
            np.unique(np.hstack([sample.fields_kA_m for sample in samples])).tolist(),
            field_direction,
        )

    @property
    def usual_cell_nm(self) -> float:
        if self.structures:
            return statistics.median_low(self.structures["cell_nm"])
        return statistics.geometric_mean(self.limits["cell_nm"])

    def outside(self, sample: Sample) -> list[list[str]]:
        """For each of the sample's fields, a phrase for each way in which the case is outside."""
        values = measure(sample, self.field_direction)
        shared = [phrase for name in values for phrase in self._alone(name, values[name])]
        if shared or not self.structures or not values.keys() >= self.structures.keys():
            return [self._field(field) + shared for field in sample.fields_kA_m]
        apart = np.abs(self._steps - [[_in_steps(name, values[name])] for name in self.structures])
        shared = self._in_pairs(apart, values)
        nearest_first = np.argsort((apart**2).sum(axis=0))
        return [
            (self._field(field) or self._unlabelled_kind(field, nearest_first)) + shared
            for field in sample.fields_kA_m
        ]

    def _field(self, field_kA_m: float) -> list[str]:
        low, high = self.fields_kA_m[0], self.fields_kA_m[-1]
        within = low - 1e-6 * abs(low) <= field_kA_m <= high + 1e-6 * abs(high)
        if within and self._coverage.covers(field_kA_m):
            return []
        return [_phrase("field_kA_m", "the field", field_kA_m, self.fields_kA_m)]

    def _alone(self, name: str, value: float) -> list[str]:
        kind, at = MEASURES[name], _in_steps(name, value)
        if name not in self.limits:
            # The run has no record of it. Equiaxed grains were surely among its training.
            if kind.usual is None or abs(at - _in_steps(name, kind.usual)) <= LONGEST_REACH:
                return []
            return [f"{name} is {value:.4g}: the run has no record of {kind.meaning} in training"]
        low, high = _in_steps(name, self.limits[name])
        if kind.chosen and not low - 1e-4 <= at <= high + 1e-4:
            inside = False
        elif self.structures:
            inside = np.abs(_in_steps(name, self.structures[name]) - at).min() <= self._reach[name,]
        else:
            inside = low - SHORTEST_REACH <= at <= high + SHORTEST_REACH
        trained = self.structures.get(name, self.limits[name])
        return [] if inside else [_phrase(name, kind.meaning, value, trained)]

    def _in_pairs(self, apart: Floats, values: Mapping[str, float]) -> list[str]:
        """The pair that is furthest out of reach. `apart` is [measures, structures], in steps."""
        rows = dict(zip(self.structures, apart, strict=True))
        excess = {
            pair: np.maximum(rows[pair[0]], rows[pair[1]]).min() / self._reach[pair]
            for pair in itertools.combinations(rows, 2)
        }
        one, other = max(excess, key=excess.__getitem__)
        if excess[one, other] <= 1:
            return []
        return [
            f"{one} is {values[one]:.4g} with {other} {values[other]:.4g}: no training structure "
            f"is like this in both {MEASURES[one].meaning} and {MEASURES[other].meaning}"
        ]

    def _unlabelled_kind(self, field_kA_m: float, nearest_first: NDArray[np.intp]) -> list[str]:
        """Where the field was trained on, but only with other kinds of structure."""
        at, (low, high) = self._coverage.position(field_kA_m), self._spans
        labelled = (low - WIDEST_GAP / 2 <= at) & (at <= high + WIDEST_GAP / 2)
        lacking = int(labelled[nearest_first].argmax())
        if math.pow(1 - labelled.mean(), lacking) >= NO_ACCIDENT:
            return []
        return [
            f"field_kA_m is {field_kA_m:.4g}: the {lacking} training structures most like this one "
            "have no labels near this field"
        ]

    @cached_property
    def _coverage(self) -> FieldCoverage:
        return FieldCoverage.of(self.fields_kA_m)

    @cached_property
    def _spans(self) -> Floats:
        return self._coverage.position(self.field_spans_kA_m).T

    @cached_property
    def _steps(self) -> Floats:
        """[measures, structures]"""
        return np.array([_in_steps(name, values) for name, values in self.structures.items()])

    @cached_property
    def _reach(self) -> dict[tuple[str, ...], float]:
        """In steps, for each measure and each pair."""
        return dict(_reaches(dict(zip(self.structures, self._steps, strict=True))))


def _reaches(steps: Mapping[str, Floats]) -> Iterator[tuple[tuple[str, ...], float]]:
    for size, longest in ((1, LONGEST_REACH), (2, math.inf)):
        for names in itertools.combinations(steps, size):
            points = np.column_stack([steps[name] for name in names])
            distinct, counts = np.unique(points, axis=0, return_counts=True)
            apart = KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1]
            # Structures that share a value are each other's neighbours.
            apart = np.repeat(np.where(counts > 1, 0, np.minimum(apart, 1e6)), counts)
            spacing = np.quantile(apart, NEARLY_EVERY)
            yield names, float(np.clip(REACH_FACTOR * spacing, SHORTEST_REACH * size, longest))


def _in_steps(name: str, values: ArrayLike) -> Floats:
    kind = MEASURES[name]
    return (np.log(values) if kind.logarithmic else np.asarray(values)) / kind.step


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
