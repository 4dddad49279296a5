"""Solving a card, and its file."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import polyhpc
from polyhpc.cards.card import BUILT_IN, read_card
from polyhpc.cards.paths import Specimen
from polyhpc.errors import InputError
from tests.cards.cards import STEEL, rod, steel
from tests.support import command

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def largest_error(card, structure, fields_kA_m, stresses_mpa, **keys):
    """Against the solver, as a share of the range of J or of the magnetostriction."""
    sheet = polyhpc.datasheet(structure, fields_kA_m, stresses_mpa, **keys)
    rows = Specimen(card, pinned=False).follow(sheet["field_kA_m"], sheet["stress_mpa"])
    misses = (rows - sheet[rows.columns.intersection(sheet.columns)])[["polarisation_T", "strain"]]
    return (misses.abs().max().to_numpy() / card.table.ranges).max()


def test_a_porous_sample_s_card_along_a_diagonal_is_the_solver_s(tmp_path):
    solid = polyhpc.generate(grid=4, grains=5, cell_nm=10)
    phase = np.array([1, 1, 1, 1, 1], np.int32)
    phase[solid.voxels().argmin()] = 0
    structure = type(solid)(solid.grain_ids, solid.euler, solid.cell_nm, phase=phase)
    polyhpc.save(structure, path := tmp_path / "porous.npz")
    done = command("card", path, "--direction", "1,1,0", "-o", tmp_path / "card.json")
    assert "the domain model does not hold" in done.stderr
    assert done.stderr.count("point 1,") == 1 and (tmp_path / "card.json").stat().st_size < 1e6
    card, along = read_card(tmp_path / "card.json"), [1, 1, 0]
    points = [0, 3, 17, 70, 400], [-45, -6, 13]
    keys = {"field_direction": along, "stress_direction": along}
    assert largest_error(card, structure, *points, **keys) < 0.01 and card.origin.table_error < 0.01
    assert card.origin.structure_id == structure.content_id() and not card.calibration


def test_the_built_in_table_is_the_solver_s_for_its_rod():
    structure = polyhpc.generate(grid=32, grains=100, texture="fibre", cell_um=10)
    assert rod().origin.structure_id == structure.content_id()
    assert rod().origin.solved_grid < structure.shape
    assert largest_error(rod(), structure, [7, 55], [-11]) < 0.01


def test_a_version_1_card_gives_what_it_gave():
    rows = Specimen(steel()).follow([0.05, 2.0], [-20, 35])
    assert rows["polarisation_T"].to_numpy() == pytest.approx([0.194468, 1.583479], rel=1e-4)


def test_a_saved_card_reads_back_whole(tmp_path):
    card = read_card("Terfenol-D-rod")
    card.save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_text() == BUILT_IN["terfenol-d-rod"].read_text()
    assert "github.com" in card.about()["credit"] and "assumed" in card.about()["structure"]


def test_a_calibration_is_carried_only_to_the_same_material():
    other = read_card("terfenol-d-rod").origin.model_copy(update={"structure": "another"})
    carried = replace(rod(), origin=other).like(read_card("terfenol-d-rod"))
    assert carried.numbers.pinning_kA_m > 0 and "carried over" in carried.cautions([1], [-7])[0]
    crystal = polyhpc.generate(grid=2, grains=1, cell_um=10)
    with pytest.raises(InputError, match="calibrated for terfenol-d"):
        polyhpc.card(crystal, material="iron", like="terfenol-d-rod")
    with pytest.raises(InputError, match="no calibration"):
        polyhpc.card(crystal, material="silicon-steel", like=STEEL)


def edited(change):
    content = json.loads(STEEL.read_text())
    change(content)
    return json.dumps(content)


@pytest.mark.parametrize(
    "text, words",
    [
        (lambda: "", "is empty"),
        (lambda: STEEL.read_text()[:5000], "cut short"),
        (lambda: '{"name": "rod"}', "is not a card"),
        (lambda: "[1, 2]", "is not a card"),
        (lambda: "H,B\n1,2\n", "is not a card"),
        (lambda: edited(lambda card: card.update(version=2)), "version 2"),
        (lambda: edited(lambda card: card.pop("table")), "table: is missing"),
        (lambda: edited(lambda card: card["table"]["fields_kA_m"].pop()), "lacks a value"),
        (lambda: edited(lambda card: card["table"]["stresses_mpa"].reverse()), "out of order"),
        (lambda: edited(lambda card: card["table"].update(youngs_gpa=float("nan"))), "damaged"),
    ],
)
def test_a_cut_foreign_or_newer_card_is_refused(tmp_path, text, words):
    (path := tmp_path / "card.json").write_text(text())
    message = command("loop", path, "--amplitude", 1, status=2).stderr
    assert words in message and str(path) in message


def test_using_a_card_loads_no_solver():
    script = (
        "import sys, polyhpc; polyhpc.loop('terfenol-d-rod', amplitude=9, stress_mpa=-7); "
        "print(*{'polyhpc.solver.solve', 'pyfftw', 'torch', 'mpi4py'} & sys.modules.keys())"
    )
    assert not subprocess.check_output([sys.executable, "-c", script], text=True).strip()
