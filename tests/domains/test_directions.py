"""One voxel's sum over directions, against a plain float64 sum on a far finer grid."""

import numpy as np
import pytest
from scipy.special import roots_legendre

from polyhpc.physics import mixture
from polyhpc.physics.sphere import anisotropy_curvature
from polyhpc.solver.backends import lanes
from tests.domains.cases import grains, new_state

VOXELS = 24


def plain_means(drive, k1, k2, rings):
    """The means of a and of the deviator of a⊗a, over the whole sphere."""
    z, weights = roots_legendre(rings)
    azimuth = np.pi * np.arange(2 * rings) / rings
    radius = np.sqrt(1 - z**2)[:, None]
    x, y, z = np.broadcast_arrays(radius * np.cos(azimuth), radius * np.sin(azimuth), z[:, None])
    xx, yy, zz = x * x, y * y, z * z
    exponent = (
        drive[0] * x + drive[1] * y + drive[2] * z + drive[3] * (xx - zz) + drive[4] * (yy - zz)
    )
    exponent += 2 * (drive[5] * y * z + drive[6] * x * z + drive[7] * x * y)
    exponent -= k1 * (xx * yy + yy * zz + zz * xx) + k2 * xx * yy * zz
    weight = weights[:, None] * np.exp(exponent - exponent.max())
    features = x, y, z, xx - 1 / 3, yy - 1 / 3, y * z, x * z, x * y
    return np.array([(weight * feature).sum() for feature in features]) / weight.sum()


def moments_of(drives, k1, k2):
    backend = new_state(grains((VOXELS, 1, 1), 2)).backend
    c = backend.problem.mixtures()[0]._replace(k1=k1, k2=k2, curvature=anisotropy_curvature(k1, k2))
    moments = backend.zeros(25)
    assert backend.sum_directions((c,), lanes.as_blocked(drives), moments).all()
    return tuple(lanes.as_rows(moments, VOXELS).astype(float))


@pytest.mark.parametrize(
    ("field", "stress", "k1", "k2"),
    [
        (0.3, 0.3, 0, 0),
        (3, 3, -30, -100),
        (30, 30, -30, -100),
        (1, 1, 33, -75),
        (3000, 30, 33, -75),
        (3, 1000, 48, -10),
        (1, 1, 1000, 0),
        (1, 1, -1000, 3000),
    ],
)
def test_the_error_is_small_at_any_field_stress_and_anisotropy(field, stress, k1, k2):
    scales = np.repeat([field, stress], [3, 5])[:, None]
    drives = (scales * np.random.default_rng(1).normal(size=(8, VOXELS))).astype(np.float32)
    found = np.array(mixture.mean(moments_of(drives, k1, k2)))
    rings = int(40 + 5 * np.sqrt(3 * field + 12 * stress + 2 * abs(k1) + abs(k2)))
    expected = np.transpose([plain_means(d.astype(float), k1, k2, rings) for d in drives.T])
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-4)


def test_the_tangent_is_the_slope_of_the_means():
    random = np.random.default_rng(2)
    drives, change = 4 * random.normal(size=(8, VOXELS)), random.normal(size=(8, VOXELS))
    found = mixture.shift(moments_of(drives, -30, -100), tuple(change))
    above, below = (
        np.transpose([plain_means(d, -30, -100, 80) for d in (drives + step * change).T])
        for step in (1e-4, -1e-4)
    )
    np.testing.assert_allclose(found, (above - below) / 2e-4, rtol=0, atol=5e-4)


def test_the_susceptibilities_are_the_traces_of_the_tangent():
    moments = moments_of(3 * np.random.default_rng(3).normal(size=(8, VOXELS)), -30, -100)
    c = mixture.Mixture(400, 0.9, 1e-3, 2e-3, 1e-5, 3e-5, *[0] * 7)
    diagonal = [
        mixture.with_excess(
            mixture.eigenstate(mixture.shift(moments, mixture.coefficients_of(load, c)), c), load, c
        )[row]
        for row, load in enumerate(map(tuple, np.eye(8)))
    ]
    traces = np.array([sum(diagonal[:3]), sum(diagonal[3:])])
    assert np.array(mixture.susceptibilities(moments, c)) == pytest.approx(traces, rel=1e-3)
