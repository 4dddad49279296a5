"""The weights with which earlier solutions predict the next one.

They are those of kriging: a polynomial through the solutions and their slopes, of as high a degree
as their errors allow. So uneven steps, and loads that turn or come back, need no special care.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The relative error of a known slope.
_SLOPE_ERROR = 1e-2
# The variance of the solutions' constant part, about which nothing is known.
_CONSTANT = 1e4


class Sample(NamedTuple):
    """Where a solution is known or wanted."""

    load: NDArray[np.float64]
    change: tuple[float, ...] | None = None
    """If given, the solution is the slope along this change of the load."""


def weights(
    known: Sequence[Sample], wanted: Sample, lengths: NDArray[np.float64], error: float
) -> NDArray[np.float64]:
    """[known]: how much of each known solution to take.

    A solution changes wholly over the `lengths` of the load's components, and `error` is that of a
    known one as a share of this change.
    """
    samples = [*known, wanted]
    offsets = np.array([one.load - wanted.load for one in samples])
    lengths = np.maximum(lengths, abs(offsets).max(axis=0) / 3)  # Or exp could overflow.
    at = offsets / lengths
    along = np.array([one.change or 0 * one.load for one in samples]) / lengths
    is_value = np.array([one.change is None for one in samples])
    sizes = is_value + np.linalg.norm(along, axis=1)
    along /= sizes[:, None]
    # Values at u and v have the covariance exp(u·v), which holds every power. These are its slopes.
    factors = is_value[:, None] + along @ at.T
    covariance = (factors * factors.T + along @ along.T) * np.exp(at @ at.T)
    covariance += _CONSTANT * np.outer(is_value, is_value)
    covariance += np.diag(np.where(is_value, error, _SLOPE_ERROR) ** 2)
    return np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1]) * sizes[-1] / sizes[:-1]
