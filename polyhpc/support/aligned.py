"""Arrays that start on a cache line, because a load that straddles two takes twice as long."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE_LINE_BYTES = 64


def aligned(memory: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype) -> NDArray[Any]:
    """An array in these bytes, which have a cache line to spare."""
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % CACHE_LINE_BYTES)


def aligned_bytes(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return math.prod(shape) * dtype.itemsize + CACHE_LINE_BYTES


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> NDArray[Any]:
    return aligned(np.zeros(aligned_bytes(shape, dtype), np.uint8), shape, dtype)
