"""The reader of tables, on curves that name no structure, as instruments write them."""

import pandas as pd
import pytest

from polyhpc.core import measured_columns as columns
from polyhpc.errors import InputError
from polyhpc.support.tables import read_tables
from tests.store.test_import_workbooks import workbook
from tests.support import outside_data

CURVE = [columns.FIELD, columns.MU0_FIELD, columns.STRESS, columns.STRAIN, columns.STROKE]
CURVE += [columns.POLARISATION, columns.FLUX_DENSITY]
LOOP = {"field": [0.1, 0.0, -0.1, 0.0, 0.1], "polarisation": [1.5, 0.5, -1.5, -0.5, 1.5]}
ROWS = [(100, 1.5), (0, 0.5), (-100, -1.5), (0, -0.5), (100, 1.5)]


def read(folder, text, *chosen):
    (folder / "loop.txt").write_text(text)
    [table], _ = read_tables(folder / "loop.txt", CURVE, chosen)
    return table.values().to_dict("list")


@pytest.mark.parametrize(
    ("above", "row", "chosen"),
    [
        ("H_A_m,J_T", "{},{}", []),
        ("Ring 1\n\nField strength [A/m]\tPolarisation [T]", "{}\t{}", []),
        ("# H; J\n(A/m); (T)", "{}; {}", []),
        ("Coil / A/m,Pick-up in T", "{},{}", ["field=coil", "polarisation=2"]),
        ("x,y\nA/m,T", "{},{}", ["field=1", "polarisation=y"]),
        ("H (A/m),H appl (A/m),J (T)", "5,{},{}", ["field=H appl"]),
        ("", "{};{}", ["field (A/m)=1", "polarisation_T=2"]),
        ("Ring 1", "{},{}", ["field_A_m=1", "polarisation_T=2"]),
    ],
)
def test_a_loop_keeps_every_row_in_order(above, row, chosen, tmp_path):
    text = "\n".join([above, *(row.format(*cells) for cells in ROWS)])
    assert read(tmp_path, text, *chosen) == LOOP


@pytest.mark.parametrize(
    ("header", "chosen", "cause"),
    [
        ("Coil (V),J (T)", ["field=Coil"], r"no known unit.*--column 'field \(kA/m\)=1'"),
        ("H (10³ Oe),J (T)", ["field=1"], "no known unit"),
        ("H (Oe),J (T)", ["field_A_m=1"], "two units"),
        ("H (Oe),J (T)", ["field=3"], "field=3 fits no single column"),
        ("H (Oe),J (T)", ["field=Coil"], "field=Coil fits no single column"),
        ("H (Oe),J (T)", ["current=1"], "write NAME=HEADING"),
        ("H (Oe),J (T)", ["field=1", "stress=1"], "both field and stress"),
        ("H (Oe),Field (A/m)", [], "choose with `--column field=HEADING`"),
    ],
)
def test_what_cannot_be_told_is_asked_for(header, chosen, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"{header}\n100,1.5\n", *chosen)


@pytest.mark.parametrize(
    "cells", [('"1,500"', '"2,500.5"'), ("1.500", "2.500,5"), ("1\xa0500", "2500,5")]
)
def test_a_thousands_separator_that_can_be_nothing_else(cells, tmp_path):
    text = "H (A/m);J (T)\n{};1\n{};2".format(*cells)
    assert read(tmp_path, text)["field"] == [1.5, 2.5005]


def test_a_second_header_with_other_units_is_no_comment(tmp_path):
    with pytest.raises(InputError, match="line 3: "):
        read(tmp_path, "# H (A/m),J (T)\n100,1.5\n# H (Oe),J (T)\n100,1.6")


def test_a_row_of_totals_is_no_point(tmp_path):
    with pytest.raises(InputError, match="line 3: 'Total' is no measurement"):
        read(tmp_path, "No.,H (A/m),J (T)\n1,100,1.5\nTotal,100,1.5")


def test_an_instrument_s_workbook(tmp_path):
    header = ["Measurement", "No.", "Field strength [A/m]", "Polarisation [T]", "Current [A]"]
    book = workbook(
        Settings=[["Windings", 200, 50], ["Field strength [A/m]", 3750]],
        Data=[header, *([1, number, *row, 0.2] for number, row in enumerate(ROWS))],
        Results=[["Hmax [A/m]", "Jmax [T]"], [100, 1.5]],
    )
    book["Data"]["A3000"] = ""
    book.save(tmp_path / "ring.xlsx")
    [table], others = read_tables(tmp_path / "ring.xlsx", CURVE)
    assert table.values().to_dict("list") == LOOP
    assert [sheet.name for sheet in others] == ["Settings", "Results"]


def test_public_curves_are_read_whole():
    for path in sorted(outside_data("samples/measured").glob("*.csv")):
        [table], _ = read_tables(path, CURVE)
        values, typed = table.values(), pd.read_csv(path)
        field = typed["H_kA_m"] if "H_kA_m" in typed else typed["H_A_m"] / 1e3
        assert list(values["field"]) == pytest.approx(list(field))
        assert len(values.columns) == len(typed.columns.drop("loop", errors="ignore"))
