"""Files that DREAM.3D, DAMASK and Neper really wrote, against facts found without our readers."""

import json

import numpy as np
import pytest

from polyhpc.core.case import Case
from polyhpc.errors import InputError
from polyhpc.structure.formats import read_grain_map, read_structure
from polyhpc.structure.orientation import from_bunge, misorientation
from polyhpc.structure.read_options import ReadOptions
from tests.support import outside_data

# Each sample with grains, and why it cannot be solved as it is.
SAMPLES = {
    "dream3d/prisms_copper_v7.dream3d": None,
    "dream3d/two_phase_v7.dream3d": "2 phases",
    "dream3d/two_phase_v8.dream3d": "2 phases",
    "dream3d/measured_2d_v8.dream3d": "2 phases",
    "damask/20grains/20grains32x32x32.vti": None,
    "damask/noncubic_voxels/3D.vti": None,
    "tesr/n100_v2.0_binary16.tesr": None,
    "tesr/n2_v2.1_active_ascii.tesr": None,
    "tesr/n2_v2.2_passive_binary8.tesr": None,
}


def sample(name):
    expected = json.loads(outside_data("samples/expected.json").read_text())
    return outside_data(f"samples/{name}"), expected[name]


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_has_its_known_facts(name):
    path, expected = sample(name)
    grains = read_grain_map(path)
    facts = grains.describe()
    assert facts["shape"] == expected["shape_xyz"]
    assert facts["spacing"] == pytest.approx(expected["spacing_xyz"], rel=1e-6)
    assert facts["cell_nm"] is None, "each has no unit, or voxels of centimetres and more"
    assert facts["grains"] == expected["n_grains"]
    assert facts["neighbour_pairs"] == expected["face_neighbour_pairs"]["periodic"]
    for probe in expected["probes"]:
        assert grains.file_ids[grains.grain_ids[tuple(probe["xyz"])]] == probe["id"]

    largest, known = facts["largest_grain"], expected["largest_grain"]
    assert (largest["id"], largest["voxels"]) == (known["id"], known["voxels"])
    if "measured" in name:
        assert np.degrees(misorientation(largest["euler"], known["euler_bunge_rad"])) < 0.5
    else:
        to_crystal = from_bunge(largest["euler"]).as_matrix().T
        np.testing.assert_allclose(to_crystal, known["g_sample_to_crystal"], atol=1e-5)

    if SAMPLES[name]:
        with pytest.raises(InputError, match=SAMPLES[name]):
            Case.of(read_structure(path), method="domains")
    options = ReadOptions(phase="all" if SAMPLES[name] else None)
    assert read_structure(path, options).grains == expected["n_grains"]


def test_only_the_larger_phase_of_a_sample_can_be_kept(caplog):
    path, _ = sample("dream3d/two_phase_v8.dream3d")
    read_structure(path, ReadOptions(phase=1, fill_unassigned=True))
    assert "filled 340 of 1,040 voxels (32.7%)" in caplog.text
    with pytest.raises(InputError, match=r"67\.3%.*invent most"):
        read_structure(path, ReadOptions(phase=2, fill_unassigned=True))


def test_a_tesr_label_can_be_taken_literally():
    path, expected = sample("tesr/n100_v2.0_binary16.tesr")
    facts = read_grain_map(path, ReadOptions(tesr_convention="passive")).describe()
    literal = expected["largest_grain"]["if_label_taken_literally"]["euler_bunge_rad"]
    assert facts["largest_grain"]["euler"] == pytest.approx(literal, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dream3d/damask_export_no_ids_v7.dream3d", "no grain ids"),
        ("dream3d_refuse/stats_only_v7.dream3d", "no voxels"),
    ],
)
def test_sample_without_grains_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        read_grain_map(sample(name)[0])
