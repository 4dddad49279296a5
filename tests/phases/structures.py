"""Small structures with several phases."""

from unittest.mock import patch

import numpy as np

from polyhpc.structure.microstructure import Microstructure
from tests.domains.cases import grains

RESIN = {"name": "resin", "youngs_gpa": 3.0, "poisson": 0.35}
RUBBER = {"name": "rubber", "youngs_gpa": 0.002, "poisson": 0.48}
EULER = [0.3, 0.9, 1.4]


def of_phases(phase_of_voxel, euler=EULER):
    """A grain for each phase, all turned alike."""
    phases, ids = np.unique(phase_of_voxel, return_inverse=True)
    return Microstructure(ids, np.tile(euler, (len(phases), 1)), (1e4,) * 3, phase=phases)


def layers(phases, axis, across=(3, 4), **keys):
    return of_phases(np.moveaxis(np.broadcast_to(phases, (*across, len(phases))), 2, axis), **keys)


def bonded(*sizes, **keys):
    """With a film, on a grid that the generator would refuse, as a coarse scan may be."""
    with patch("polyhpc.structure.inclusions._require_resolved"):
        return grains(*sizes, second_phase_at="boundaries", **keys)


def sphere(voxels, inside=0):
    """Of radius 0.4, in phase 1."""
    x = (np.arange(voxels) + 0.5) / voxels - 0.5
    return of_phases(np.where(x[:, None, None] ** 2 + x[:, None] ** 2 + x**2 < 0.16, inside, 1))
