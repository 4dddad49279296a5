"""A structure's texture in a few numbers that cubic symmetry leaves unchanged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polyhpc.learn.samples import Sample
from polyhpc.solver.constants import reduced_constants
from polyhpc.solver.settings import SolverSettings
from polyhpc.solver.voxel import eigenstrain

X_AXIS = (1.0, 0.0, 0.0)


class Moments(NamedTuple):
    """Volume means, with a one direction of the sample in each crystal's frame."""

    pairs: float
    """S = a1²a2² + a2²a3² + a3²a1², which sets the saturated strain along that direction."""
    pairs_squared: float
    triple: float
    """a1²a2²a3²"""
    torque: float
    """The square of each grain's gradient of S."""
    common_torque: float
    """The square of the mean gradient."""
    sharpness: float
    """0 for a random texture and 1 for a single crystal, whatever the direction."""


def texture_moments(sample: Sample, direction: Sequence[float] = X_AXIS) -> Moments:
    """The moments about `direction`, a unit vector in the sample frame."""
    weights = sample.volume_fraction
    # [sample axis, crystal axis, grains]
    q = np.ascontiguousarray(sample.orientations.as_matrix().transpose(1, 2, 0))
    a = np.tensordot(direction, q, axes=1)
    squares = a * a
    pairs = (1 - (squares * squares).sum(axis=0)) / 2
    torque = (q * (a * squares)).sum(axis=1) - np.outer(direction, 1 - 2 * pairs)
    dyads = (q[:, None] * q).reshape(9, -1)
    fourth_order = (np.tile(weights, 3) * dyads) @ dyads.T
    return Moments(
        float(weights @ pairs),
        float(weights @ pairs**2),
        float(weights @ squares.prod(axis=0)),
        float(weights @ (torque**2).sum(axis=0)),
        float(((torque @ weights) ** 2).sum()),
        # The squared norm is 9/5 when isotropic, and 3 for one crystal.
        float(((fourth_order**2).sum() - 1.8) / 1.2),
    )


def saturated_strain(sample: Sample, physics: SolverSettings) -> float:
    """λeff, which is the strain along x, with every grain magnetised along the field."""
    orientations, no_slack = tuple(sample.orientations.as_quat().T), (0, 0, 0)
    strain = eigenstrain(
        physics.field_direction, no_slack, orientations, reduced_constants(physics)
    )
    return float(sample.volume_fraction @ strain[0])


def is_along_x(direction: Sequence[float]) -> bool:
    return not any(direction[1:])
