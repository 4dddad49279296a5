"""A data sheet's preloads and fields. By default they follow the sample's own knee."""

import itertools
import math

import numpy as np
from scipy.constants import mu_0

from polyhpc.cards.card import Card
from polyhpc.cards.paths import Specimen
from polyhpc.cards.settings import Mounting
from polyhpc.cards.spacing import at_shares
from polyhpc.cards.table import D33
from polyhpc.core.case import Case
from polyhpc.core.limits import MAX_FIELD_KA_M
from polyhpc.core.material import Material
from polyhpc.workflows.datasheet_settings import DatasheetSettings

DEFAULT_FIELDS = 41
# Soft iron and nickel yield not far past four times this.
_LARGEST_PRELOAD_STEP_MPA = 20.0
# A card's knee and its highest field are where J reaches these shares of saturation.
_KNEE, _NEARLY_SATURATED = 0.3, 0.95

Points = tuple[list[float], list[float]]
"""The preloads in MPa from the least, and the rising fields in kA/m."""


def structure_points(case: Case, settings: DatasheetSettings) -> Points:
    """The defaults suit the magnet that gives the most stroke."""
    each = list(case.materials.by_phase.values())
    volumes = np.bincount(case.grain_materials(), case.structure.voxels(), len(each))
    pairs = zip(each, volumes / volumes.sum(), strict=True)
    magnets = [(one, share) for one, share in pairs if isinstance(one, Material)]
    magnet, _ = max(magnets, key=lambda pair: abs(_easy_axis_lambda(pair[0])) * pair[1])
    inert_share = 1 - sum(share for _, share in magnets)
    preloads_mpa = sorted(set(settings.stress_mpa or default_preloads_mpa(magnet)), key=abs)
    fields = settings.fields_kA_m or default_fields_kA_m(magnet, preloads_mpa, inert_share)
    return preloads_mpa, sorted(set(fields))


def card_points(card: Card, settings: DatasheetSettings, mounting: Mounting) -> Points:
    """The defaults are read from the card's curves, and include the stresses that were measured."""
    preloads_mpa = sorted(set(settings.stress_mpa or _card_preloads_mpa(card)), key=abs)
    fields = settings.fields_kA_m or _card_fields_kA_m(card, preloads_mpa, mounting)
    return preloads_mpa, sorted(set(fields))


def default_preloads_mpa(material: Material) -> list[float]:
    strain = 1.5 * _easy_axis_lambda(material)
    if not strain:
        return [0.0]
    return _preloads_mpa(8e-6 * (material.smoothing_J_m3 or 0) / abs(strain), strain)


def default_fields_kA_m(
    material: Material, preloads_mpa: list[float], inert_share: float = 0.0
) -> list[float]:
    """From zero to twice the field that overcomes the anisotropy and the largest preload.

    The share of the box that is not magnetic adds the stray field of about as many spheres.
    """
    smoothing_J_m3, per_kA_m = material.smoothing_J_m3 or 0, 1e3 * mu_0 * material.saturation_A_m
    of_preload = 1.5e6 * abs(_easy_axis_lambda(material)) * max(map(abs, preloads_mpa))
    energy_J_m3 = max(abs(material.k1_J_m3) + of_preload, 10 * smoothing_J_m3)
    stray_kA_m = 1e-3 * inert_share * material.saturation_A_m / 3
    knee_kA_m = smoothing_J_m3 / per_kA_m + stray_kA_m / 3
    return _fields_kA_m(knee_kA_m, 2 * (energy_J_m3 / per_kA_m + stray_kA_m))


def _card_preloads_mpa(card: Card) -> list[float]:
    table, numbers = card.table, card.numbers
    step_mpa = 4 * table.stress_scale_mpa / (numbers.softness * numbers.strain_factor)
    first_d33 = table.values[D33, 1, abs(table.stresses_mpa).argmin()]
    ends = card.calibration.stresses_mpa if card.calibration else ()
    measured = [float(f"{np.mean(one):.3g}") for one in ends]
    return _preloads_mpa(min(step_mpa, table.stresses_mpa[-1] / 8), first_d33) + measured


def _card_fields_kA_m(card: Card, preloads_mpa: list[float], mounting: Mounting) -> list[float]:
    trial = np.geomspace(card.table.field_scale_kA_m / 1e3, MAX_FIELD_KA_M / 2, 200)
    specimen = Specimen(card, mounting, pinned=False)
    curves = [specimen.follow(trial, one)["polarisation_T"].to_numpy() for one in preloads_mpa]
    knees, ends = np.transpose(
        [np.interp([_KNEE, _NEARLY_SATURATED], one / one[-1], trial) for one in curves]
    )
    return _fields_kA_m(knees.min(), ends.max())


def _preloads_mpa(step_mpa: float, stroke_sign: float) -> list[float]:
    """From none to enough to turn the domains across the rod. For nickel that is tension."""
    step_mpa = math.copysign(min(_round(step_mpa), _LARGEST_PRELOAD_STEP_MPA), -stroke_sign)
    return [0.0, step_mpa, 2 * step_mpa, 4 * step_mpa]


def _fields_kA_m(knee: float, highest: float) -> list[float]:
    """Round numbers that rise by even steps up to the `knee`, and by equal ratios past it."""
    highest, steps = _round(highest), DEFAULT_FIELDS - 1
    edges = at_shares(0, highest, knee, (np.arange(steps) + 0.5) / steps)
    return [0.0, *itertools.starmap(_roundest, itertools.pairwise(edges)), highest]


def _easy_axis_lambda(material: Material) -> float:
    along_100, along_111 = material.lambda100, material.lambda111
    return (along_100 or along_111) if material.k1_J_m3 > 0 else (along_111 or along_100)


def _round(value: float) -> float:
    """The nearest of … 1, 2, 5, 10 … by ratio."""
    decade = 10.0 ** math.floor(math.log10(value))
    return decade * min((1, 2, 5, 10), key=lambda factor: abs(math.log(decade * factor / value)))


def _roundest(low: float, high: float) -> float:
    """The number in a range that is a multiple of the largest of … 1, 5, 10, 50 …"""
    powers = itertools.count(math.floor(math.log10(high)), -1)
    steps = (factor * 10.0**power for power in powers for factor in (5, 1))
    multiples = (step * math.ceil(low / step) for step in steps)
    return next(float(f"{one:.9g}") for one in multiples if one < high)
