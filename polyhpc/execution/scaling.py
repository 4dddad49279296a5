"""Dask's adaptive scaling, in whole jobs. Alone, it never replaces a job that has ended, it may
cancel a busy one, and it does not notice jobs that are refused or that never start.
"""

import re
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

from distributed import Adaptive

from polyhpc.core.progress import note
from polyhpc.errors import PolyhpcError
from polyhpc.execution.jobs import call

FALSE_STARTS_ALLOWED = 5
SUBMISSIONS_AT_ONCE = 10
LONGEST_PAUSE_S = 60


class JobScaler(Adaptive):
    """Keeps `jobs_wanted()` jobs. `error` is set once there is no hope of a worker."""

    def __init__(
        self, cluster: Any, jobs_wanted: Callable[[], int], logs: Path, **options: Any
    ) -> None:
        super().__init__(cluster, interval="0.5s", wait_count=2, **options)
        self._jobs_wanted, self._logs, self._cluster = jobs_wanted, logs, cluster
        self._false_starts = 0
        self._submit_at = self._poll_at = self._changed_at = monotonic()
        self.error: PolyhpcError | None = None

    def _jobs(self, only_busy: bool = False) -> set[Any]:
        workers = self._cluster.scheduler.workers.values()
        chosen = (each for each in workers if each.processing or each.has_what or not only_busy)
        return {worker.name.rpartition("/")[0] for worker in chosen}

    @property
    def observed(self) -> set[Any]:
        return self._jobs()

    async def workers_to_close(self, target: int) -> list[str]:
        idle = list(self.observed - self._jobs(only_busy=True))
        return idle[: max(len(self.observed) - target, 0)]

    async def safe_target(self) -> int:
        await self._drop_ended_jobs()
        room = SUBMISSIONS_AT_ONCE if monotonic() >= self._submit_at else 0
        return min(await super().safe_target(), len(self.plan) + room)

    async def target(self) -> int:
        return self._jobs_wanted()

    async def _drop_ended_jobs(self) -> None:
        now, running, queued, ended = monotonic(), self.observed, {}, []
        for name, job in list(self._cluster.workers.items()):
            if name in running:
                job.has_joined, self._false_starts = True, 0
            elif job.has_joined:
                note(f"job {job.job_id} has ended; what it had not finished will run elsewhere")
                ended.append(name)
            elif not job.job_id:  # The first was accepted, so this is a limit on jobs or an outage.
                note(f"a job was refused: {job.answer}; trying again in {LONGEST_PAUSE_S} s")
                self._submit_at = now + LONGEST_PAUSE_S
                ended.append(name)
            elif now >= self._poll_at:
                queued[name] = job
        if queued:  # The longer jobs wait, the less often we trouble the batch system.
            self._poll_at = now + min(max(1, (now - self._changed_at) / 4), LONGEST_PAUSE_S)
        if gone := await _not_listed(queued):
            self._false_starts += 1
            self._submit_at = now + min(2 ** (self._false_starts - 4), LONGEST_PAUSE_S)
            reason = f"jobs end before their workers start; see their logs in {self._logs}"
            note(f"a job is replaced: {reason}")
            if self._false_starts >= FALSE_STARTS_ALLOWED:
                self.error = PolyhpcError(f"no worker could start, time after time: {reason}")
        if ended or gone:
            self._changed_at = self._poll_at = now
            await self._cluster.scale_down(ended + gone)


async def _not_listed(jobs: dict[str, Any]) -> list[str]:
    gone = []
    for command in {job.list_command for job in jobs.values()}:
        done = await call(command)
        # A queue that does not answer has not lost its jobs, but bjobs also fails if it has none.
        if not done.returncode or "No unfinished job" in done.stdout + done.stderr:
            live = re.findall(r"(?m)^\s*(\d+)", done.stdout)
            asked = (name for name, job in jobs.items() if job.list_command == command)
            gone += [name for name in asked if jobs[name].job_id not in live]
    return gone
