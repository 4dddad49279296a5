"""The effective stiffness against closed forms, bounds and another solver."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import polyhpc
from polyhpc.errors import InputError
from polyhpc.solver.methods.stiffness import loads
from polyhpc.structure.microstructure import Microstructure
from tests.domains.cases import grains, solved
from tests.phases.structures import RESIN, RUBBER, bonded, layers, of_phases, sphere
from tests.solver.cases import terfenol
from tests.support import LOOPBACK, command
from tests.support import polyhpc as in_process_of_its_own

COPPER = {"c11_gpa": 168.4, "c12_gpa": 121.4, "c44_gpa": 75.4}
PAIRS = [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]


def turned_cubic(c11, c12, c44, q):
    d = np.eye(3)
    c = c12 * np.einsum("ij,kl", d, d) + c44 * (np.einsum("ik,jl", d, d) + np.einsum("il,jk", d, d))
    c += (c11 - c12 - 2 * c44) * np.einsum("ia,ja,ka,la", q, q, q, q)
    return np.array([[c[(*row, *column)] for column in PAIRS] for row in PAIRS])


def laminate(stiffnesses, shares, axis):
    """The tractions across the layers and the strains along them are uniform."""
    across = [place for place, pair in enumerate(PAIRS) if axis in pair]

    def swept(c):
        c = c.copy()
        for k in across:
            pivot, row, column = c[k, k], c[k].copy(), c[:, k].copy()
            c -= np.outer(column, row) / pivot
            c[k], c[:, k], c[k, k] = -row / pivot, column / pivot, 1 / pivot
        return c

    return swept(sum(share * swept(c) for c, share in zip(stiffnesses, shares, strict=True)))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("soft", [RESIN, RUBBER], ids=lambda one: one["name"])
@pytest.mark.parametrize("phases", [[1, 1, 1, 2, 2], [1, 2], [1, 2, 2, 2]], ids=str)
def test_layers_match_their_closed_form(phases, soft, axis):
    structure = layers(phases, axis)
    found = polyhpc.stiffness(structure, material={1: COPPER, 2: soft})
    mu = soft["youngs_gpa"] / (2 + 2 * soft["poisson"])
    lame = 2 * mu * soft["poisson"] / (1 - 2 * soft["poisson"])
    each = [
        turned_cubic(*COPPER.values(), structure.rotations()[0]),
        turned_cubic(lame + 2 * mu, lame, mu, np.eye(3)),
    ]
    shares = structure.voxels() / structure.grain_ids.size
    exact = laminate(each, shares, axis)
    scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert found.converged
    assert np.abs((found.stiffness_gpa - exact) / scale).max() < 2e-4
    np.testing.assert_allclose(found.voigt_gpa, np.average(each, 0, shares), atol=1e-9)
    reuss = np.linalg.inv(np.average(np.linalg.inv(each), 0, shares))
    np.testing.assert_allclose(found.reuss_gpa, reuss, atol=1e-9)


def test_a_crystal_is_its_own_stiffness_and_both_bounds():
    crystal = Microstructure(np.zeros((1, 1, 1), int), [[0.3, 0.9, 1.4]])
    found, exact = polyhpc.stiffness(crystal), turned_cubic(141, 64.8, 48.7, crystal.rotations()[0])
    for matrix in (found.stiffness_gpa, found.voigt_gpa, found.reuss_gpa):
        np.testing.assert_allclose(matrix, exact, atol=1e-3)


def test_random_copper_lies_within_the_hashin_shtrikman_bounds():
    found = polyhpc.stiffness(polyhpc.generate(grid=32, grains=600), material=COPPER)
    c = found.stiffness_gpa
    shear_gpa = (np.trace(c[:3, :3]) - c[0, 1] - c[0, 2] - c[1, 2] + 3 * np.trace(c[3:, 3:])) / 15
    assert 45.96 < shear_gpa < 49.45 and shear_gpa == pytest.approx(48.2, abs=0.05)
    assert c[:3, :3].mean() == pytest.approx((168.4 + 2 * 121.4) / 3, rel=1e-5)
    for gap in (found.voigt_gpa - c, c - found.reuss_gpa):
        assert np.linalg.eigvalsh(gap).min() > -1e-3


def test_a_spherical_pore_matches_fans_in_iterations_that_do_not_grow_with_the_grid():
    solid = {"youngs_gpa": 75, "poisson": 0.3}
    coarse, fine = (polyhpc.stiffness(sphere(voxels), material=solid) for voxels in (32, 64))
    c = coarse.stiffness_gpa
    assert [c[0, 0], c[0, 1], c[3, 3]] == pytest.approx([55.94, 19.03, 15.36], rel=0.023)
    assert [c[0, 0], c[0, 1], c[3, 3]] == pytest.approx([55.15, 18.61, 15.12], abs=0.01)
    assert fine.evaluations <= coarse.evaluations < 6 * 15
    assert not coarse.reuss_gpa.any()


@pytest.mark.parametrize("porosity", [0.1, 0.4])
def test_the_default_tolerance_is_near_the_limit(porosity, monkeypatch):
    structure = grains(16, 20, porosity=porosity)
    default = polyhpc.stiffness(structure).stiffness_gpa
    monkeypatch.setattr(loads, "TOLERANCE", 1e-7)
    limit = polyhpc.stiffness(structure).stiffness_gpa
    np.testing.assert_allclose(default, limit, atol=1e-3 * limit[0, 0])


@pytest.mark.parametrize("porosity", [0, 0.1])
def test_particles_in_rubber_are_not_called_converged_early(porosity, monkeypatch):
    structure, material = bonded(12, 6, second_phase=0.6, porosity=porosity), {1: COPPER, 2: RUBBER}
    default = polyhpc.stiffness(structure, material=material).stiffness_gpa
    monkeypatch.setattr(loads, "TOLERANCE", 1e-6)
    limit = polyhpc.stiffness(structure, material=material).stiffness_gpa
    assert default.diagonal() == pytest.approx(limit.diagonal(), rel=5e-3)


@pytest.mark.parametrize("other", ["pore", RESIN, RUBBER, COPPER], ids=str)
def test_domains_without_magnetostriction_has_the_same_compliance(other):
    structure = grains((12, 11, 10), 20, second_phase=0.25)
    material = {1: terfenol(lambda100=0, lambda111=0), 2: other}
    compliance = np.linalg.inv(polyhpc.stiffness(structure, material=material).stiffness_gpa)
    [result] = solved(structure, [50], slopes=True, material=material, stress_mpa=-10)
    engineering = np.multiply(result.mean_strain, [1, 1, 1, 2, 2, 2])
    np.testing.assert_allclose(engineering, -0.01 * compliance[0], atol=3e-5 * compliance[0, 0])
    assert result.youngs_gpa == pytest.approx(1 / compliance[0, 0], rel=3e-3)


def test_a_solid_in_pieces_is_refused():
    with pytest.raises(InputError, match=r"no load along y, because pores \(40%"):
        polyhpc.stiffness(layers([1, 1, 1, 0, 0], 1))
    with pytest.raises(InputError, match="no load along x or y or z"):
        polyhpc.stiffness(sphere(8, inside=2), material={1: "pore", 2: "iron"})
    # Voxels that share only edges hold nothing.
    chequered = np.indices((4, 4, 4)).sum(axis=0) % 2
    with pytest.raises(InputError, match="no load"):
        polyhpc.stiffness(of_phases(chequered))


def test_the_command_prints_what_python_returns_on_any_ranks(tmp_path):
    polyhpc.save(structure := grains(porosity=0.2), path := tmp_path / "porous.npz")
    expected = polyhpc.stiffness(structure, material="iron")
    printed = json.loads(command("stiffness", path, "--material", "iron", "--json").stdout)
    assert printed["material"] == "0=pore, 1=iron"
    assert printed["stiffness_gpa"] == expected.stiffness_gpa.tolist()
    assert f"{expected.voigt_gpa[0, 0]:.2f}" in command("stiffness", path, "--material=iron").stdout
    two_ranks = *LOOPBACK, Path(sys.executable).with_name("mpiexec"), "-n", "2"
    shared = in_process_of_its_own(
        "stiffness", path, "--material=iron", "--json", launcher=two_ranks
    )
    np.testing.assert_allclose(
        json.loads(shared.stdout)["stiffness_gpa"], expected.stiffness_gpa, atol=0.02
    )
    assert (
        "run `polyhpc stiffness`"
        in command("simulate", path, "--method=stiffness", status=2).stderr
    )
