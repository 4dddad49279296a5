"""Small cases whose labels come from independent float64 solvers."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polyhpc.core.case import Case
from polyhpc.core.quantities import Result
from polyhpc.structure.formats import read_structure

RELAX, DOMAINS = (Path(__file__).with_name("reference") / name for name in ("relax", "domains"))
RELAX_KEYS = ("cell_nm", "stiffness", "boundary", "stress_mpa")
RELAX_TOLERANCE = 0.005

Entry = Mapping[str, Any]


def entries(folder: Path) -> list[Entry]:
    """The cases of `RELAX` or `DOMAINS`, each with its structure's file, its keys and labels."""
    return json.loads((folder / "cases.json").read_text())


def relax_case(entry: Entry) -> Case:
    keys = {key: entry[key] for key in (*RELAX_KEYS, "fields_kA_m")}
    return Case.of(read_structure(RELAX / entry["structure"]), **keys)


def domains_case(entry: Entry) -> Case:
    keys = {key: entry[key] for key in ("boundary", "stress_mpa", "fields_kA_m")}
    material = {phase: DOMAINS / name for phase, name in enumerate(entry["materials"], 1)}
    structure = read_structure(DOMAINS / entry["structure"])
    return Case.of(structure, material=material, field_order="given", **keys)


def relax_error(entry: Entry, results: Sequence[Result]) -> float:
    """The largest relative error of λeff."""
    found_ppm = np.array([1e6 * result.lambda_eff for result in results])
    return float(np.abs(found_ppm / entry["lambda_eff_ppm"] - 1).max())


def domains_error(entry: Entry, results: Sequence[Result]) -> float:
    """The largest error of λeff, strain or polarisation, over that quantity's largest value."""
    names = ("lambda_ppm", "strain_ppm", "polarisation_T")
    expected = np.array([entry[name] for name in names])
    found = [
        (1e6 * one.lambda_eff, 1e6 * one.mean_strain[0], one.values["polarisation_T"])
        for one in results
    ]
    errors = np.abs(np.transpose(found) - expected).max(axis=1)
    # A clamped box has no strain, and then none is allowed.
    return float((errors / np.maximum(np.abs(expected).max(axis=1), 1e-30)).max())
