"""Running items as Dask futures, so that each ends exactly once, as `Done` or `Failed`."""

import asyncio
import logging
import math
import pickle
import statistics
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from distributed import KilledWorker
from distributed.utils import silence_logging_cmgr

from polyhpc.errors import InputError, PolyhpcError
from polyhpc.execution import connect
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.execution.supervisor import Report
from polyhpc.execution.task import TASK_S, run_task
from polyhpc.execution.work import Sealed, Work, one_by_one
from polyhpc.support.progress import note

LOSSES_ALLOWED, FALSE_STARTS_ALLOWED = 8, 5
MOST_ITEMS_OUT = 2000  # Bounds the memory that results take on their way to the driver.


class Done(NamedTuple):
    item: Any
    result: Any


class Failed(NamedTuple):
    item: Any
    reason: str
    attempts: int


class _Task(NamedTuple):
    """Item numbers, and the attempts and workers that they have cost in earlier tasks."""

    work: Work
    numbers: list[int]
    attempts: int = 0
    losses: int = 0


class Pool:
    """Runs `work` on each of `items`. Inside `with`, call `collect` for as long as `busy`.

    `folder` takes the logs and keys of batch jobs. Setting `stop` ends the run early.
    `grows` says that `add` will bring more items.
    """

    def __init__(
        self,
        work: Work,
        items: Sequence[Any],
        cluster: ClusterSettings,
        folder: Path,
        stop: threading.Event | None = None,
        grows: bool = False,
    ) -> None:
        self._work, self._grows = _sealed(work), grows
        self._items, self._cluster, self._folder = list(items), cluster, folder
        self._stop = stop or threading.Event()
        self._shape = cluster.job_shape(work.ranks, work.gpu)
        self._waiting = deque(range(len(items)))
        self._latest_items = len(items)
        self._suspects: deque[_Task] = deque()
        self._futures: dict[Future[Report], _Task] = {}
        self._recent_s: deque[float] = deque(maxlen=200)
        self._false_starts: Counter[str] = Counter()
        self._threads: dict[str, int] = {}
        self._scaler: Any = None

    def __enter__(self) -> Self:
        cluster, shape = self._cluster, self._shape
        with ExitStack() as stack:
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
            if cluster.kind == "existing":
                self._client = connect.existing_cluster(stack, cluster)
            elif cluster.kind == "local":
                if not self._grows:
                    shape = shape._replace(workers=min(shape.workers, len(self._items)))
                self._client = connect.local_cluster(stack, cluster, shape)
            else:
                self._client, self._scaler = connect.batch_cluster(
                    stack, cluster, shape, self._folder, self._jobs_wanted
                )
            if cluster.dashboard:
                note(f"dashboard at {self._client.dashboard_link}")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    @property
    def workers(self) -> int:
        """How many tasks the connected workers can run at once."""
        return sum(self._threads.values())

    @property
    def item_s(self) -> float | None:
        """The mean time of the latest items, once there are any."""
        return statistics.fmean(self._recent_s) if self._recent_s else None

    @property
    def is_stopped(self) -> bool:
        return self._stop.is_set()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._suspects or self._futures) and not self.is_stopped

    def _jobs_wanted(self) -> int:
        tasks = len(self._futures) + len(self._waiting) / self._work.batch
        return math.ceil(tasks / self._shape.workers)

    def add(self, items: Sequence[Any]) -> None:
        """Add items after those that wait."""
        self._waiting.extend(range(len(self._items), len(self._items) + len(items)))
        self._items += items
        self._latest_items = len(items) or self._latest_items

    def run_first(self, work: Work, item: Any) -> None:
        """Add an item of another `work`, which takes the next free worker."""
        self._items.append(item)
        with _scheduler_in_reach():
            self._submit(_Task(_sealed(work), [len(self._items) - 1]))

    def collect(self) -> list[Done | Failed]:
        """What has ended since the last call, after waiting for up to half a second."""
        if self._scaler and self._scaler.error:
            raise self._scaler.error
        with _scheduler_in_reach():
            self._threads = self._client.nthreads()
            self._submit_more()
        ended, _ = wait(self._futures or [Future[Report]()], timeout=0.5)
        outcomes = [outcome for future in ended for outcome in self._read(future)]
        # The signal that stops the driver may have hit a task too.
        return [each for each in outcomes if isinstance(each, Done) or not self.is_stopped]

    def _submit_more(self) -> None:
        """Dask holds only a few tasks for each worker, so that the driver's memory stays level."""
        workers, most = max(self.workers, self._shape.workers), self._cluster.workers
        window = most if most and self._cluster.kind == "existing" else 3 * workers
        least = min(self._work.batch, math.ceil(self._latest_items / workers))
        fitting = int(TASK_S * len(self._recent_s) / (sum(self._recent_s) + 1e-9))
        while self._waiting and len(self._futures) < window:
            size = max(least, min(fitting, min(len(self._waiting), MOST_ITEMS_OUT) // window))
            size = min(size, len(self._waiting))
            self._submit(_Task(self._work, [self._waiting.popleft() for _ in range(size)]))
        # Dask blames a lost worker on every task that it held, so each suspect runs by itself.
        if self._suspects and not self._futures:
            self._submit(self._suspects.popleft())

    def _submit(self, task: _Task) -> None:
        items = {number: pickle.dumps(self._items[number]) for number in task.numbers}
        retries = max(task.work.attempts - task.attempts - 1, 0)
        # Dask sends a lambda by value. A worker that lacks polyhpc then raises, and does not die.
        call = pickle.dumps(partial(run_task, task.work, items))
        options = {"pure": False, "retries": retries, "priority": int(task.work is not self._work)}
        future = self._client.submit(lambda: pickle.loads(call)(), **options)
        # Dask's own executor raises, or hangs, if the worker dies while its result is fetched.
        fetch = self._client.gather(future, asynchronous=True)
        loop: Any = self._client.loop
        self._futures[asyncio.run_coroutine_threadsafe(fetch, loop.asyncio_loop)] = task

    def _read(self, future: Future[Report]) -> Iterator[Done | Failed]:
        task = self._futures.pop(future)
        first = self._items[task.numbers[0]]
        try:
            report = future.result()
        except PolyhpcError as error:
            yield Failed(first, str(error), max(task.work.attempts, task.attempts + 1))
        except KilledWorker as error:
            losses = task.losses + error.allowed_failures + 1
            if len(task.numbers) == 1 and losses >= LOSSES_ALLOWED:
                reason = "its worker was lost each time; does it need more memory or wall time?"
                yield Failed(first, reason, losses)
            else:
                self._suspects.extend(
                    task._replace(numbers=[n], losses=losses) for n in task.numbers
                )
        except ImportError as error:
            raise InputError(
                f"cluster: a worker lacks polyhpc: {error}; install it there."
            ) from None
        except Exception as error:
            raise PolyhpcError(f"Dask could not run a task: {error!r}; launch again.") from None
        else:
            yield from self._read_report(task, report)

    def _read_report(self, task: _Task, report: Report) -> Iterator[Done | Failed]:
        if is_usual := task.work is self._work:
            self._recent_s.extend(report.seconds)
        for number in task.numbers:
            if number in report.results:
                yield _unpickled(self._items[number], report.results[number])
            elif number not in report.running and is_usual:
                self._waiting.appendleft(number)
            elif number not in report.running:
                self._submit(task)
            elif len(report.running) == task.work.attempts == 1:
                yield Failed(self._items[number], report.fault, 1)
            else:  # Alone, only the guilty one of a batch fails again.
                self._submit(_Task(task.work, [number], attempts=1))
        tries, began_work = self._false_starts, report.results or report.running
        tries[report.worker] = 0 if began_work else tries[report.worker] + 1
        if all(tries[worker] >= FALSE_STARTS_ALLOWED for worker in (report.worker, *self._threads)):
            raise PolyhpcError(f"no worker could start, in {tries.total()} tries: {report.fault}")


def _sealed(work: Work) -> Work:
    return replace(work, function=Sealed(pickle.dumps(work.function)))


@contextmanager
def _scheduler_in_reach() -> Iterator[None]:
    try:
        yield
    except connect.SCHEDULER_GONE as error:
        raise PolyhpcError(f"lost the Dask scheduler: {error}; launch again.") from None


def _unpickled(item: Any, result: bytes) -> Done | Failed:
    try:
        return Done(item, pickle.loads(result))
    except Exception as error:
        return Failed(item, f"the driver cannot unpickle its result: {error!r}", 1)


def map_tasks(
    function: Callable[[Any], Any], items: Sequence[Any], cluster: ClusterSettings, folder: Path
) -> Iterator[Done]:
    """Yield (item, function(item)) as each finishes. `function` must be importable.

    An item that keeps failing raises `PolyhpcError`, once all the others are done.
    """
    if not items:
        return
    reasons = []
    with Pool(Work(partial(one_by_one, function)), items, cluster, folder) as pool:
        while pool.busy:
            outcomes = pool.collect()
            reasons += [each.reason for each in outcomes if isinstance(each, Failed)]
            yield from (each for each in outcomes if isinstance(each, Done))
    if reasons:
        raise PolyhpcError(f"{len(reasons)} of {len(items)} tasks failed: {reasons[0]}")
