"""Solving a campaign's cases and training its rounds, side by side."""

import time
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from polyhpc.errors import PolyhpcError
from polyhpc.execution.pool import Done, Failed
from polyhpc.execution.work import Work, one_by_one
from polyhpc.support.progress import CampaignProgress, note
from polyhpc.workflows.campaign.cases import PlannedCase
from polyhpc.workflows.campaign.config import Campaign
from polyhpc.workflows.campaign.failures import forget_mended
from polyhpc.workflows.campaign.launch import LaunchSummary, solving
from polyhpc.workflows.campaign.plan import Plan, plan
from polyhpc.workflows.rounds.course import Course
from polyhpc.workflows.rounds.order import measured
from polyhpc.workflows.rounds.srun import SrunSteps
from polyhpc.workflows.rounds.task import Training, carry_out

_MEASURED_IN_A_TASK = 100


@dataclass
class LearningSummary(LaunchSummary):
    """`missing` also counts the cases that proved not to be needed."""

    learning: dict[str, Any] = field(default_factory=dict)
    """The `Record` of the rounds, as JSON."""
    has_model: bool = False
    """Whether the campaign has ended, and the run's folder holds its last model."""

    @property
    def complete(self) -> bool:
        return self.has_model and not (self.failed or self.unconverged)


def launch_in_rounds(
    campaign: Campaign, retry_failed: bool = False, train_with_srun: bool = False
) -> LearningSummary:
    """Solve and train until the campaign's `learn` section is met, or cannot be.

    A training is a task for the campaign's workers, or with `train_with_srun` a step on all the
    tasks of the Slurm job that this runs in. Signals stop it as they do `launch`.
    """
    began = time.monotonic()
    steps = SrunSteps(campaign.attempts) if train_with_srun else None
    todo = plan(campaign, retry_failed)
    course, summary = Course(todo), LearningSummary.before(todo)
    course.save()
    if not course.is_over:
        with closing(steps) if steps else nullcontext():
            _run(todo, course, steps, summary)
    forget_mended(campaign.store, todo.cases)
    summary.learning, summary.has_model = course.record.as_json(), course.is_closed
    summary.seconds = time.monotonic() - began
    return summary


def _run(todo: Plan, course: Course, steps: SrunSteps | None, summary: LaunchSummary) -> None:
    campaign, backlog, activity = todo.campaign, course.backlog, ""
    train = Work(partial(one_by_one, carry_out), gpu=campaign.on_gpu, attempts=campaign.attempts)
    measure = Work(partial(one_by_one, measured), attempts=1)
    with solving(todo, summary, grows=True) as solvers, CampaignProgress(None) as progress:
        pool = solvers.pool
        note(f"solving into {campaign.store}, and learning into {course.record.run}")
        while not (pool.is_stopped or course.is_over):
            pool.add(backlog.to_solve(course.horizon))
            if not activity and (size := course.due()):
                solvers.writer.flush()
                training = course.begin(size)
                steps.start(training) if steps else pool.run_first(train, training)
                activity = "calibrating" if training.closes else f"training round {training.number}"
            candidates = [] if course.record.outcome else backlog.to_measure()
            for start in range(0, len(candidates), _MEASURED_IN_A_TASK):
                pool.run_first(measure, candidates[start : start + _MEASURED_IN_A_TASK])

            for outcome in pool.collect() + (steps.collect() if steps else []):
                match outcome:
                    case Done(PlannedCase()) | Failed(PlannedCase()):
                        solvers.keep(outcome)
                        backlog.settle(outcome.item)
                    case Done(list(cases), rows):
                        backlog.keep_measures(cases, rows)
                    case Failed(list(cases)):  # If one of them is solved, it will say why.
                        backlog.keep_measures(cases, [{}] * len(cases))
                    case Done(Training(closes=True)):
                        course.is_closed, activity = True, ""
                    case Done():
                        course.finish_round(pool.item_s and pool.item_s * campaign.hardware.ranks)
                        note(course.record.in_words())
                        activity = ""
                    case Failed(_, reason, attempts):
                        raise PolyhpcError(
                            f"{activity} failed {attempts} times: {reason}. The labels and the "
                            "finished rounds are kept."
                        )
            progress.update(summary.done, summary.failed, pool.workers, activity)
