"""`inspect` gives what a gauge reads, and describes what will be solved."""

import numpy as np
import pytest

import polyhpc
from polyhpc.structure.microstructure import Microstructure
from polyhpc.workflows import inspection
from tests.ebsd.maps import FILES, Map
from tests.support import command, json_lines


@pytest.fixture
def facts_of(tmp_path):
    def inspect(structure, *flags):
        polyhpc.save(structure, tmp_path / "sample.npz")
        return json_lines(command("inspect", tmp_path / "sample.npz", "--json", *flags))[0]

    return inspect


def test_a_random_galfenol_sample_strains_by_half_of_its_eigenstrain(facts_of, tmp_path):
    sample = polyhpc.generate(grid=16, grains=300, cell_um=10, texture="random")
    facts = facts_of(sample, "--material", "galfenol")
    assert facts["saturation_strain_ppm"][0] == pytest.approx(50, abs=1)
    assert facts["saturation_ppm"][0] == pytest.approx(107.4, abs=0.06)
    said = command("inspect", tmp_path / "sample.npz", "--material", "galfenol").stdout
    assert "gauge" in said.splitlines()[0]


def test_a_crystal_strains_by_its_eigenstrain(facts_of):
    facts = facts_of(Microstructure(np.zeros((3, 1, 1), int), np.array([[0.3, 0.8, 1.1]])))
    assert facts["saturation_strain_ppm"] == pytest.approx(facts["saturation_ppm"], rel=1e-5)


@pytest.mark.parametrize(
    ("keys", "material"),
    [
        ({}, "galfenol"),
        ({"second_phase": 0.4}, "1=terfenol-d,2=nickel"),
        ({"porosity": 0.1, "grains": 3}, "terfenol-d"),
    ],
)
def test_it_is_the_domain_models_strain_at_a_very_high_field(keys, material, facts_of):
    sample = polyhpc.generate(**{"grid": 16, "grains": 20, "cell_um": 10} | keys)
    found = facts_of(sample, "--material", material)["saturation_strain_ppm"]
    for axis in (0, 2):
        along = np.eye(3)[axis].tolist()
        solved = polyhpc.simulate(sample, [50_000], material=material, field_direction=along)
        strain = solved[f"strain_{2 * 'xyz'[axis]}"][0]
        assert found[axis] == pytest.approx(1e6 * strain, rel=0.01)


def test_plates_have_no_strain_across_their_gaps(facts_of):
    ids = np.zeros((4, 4, 4), int)
    ids[:, 3] = 1
    facts = facts_of(Microstructure(ids, np.array([[0.3, 0.8, 1.1]] * 2), phase=np.array([1, 0])))
    x, _, z = facts["saturation_ppm"]
    assert facts["saturation_strain_ppm"] == [pytest.approx(x, 1e-3), None, pytest.approx(z, 1e-3)]


def test_a_loose_powder_has_no_strain(facts_of):
    ids = np.pad(np.zeros((2, 2, 2), int), 1, constant_values=1)
    facts = facts_of(Microstructure(ids, np.zeros((2, 3)), phase=np.array([1, 0])))
    assert facts["saturation_strain_ppm"] == [None] * 3


def test_a_large_structure_is_thinned(facts_of, monkeypatch, caplog):
    sample = polyhpc.generate(grid=(192, 192, 1), grains=40, cell_um=1)
    whole = facts_of(sample)["saturation_strain_ppm"]
    monkeypatch.setattr(inspection, "_MOST_VOXELS_OF_ONE_MATERIAL", 64**2)
    assert facts_of(sample)["saturation_strain_ppm"] == pytest.approx(whole, rel=0.01)
    assert "on voxels 3 times as long" in caplog.text


def test_a_file_that_cannot_be_solved_has_no_gauge_reading():
    [facts] = json_lines(command("inspect", FILES / "phases_from_zero.ang", "--json"))
    assert facts["saturation_strain_ppm"] is None and "2 phases" in facts["cannot_solve"]


@pytest.mark.parametrize("flags", [("--phase", 1, "--fill-unassigned"), ("--phase", "all")])
def test_the_facts_are_those_of_the_structure_that_is_solved(flags, facts_of, tmp_path):
    scan = Map.of(names=["Terfenol-D", "Terfenol-D"])
    scan.phase[7:], scan.euler[1, 1] = 2, 1
    path = scan.write(tmp_path / "scan.ctf")
    [of_file] = json_lines(command("inspect", path, "--json", *flags))
    solved = facts_of(polyhpc.load(path, phase=flags[1], fill_unassigned=True))
    for key in ("grains", "neighbour_pairs", "saturation_strain_ppm"):
        assert of_file[key] == pytest.approx(solved[key])
    if "all" in flags:
        assert of_file["saturation_ppm"] == pytest.approx(solved["saturation_ppm"])
