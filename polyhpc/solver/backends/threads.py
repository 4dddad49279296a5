"""The threads of one process that share a case's loops.

A loop is cut into the same parts however many threads there are, and the parts' sums are added in
order. So a result is the same to the last bit, and threads can come and go during a solve.
"""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import psutil

from polyhpc.support.machine import usable_cores

# With fewer, a thread spends more on being woken than it saves.
VOXELS_PER_THREAD = 2**14
# Each part of a loop holds Python's lock for a few per cent of its time, so more would queue.
MOST_THREADS = 16

Part = TypeVar("Part")
Outcome = TypeVar("Outcome")


def allowed_cores() -> int:
    """The cores that this process and its children may keep busy, within `OMP_NUM_THREADS`."""
    return min(_asked_threads() or usable_cores(), usable_cores())


def most_threads(voxels: int) -> int:
    """How many threads a process may have, for cases of this size."""
    limit = _asked_threads() or MOST_THREADS
    return max(1, min(limit, usable_cores(), voxels // VOXELS_PER_THREAD))


def _asked_threads() -> int | None:
    asked = re.match(r"\s*0*([1-9]\d*)", os.environ.get("OMP_NUM_THREADS", ""))
    return int(asked[1]) if asked else None


class Threads:
    """Up to `most` threads, the callers' included. They leave the cores that other programs use."""

    def __init__(self, most: int = 1) -> None:
        self._most = self.count = most
        self._helpers = ThreadPoolExecutor(most, "polyhpc")
        self._last_use = CoreUse() if most > 1 else None
        self._callers: set[int] = set()
        self.stopped = threading.Event()
        """Once it is set, each solve ends at its next loop."""

    @contextmanager
    def serving(self) -> Iterator[None]:
        """For solves that run at once, each on its own thread. They get equal shares."""
        self._callers.add(threading.get_ident())
        try:
            yield
        finally:
            self._callers.remove(threading.get_ident())

    def map(self, work: Callable[[Part], Outcome], parts: Sequence[Part]) -> list[Outcome]:
        """`work` of each part, in order. It must release Python's lock to gain anything."""
        if self.stopped.is_set():
            raise CancelledError
        self._fit_idle_cores()
        share = self.count // max(len(self._callers), 1)
        if share <= 1:
            return [work(part) for part in parts]
        waiting = enumerate(parts)
        outcomes: list[Any] = [None] * len(parts)

        def serve() -> None:
            for place, part in waiting:
                outcomes[place] = work(part)

        helping = [self._helpers.submit(serve) for _ in range(min(share, len(parts)) - 1)]
        try:
            serve()
        finally:
            wait(helping)
        for helper in helping:
            helper.result()
        return outcomes

    def _fit_idle_cores(self) -> None:
        before = self._last_use
        if before and time.monotonic() > before.clock_s + CoreUse.SHORTEST_S:
            self._last_use = now = CoreUse()
            self.count = min(self._most, max(1, now.idle_since(before)))


class CoreUse:
    """How long other processes have run on the cores that this one may use."""

    SHORTEST_S = 0.5
    """Of a time over which two of these can be compared."""

    def __init__(self) -> None:
        each = psutil.cpu_times(percpu=True)
        if hasattr(os, "sched_getaffinity"):
            each = [each[core] for core in os.sched_getaffinity(0) if core < len(each)]
        self.cores, self.clock_s = len(each), time.monotonic()
        self.others_s = sum(one.user + one.nice + one.system for one in each) - time.process_time()

    def idle_since(self, before: "CoreUse") -> int:
        """How many cores were idle. One counts as idle while others use under half of it."""
        taken = (self.others_s - before.others_s) / (self.clock_s - before.clock_s)
        return math.ceil(self.cores - taken - 0.5)


def spans(count: int, length: int) -> list[slice]:
    """Cut `count` items into runs of `length`; the last may be shorter."""
    return [slice(first, min(first + length, count)) for first in range(0, count, length)]
