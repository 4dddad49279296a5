"""The reference cases of the domain model, and small structures with large grains."""

import json
from pathlib import Path

import numpy as np

import polyhpc
from polyhpc.core.case import Case
from polyhpc.solver.solve import solve

REFERENCE = Path(__file__).with_name("reference")
CASES = json.loads((REFERENCE / "cases.json").read_text())


def reference_case(entry):
    keys = {key: entry[key] for key in ("boundary", "stress_mpa", "fields_kA_m")}
    structure = polyhpc.load(REFERENCE / entry["structure"])
    material = {phase: REFERENCE / name for phase, name in enumerate(entry["materials"], 1)}
    return Case.of(structure, material=material, field_order="given", **keys)


def assert_matches(entry, results):
    found = {
        "lambda_ppm": 1e6 * column(results, "lambda_eff"),
        "strain_ppm": 1e6 * column(results, "mean_strain")[:, 0],
        "polarisation_T": column(results, "polarisation_T"),
    }
    for name, values in found.items():
        allowed = entry["tolerance"] * np.abs(entry[name]).max()
        np.testing.assert_allclose(values, entry[name], rtol=0, atol=allowed, err_msg=name)


def grains(grid=(8, 7, 6), count=8, seed=1, cell_nm=5000, **keys):
    return polyhpc.generate(seed, grid=grid, grains=count, cell_nm=cell_nm, **keys)


def solved(structure, fields_kA_m, slopes=False, comm=None, **keys):
    case = Case.of(structure, fields_kA_m=fields_kA_m, field_order="given", **keys)
    return solve(case, comm=comm, **({"slopes": True} if slopes else {}))


def column(results, name):
    assert all(result.converged for result in results)
    return np.array([result.values[name] for result in results])
