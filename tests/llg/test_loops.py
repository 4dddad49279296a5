"""Hysteresis, with the fields followed in the order given."""

import numpy as np
import pytest
from scipy.constants import mu_0

from tests.llg.runs import saved_polycrystal
from tests.solver.cases import crystal, simulate
from tests.support import command, json_lines


@pytest.mark.parametrize("method", ["relax", "llg"])
def test_a_galfenol_crystal_switches_at_its_anisotropy_field(method):
    """Free of stress, with an easy axis along the field, it has a square loop."""
    switch_kA_m = 2 * 2e4 / (mu_0 * 1.432e6) / 1e3
    fields = switch_kA_m * np.array([2, 0, -0.9, -1.1, 0, 0.9, 1.1])
    settings = {
        "material": "Galfenol",
        "boundary": "free",
        "field_order": "given",
        "method": method,
    }
    results = simulate(crystal([1, 0, 0], shape=(2, 2, 2)), fields, settings)
    assert all(result.converged for result in results)
    assert [r.mean_m[0] for r in results] == pytest.approx([1, 1, 1, -1, -1, -1, 1], abs=1e-4)
    assert [r.lambda_eff for r in results] == pytest.approx([264e-6] * 7, rel=1e-3)


@pytest.mark.parametrize("method", ["relax", "llg"])
def test_a_polycrystal_traces_an_open_symmetric_loop_that_closes(method, tmp_path):
    down = [1000, 400, 0, -400]
    fields = [*down, *(-field for field in down), 1000]
    flags = f"--fields={','.join(map(str, fields))}", "--field-order=given", f"--method={method}"
    rows = json_lines(command("simulate", saved_polycrystal(tmp_path), "--json", *flags))
    assert [row["field_kA_m"] for row in rows] == fields

    m = np.array([row["mean_m"][0] for row in rows])
    strain = np.array([row["lambda_eff"] for row in rows])
    assert m[2] > 0.5, "remanence"
    assert m[4:] == pytest.approx(-m[:5], abs=1e-3)
    assert strain[4:] == pytest.approx(strain[:5], abs=1e-6)
    assert strain[0] > strain[1] > strain[2]
