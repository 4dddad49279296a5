"""Running a campaign's missing cases into its store."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

from polyhpc.execution.janitor import STOP_SIGNALS
from polyhpc.store.folder import StoreFolder
from polyhpc.store.writer import Writer
from polyhpc.support.progress import CampaignProgress, note
from polyhpc.workflows.campaign.config import Campaign
from polyhpc.workflows.campaign.failures import failure_of, forget_mended
from polyhpc.workflows.campaign.plan import Plan, plan
from polyhpc.workflows.campaign.shares import EVERY_CASE, Share

if TYPE_CHECKING:
    from polyhpc.execution.pool import Done, Failed, Pool


@dataclass
class LaunchSummary:
    """Counts of the campaign's cases, as the launch left them."""

    store: str
    cases: int
    solved: int
    """By this launch."""
    failed: int
    unconverged: int
    missing: int
    """Not yet tried, because the launch was stopped."""
    seconds: float = 0.0

    @classmethod
    def before(cls, todo: Plan) -> Self:
        """The counts with which a launch begins."""
        counts = todo.failed, todo.unconverged, len(todo.missing)
        return cls(str(todo.campaign.store), len(todo.cases), 0, *counts)

    @property
    def done(self) -> int:
        return self.cases - self.missing - self.failed

    @property
    def complete(self) -> bool:
        return not (self.failed or self.unconverged or self.missing)


def launch(
    campaign: Campaign, retry_failed: bool = False, share: Share = EVERY_CASE
) -> LaunchSummary:
    """Solve every case that the store lacks, with progress on standard error.

    `retry_failed` adds the cases that were given up or did not converge. Ctrl-C, SIGTERM, SIGHUP
    and SIGUSR1 save what is done, cancel the workers and return.
    """
    return carry_out(plan(campaign, retry_failed, share))


def carry_out(todo: Plan) -> LaunchSummary:
    began, summary = time.monotonic(), LaunchSummary.before(todo)
    if todo.missing:
        _run(todo, summary)
    else:
        record_swept(todo)
    forget_mended(todo.campaign.store, todo.cases)
    summary.seconds = time.monotonic() - began
    return summary


def record_swept(todo: Plan) -> None:
    """Tell the store each structure's values of the generator's swept keys, stored yet or not."""
    sources = (case.source for case in todo.cases)
    if swept := {one.structure_id: dict(one.swept) for one in sources if one.swept}:
        StoreFolder(todo.campaign.store).record_swept(swept)


def _run(todo: Plan, summary: LaunchSummary) -> None:
    with solving(todo, summary) as solvers, CampaignProgress(summary.cases) as progress:
        note(f"{summary.missing:,} of {summary.cases:,} cases to solve into {summary.store}")
        while solvers.pool.busy:
            for outcome in solvers.pool.collect():
                solvers.keep(outcome)
            progress.update(summary.done, summary.failed, solvers.pool.workers)


class Solvers(NamedTuple):
    """A pool that solves a plan's missing cases, and the way from it into the store."""

    pool: "Pool"
    writer: Writer
    summary: LaunchSummary

    def keep(self, outcome: "Done | Failed") -> None:
        """Store a solved case, or the record of one that was given up, and count it."""
        from polyhpc.execution.pool import Done

        if isinstance(outcome, Done):
            self.writer.add(outcome.result)
            self.summary.solved += 1
            self.summary.unconverged += bool(outcome.result.unconverged)
        else:
            name = outcome.item.name
            self.writer.fail(failure_of(outcome.item, outcome.reason, outcome.attempts))
            note(f"{name} is given up after {outcome.attempts} attempts: {outcome.reason}")
            self.summary.failed += 1
        self.summary.missing -= 1


@contextmanager
def solving(todo: Plan, summary: LaunchSummary, grows: bool = False) -> Iterator[Solvers]:
    """Start the workers. A signal stops the pool, and leaving `with` saves what has been kept.

    A pool that `grows` starts with no case, and the caller adds them.
    """
    campaign, cluster = todo.campaign, todo.checked_cluster()
    # Dask takes a second to load, which a launch with nothing to do, or with bad input, is spared.
    from polyhpc.execution.pool import Pool

    stop = threading.Event()
    pool = Pool(
        todo.work(cluster), [] if grows else todo.missing, cluster, campaign.store, stop, grows
    )
    with _set_by_signals(stop), pool, Writer(campaign.store) as writer:
        record_swept(todo)
        yield Solvers(pool, writer, summary)


@contextmanager
def _set_by_signals(stop: threading.Event) -> Iterator[None]:
    """A signal only sets the event, so that it never lands in the middle of a write."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = list(STOP_SIGNALS) if in_main_thread else []
    if numbers and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # as under nohup
        numbers.remove(signal.SIGHUP)
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
