"""`design`, against the solver and against the cards that users would make of its winner."""

import json

import numpy as np
import pandas as pd
import pytest

import polyhpc
from polyhpc.cards.card import read_card
from polyhpc.errors import InputError
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.workflows import card as solving_cards
from polyhpc.workflows import design as workflow
from polyhpc.workflows import design_search, design_trials
from polyhpc.workflows.design_goal import Goal, Score
from polyhpc.workflows.design_settings import DesignSettings
from tests.support import command, json_lines

BULK, ROD = "terfenol-d-bulk", "terfenol-d-rod"
STROKE = "--maximise", "stroke", "--fields", 50, "--stress-mpa=-7", "--min-spread-deg", 10
EQUIAXED = {"min_elongation": 1, "max_elongation": 1}


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(design_search, "GENERATIONS", 0)
    monkeypatch.setattr(design_search, "GRID", 12)


def fibre(direction, grid=10, **keys):
    return polyhpc.generate(
        grid=grid, grains=60, cell_um=10, texture="fibre", fibre_direction=direction, **keys
    )


def stroke_of(structure, field_kA_m=50, preload_mpa=-7):
    return polyhpc.datasheet(structure, [field_kA_m], preload_mpa)["stroke"].item()


def test_the_winner_its_rival_and_its_variations_have_their_simulated_strokes(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(design_search, "GENERATIONS", 1)
    winner, rival = tmp_path / "best.npz", tmp_path / "mine.npz"
    polyhpc.save(fibre("1,1,2"), rival)
    [best] = json_lines(
        command("design", BULK, *STROKE, "--compare", rival, "-o", winner, "--json")
    )
    assert best["spread_deg"] >= 10
    assert best["predicted"] == pytest.approx(best["simulated"], rel=0.03)
    ranked = [one["simulated"] for one in (best, *best["candidates"])]
    assert ranked == sorted(ranked, reverse=True)
    assert len(set(ranked)) == 4
    assert stroke_of(winner) == pytest.approx(ranked[0], rel=2e-3)
    assert json.loads(str(np.load(winner)["design"]))["simulated"] == ranked[0]
    for direction in ("1,0,0", "1,1,0", "1,1,1"):
        assert stroke_of(fibre(direction)) * 0.98 < ranked[0]

    assert best["compared"]["gain"] == pytest.approx(ranked[0] / stroke_of(rival) - 1, abs=5e-3)
    lost = {(one["varied"], one["value"]): one["lost"] for one in best["sensitivity"]}
    assert len(lost) == 6
    assert lost["field_kA_m", 45] == pytest.approx(1 - stroke_of(winner, 45) / ranked[0], abs=1e-3)
    assert lost["stress_mpa", -7.7] == pytest.approx(
        1 - stroke_of(winner, 50, -7.7) / ranked[0], abs=1e-3
    )
    assert lost["spread_deg", 9] < 0 < lost["spread_deg", 11]


def test_a_users_objective_is_searched_within_ranges_and_limits(capsys):
    with polyhpc.quiet(), pytest.warns(RuntimeWarning, match="only the trained range"):
        found = polyhpc.design(
            BULK,
            "20:900",
            "-20:-10",
            maximise=lambda row: row.stroke * row["k33"],
            require=["Youngs_GPa >= 30 GPa", "stroke>1000ppm"],
            candidates=2,
            min_spread_deg=15,
            max_spread_deg=20,
            min_elongation=1,
            max_elongation=2,
        )
    assert not capsys.readouterr().err
    for key, (low, high) in {
        "spread_deg": (15, 20),
        "elongation": (1, 2),
        "field_kA_m": (20, 400),
        "stress_mpa": (-20, -10),
    }.items():
        assert found.candidates[key].between(low, high).all()
    best = found.best
    sheet = polyhpc.datasheet(found.structure, [best["field_kA_m"]], best["stress_mpa"]).iloc[0]
    assert best["simulated"] == pytest.approx(sheet["stroke"] * sheet["k33"], rel=5e-3)
    assert best["predicted"] == pytest.approx(best["simulated"], rel=0.1)
    assert 30 <= sheet["youngs_gpa"] < 33
    assert any("youngs_gpa" in "".join(one["breaks"]).casefold() for one in found.sensitivity)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The card's cautions.
def test_a_swing_against_a_spring_is_judged_on_the_winners_own_calibrated_card(monkeypatch):
    monkeypatch.setattr(design_search, "GRID", 9)
    monkeypatch.setattr(design_trials, "DRAFT_GRID", 7)
    monkeypatch.setattr(solving_cards, "_FIRST_STEP", 2)
    monkeypatch.setattr(solving_cards, "_MOST_MISS", np.inf)
    swing, fields = {"amplitude": 15, "spring_gpa": 5}, [20, 30, 40, 60]
    limits = "youngs_gpa>=15,field_kA_m>=25"
    keys = {"maximise": "stroke", "require": limits, "like": ROD, "candidates": 1}
    spreads = {"min_spread_deg": 40, "max_spread_deg": 40}
    found = polyhpc.design(BULK, fields, -10, **keys, **swing, **spreads, **EQUIAXED)
    best, card = found.best, polyhpc.card(found.structure, like=ROD)
    assert {*found.candidates["fibre_direction"]} >= {
        (1, 0, 0),
        (1, 1, 0),
        (1, 1, 1),
        (1, 0.5, 0.5),
    }
    assert not best["draft"]

    moduli = polyhpc.datasheet(card, fields, -10, spring_gpa=5)["youngs_gpa"]
    loops = [polyhpc.loop(card, bias=bias, stress_mpa=-10, **swing) for bias in fields]
    travels = pd.Series([np.ptp(one["strain"]) for one in loops])
    chosen = travels[(moduli >= 15) & (np.array(fields) >= 25)].idxmax()
    assert chosen != travels.idxmax()
    assert (best["field_kA_m"], best["youngs_gpa"]) == (fields[chosen], moduli[chosen])
    assert best["simulated"] == pytest.approx(travels[chosen], rel=2e-3)
    assert best["loss_J_m3"] == pytest.approx(loops[chosen]["loss_J_m3"].iloc[-1], rel=0.01)
    assert "outside what was measured" in "".join(found.cautions)


def test_the_models_rough_card_is_near_the_solved_one():
    settings = DesignSettings.parse({"maximise": "stroke", "like": ROD})
    question, points = (
        design_trials.Question(Predictor.load(BULK), settings),
        ([50, 150], [-7, -14]),
    )
    rough = question.estimates(Sample.unlabelled(fibre("1,1,2", grid=16), [0]), *points)
    solved = question.card_rows(read_card(ROD), *points)
    for name in ("stroke", "flux_density_T", "loss_J_m3"):
        np.testing.assert_allclose(rough[name], solved[name], rtol=0.1)


def test_a_draft_is_corrected_by_the_leaders_error_unless_that_is_large():
    rival, draft = Score(0, 99, {}), Score(0, 100, {})
    assert workflow._corrected(rival, draft, Score(0, 97, {})).merit == pytest.approx(96.03)
    for whole in (Score(0, 80, {}), Score(0.01, 100, {})):
        assert workflow._corrected(rival, draft, whole).rank() < whole.rank()


def test_limits_that_nothing_meets_name_the_nearest_miss_and_write_nothing(tmp_path):
    flags = "--require", "stroke>=3000ppm", "--candidates", 1, "-o", tmp_path / "best.npz"
    said = command("design", BULK, *STROKE, *flags, status=2).stderr
    assert "nearest miss is a 1,1,1 fibre of 10°" in said
    assert "at 50 kA/m and -7 MPa, which breaks stroke>=3000ppm (it is 19" in said
    assert not any(tmp_path.iterdir())


def test_a_withheld_slope_is_no_objective_no_limit_and_not_in_a_functions_row():
    def goal(**keys):
        return Goal(DesignSettings.parse(keys), ["stroke", "k33"], {"k33": "it failed"})

    for keys in ({"maximise": "K33"}, {"maximise": "stroke", "require": "k33>=0.6"}):
        with pytest.raises(InputError, match="does not give k33: it failed"):
            goal(**keys)
    with pytest.raises(InputError, match="its row has stroke, field_kA_m, stress_mpa"):
        goal(maximise=lambda row: row.k33).value(
            {"stroke": 1, "k33": 1, "field_kA_m": 1, "stress_mpa": 0}
        )


def test_it_minimises_with_a_model_of_relax_which_has_no_cards(run):
    flags = "--minimise", "lambda_eff", "--fields", 1000, "--candidates", 1
    assert "1,0,0" in command("design", run, *flags).stdout
    assert (
        "such as terfenol-d-bulk" in command("design", run, *flags, "--like", ROD, status=2).stderr
    )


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
        ((*STROKE, "--require", "k33"), "in quotes"),
        ((*STROKE, "--require", "k33>=0,6"), "decimal point"),
        ((*STROKE, "--require", "stroke<=1500"), "end it in ppm"),
        ((*STROKE, "--require", "youngs_gpa>=20 MPa"), "is GPa"),
        ((*STROKE, "--require", "modulus>=20"), "youngs_gpa"),
        ((*STROKE, "--like", "none.json"), "no such card"),
        ((*STROKE, "--compare", "none.npz"), "none.npz"),
    ],
)
def test_it_refuses_what_it_cannot_search(flags, cause):
    assert cause in command("design", BULK, *flags, status=2).stderr


def test_it_does_not_leave_the_trained_shapes(bulk_run):
    with pytest.raises(InputError, match="outside the training"):
        polyhpc.design(bulk_run, 40, -8, maximise="stroke", min_elongation=9, max_elongation=10)
