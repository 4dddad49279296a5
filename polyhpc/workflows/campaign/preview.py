"""`--dry-run`: the cases, the job script and their cost, with nothing written or submitted."""

import pickle
import statistics
import time
from contextlib import closing
from dataclasses import dataclass, replace

from polyhpc.errors import PolyhpcError
from polyhpc.execution.supervisor import Supervisor
from polyhpc.execution.work import Work
from polyhpc.support.machine import usable_cores
from polyhpc.support.progress import duration, note, rough
from polyhpc.workflows.campaign.cases import PlannedCase
from polyhpc.workflows.campaign.plan import Plan

SAMPLE_CASES = 5
SAMPLE_LIMIT_S = 90


@dataclass(frozen=True)
class Preview:
    store: str
    cases: int
    fields_kA_m: list[float]
    missing: list[str]
    job_script: str | None
    cases_timed: int = 0
    seconds_per_case: float | None = None
    core_hours: float | None = None
    """Hours of one GPU, where the campaign runs on them."""
    estimate: str = "nothing to solve"


def preview(todo: Plan) -> Preview:
    campaign, cluster = todo.campaign, todo.checked_cluster() if todo.missing else None
    script = None
    if campaign.cluster.is_batch:
        from polyhpc.execution.jobs import job_script

        shape = campaign.cluster.job_shape(campaign.hardware.ranks, campaign.on_gpu)
        script = job_script(campaign.cluster, shape)
    names = [case.name for case in todo.missing]
    fields = campaign.combinations[0].request.load.path_kA_m
    shown = Preview(str(campaign.store), len(todo.cases), fields, names, script)
    return _with_estimate(shown, todo, todo.work(cluster)) if cluster else shown


def _with_estimate(shown: Preview, todo: Plan, work: Work) -> Preview:
    if work.ranks > usable_cores():
        work = replace(work, ranks=1)
    unit, cases = "GPU-hours" if work.gpu else "core-hours", len(todo.missing)
    count = min(cases, SAMPLE_CASES * work.batch)
    sample = [todo.missing[index * cases // count] for index in range(count)]
    note(f"timing {count} of the cases here, for at most {SAMPLE_LIMIT_S} s")
    try:
        seconds = _time_cases(work, sample)
    except PolyhpcError as error:
        return replace(shown, estimate=f"none, because a case cannot be solved here: {error}")
    if not seconds:
        least = SAMPLE_LIMIT_S * work.ranks * cases / 3600
        return replace(shown, estimate=f"over {least:,.1f} {unit}; no case finished in that time")
    each_s = statistics.fmean(seconds)
    hours = each_s * work.ranks * cases / 3600
    each = duration(each_s) if each_s > 10 else f"{rough(each_s)} s"
    estimate = f"{rough(hours)} {unit}, from {len(seconds)} case(s) solved here in {each} each"
    shown = replace(shown, cases_timed=len(seconds), seconds_per_case=each_s)
    return replace(shown, core_hours=hours, estimate=estimate)


def _time_cases(work: Work, sample: list[PlannedCase]) -> list[float]:
    """A first batch compiles and plans, and counts only if nothing finishes after it."""
    supervisor, deadline = Supervisor(work), time.monotonic() + SAMPLE_LIMIT_S
    seconds: list[float] = []
    with closing(supervisor):
        for cases in (sample[: work.batch], sample):
            items = dict(enumerate(map(pickle.dumps, cases)))
            report = supervisor.run(items, cancelled=lambda: time.monotonic() > deadline)
            seconds = report.seconds or seconds
            if time.monotonic() > deadline:
                break
            if report.fault:
                raise PolyhpcError(report.fault)
    return seconds
