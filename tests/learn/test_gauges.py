"""Fine-tuning on what a gauge and a coil read."""

import pandas as pd
import pytest

import polyhpc
from tests.learn.bulk import rod
from tests.support import command

FIELDS = [20, 60, 150]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Five rods that give 0.7 of the solver's stroke and 0.9 of its polarisation."""
    folder, sheets = tmp_path_factory.mktemp("gauges"), []
    for index in range(5):
        polyhpc.save(rod(index), folder / f"{index}.npz")
        sheet = polyhpc.datasheet(rod(index), FIELDS, -7)
        columns = {"structure": f"{index}.npz", "stress_mpa": -7, "field_kA_m": sheet["field_kA_m"]}
        columns |= {"stroke (ppm)": 0.7e6 * sheet["stroke"], "J (T)": 0.9 * sheet["polarisation_T"]}
        sheets.append(pd.DataFrame(columns))
    pd.concat(sheets).to_csv(folder / "measured.csv", index=False)
    command("import", folder / "measured.csv", folder / "store")
    return folder / "store"


def test_the_stroke_and_the_polarisation_each_get_their_factor(measured, tmp_path):
    printed = command("train", measured, "-o", tmp_path, "--start-from", "terfenol-d-bulk").stdout
    found = polyhpc.predict(tmp_path, rod(9), FIELDS, stress_mpa=-7)
    sheet = polyhpc.datasheet(rod(9), FIELDS, -7)
    for name, factor in {"stroke": 0.7, "polarisation_T": 0.9}.items():
        assert found[name].sum() / sheet[name].sum() == pytest.approx(factor, abs=0.04)
    assert "k33" not in printed + " ".join(found)


def test_a_model_that_knows_no_stroke_is_refused_as_the_parent(measured, tmp_path):
    refusal = command("train", measured, "-o", tmp_path, "--start-from", "terfenol-d", status=2)
    assert "such as terfenol-d-bulk" in refusal.stderr
