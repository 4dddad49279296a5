"""Where to put points along a field or a stress, whose effect saturates."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def spaced(low: float, high: float, scale: float, step: float) -> Array:
    """From `low` to `high`, in equal steps of asinh(x / `scale`) that are at most `step`."""
    count = int(np.ptp(np.arcsinh([low / scale, high / scale])) / step) + 2
    return at_shares(low, high, scale, np.linspace(0, 1, count))


def at_shares(low: float, high: float, scale: float, shares: ArrayLike) -> Array:
    """The points at these shares of the way from `low` to `high`, in asinh(x / `scale`)."""
    start, stop = np.arcsinh([low / scale, high / scale])
    return scale * np.sinh(start + np.multiply(shares, stop - start))


def significant(values: ArrayLike, digits: int) -> Array:
    """Rounded to these digits, as a file will hold them."""
    return np.char.mod(f"%.{digits}g", values).astype(float)
