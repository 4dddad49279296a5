"""The shipped model of real rods, and `design`, against the solver."""

import json

import numpy as np
import pytest

import polyhpc
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.workflows import design_search
from polyhpc.workflows.check import references
from tests.learn.cases import structure
from tests.support import command, json_lines
from tools.write_bulk_campaigns import write_campaign

BULK = "terfenol-d-bulk"
STROKE = "--maximise", "stroke", "--fields", 50, "--stress-mpa=-7", "--min-spread-deg", 10


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(design_search, "GENERATIONS", 2)
    monkeypatch.setattr(design_search, "GRID", 20)


def test_it_is_small_and_is_what_its_campaign_and_metrics_say(tmp_path):
    assert sum(path.stat().st_size for path in runs.find_run(BULK).iterdir()) < 2e6
    write_campaign(tmp_path, 0)
    rows = runs.read_predictions(BULK)
    name = rows.loc[rows["structure"].str.startswith("ordinary-00-"), "structure"].iloc[0]
    rows, made = rows.query("structure == @name and stress_mpa == 0"), tmp_path / f"00/{name}.npz"
    found = polyhpc.predict(BULK, made, rows["field_kA_m"], stress_mpa=0)
    np.testing.assert_allclose(found["stroke"], rows["stroke_predicted"], rtol=1e-3, atol=1e-8)
    solved = polyhpc.simulate(made, rows["field_kA_m"], stress_mpa=0)
    np.testing.assert_allclose(solved["lambda_eff"], rows["lambda_eff"], atol=2e-6)


@pytest.mark.parametrize("name", ["rod", "random"])
def test_it_is_close_to_an_independent_solver(name):
    folder = references.DOMAINS
    [case] = [
        one
        for one in json.loads((folder / "cases.json").read_text())
        if one["structure"] == f"{name}.npz"
    ]
    found = polyhpc.predict(
        BULK, folder / case["structure"], case["fields_kA_m"], stress_mpa=case["stress_mpa"]
    )
    np.testing.assert_allclose(1e6 * found["lambda_eff"], case["lambda_ppm"], atol=40)
    np.testing.assert_allclose(found["polarisation_T"], case["polarisation_T"], atol=0.02)


@pytest.mark.parametrize(
    "keys",
    [
        {"grid": (150, 120, 1), "grains": 900, "texture": "fibre"},
        {
            "grid": 22,
            "grains": 60,
            "texture": "component",
            "elongation": 4,
            "component_deg": (20, 35, 45),
        },
    ],
)
def test_it_gives_a_data_sheet_of_a_map_or_of_long_grains(keys):
    made = polyhpc.generate(seed=9, cell_um=3, **keys)
    sheet, found = (
        polyhpc.datasheet(made, [25, 110], -9),
        polyhpc.predict(BULK, made, [25, 110], stress_mpa=-9),
    )
    assert not found["outside"].any()
    for name, within in {"stroke": 40e-6, "flux_density_T": 0.02, "k33": 0.04}.items():
        np.testing.assert_allclose(found[name], sheet[name], atol=within)


def test_each_shipped_model_refuses_the_other_s_scale_and_names_it():
    with pytest.raises(InputError, match=f"use the model {BULK}"):
        polyhpc.predict("terfenol-d", structure(0), cell_um=10)
    with pytest.raises(InputError, match="use the model terfenol-d,"):
        polyhpc.predict(BULK, structure(0))
    assert polyhpc.predict(BULK, structure(0), cell_um=10)["field_kA_m"].tolist() == [
        *range(0, 401, 50)
    ]


def test_pores_are_refused_without_advice_to_fill_them():
    porous = polyhpc.generate(grid=8, grains=12, cell_um=10, porosity=0.2)
    with pytest.raises(InputError, match=r"has pores.*polyhpc datasheet"):
        polyhpc.predict(BULK, porous)


def test_design_writes_a_winner_that_has_its_simulated_stroke(short_search, tmp_path):
    [best] = json_lines(command("design", BULK, *STROKE, "-o", tmp_path / "best.npz", "--json"))
    assert best["spread_deg"] >= 10
    assert best["predicted"] == pytest.approx(best["simulated"], rel=0.03)
    ranked = [one["simulated"] for one in (best, *best["candidates"])]
    assert ranked == sorted(ranked, reverse=True)
    assert len(set(ranked)) == 4

    assert polyhpc.datasheet(tmp_path / "best.npz", [50], -7)["stroke"].item() == pytest.approx(
        ranked[0], rel=2e-3
    )
    assert json.loads(str(np.load(tmp_path / "best.npz")["design"]))["simulated"] == ranked[0]
    for direction in ("1,0,0", "1,1,0", "1,1,1", "1,1,2"):
        fibre = polyhpc.generate(
            grid=16, grains=100, cell_um=10, texture="fibre", fibre_direction=direction
        )
        assert polyhpc.datasheet(fibre, [50], -7)["stroke"].item() * 0.98 < ranked[0]


def test_design_searches_ranges_and_keeps_to_the_limits(short_search):
    limits = {"min_spread_deg": 15, "max_spread_deg": 20, "min_elongation": 1, "max_elongation": 2}
    found = polyhpc.design(BULK, "20:900", "-20:-10", maximise="K33", candidates=2, **limits)
    for key, (low, high) in {
        "spread_deg": (15, 20),
        "elongation": (1, 2),
        "field_kA_m": (20, 400),
        "stress_mpa": (-20, -10),
    }.items():
        assert found.candidates[key].between(low, high).all()
    best = found.best
    sheet = polyhpc.datasheet(found.structure, [best["field_kA_m"]], best["stress_mpa"])
    assert best["simulated"] == pytest.approx(sheet["k33"].item(), rel=5e-3)
    assert best["predicted"] == pytest.approx(best["simulated"], rel=0.05)


def test_design_minimises_with_a_model_of_relax(short_search, run):
    flags = "--minimise", "lambda_eff", "--fields", 1000, "--candidates", 1
    assert "1,0,0" in command("design", run, *flags).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "one of --maximise and --minimise"),
        (("--maximise", "profit"), "it gives lambda_eff, stroke"),
        (("--maximise", "stroke", "--fields", 900), "trained on 0 to 400"),
        (("--maximise", "stroke", "--stress-mpa", 5), "trained on -30 to 0"),
        (("--maximise", "stroke", "--min-spread-deg", 50), "over max_spread_deg"),
        (("--maximise", "stroke", "--material", "iron"), "not what the model stands for"),
        ((*STROKE, "-o", "best.txt"), ".npz"),
    ],
)
def test_design_refuses_what_it_cannot_search(flags, cause):
    assert cause in command("design", BULK, *flags, status=2).stderr


def test_design_does_not_leave_the_trained_shapes(short_search, bulk_run):
    with pytest.raises(InputError, match="outside the training"):
        polyhpc.design(bulk_run, 40, -8, maximise="stroke", min_elongation=9, max_elongation=10)
