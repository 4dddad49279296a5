"""Directions over which to sum a voxel's weights, with an error that no load can raise.

If the exponent's curvature is at most κ, no peak of the weight is narrower than 1/√κ radians. A
*level* is a set of directions that integrates all spherical harmonics up to a degree of a few √κ,
and so resolves every peak. Each voxel takes the coarsest level that serves its own κ. Only one
octant is listed. The 8 *images* (±x, ±y, ±z) of a direction are summed together, since they share
their anisotropy and, but for signs, their products of components.

A level's directions are grouped in *patches* of 16, and most patches are skipped. The root of the
exponent's depth under its maximum changes by at most √(κ/2) per radian, so the value at a patch's
centre tells whether any of its directions can matter.
"""

import functools
import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import roots_legendre

from polyhpc.physics import voxel
from polyhpc.physics.voxel import Scalar

# The directions in a patch. The CPU's loops take a patch as one block of `lanes.WIDTH`.
PATCH = 16
# A direction whose exponent lies this far under the largest is left out.
NEGLIGIBLE = 10.0
# The degree that a level integrates, over √κ. The error of a peak's weight is 4 exp(−this² / 2).
DEGREE_PER_ROOT = 4.1
_SPARE_DEGREES = 4
# Each level serves this much more curvature than the one before.
_GROWTH = 2 ** (1 / 3)
_LEAST_CURVATURE = 16.0
LEVELS = 43
MOST_CURVATURE = _LEAST_CURVATURE * _GROWTH ** (LEVELS - 1)
"""Here the tables take 20 MB. It is 87,000 kA/m in Galfenol."""
_NO_WEIGHT = -1e30


class Level(NamedTuple):
    points: NDArray[np.float32]
    """[4, patches, 16]: x, y, z, and the logarithm of the point's share of area less K/Ω."""
    centres: NDArray[np.float32]
    """[5, patches, filled up to a multiple of 16]: x, y, z, −K/Ω, and the patch's radius, which is
    the largest angle to one of its points."""


def curvature_served(level: int) -> float:
    return _LEAST_CURVATURE * _GROWTH**level


def level_for(curvature: float) -> int:
    """The coarsest level that serves this curvature."""
    bounded = min(MOST_CURVATURE, max(_LEAST_CURVATURE, curvature))
    return math.ceil(math.log(bounded / _LEAST_CURVATURE, _GROWTH))


def deepest_centre(curvature: Scalar, radius: Scalar) -> Scalar:
    """A patch whose centre lies further than this under the highest centre can be skipped."""
    root = NEGLIGIBLE**0.5 + radius * (0.5 * curvature) ** 0.5
    return root * root


@functools.lru_cache(maxsize=128)
def anisotropy_curvature(k1: float, k2: float) -> float:
    """The largest second derivative of K/Ω along a great circle, at any of a fine set of points.

    `k1` and `k2` are the anisotropy constants over Ω, here and below.
    """
    a = _rings(96)[0].T
    across = np.cross(a, (0.0, 0.0, 1.0))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    turns, step = np.linspace(0, np.pi, 12, endpoint=False)[:, None, None], 1e-3
    tangents = np.cos(turns) * across + np.sin(turns) * np.cross(a, across)
    before, here, after = (
        _anisotropy(np.moveaxis(a * math.cos(t) + tangents * math.sin(t), -1, 0), k1, k2)
        for t in (-step, 0, step)
    )
    return float(np.abs(before - 2 * here + after).max()) / step**2


@functools.lru_cache(maxsize=256)
def level(number: int, k1: float, k2: float) -> Level:
    """The directions of one level, with the anisotropy of one material."""
    degree = DEGREE_PER_ROOT * math.sqrt(curvature_served(number)) + _SPARE_DEGREES
    a, area, ring = _rings(degree)
    index, repeated = _patches(np.arctan2(a[1], a[0]), ring)
    exponent = np.log(area / area.max()) - _anisotropy(a, k1, k2)
    points = np.concatenate([a[:, index], [np.where(repeated, _NO_WEIGHT, exponent[index])]])
    centres = (points[:3] * ~repeated).sum(axis=2)
    centres /= np.linalg.norm(centres, axis=0)
    radii = np.arccos(np.einsum("ip,ipl->pl", centres, points[:3]).min(axis=1))
    rows = [*centres, -_anisotropy(centres, k1, k2), radii]
    centres = np.pad(rows, ((0, 0), (0, -len(index) % PATCH)))
    centres[3, len(index) :] = _NO_WEIGHT
    return Level(points.astype(np.float32), centres.astype(np.float32))


def _patches(
    azimuth: NDArray[np.float64], ring: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Wind to and fro along bands of about four rings, and cut that path into patches.

    Returns each patch's points as [patches, 16], and which of them only fill up the last.
    """
    rings, points = ring.max() + 1, len(ring)
    band = (2 * ring + 1) * round(rings / 4) // (2 * rings)
    places = np.arange(points + -points % PATCH).reshape(-1, PATCH)
    path = np.lexsort((azimuth * (-1) ** band, band))
    return path[np.minimum(places, points - 1)], places >= points


def _rings(degree: float) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
    """One octant of a Gaussian grid whose rings thin out towards the pole.

    Returns each direction as [3, points], its area, and the number of its ring.
    """
    heights, weights = roots_legendre(2 * math.ceil(degree / 4))
    heights, weights = heights[heights > 0], weights[heights > 0]
    radii = np.sqrt(1 - heights**2)
    counts = np.ceil(np.hypot(degree * radii, 6) / 4).astype(int)
    ring = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(ring)) - np.repeat(np.cumsum(counts) - counts, counts)
    azimuth = np.pi / 2 * (place + 0.5) / counts[ring]
    a = np.stack([radii[ring] * np.cos(azimuth), radii[ring] * np.sin(azimuth), heights[ring]])
    return a, (weights / counts)[ring], ring


def _anisotropy(a: NDArray[np.float64], k1: float, k2: float) -> NDArray[np.float64]:
    return voxel.anisotropy(tuple(a), SimpleNamespace(k1=k1, k2=k2))[0]  # type: ignore[arg-type]
