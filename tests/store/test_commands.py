"""`status` and `export`."""

import json

import pytest

from polyhpc.store.compaction import compact
from polyhpc.store.records import Failure
from polyhpc.store.writer import Writer
from tests.store.cases import FIELDS, case, exported, label, write
from tests.support import command, json_lines, polyhpc


def test_status_counts_and_lists_failures(tmp_path):
    write(tmp_path, [1, case(2, unconverged=[200])])
    Writer(tmp_path).fail(Failure(case(3).id, "s-3", "hung\nfor an hour", attempts=3))
    [facts] = json_lines(polyhpc("status", tmp_path, "--json"))
    expected = {"structures": 2, "grains": 9, "labels": 6, "unconverged": 1, "failed": 1}
    assert {key: facts[key] for key in expected} == expected
    assert facts["physics"]["stiffness"] == "grain" and facts["physics"]["cell_nm"] == [2, 3, 4]
    assert "failed: s-3 (attempts: 3): hung for an hour" in command("status", tmp_path).stdout


def test_an_empty_store_has_a_status_and_an_export(tmp_path):
    store = write(tmp_path / "store")
    assert json.loads(command("status", store, "--json").stdout)["labels"] == 0
    assert exported(store) == []
    assert store.with_suffix(".csv").read_text().startswith("structure,field_kA_m,lambda_eff,")


def test_export_has_every_digit_and_marks_what_did_not_converge(tmp_path):
    store = write(tmp_path / "store", [10, case(2, unconverged=[200])])
    rows = exported(store)
    assert [float(row["lambda_eff"]) for row in rows] == [
        label(n, h) for n in (2, 10) for h in FIELDS
    ]
    assert [row["converged"] for row in rows[:3]] == ["True", "True", "False"]
    assert (rows[0]["texture"], rows[0]["grains"]) == ("random", "5")
    assert "seconds" not in rows[0] and "seconds" in exported(store, "--run-columns")[0]


def test_two_runs_export_the_same_bytes(tmp_path):
    calm = write(tmp_path / "calm", range(12))
    disturbed = write(tmp_path / "disturbed", [11, 3, 7], range(8))
    compact(disturbed)
    write(disturbed, [10, 9], [8, 3])
    assert len(exported(calm)) == len(exported(disturbed)) == 36
    assert calm.with_suffix(".csv").read_bytes() == disturbed.with_suffix(".csv").read_bytes()


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    formulas, plain = ["=cmd()", "+1", "-2", "@SUM(A1)", " =1", "\t=1"], ['a,"b"\rc=d', "Müller λ"]
    cases = [case(i, [-100], name=name) for i, name in enumerate(formulas + plain)]
    rows = exported(write(tmp_path / "store", cases))
    assert {row["structure"] for row in rows} == {*(f"'{name}" for name in formulas), *plain}
    assert {row["field_kA_m"] for row in rows} == {"-100.0"}


@pytest.mark.parametrize("name", ["status", "verify", "compact"])
def test_what_is_not_a_store_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    assert "no such store" in command(name, tmp_path / "absent", status=2).stderr
    for path in (tmp_path, tmp_path / "file"):
        assert "not a polyhpc store" in command(name, path, status=2).stderr


def test_export_does_not_write_csv_under_another_suffix(tmp_path):
    refusal = command("export", write(tmp_path, [1]), "-o", tmp_path / "labels.xlsx", status=2)
    assert ".csv" in refusal.stderr
