"""Labels from an independent float64 solver, through the command line."""

import pytest

from tests.solver.cases import LARGE, REFERENCE, SMALL, case_name, ppm, reference, simulate
from tests.support import command, json_lines


@pytest.mark.parametrize("case", SMALL + LARGE, ids=case_name)
def test_reference_case(case):
    cell_nm = case["cell_nm"] if isinstance(case["cell_nm"], list) else [case["cell_nm"]]
    done = command(
        "simulate",
        REFERENCE / case["structure"],
        "--json",
        f"--fields={','.join(map(str, case['fields_kA_m']))}",
        f"--cell-nm={','.join(map(str, cell_nm))}",
        f"--stiffness={case['stiffness']}",
        f"--boundary={case['boundary']}",
        f"--stress-mpa={case['stress_mpa']}",
    )
    rows = json_lines(done)
    assert [row["field_kA_m"] for row in rows] == case["fields_kA_m"]
    assert all(row["converged"] and row["torque"] < 1e-4 for row in rows)
    found = [1e6 * row["lambda_eff"] for row in rows]
    assert found == pytest.approx(case["lambda_eff_ppm"], rel=2e-4)


def test_float64_agrees():
    case = SMALL[-1]
    structure, settings = reference(case)
    settings = settings | {"precision": "float64", "torque_tolerance": 1e-9}
    found = ppm(simulate(structure, case["fields_kA_m"], settings))
    assert found == pytest.approx(case["lambda_eff_ppm"], abs=0.06)
