"""Adding cases to a store. Any number of writers, on any number of hosts, may share one."""

import threading
from pathlib import Path
from typing import Self

from polyhpc.errors import PolyhpcError
from polyhpc.store.compaction import FULL_BYTES, tidy
from polyhpc.store.folder import StoreFolder
from polyhpc.store.records import Failure, SolvedCase
from polyhpc.store.schema import CONTACT

PUBLISH_SECONDS = 20.0


class Writer:
    """Gathers cases, and publishes them as a shard within `publish_seconds` and on leaving `with`.

    A timer does the publishing, so a label does not wait for a next case that may take hours.
    If the timer fails, as on a full disk, the next `add` or `flush` tries again and raises.
    """

    def __init__(self, store: str | Path, publish_seconds: float = PUBLISH_SECONDS) -> None:
        self._folder = StoreFolder(store)
        self._publish_seconds = publish_seconds
        self._pending: dict[str, SolvedCase] = {}
        self._pending_bytes = 0
        self._timer: threading.Timer | None = None
        self._timer_failed = False
        self._lock = threading.RLock()
        self._folder.require_writable()
        self._folder.create()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def add(self, case: SolvedCase) -> None:
        """Take a case of any conditions."""
        with self._lock:
            self._pending[case.id] = case
            self._pending_bytes += _bytes_in_memory(case)
            if self._timer_failed or self._pending_bytes >= 4 * FULL_BYTES:
                self.flush()
            elif self._timer is None:
                self._timer = threading.Timer(self._publish_seconds, self._flush_on_time)
                self._timer.start()

    def fail(self, failure: Failure) -> None:
        """Record a case that was given up. The record goes when the case is published."""
        self._folder.record_failure(failure)

    def flush(self) -> None:
        """Publish now what has been added."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_failed = None, False
            if not self._pending:
                return
            self._folder.publish(self._pending.values())
            done, self._pending, self._pending_bytes = self._pending, {}, 0
            self._folder.forget_failures(done.keys() & self._folder.failed_ids())
            tidy(self._folder)

    def _flush_on_time(self) -> None:
        with self._lock:
            try:
                self.flush()
            except PolyhpcError:
                self._timer_failed = True


def _bytes_in_memory(case: SolvedCase) -> int:
    voxels = case.structure.voxels
    return (
        case.labels.nbytes
        + (0 if case.grain_lambda is None else case.grain_lambda.nbytes)
        + len(case.structure.graph.edges) * CONTACT.itemsize
        + (sum(map(len, voxels.slabs)) if voxels else 0)
    )
