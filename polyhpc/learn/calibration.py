"""90% intervals by conformal prediction, from the errors on structures that a model never met.

The unit is a structure, since its errors at different fields go together. At each field, an
interval is as wide as nine in ten structures' errors there. It is wider where the members of the
ensemble disagree.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from polyhpc.learn.field_coverage import WIDEST_GAP, FieldCoverage

COVERAGE = 0.9
# With fewer, the interval would rest on the one largest error, and be a matter of luck.
LEAST_STRUCTURES = 19
# Where structures have their own fields, a field borrows the nearest labels of this many.
POOLED_STRUCTURES = 60
# The members' spread says only a little of the error: this many medians of it double an interval.
DOUBLING_MEDIANS = 2

NOT_ASKED_FOR = "this run was trained without intervals; train it again with `intervals: true`"
TOO_FEW_NEAR_FIELD = (
    f"a 90% interval needs {LEAST_STRUCTURES} structures with labels near this field, and "
    "training had fewer; add labels there, and train again"
)


def too_few(structures: int, met_by_parent: int = 0) -> str:
    besides = f" besides {met_by_parent} that its parent had learned" if met_by_parent else ""
    return (
        f"a 90% interval needs {LEAST_STRUCTURES} different structures outside the test part, and "
        f"this run had {structures}{besides}; train on more"
    )


def doubling_spread(training_spread: ArrayLike) -> float:
    """The spread that doubles a model's interval, from its spread at its training labels."""
    return max(DOUBLING_MEDIANS * float(np.median(np.asarray(training_spread))), 1e-12)


def scaled_errors(rows: pd.DataFrame, doubling: float) -> pd.Series:
    """|error| over the widening, from the columns `predicted`, `lambda_eff` and `spread`."""
    return (rows["predicted"] - rows["lambda_eff"]).abs() / (1 + rows["spread"] / doubling)


@dataclass(frozen=True)
class Calibration:
    """Half-width = `half_widths` at the field × (1 + the members' spread / `doubling_spread`)."""

    fields_kA_m: list[float]
    """Rising, and empty if there is no interval at any field."""
    half_widths: list[float | None]
    """A strain at each field, or None where too few structures have labels."""
    doubling_spread: float
    structures: int
    why_absent: str = TOO_FEW_NEAR_FIELD

    @classmethod
    def absent(cls, why: str) -> Self:
        return cls([], [], 1.0, 0, why)

    @classmethod
    def fit(
        cls, structures: ArrayLike, fields_kA_m: ArrayLike, errors: ArrayLike, doubling: float
    ) -> Self:
        """Each array has an entry for each held-out label; `errors` are `scaled_errors`."""
        structure = pd.factorize(np.asarray(structures))[0]
        if (count := len(set(structure))) < LEAST_STRUCTURES:
            return cls.absent(too_few(count))
        coverage, errors = FieldCoverage.of(fields_kA_m), np.asarray(errors)
        positions = coverage.position(fields_kA_m)
        half_widths = [
            _half_width(structure, np.abs(positions - position), errors)
            for position in coverage.position(coverage.fields_kA_m)
        ]
        return cls(coverage.fields_kA_m.tolist(), half_widths, doubling, count)

    def intervals(self, fields_kA_m: ArrayLike, spread: ArrayLike) -> pd.DataFrame:
        """A row a point: the half-width `uncertainty`, or NaN and the reason `no_interval`."""
        fields = np.asarray(fields_kA_m)
        widths = np.full(len(fields), np.nan)
        if self.fields_kA_m:
            # Beside a field that has no interval this gives NaN, but not at a field that has one.
            between = np.interp(fields, self.fields_kA_m, np.array(self.half_widths, dtype=float))
            widths = np.where(self._coverage.covers(fields), between, np.nan)
        reasons = [self.why_absent if np.isnan(width) else None for width in widths]
        return pd.DataFrame(
            {
                "uncertainty": widths * (1 + np.asarray(spread) / self.doubling_spread),
                "no_interval": pd.Series(reasons, dtype=object),
            }
        )

    @cached_property
    def _coverage(self) -> FieldCoverage:
        return FieldCoverage.of(self.fields_kA_m)


def _half_width(
    structure: NDArray[np.intp], distance: NDArray[np.float64], errors: NDArray[np.float64]
) -> float | None:
    """At one field, from which each label lies at `distance`. A structure gives its nearest."""
    near = np.flatnonzero(distance <= WIDEST_GAP / 2)
    near = near[np.argsort(distance[near], kind="stable")]
    near = near[np.sort(np.unique(structure[near], return_index=True)[1])]
    if len(near) < LEAST_STRUCTURES:
        return None
    pooled = near[distance[near] <= distance[near[:POOLED_STRUCTURES][-1]]]
    # Weibull's rule takes the error of rank 0.9 (n + 1), under which a new one falls 9 times in 10.
    return float(np.quantile(errors[pooled], COVERAGE, method="weibull"))
