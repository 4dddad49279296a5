"""Lengths that DAMASK and DREAM.3D 8 state."""

import dataclasses

import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.store.importers import measured
from polyhpc.structure.formats import read_structure
from polyhpc.structure.formats.vti import write_vti
from tests.structure.writers import STRUCTURE, write_damask, write_dream3d
from tests.support import command, json_lines, polyhpc

# DREAM.3D's codes.
NM, UM, MM, CM, M, KM, ANGSTROM, UNSPECIFIED = 5, 6, 7, 8, 10, 13, 21, 100


def dream3d(folder, code, spacing):
    def state(volume):
        volume.attrs.update(Units=np.array([code], "u4"), _SPACING=np.array(spacing, "f4"))

    return write_dream3d(folder, version=8, edit=state)


def damask(folder, spacing_m):
    path = write_damask(folder)
    write_vti(path, {"material": STRUCTURE.grain_ids}, spacing_m)
    return path


@pytest.mark.parametrize(
    ("code", "spacing", "cell_nm"),
    [
        (ANGSTROM, (40, 50, 60), (4, 5, 6)),
        (NM, (4, 5, 6), (4, 5, 6)),
        (UM, (0.35, 0.35, 0.8), (350, 350, 800)),
        (UM, (1, 1, 1), (1000, 1000, 1000)),
        (MM, (0.002, 0.002, 0.1), (2000, 2000, 100_000)),
        (M, (4e-9, 5e-9, 6e-9), (4, 5, 6)),
        # What DREAM.3D writes when nobody chose a unit.
        (M, (0.35, 0.35, 0.35), None),
        (MM, (1, 1, 1), None),
        (UNSPECIFIED, (4, 5, 6), None),
        # No voxel is so large or so small.
        (CM, (11, 11, 11), None),
        (KM, (1, 1, 1), None),
        (NM, (4e-9, 5e-9, 6e-9), None),
    ],
)
def test_dream3d_unit(code, spacing, cell_nm, tmp_path):
    structure = read_structure(dream3d(tmp_path, code, spacing))
    assert structure.cell_nm == cell_nm
    assert structure.cell_edges_nm([4]) == pytest.approx(4 * np.divide(spacing, spacing[0]))


@pytest.mark.parametrize(
    ("box_m", "cell_nm"),
    [
        ((28e-9, 30e-9, 30e-9), (4, 5, 6)),
        ((7e-4, 6e-4, 5e-4), (1e5, 1e5, 1e5)),
        ((7e-3, 12e-3, 10e-3), (1e6, 2e6, 2e6)),
    ],
)
def test_damask_sizes_are_metres(box_m, cell_nm, tmp_path):
    assert read_structure(damask(tmp_path, np.divide(box_m, STRUCTURE.shape))).cell_nm == cell_nm


@pytest.mark.parametrize("box_m", [(1, 1, 1), (7, 6, 5), (1e-4, 1e-4, 1), (0.1, 0.05, 0.05)])
def test_a_placeholder_damask_size_is_asked_for(box_m, tmp_path, caplog):
    structure = read_structure(damask(tmp_path, np.divide(box_m, STRUCTURE.shape)))
    with pytest.raises(InputError, match=r"placeholder.*give --cell-nm"):
        structure.cell_edges_nm()
    assert not caplog.messages


def test_a_box_of_one_metre_is_a_placeholder_however_fine_its_voxels(tmp_path):
    path = write_damask(tmp_path)
    write_vti(path, {"material": np.zeros((300, 1, 1), int)}, [1 / 300] * 3)
    assert read_structure(path).cell_nm is None


def test_one_file_in_two_units_is_two_structures(tmp_path):
    in_nm, in_um = (read_structure(dream3d(tmp_path, code, (4, 5, 6))) for code in (NM, UM))
    assert in_nm.content_id() != in_um.content_id()


def test_without_its_unit_a_structure_is_that_of_a_file_that_states_none(tmp_path):
    stated, bare = (read_structure(dream3d(tmp_path, c, (0.3, 0.3, 2))) for c in (UM, UNSPECIFIED))
    assert dataclasses.replace(stated, cell_nm=None).content_id() == bare.content_id()


def test_simulate_uses_and_prints_the_unit(tmp_path):
    def simulate(path, *flags):
        done = polyhpc("simulate", path, "--fields", "800", "--json", *flags)
        [row] = json_lines(done)
        return row["lambda_eff"], done.stderr

    stated, said = simulate(dream3d(tmp_path, UM, (0.004, 0.005, 0.006)))
    assert said.count("lengths are in µm, so a voxel is 4 × 5 × 6 nm") == 1
    overridden, _ = simulate(dream3d(tmp_path, UM, (4, 5, 6)), "--cell-nm", "4")
    assert stated == overridden


@pytest.mark.parametrize(
    ("code", "line", "unit", "cell_nm"),
    [
        (UM, "500 × 500 × 250 nm (0.5 × 0.5 × 0.25 µm in the file)", "µm", [500, 500, 250]),
        (M, "0.5 × 0.5 × 0.25 m, which is taken as a placeholder", "m", None),
        (UNSPECIFIED, "0.5 × 0.5 × 0.25, in no known unit", None, None),
    ],
)
def test_inspect_prints_the_unit(code, line, unit, cell_nm, tmp_path):
    path = dream3d(tmp_path, code, (0.5, 0.5, 0.25))
    assert line in command("inspect", path).stdout
    [facts] = json_lines(command("inspect", path, "--json"))
    assert (facts["unit"], facts["cell_nm"]) == (unit, cell_nm)


def test_a_store_that_knows_a_file_without_its_unit_does_not_take_it_twice(tmp_path, monkeypatch):
    path, table = damask(tmp_path, (4e-9, 5e-9, 6e-9)), tmp_path / "labels.csv"
    table.write_text(f"structure,field_kA_m,lambda_eff_ppm\n{path.name},400,512\n")
    unitless = dataclasses.replace(read_structure(path), cell_nm=None)
    with monkeypatch.context() as patch:
        patch.setattr(measured, "read_structure", lambda *_: unitless)
        command("import", table, tmp_path / "store", "--cell-nm=4")
    assert "(0 new)" in command("import", table, tmp_path / "store").stdout
