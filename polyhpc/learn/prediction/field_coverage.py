"""The fields that a set of labels covers: their own, and those in narrow gaps between them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Both are differences of `position`. Interpolation may span up to a doubling of the field.
WIDEST_GAP = math.log(2)
# A label also covers the fields within a few per cent of its own.
BESIDE = 0.05


@dataclass(frozen=True)
class FieldCoverage:
    """A set of labelled fields, with a scale for the distance between fields."""

    fields_kA_m: NDArray[np.float64]
    """Distinct, in increasing order."""
    linear_below_kA_m: float

    @classmethod
    def of(cls, fields_kA_m: ArrayLike) -> Self:
        """Make the coverage of labels at these fields. They may repeat, in any order."""
        fields = np.unique(fields_kA_m)
        return cls(fields, float(np.median(np.abs(fields))) / 5 or 1.0)

    def position(self, fields_kA_m: ArrayLike) -> NDArray[np.float64]:
        """Map fields to a scale on which λeff changes about evenly.

        The scale is logarithmic at high fields, and linear near zero.
        """
        return np.arcsinh(np.asarray(fields_kA_m) / self.linear_below_kA_m)

    def neighbours(self, fields_kA_m: ArrayLike) -> NDArray[np.intp]:
        """[2, fields]: the indices of the labelled fields just below and just above each field.

        Beyond the labelled range, both are the index of the nearest end.
        """
        below = np.searchsorted(self.fields_kA_m, fields_kA_m, side="right") - 1
        above = np.searchsorted(self.fields_kA_m, fields_kA_m)
        return np.clip([below, above], 0, len(self.fields_kA_m) - 1)

    def covers(self, fields_kA_m: ArrayLike) -> NDArray[np.bool_]:
        """[fields]: whether each is close to a labelled field, or in a narrow gap between two."""
        asked = self.position(fields_kA_m)
        below, above = self.position(self.fields_kA_m[self.neighbours(fields_kA_m)])
        beside = np.minimum(np.abs(asked - below), np.abs(asked - above)) <= BESIDE
        return beside | ((below < above) & (above - below <= WIDEST_GAP))
