"""A label is the end of a slow descent from saturation, whatever else is asked for."""

import numpy as np
import pytest
from scipy.constants import mu_0
from scipy.spatial.transform import Rotation

from polyhpc.core.case import Conditions, Outline
from polyhpc.core.load import DEFAULT_FIELDS_KA_M
from polyhpc.solver.micromagnetics.problem import Problem
from polyhpc.structure.generator import generate
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import GeneratorSettings
from tests.solver.cases import FAULTS, PERMALLOY, crystal, polycrystal, ppm, simulate, terfenol
from tests.solver.flow import flow_ppm
from tests.support import command, json_lines


def rows(name, *flags):
    return json_lines(command("simulate", FAULTS / name, "--json", *flags))


def labels(structure, fields, **chosen):
    return ppm(simulate(structure, fields, dict(**chosen)))


def free_crystals(count, fields, **chosen):
    """The solver's labels of random crystals, and those of the gradient flow."""
    rotations = Rotation.random(count, random_state=3)
    one_grain = np.zeros((2, 2, 2), np.int32)
    found = [
        labels(Microstructure(one_grain, euler[None], (2, 2, 2)), fields, boundary="free", **chosen)
        for euler in rotations.as_euler("ZXZ")
    ]
    return found, flow_ppm(rotations.as_matrix()[:, 0], fields)


def test_a_crystal_stays_in_its_well():
    found = rows("crystal.npz", "--boundary=free", "--fields=1000,400,0")
    assert [1e6 * row["lambda_eff"] for row in found] == pytest.approx(
        [597.7, 669.4, 796.8], abs=0.2
    )


def test_random_crystals_follow_a_gradient_flow():
    np.testing.assert_allclose(*free_crystals(200, [1000, 400, 0]), atol=3)


def test_each_leg_of_a_loop_follows_a_gradient_flow():
    fields = [300, 0, -21, 13, -300, 0, 300]
    np.testing.assert_allclose(*free_crystals(12, fields, field_order="given"), atol=3)


@pytest.mark.parametrize("flags", [[], ["--fields=200"]])
@pytest.mark.parametrize(("name", "right_ppm"), [("twelve_a.npz", 588.0), ("twelve_b.npz", 685.7)])
def test_a_polycrystal_ends_in_the_minimum_of_small_steps(name, right_ppm, flags):
    assert 1e6 * rows(name, *flags)[-1]["lambda_eff"] == pytest.approx(right_ppm, abs=0.2)


def test_a_large_sharp_fibre_ends_in_the_minimum_of_small_steps():
    found = [1e6 * row["lambda_eff"] for row in rows("sharp_fibre.npz", "--fields=400,200")]
    assert found == pytest.approx([968.1, 647.8], abs=0.3)


def test_a_fibre_keeps_to_its_branch_where_a_soft_mode_has_little_torque():
    """Steps relaxed to a looser tolerance end on another branch at 600 kA/m, at 1285.7 ppm."""
    sizes = {"grid": 16, "cell_nm": 6, "grains": "12,100"}
    recipe = GeneratorSettings.parse(sizes | {"texture": "fibre", "fibre_direction": "1,1,1"})
    found = labels(generate(recipe, 7, 13), [600, 400, 200])
    assert found == pytest.approx([1269.15, 996.68, 627.61], abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_label_does_not_depend_on_the_other_fields(seed):
    structure = polycrystal(12, 13, seed, "mixed", cell_nm=4)
    many = [3000, *np.linspace(1000, 200, 41)]
    together = dict(zip(many, labels(structure, many), strict=True))
    assert labels(structure, DEFAULT_FIELDS_KA_M) == [together[f] for f in DEFAULT_FIELDS_KA_M]
    for field in (3000, 940, 260, 200):
        assert labels(structure, [field]) == [together[field]]


def test_negative_fields_each_come_down_from_negative_saturation():
    structure = polycrystal(12, 13, 1, "fibre", cell_nm=8)
    results = simulate(structure, [-300, -50])
    assert [result.field_kA_m for result in results] == [-50, -300]
    assert ppm(results) == labels(structure, [-50]) + labels(structure, [-300])
    assert ppm(results) == pytest.approx(labels(structure, [50, 300])[::-1], abs=0.5)


def test_shorter_steps_can_be_asked_for():
    [usual], [short] = (
        rows("twelve_b.npz", "--fields=200", *flags) for flags in ([], ["--field-step=0.02"])
    )
    assert short["evaluations"] > 2 * usual["evaluations"]
    assert short["lambda_eff"] == pytest.approx(usual["lambda_eff"], rel=1e-3)


@pytest.mark.parametrize(
    ("method", "field_kA_m"), [("relax", -0.02), ("relax", -0.001), ("llg", -0.02)]
)
def test_a_soft_magnet_turns_to_a_small_reversed_field(method, field_kA_m):
    flags = f"--fields=10,{field_kA_m}", f"--method={method}"
    found = rows("crystal.npz", "--material", PERMALLOY, *flags)
    assert [row["mean_m"][0] for row in found] == pytest.approx([1, -1], abs=1e-4)


def test_a_free_crystal_is_soft_however_large_its_magnetostriction():
    settings = {"material": terfenol(k1_J_m3=0, k2_J_m3=0), "boundary": "free"}
    last = simulate(crystal((3, 2, 1)), [10, -0.02], settings)[-1]
    assert last.converged
    assert last.mean_m[0] == pytest.approx(-1, abs=1e-4)


def test_columns_leave_the_plane_that_symmetry_would_keep_them_in():
    """All share a hard ⟨100⟩ across the field, so nothing pulls m towards any ⟨111⟩."""
    ids, turns = np.arange(9, dtype=np.int32).reshape(3, 3, 1), np.linspace(0, 0.8, 9)
    columns = Microstructure(ids.repeat(2, 0).repeat(2, 1), np.outer(turns, [1, 0, 0]), (8, 8, 8))
    settings = {"material": terfenol(k2_J_m3=0, lambda100=0, lambda111=0)}
    last = simulate(columns, [0.4 * 6e4 / (mu_0 * 8e5) / 1e3], settings)[-1]
    assert last.converged
    assert abs(last.mean_m[2]) > 0.3


@pytest.mark.parametrize("cell_nm", [0.05, 0.1, 0.6])
def test_the_smallest_cells_converge(cell_nm, tmp_path):
    command("generate", "-o", tmp_path / "a.npz", "--grid=16", "--grains=10")
    found = json_lines(command("simulate", tmp_path / "a.npz", f"--cell-nm={cell_nm}", "--json"))
    assert max(row["torque"] for row in found) < 1e-4
    assert 1e6 * found[0]["lambda_eff"] == pytest.approx(958.7, abs=0.2 if cell_nm < 0.5 else 6)


@pytest.mark.parametrize(
    ("cell_nm", "chosen", "precision"),
    [
        (2, {}, "float32"),
        (2, {"boundary": "free"}, "float32"),
        (2, {"precision": "float64"}, "float64"),
        (2, {"torque_tolerance": 1e-8}, "float64"),
        (2, {"material": PERMALLOY}, "float64"),
        (0.1, {}, "float64"),
    ],
)
def test_float64_is_used_only_where_it_is_needed(cell_nm, chosen, precision):
    assert Problem(Outline((8, 8, 8), (cell_nm,) * 3, Conditions.parse(chosen))).dtype == precision


def test_no_label_after_a_step_that_failed_is_called_converged():
    """The last field is so high that it converges by itself."""
    settings = {"field_order": "given", "max_evaluations": 14}
    structure = polycrystal(12, 13, 1, "fibre", cell_nm=20)
    results = simulate(structure, [5000, 0, 5000], settings)
    assert [result.converged for result in results] == [True, False, False]
    assert results[-1].torque < 1e-4
