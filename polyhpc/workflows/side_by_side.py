"""Solving independent cases at once, such as a data sheet's sweep at each preload.

Separate cases use cores better than the threads of one case do. But Python's lock lets a process
keep only `most_threads` busy, which for a small grid is one, so other processes take the cores that
are left. A case gives the same bits wherever it is solved.
"""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from threading import Event, Lock
from typing import Any, NamedTuple

from polyhpc.core.case import Case
from polyhpc.core.quantities import Result
from polyhpc.execution.supervisor import Supervisor
from polyhpc.execution.work import Work, one_by_one
from polyhpc.solver.backends.threads import CoreUse, Threads, allowed_cores, most_threads
from polyhpc.solver.solve import Solver, solve, solve_bytes
from polyhpc.support.launch import launched
from polyhpc.support.machine import available_bytes

# With this many voxels for each, threads lose less than cases of unequal cost do side by side.
_VOXELS_PER_CORE = 2**17
_PROCESS_BYTES = 250_000_000

Report = Callable[[Case, Result], None]
_Job = tuple[Case, int, dict[str, Any]]
"""A case, its threads and the method's options."""


class Sharing(NamedTuple):
    """How some cases of one grid share the cores."""

    here: int
    """The cases that this process solves at once ..."""
    elsewhere: int
    """... and the other processes, which take one each."""
    threads: int
    """For each case."""

    @classmethod
    def of(cls, cases: int, voxels: int, case_bytes: int) -> "Sharing":
        cores, most = allowed_cores(), most_threads(voxels)
        worth = math.ceil(cores / min(max(voxels // _VOXELS_PER_CORE, 1), most))
        at_once = max(min(cases, worth, available_bytes() // (case_bytes + _PROCESS_BYTES)), 1)
        threads = min(most, cores // at_once)
        here = min(at_once, most // threads)
        return cls(here, at_once - here, threads)


def solve_each(
    cases: Sequence[Case], solver: Solver, report: Report, device: str = "cpu", **options: Any
) -> list[list[Result]]:
    """Each case's results. The cases share a grid and materials, and `options` are the method's.

    `report` gets one result at a time, on any thread, and may raise. Of several errors, the first
    case's is raised. A GPU, or MPI ranks, take the cases in turn.
    """
    outline = cases[0].outline
    sharing = Sharing.of(len(cases), outline.voxels, solve_bytes(outline, **options))
    has_own_cores = solver is solve and device == "cpu" and launched().is_single
    if not has_own_cores or sharing.here + sharing.elsewhere == 1:
        return [solver(one, device=device, report=partial(report, one), **options) for one in cases]
    with keeping_processes() as processes:
        return _at_once(cases, sharing, processes, report, options)


def _at_once(
    cases: Sequence[Case],
    sharing: Sharing,
    processes: "_Processes",
    report: Report,
    options: dict[str, Any],
) -> list[list[Result]]:
    threads, reporting = Threads(sharing.here * sharing.threads), Lock()
    # None stands for this process. Another joins when it is ready, so no case waits for a start.
    free = SimpleQueue[Supervisor | None]()
    for _ in range(sharing.here):
        free.put(None)

    def join(started: Future[Supervisor | None]) -> None:
        if process := started.result():
            free.put(process)

    for starting in processes.started(sharing):
        starting.add_done_callback(join)

    def tell(case: Case, *results: Result) -> None:
        with reporting:
            for result in results:
                report(case, result)

    def solved(case: Case) -> list[Result]:
        while process := free.get():
            # If a case makes a process fail, it comes here at last, and raises its own error.
            if results := processes.run(process, (case, sharing.threads, options), threads.stopped):
                free.put(process)
                tell(case, *results)
                return results
        try:
            with threads.serving():
                return solve(case, report=partial(tell, case), threads=threads, **options)
        finally:
            free.put(None)

    with ThreadPoolExecutor(sharing.here + sharing.elsewhere, "polyhpc") as pool:
        try:
            return list(pool.map(solved, cases))
        finally:
            threads.stopped.set()


class _Processes:
    """Other processes, which start in the background if their cores are idle."""

    def __init__(self) -> None:
        self._starters, self._closed = ThreadPoolExecutor(allowed_cores(), "polyhpc"), Event()
        self._each: list[Future[Supervisor | None]] = []
        self._ended: set[Supervisor | None] = {None}

    def started(self, sharing: Sharing) -> list[Future[Supervisor | None]]:
        """One for each case that is to be solved elsewhere. Those that do not start give None."""
        self._each = [one for one in self._each if not (one.done() and one.result() in self._ended)]
        while len(self._each) < sharing.elsewhere:
            ahead = sharing.here + sum(not one.done() for one in self._each)
            self._each.append(self._starters.submit(self._start, sharing.threads * ahead + 1))
        return self._each[: sharing.elsewhere]

    def _start(self, idle_cores: int) -> Supervisor | None:
        before = CoreUse()
        if self._closed.wait(CoreUse.SHORTEST_S) or CoreUse().idle_since(before) < idle_cores:
            return None
        with suppress(OSError):  # A limit on processes leaves the work to this one.
            process = Supervisor(Work(partial(one_by_one, _solved_elsewhere)))
            return None if self.run(process, None, self._closed) is None else process
        return None

    def run(self, process: Supervisor, job: _Job | None, cancelled: Event) -> list[Result] | None:
        """The results, or None after a fault or a cancellation, which end the process."""
        if answers := process.run({0: pickle.dumps(job)}, cancelled.is_set).results:
            return pickle.loads(answers[0])
        self._ended.add(process)
        return None

    def close(self) -> None:
        self._closed.set()
        self._starters.shutdown()
        for process in filter(None, map(Future.result, self._each)):
            process.close()


def _solved_elsewhere(job: _Job | None) -> list[Result]:
    """The first job is None, which only shows that the process is ready."""
    if job is None:
        return []
    case, threads, options = job
    return solve(case, threads=Threads(threads), **options)


_kept: ContextVar[_Processes | None] = ContextVar("kept", default=None)


@contextmanager
def keeping_processes() -> Iterator[_Processes]:
    """Every `solve_each` inside uses the same other processes, and none outlives the block."""
    if outer := _kept.get():
        yield outer
        return
    token = _kept.set(processes := _Processes())
    try:
        yield processes
    finally:
        _kept.reset(token)
        processes.close()
