"""A learning campaign's rounds, with the real solver, store and training, in one process."""

import shutil

import numpy as np
import pytest

from polyhpc import generate, predict, save
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.learn import runs
from polyhpc.learn.rounds.choosing import farthest
from polyhpc.learn.rounds.held_out import HeldOut
from polyhpc.learn.rounds.parts import part_at
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.store.reader import open_store
from polyhpc.store.writer import Writer
from polyhpc.structure.generator import generated_name
from polyhpc.workflows.campaign.config import Campaign
from polyhpc.workflows.campaign.failures import failure_of
from polyhpc.workflows.campaign.plan import plan
from polyhpc.workflows.rounds.files import Request, RoundFiles
from polyhpc.workflows.rounds.order import Order
from tests.rounds.learning import GENERATE, TRAINING, course_of, drive, names_in, write_learning
from tests.support import command, json_lines


@pytest.fixture(scope="module")
def spent(tmp_path_factory):
    """Three rounds with a stop after the first, in a store that also has another alloy's labels."""
    folder = tmp_path_factory.mktemp("spent")
    other = {"run": str(folder / "other"), "round": 10}
    drive(write_learning(folder, 10, other, solver={"material": "galfenol"}), rounds=1)
    config = write_learning(folder, 60)
    first = drive(config, rounds=1)
    return folder, first, drive(config)


@pytest.fixture
def copied(spent, tmp_path):
    return shutil.copytree(spent[0], tmp_path / "copy")


def test_it_trains_in_rounds_until_count_is_spent_and_keeps_a_finished_round(spent):
    folder, first, record = spent
    assert [one.structures for one in record.rounds] == [20, 40, 60]
    assert record.rounds[0] == first.rounds[0] and record.outcome == "spent"
    metrics = runs.read_metrics(folder / "model")
    assert record.rounds[-1].error == pytest.approx(metrics["test_of_range"])
    assert metrics["structures"] == {"train": 42, "validation": 6, "test": 12}


def test_the_test_structures_are_plain_draws_and_no_round_learns_from_them(spent):
    run = spent[0] / "model"
    plain = {generated_name(1, place) for place in range(60) if part_at(place) == "test"}
    assert names_in(run, "test") == plain
    for number in (1, 2, 3):
        held = HeldOut.read(RoundFiles(run, number).held_out)
        assert list(held.errors.loc["test"].index) == list(range(0, held.structures, 5))
    chosen = Request.read(RoundFiles(run, 3).request).structures
    assert chosen != sorted(chosen) and len(set(chosen)) == 60


def test_a_round_starts_from_the_last_and_the_calibration_does_not(spent):
    run = spent[0] / "model"
    before = TrainingCheckpoint.read(RoundFiles(run, 2).checkpoint).fit(0)
    own, *calibrating = TrainingCheckpoint.read(RoundFiles(run, 3).checkpoint).fits
    assert [len(fit.history) for fit in (own, *calibrating)] == [2, 4, 4, 4]
    scales = [fit.weights["grain_scale.mean"] for fit in (before, own, calibrating[0])]
    assert scales[1].equal(scales[0]) and not scales[2].equal(scales[0])


def test_the_run_is_an_ordinary_one_and_status_and_the_report_show_its_rounds(spent, tmp_path):
    (folder, _, record), run = spent, spent[0] / "model"
    row = predict(run, generate(**GENERATE, seed=9), fields_kA_m=[200]).iloc[0]
    assert np.isfinite([row["stroke"], row["stroke_uncertainty"]]).all()
    command("explain", run, folder / "store", "-o", tmp_path / "a.h5", "--limit", 1)
    command("report", run, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Error by round" in page and f"{record.rounds[-1].error:.2%} of the range" in page

    assert record.in_words() in command("status", folder / "store").stdout
    [facts] = json_lines(command("status", folder / "store", "--json"))
    assert facts["learning"][0] == record.as_json() and len(facts["learning"]) == 2


def test_a_launch_that_has_ended_does_nothing_more(spent):
    folder, _, record = spent
    [summary] = json_lines(command("launch-campaign", folder / "campaign.yaml", "--json"))
    assert (summary["solved"], summary["has_model"]) == (0, True)
    assert summary["learning"] == record.as_json()


def test_a_larger_count_and_then_a_lower_error_go_on(spent, copied):
    quick = {"training": TRAINING | {"intervals": False}}
    reached = drive(write_learning(copied, 200, quick | {"until_error": "50%"}))
    assert reached.outcome == "reached" and reached.rounds[-1].structures == 100
    assert reached.rounds[:2] == spent[2].rounds[:2]
    assert runs.read_metrics(copied / "model")["learning"] == reached.as_json()
    assert len(open_store(copied / "store", "material=terfenol-d").structures) <= 140
    lowered = drive(write_learning(copied, 200, quick), rounds=1)
    assert lowered.outcome is None and len(lowered.rounds) == len(reached.rounds) + 1


@pytest.mark.parametrize(
    "change",
    [{"seed": 2}, {"fields_kA_m": [0, 100]}, {"count": 40}, {"learn": {"target": "lambda_eff"}}],
)
def test_a_run_of_other_cases_or_settings_is_not_continued(copied, change):
    with pytest.raises(InputError, match="has learned with other settings, or from cases"):
        course_of(write_learning(copied, **{"count": 60} | change))


def fail(config, cases):
    with Writer(Campaign.from_yaml(config).store) as writer:
        for case in plan(Campaign.from_yaml(config)).cases[cases]:
            writer.fail(failure_of(case, "it crashed", 3))


def test_a_round_that_has_lost_many_cases_stops_until_they_are_retried(tmp_path):
    config = write_learning(tmp_path, 20, {"training": TRAINING | {"intervals": False}})
    fail(config, slice(3))
    with pytest.raises(PolyhpcError, match="3 of the round's 20 cases have failed"):
        drive(config)
    assert drive(config, retry_failed=True).rounds[0].tested == 4

    # Intervals can be added afterwards, and a retry also takes a case that no round needs.
    assert not course_of(write_learning(tmp_path, 20)).is_over
    config = write_learning(tmp_path, 100)
    fail(config, slice(95, 96))
    first = course_of(config, retry_failed=True).backlog.to_solve(None)[0]
    assert first.name == generated_name(1, 95)


def test_settings_may_change_until_a_round_is_finished(tmp_path):
    drive(write_learning(tmp_path, 20), rounds=1)
    RoundFiles(tmp_path / "model", 0).record.unlink()  # as if killed just before it was written
    drive(write_learning(tmp_path, 20, {"training": TRAINING | {"epochs": 2}}), rounds=1)
    assert len(TrainingCheckpoint.read(RoundFiles(tmp_path / "model", 1).checkpoint).history) == 2


def test_a_run_that_train_wrote_is_not_overwritten(copied):
    shutil.rmtree(copied / "model" / "rounds")
    with pytest.raises(InputError, match="holds another run"):
        course_of(write_learning(copied, 60))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"learn": {"target": "strok"}}, "learn: target strok: .* choose from"),
        ({"fields_kA_m": [200]}, "add the field 0"),
        ({"learn": {"until_error": 0.8}}, "write 0.8% or 0.008"),
        ({"learn": {"until_error": "0,01"}}, "one number or two"),
        ({"learn": {"round": 5}}, "learn.round"),
        ({"learn": {"training": {"split": "point"}}}, "training.split: is set by the campaign"),
        ({"learn": {"training": {"epoch": 3}}}, "did you mean 'epochs'"),
        ({"sweep": {"material": ["iron", "nickel"]}}, "sweep.material: a model knows one"),
        ({"count": 5}, "at least 10 structures"),
    ],
)
def test_bad_keys_are_refused_before_anything_is_solved(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        course_of(write_learning(tmp_path, **{"count": 60} | keys))
    assert not (tmp_path / "store").exists()


def test_files_are_shuffled_and_a_copy_of_a_structure_stays_in_its_part(tmp_path):
    for index in range(6):
        for grid in (6, 7):
            structure = generate(**GENERATE | {"grid": grid, "grains": 4}, seed=index)
            save(structure, tmp_path / f"rod{index}-{grid}.npz")
    files = {"files": str(tmp_path / "*.npz")}
    drive(write_learning(tmp_path, 0, {"round": 12}, structures=files))
    tested, others = (
        {name.split("-")[0] for name in names_in(tmp_path / "model", *parts)}
        for parts in (["test"], ["train", "validation"])
    )
    assert tested and not tested & others and len(tested | others) == 6


def test_the_chooser_spreads_out_from_what_is_held():
    held, candidates = [{"layering": 0}], [{"layering": x} for x in (0.1, 1, 0.95, 0.5)] + [{}]
    assert farthest(held, candidates, 2) in ([1, 3], [1, 4])
    assert sorted(farthest([{}], [{}] * 3, 3)) == [0, 1, 2]


def test_solved_structures_come_before_chosen_ones_and_none_is_lost():
    keys = [f"{place:02d}" for place in range(40)]
    order = Order(keys, keys[:10], solved={"39", "38"}, chooses=True)
    for size in (20, 30, 40):
        order.measures |= {key: {"layering": int(key) % 7} for key in order.unmeasured(size)}
        order.deal(size)
    assert order.dealt[10:15] == ["10", "11", "38", "39", order.dealt[14]]
    assert sorted(order.dealt) == keys
    assert all(key == keys[p] for p, key in enumerate(order.dealt) if part_at(p) != "train")
