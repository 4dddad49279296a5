"""What a table's columns are stored as, and what a second import does to them."""

import json
import shutil
from pathlib import Path

import pytest

from polyhpc.store.compaction import compact
from polyhpc.store.reader import open_store
from tests.store.cases import exported, write
from tests.store.tables import save_csv
from tests.store.test_import_faults import FAULTS
from tests.support import command

COLUMNS = ["lambda_eff", "strain_xx", "stroke", "polarisation_T", "flux_density_T"]


def run(folder, text, *flags, status=0):
    return command("import", save_csv(folder, text), folder / "store", *flags, status=status)


def stored(folder):
    """Each label's field, with the values that it has."""
    labels = open_store(folder / "store").labels.set_index("field_kA_m").reindex(columns=COLUMNS)
    return {field: row.dropna().to_dict() for field, row in labels.iterrows()}


@pytest.mark.parametrize(
    ("heading", "cell", "column", "value"),
    [
        ("strain_ppm", 512, "strain_xx", 512e-6),
        ("ε (%)", 0.0512, "strain_xx", 512e-6),
        ("Stroke [ppm]", 512, "stroke", 512e-6),
        ("magnetostriction", 5.12e-4, "stroke", 512e-6),
        ("lambda (ppm)", 512, "stroke", 512e-6),
        ("λeff (ppm)", 512, "lambda_eff", 512e-6),
        ("Polarization [mT]", 700, "polarisation_T", 0.7),
        ("μ0M (T)", 0.7, "polarisation_T", 0.7),
        ("B (kG)", 9, "flux_density_T", 0.9),
    ],
)
def test_a_column_is_stored_as_what_it_is(heading, cell, column, value, tmp_path):
    said = run(tmp_path, f"file,H,stress_mpa,{heading}\na.npz,100,-7,{cell}").stdout
    assert f"{column} from" in said
    assert stored(tmp_path) == {100: {column: value}}
    [row] = exported(write(tmp_path / "store", [1]), "--where", "method=measured")
    assert {name: float(row[name]) for name in COLUMNS if row.get(name)} == {column: value}


@pytest.mark.parametrize(("stress_mpa", "column"), [(0, "strain_xx"), (-7, "stroke")])
def test_a_strain_that_was_zeroed_under_a_preload_is_a_stroke(stress_mpa, column, tmp_path):
    rows = "".join(f"a.npz,{field},{stress_mpa},{3 * field}\n" for field in (0, 100))
    run(tmp_path, f"structure,field_kA_m,stress_mpa,strain_ppm\n{rows}")
    assert stored(tmp_path)[100] == {column: 300e-6}


def test_a_row_may_lack_some_of_its_values(tmp_path):
    run(tmp_path, "file,H,stroke_ppm,J_T\na.npz,100,500,\na.npz,200,n/a,0.8")
    assert stored(tmp_path) == {100: {"stroke": 5e-4}, 200: {"polarisation_T": 0.8}}


@pytest.mark.parametrize(
    ("heading", "cause"), [("J (T)", "looks like mT or gauss"), ("B", "--column 'flux_density (T)")]
)
def test_a_polarisation_in_a_doubtful_unit_is_refused(heading, cause, tmp_path):
    assert cause in run(tmp_path, f"file,H,{heading}\na.npz,100,700", status=2).stderr


def test_a_column_is_never_passed_over_in_silence(tmp_path):
    text = "file,H,J_T,Strain (mV),T_C\na.npz,100,0.7,3,20"
    assert "'Strain (mV)' has no known unit" in run(tmp_path, text, status=2).stderr
    assert "are not read: T_C" in run(tmp_path, text, "--column=ignore=4").stderr


def test_columns_are_named_by_heading_or_number(tmp_path):
    text = "Probe,H appl 2 (Oe),Dehnung,angle\na.npz,0,512,23"
    assert "--column structure=" in run(tmp_path, text, status=2).stderr
    clauses = "structure=1", "field=H appl 2", "strain_ppm=3", "ignore=angle"
    run(tmp_path, text, *(f"--column={clause}" for clause in clauses))
    assert stored(tmp_path) == {0: {"strain_xx": 512e-6}}


def test_replace_takes_a_mistyped_row_with_it(tmp_path):
    store = tmp_path / "store"
    command("import", FAULTS / "mistyped.csv", store)
    command("import", FAULTS / "measured.csv", store, "--replace")
    assert stored(tmp_path) == {
        200: {"lambda_eff": 820e-6, "polarisation_T": 0.85},
        100: {"lambda_eff": 610e-6, "polarisation_T": 0.7},
    }
    assert len(exported(store, "--superseded")) == 2


def test_replace_keeps_what_another_table_measured_and_no_more(tmp_path):
    run(tmp_path, "file,H,strain_ppm,B_T\na.npz,2000,500,1\na.npz,100,300,0.6")
    run(tmp_path, "file,H,J_T\na.npz,100,0.5\na.npz,50,0.3")
    run(tmp_path, "file,H,stroke_ppm\na.npz,100,310", "--replace")
    expected = {100: {"stroke": 310e-6, "polarisation_T": 0.5}, 50: {"polarisation_T": 0.3}}
    assert stored(tmp_path) == expected


def test_importing_again_corrects_a_gauge_that_an_earlier_release_stored_as_lambda_eff(tmp_path):
    shutil.copytree(Path(__file__).with_name("version-2") / "hidden", tmp_path / "store")
    shutil.copy(FAULTS / "crystal.npz", tmp_path)
    run(tmp_path, "file,H,lambda_ppm,J_T\ncrystal.npz,100,610,0.7\ncrystal.npz,200,820,0.85")
    labels = open_store(tmp_path / "store", "method=measured").labels
    assert list(labels["stroke"]) == [820e-6, 610e-6] and labels["lambda_eff"].isna().all()


def test_verify_says_what_was_lost_until_it_is_imported_again(tmp_path):
    store, first = tmp_path / "store", "file,H,strain_ppm\na.npz,100,300"
    second = "file,H,strain_ppm\na.npz,200,400\nb.npz,50,90"
    (
        run(tmp_path, first),
        run(tmp_path, second),
        run(tmp_path, second.replace("b.npz,50", "b.npz,5")),
    )
    compact(store)
    [shard] = store.glob("shards/*.h5")
    shard.write_text("not HDF5")
    assert "set aside" in run(tmp_path, first).stderr
    said = command("verify", store, status=1)
    assert "lost: the measurements of a at 0 MPa and 200 kA/m" in said.stdout
    assert "intact" not in said.stdout and "has lost 3 imported labels" in said.stderr
    run(tmp_path, second)
    [lost] = json.loads(command("verify", store, "--json", status=1).stdout)["lost"]
    assert (lost["structure"], lost["fields_kA_m"]) == ("b", [5])
    run(tmp_path, second, "--replace")
    command("remove", store, "--structure", "b", "--yes")
    assert "intact" in command("verify", store).stdout


def test_what_can_be_read_of_an_earlier_release_s_damaged_shard_is_reported(tmp_path):
    store = shutil.copytree(Path(__file__).with_name("version-2") / "hidden", tmp_path / "store")
    for shard in store.glob("shards/*.h5"):
        shard.write_bytes(shard.read_bytes() + b"\0")
    run(tmp_path, "file,H,strain_ppm\na.npz,100,300")
    assert "of crystal at 0 MPa and 200, 100 kA/m" in command("verify", store, status=1).stdout
