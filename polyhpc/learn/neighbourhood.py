"""Whether a structure lies near those of a training set, measure by measure and pair by pair.

How near is near enough follows from how far the training structures lie from one another. So gaps
and empty corners are out of reach, and a new structure of the trained kind seldom is.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from polyhpc.learn.measures import in_steps

Floats = NDArray[np.float64]

# The reach is this many times the distance within which nearly every structure has a neighbour.
REACH_FACTOR, NEARLY_EVERY = 2, 0.99
# In steps of one measure. However sparse the training, a case that is far from it all is unlike it.
SHORTEST_REACH, LONGEST_REACH = 1.5, 5
# This many structures show that distance well enough.
MOST_PROBED = 1000


@dataclass(frozen=True)
class Neighbourhood:
    values: dict[str, list[float]]
    """For each measure, its value in each training structure."""
    reaches: list[float]
    """In steps: for each measure, and then for each pair of them."""

    @classmethod
    def of(cls, measured: Sequence[Mapping[str, float]], draws: Sequence[int]) -> Self:
        """Twins, which share a draw, do not count as each other's neighbours."""
        table = pd.DataFrame(measured, dtype=float).dropna(axis="columns")
        values = {str(name): [float(f"{value:.7g}") for value in table[name]] for name in table}
        steps = np.array([in_steps(name, column) for name, column in values.items()])
        family = np.unique(np.array(draws, np.uint64), return_inverse=True)[1]
        reaches = [
            min(
                max(REACH_FACTOR * _spacing(np.column_stack(axes), family), SHORTEST_REACH * size),
                most,
            )
            for size, most in ((1, LONGEST_REACH), (2, 4 * LONGEST_REACH))
            for axes in itertools.combinations(steps, size)
        ]
        return cls(values, reaches)

    def distances(self, measured: Mapping[str, float]) -> Floats:
        """[measures, structures], in steps. A measure that the case lacks is no distance."""
        at = [in_steps(name, measured.get(name, math.nan)) for name in self.values]
        return np.nan_to_num(np.abs(self._steps - np.array(at)[:, None]))

    def out_of_reach(self, distances: Floats) -> list[tuple[str, ...]]:
        """Each measure in which no structure is in reach; failing that, the furthest such pair."""
        names, (first, second) = list(self.values), self._pairs
        paired = np.maximum(distances[first], distances[second])
        excess = np.hstack([distances.min(axis=1), paired.min(axis=1)]) / self.reaches
        alone: list[tuple[str, ...]] = [(name,) for i, name in enumerate(names) if excess[i] > 1]
        if alone or excess.max() <= 1:
            return alone
        worst = excess.argmax() - len(names)
        return [(names[first[worst]], names[second[worst]])]

    @cached_property
    def _steps(self) -> Floats:
        return np.array([in_steps(name, values) for name, values in self.values.items()])

    @cached_property
    def _pairs(self) -> tuple[NDArray[np.intp], ...]:
        return np.triu_indices(len(self.values), 1)


def _spacing(points: Floats, family: NDArray[np.intp]) -> float:
    """The distance within which nearly every point has one of another family."""
    if not family.any():
        return 0
    probed = slice(None, None, math.ceil(len(points) / MOST_PROBED))
    apart, nearest = KDTree(points).query(points[probed], np.bincount(family).max() + 1, p=np.inf)
    strangers = np.where(family[nearest] != family[probed, None], apart, np.inf)
    return float(np.quantile(strangers.min(axis=1), NEARLY_EVERY))
