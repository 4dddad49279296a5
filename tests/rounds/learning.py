"""A tiny learning campaign, and a driver for it that needs no workers."""

from polyhpc.learn import runs
from polyhpc.learn.rounds.record import Record
from polyhpc.store.writer import Writer
from polyhpc.workflows.campaign.cases import solve_in_turn
from polyhpc.workflows.campaign.config import Campaign
from polyhpc.workflows.campaign.plan import plan
from polyhpc.workflows.rounds.course import Course
from polyhpc.workflows.rounds.order import measured
from polyhpc.workflows.rounds.task import carry_out
from tests.campaign.campaigns import write_campaign

GENERATE = {"grid": 4, "grains": [2, 6], "texture": "mixed", "cell_um": 100}
TRAINING = {"epochs": 4, "batch_size": 16, "members": 1, "widths": [4, 8]}


def write_learning(folder, count, learn=None, **keys):
    learn = {"run": str(folder / "model"), "target": "stroke", "until_error": 0.001} | (learn or {})
    usual = {
        "structures": {"generate": GENERATE | {"count": count}},
        "fields_kA_m": [0, 200],
        "learn": {"round": 20, "training": TRAINING} | learn,
    }
    return write_campaign(folder, **usual | keys)


def course_of(config, retry_failed=False):
    return Course(plan(Campaign.from_yaml(config), retry_failed))


def drive(config, rounds=float("inf"), retry_failed=False):
    """Do in turn what a launch does side by side, for at most so many `rounds`."""
    campaign, course = Campaign.from_yaml(config), course_of(config, retry_failed)
    course.save()
    waiting = []
    while not course.is_over and rounds:
        waiting += course.backlog.to_solve(course.horizon)
        with Writer(campaign.store) as writer:
            while waiting and not course.due():
                [(_, solved)] = solve_in_turn(campaign.hardware, iter(waiting[:1]))
                writer.add(solved)
                course.backlog.settle(waiting.pop(0))
        if size := course.due():
            carry_out(training := course.begin(size))
            rounds -= 1
            if training.closes:
                course.is_closed = True
            else:
                course.finish_round(solving_core_s=0.5)
        candidates = course.backlog.to_measure()
        course.backlog.keep_measures(candidates, measured(candidates))
    return course.record


def record_of(run):
    path = run / "rounds" / "record.json"
    return Record.read(path) if path.exists() else None


def names_in(run, *parts):
    table = runs.read_predictions(run)
    return set(table.loc[table["part"].isin(parts), "structure"])
