"""Which fields a set of labels speaks for: its own, and those in narrow gaps between them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Differences of `position`. A curve may be interpolated up to a doubling of the field ...
WIDEST_GAP = math.log(2)
# ... and a label stands for fields within a few per cent of its own.
BESIDE = 0.05


@dataclass(frozen=True)
class FieldCoverage:
    fields_kA_m: NDArray[np.float64]
    """Distinct and rising."""
    linear_below_kA_m: float

    @classmethod
    def of(cls, fields_kA_m: ArrayLike) -> Self:
        fields = np.unique(fields_kA_m)
        return cls(fields, float(np.median(np.abs(fields))) / 5 or 1.0)

    def position(self, fields_kA_m: ArrayLike) -> NDArray[np.float64]:
        """A scale on which λeff changes about evenly: logarithmic, but linear through zero."""
        return np.arcsinh(np.asarray(fields_kA_m) / self.linear_below_kA_m)

    def neighbours(self, fields_kA_m: ArrayLike) -> NDArray[np.intp]:
        """[2, fields]: the places of the known fields next below and above, or of the end one."""
        below = np.searchsorted(self.fields_kA_m, fields_kA_m, side="right") - 1
        above = np.searchsorted(self.fields_kA_m, fields_kA_m)
        return np.clip([below, above], 0, len(self.fields_kA_m) - 1)

    def covers(self, fields_kA_m: ArrayLike) -> NDArray[np.bool_]:
        """[fields]: whether each is beside a known field, or in a narrow gap between two."""
        asked = self.position(fields_kA_m)
        below, above = self.position(self.fields_kA_m[self.neighbours(fields_kA_m)])
        beside = np.minimum(np.abs(asked - below), np.abs(asked - above)) <= BESIDE
        return beside | ((below < above) & (above - below <= WIDEST_GAP))
