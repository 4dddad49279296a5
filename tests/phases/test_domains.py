"""The domain model with second phases and pores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.constants import mu_0

import polyhpc
from polyhpc.core.case import Case
from polyhpc.errors import InputError
from polyhpc.solver.solve import solve
from polyhpc.structure.connectivity import spanned_axes
from tests.domains.cases import column, grains, solved
from tests.phases.structures import RESIN, RUBBER, bonded, layers, of_phases
from tests.solver.cases import terfenol

FIELDS = [0, 20, 60, 300]


@pytest.mark.parametrize("axis", [1, 2])
def test_plates_parted_by_pores_are_a_crystal_that_carries_the_whole_load(axis):
    # Along a mirror plane's normal there is no magnetisation, and so no stray field.
    euler = [0, np.pi / 2 * (axis == 1), 0.6]
    fields = [20, 60, 200, 300]
    plates = solved(layers([1, 1, 1, 0, 0], axis, euler=euler), fields, True, stress_mpa=-6)
    dense = solved(layers([1], axis, euler=euler), fields, True, stress_mpa=-10)
    for name in ("lambda_eff", "polarisation_T", "youngs_gpa"):
        assert column(plates, name) == pytest.approx(0.6 * column(dense, name), rel=2e-3)
    # At 300 kA/m, d33 is a thousandth of its peak, and float32 rounding moves it by 0.3%.
    d33, expected = (column(results[:3], "d33_nm_A") for results in (plates, dense))
    assert d33 == pytest.approx(expected, rel=2e-3)
    for plate, crystal in zip(plates, dense, strict=True):
        assert plate.mean_strain[0] == pytest.approx(crystal.mean_strain[0], abs=0.5e-6)
        assert plate.mean_m == pytest.approx(crystal.mean_m, abs=1e-3)
        assert plate.mean_strain[axis] is None and plate.mean_strain[3 - axis] is not None
    sheet = polyhpc.datasheet(layers([1, 1, 1, 0, 0], axis, euler=euler), [300], [-6])
    assert sheet.stroke[0] > 1e-4


def test_a_solid_that_cannot_carry_the_load_or_be_measured_is_refused():
    with pytest.raises(InputError, match="no load along x, because pores"):
        solved(layers([1, 1, 0], 0), [50])
    with pytest.raises(InputError, match="no load along y"):
        solved(layers([1, 1, 0], 1), [50], field_direction=[0, 1, 0])


def test_a_piece_spans_only_the_axes_along_which_it_meets_itself():
    x, y, _ = np.indices((6, 6, 1))
    assert spanned_axes((x - y) % 6 < 2) == [{2}], "a slanted band slides along x"
    assert spanned_axes(((x - y) % 6 < 2) | (y == 0)) == [{0, 1, 2}]
    assert spanned_axes((y == 2) & (x != 3)) == [{2}]
    assert sorted(map(sorted, spanned_axes((y == 1) | ((y == 4) & (x == 2))))) == [[0, 2], [2]]


@pytest.mark.parametrize("boundary", ["free", "clamped"])
def test_two_phases_of_nearly_one_material_are_that_material(boundary):
    structure = grains(second_phase=0.5)
    nearly = {1: "terfenol-d", 2: terfenol(c11_gpa=141.001, saturation_A_m=800_001)}
    two = solved(structure, FIELDS, material=nearly, boundary=boundary)
    one = solved(replace(structure, phase=None), FIELDS, boundary=boundary)
    for name, tolerance in {"mean_strain": 3e-7, "mean_stress_mpa": 0.02, "mean_m": 3e-4}.items():
        np.testing.assert_allclose(column(two, name), column(one, name), atol=tolerance)


def test_the_numbers_of_the_phases_do_not_matter():
    structure = grains(second_phase=0.4, porosity=0.1)
    swapped = replace(structure, phase=np.array([0, 7, 3])[structure.phase])
    first = solved(structure, FIELDS, material="1=terfenol-d, 2=galfenol", stress_mpa=-5)
    second = solved(swapped, FIELDS, material={3: "galfenol", 7: "terfenol-d"}, stress_mpa=-5)
    np.testing.assert_allclose(
        column(first, "mean_strain"), column(second, "mean_strain"), atol=1e-9
    )


def test_a_huge_field_saturates_each_phase_to_its_own_values():
    structure = grains(second_phase=0.4, porosity=0.1)
    iron = {"base": "iron", "smoothing_J_m3": 1000}
    [result] = solved(structure, [20_000], material={1: "terfenol-d", 2: iron})
    _, of_terfenol, of_iron = np.bincount(structure.phase, structure.voxels()) / 336
    saturation_T = mu_0 * (8e5 * of_terfenol + 1.71e6 * of_iron)
    assert result.polarisation_T == pytest.approx(saturation_T, rel=2e-3)
    assert result.mean_m[0] == pytest.approx(1, abs=2e-3)
    assert not result.grain_lambda[structure.phase == 0].any()


@pytest.mark.parametrize("other", ["pore", RESIN, RUBBER, "galfenol"], ids=str)
def test_slopes_are_those_of_the_curves(other):
    structure, keys = grains(10, 12, second_phase=0.25), {"material": {1: "terfenol-d", 2: other}}
    below, here, above = solved(structure, [57, 60, 63], True, stress_mpa=-7, **keys)
    less, more = (solved(structure, [60], stress_mpa=s, **keys)[0] for s in (-7.5, -6.5))
    by_field = (above.mean_strain[0] - below.mean_strain[0]) / 6e3
    by_stress = (more.polarisation_T - less.polarisation_T) / 1e6
    assert [1e9 * by_field, 1e9 * by_stress] == pytest.approx([here.d33_nm_A] * 2, rel=0.01)
    assert here.youngs_gpa == pytest.approx(
        1e-3 / (more.mean_strain[0] - less.mean_strain[0]), rel=0.01
    )
    permeability = 1 + (above.polarisation_T - below.polarisation_T) / (6e3 * mu_0)
    assert here.permeability == pytest.approx(permeability, rel=0.01)


def test_particles_in_rubber_converge_to_its_modulus():
    structure = bonded(11, 8, second_phase=0.7)
    material = {1: "terfenol-d", 2: RUBBER}
    results = solved(structure, [0, 5000], True, material=material, stress_mpa=-0.01)
    compliance = np.linalg.inv(polyhpc.stiffness(structure, material=material).stiffness_gpa)
    assert column(results, "youngs_gpa") == pytest.approx(1 / compliance[0, 0], rel=0.01)


def test_a_matrix_too_soft_to_resolve_is_refused_only_if_it_carries_the_load():
    material = {1: "iron", 2: RUBBER | {"youngs_gpa": 1e-4}}
    with pytest.raises(InputError, match=r"phase 2 carries the load .* 6\.94 times as stiff"):
        solved(layers([1, 1, 2], 0), [30], material=material)
    assert solved(layers([1, 1, 2], 1), [30], True, material=material, stress_mpa=-1)[0].converged
    material[2]["youngs_gpa"] *= 6.94
    [result] = solved(layers([1, 1, 2], 0), [30], True, material=material, stress_mpa=-1e-3)
    compliance = np.linalg.inv(
        polyhpc.stiffness(layers([1, 1, 2], 0), material=material).stiffness_gpa
    )
    assert column([result], "youngs_gpa") == pytest.approx(1 / compliance[0, 0], rel=0.01)


@pytest.mark.parametrize(
    ("seed", "rubber_gpa"), [*((seed, 0.1) for seed in range(8)), (1, 0.002), (5, 0.002)]
)
def test_any_mixture_load_and_grid_converges_with_its_slopes(seed, rubber_gpa):
    random = np.random.default_rng(seed)
    shares = {"porosity": random.uniform(0, 0.2), "second_phase": random.uniform(0.1, 0.5)}
    grid = tuple(random.integers(7, 11, 3).tolist())
    structure = bonded(grid, 8, seed, **shares)
    rubber = RUBBER | {"youngs_gpa": rubber_gpa}
    others = [RESIN, rubber, {"youngs_gpa": 650, "poisson": 0.2}, "galfenol"]
    material = {1: ["terfenol-d", "iron", "nickel"][seed % 3], 2: others[seed % 4]}
    keys = {"material": material, "stress_mpa": -(seed // 4), "field_direction": (3, seed, 1)}
    results = solved(structure, [0.3, 30, 2000], True, **keys)
    assert (np.diff(column(results, "polarisation_T")) > 0).all()
    assert (column(results, "k33") < 1).all()


def test_pores_take_no_more_steps_on_a_finer_grid():
    steps = [
        column(
            solved(grains(grid, 20, porosity=0.2), [20, 100], stress_mpa=-7), "evaluations"
        ).max()
        for grid in (16, 32)
    ]
    assert steps[1] <= steps[0] + 2 <= 20


@pytest.mark.parametrize("boundary", ["free", "clamped"])
def test_saved_stresses_vanish_in_pores_and_average_to_the_result(boundary):
    structure, seen = grains(10, 8, porosity=0.2, second_phase=0.3), []
    keys = {"stress_mpa": -7} if boundary == "free" else {"boundary": boundary}
    case = Case.of(structure, fields_kA_m=[2000], material="1=terfenol-d, 2=iron", **keys)
    [result] = solve(case, observe=lambda _, voxels: seen.extend([voxels.stress_mpa(), voxels.m()]))
    stress, m = seen
    in_pore = structure.phase[structure.grain_ids] == 0
    assert stress.mean(axis=(1, 2, 3)) == pytest.approx(result.mean_stress_mpa, abs=0.05)
    assert np.abs(stress[:, in_pore]).mean() < 2e-3 * np.abs(stress[:, ~in_pore]).mean()
    assert not m[:, in_pore].any()
    assert np.linalg.norm(m[:, ~in_pore], axis=0) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", ["relax", "llg", "auto"])
def test_the_phase_field_methods_point_to_domains(method):
    structure = of_phases(np.arange(8).reshape(2, 2, 2) % 2 + 1)
    with pytest.raises(InputError, match="takes one material and no pores; --method domains"):
        Case.of(structure, material="1=iron, 2=nickel", method=method, cell_nm=2)
    assert Case.of(structure, material="1=iron, 2=iron", method=method, cell_nm=2).materials.magnet
