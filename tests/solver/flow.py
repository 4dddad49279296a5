"""Slow descent of free Terfenol-D crystals by gradient flow, sharing no code with the solver."""

import numpy as np
from scipy.constants import mu_0

K1_KA_M, K2_KA_M = (constant / (mu_0 * 8e5) / 1e3 for constant in (-6e4, -2e5))


def flow_ppm(directions, fields_kA_m, step_kA_m=2):
    """λeff as [crystal, field], for the field along each of these directions of the crystal."""
    m, present, labels = directions.copy(), 1200, []
    for wanted in fields_kA_m:
        for field in np.linspace(present, wanted, round(abs(present - wanted) / step_kA_m) + 1):
            _come_to_rest(m, directions, field)
        along, present = m * directions, wanted
        pairs = (along * np.roll(along, 1, 1)).sum(1)
        labels.append(1.5 * 90 * ((along**2).sum(1) - 1 / 3) + 3 * 1640 * pairs)
    return np.transpose(labels)


def _come_to_rest(m, directions, field_kA_m):
    moving = np.arange(len(m))
    while len(moving):
        a = m[moving]
        p, q = np.roll(a**2, 1, 1), np.roll(a**2, 2, 1)
        field = field_kA_m * directions[moving] - 2 * a * (K1_KA_M * (p + q) + K2_KA_M * p * q)
        torque = field - a * (field * a).sum(1, keepdims=True)
        a += torque / (abs(field_kA_m) + 400)
        m[moving] = a / np.linalg.norm(a, axis=1, keepdims=True)
        moving = moving[np.linalg.norm(torque, axis=1) > 2e-3]
