"""Progress on standard error: a bar on a terminal, one line in a notebook, dated lines in a log."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Self

import rich.console
import rich.progress

# Lines in a log become rarer as the work goes on, within these bounds.
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 5, 300
RATE_WINDOW_S = 1800
_NOTEBOOK_PAUSE_S = 0.3
_is_quiet = ContextVar("is_quiet", default=False)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Show no progress for the calls inside `with polyhpc.quiet():`. Warnings are still given."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def note(text: str) -> None:
    """Print one dated line on standard error."""
    _write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")


def _write(text: str) -> None:
    # A closed terminal, or a log on a full disk, must not keep results from being saved.
    with contextlib.suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """Return a length of time in a readable unit, such as `45 s` or `2.5 h`."""
    for unit, unit_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.1f} {unit}"
    return f"{seconds:.0f} s"


def rough(value: float) -> str:
    """Return an estimate to two digits, as `1,300` or `0.25`."""
    return f"{float(f'{value:.2g}'):,.10g}"


class _Meter:
    """Measures the rate of some work and displays a line about it. Subclasses word the line."""

    def __init__(self, total: int | None) -> None:
        self._total = total
        self._began = self._next_line = time.monotonic()
        self._history: deque[tuple[float, int]] = deque()
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=rich.console.Console(stderr=True),
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total)
        self._on_terminal = sys.stderr.isatty()
        self._in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._is_watched = self._on_terminal or self._in_notebook
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._width:
            _write(f"\r{'':{self._width}}\r")
        if self._bar.live.is_started:
            with contextlib.suppress(OSError):
                self._bar.stop()

    def _show(self, ended: int, parts: list[str]) -> None:
        """Update the bar, or log a line if one is due. The first and the last are always due."""
        now, text = time.monotonic(), ", ".join(filter(None, parts))
        if self._in_notebook:
            if now >= self._next_line:
                # A notebook obeys a carriage return. A bar would need its widgets installed.
                _write(f"\r{text:{self._width}}")
                self._width, self._next_line = len(text), now + _NOTEBOOK_PAUSE_S
        elif self._on_terminal:
            self._bar.update(self._task, completed=ended, description=text)
            # Started on first use, so that a process with nothing to report draws no bar.
            with contextlib.suppress(OSError):
                self._bar.start()
        elif now >= self._next_line or ended == self._total:
            note(text)
            pause_s = (now - self._began) / 10
            self._next_line = now + min(max(pause_s, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)

    def _rate_per_s(self, ended: int) -> float:
        """Record the count, and return the rate since the first record or in the recent window."""
        now = time.monotonic()
        if not self._history or self._history[-1][1] != ended:
            self._history.append((now, ended))
        while len(self._history) > 20 and self._history[0][0] < now - RATE_WINDOW_S:
            self._history.popleft()
        then, ended_then = self._history[0]
        return (ended - ended_then) / (now - then) if now > then else 0.0

    def _time_left(self, ended: int, rate_per_s: float) -> str:
        if self._total is None or not rate_per_s:
            return ""
        return f"{duration((self._total - ended) / rate_per_s)} left"


class Progress(_Meter):
    """A context manager that reports counted steps, as in `epoch 3/100, 42 s left`.

    Any progress of the work inside it is hidden, so that there is one line at a time.

    Args:
        unit: What is counted, in the singular.
        total: The number of steps in the whole work, or None if that is not known.
        done: The steps that an earlier run finished. They do not count towards the rate.
        shown: False prints nothing.
        logged: False keeps it out of a log, for brief work that scripts repeat many times.
    """

    def __init__(
        self,
        unit: str,
        total: int | None,
        done: int = 0,
        *,
        shown: bool = True,
        logged: bool = True,
    ) -> None:
        super().__init__(total)
        self._unit, self._done = unit, done
        self._shown = shown and (logged or self._is_watched) and not _is_quiet.get()
        self._history.append((self._began, done))

    def __enter__(self) -> Self:
        self._outside = _is_quiet.set(True)
        if self._is_watched:  # The first step may be long, if it compiles the solver.
            self.advance(0)
        return self

    def __exit__(self, *error: object) -> None:
        _is_quiet.reset(self._outside)
        super().__exit__(*error)

    def advance(self, steps: int = 1, remark: str = "") -> None:
        """Count more finished steps. `remark` is shown after the count."""
        self._done += steps
        if self._shown:
            left = self._time_left(self._done, self._rate_per_s(self._done))
            of = "" if self._total is None else f"/{self._total}"
            self._show(self._done, [f"{self._unit} {self._done}{of}", remark, left])


class CampaignProgress(_Meter):
    """A context manager that reports cases, which can fail and may have to wait for workers.

    Its `total` is None if nobody knows yet how many are needed.
    """

    def update(self, done: int, failed: int, workers: int, remark: str = "") -> None:
        """Show the cases done and failed so far, the number of workers now, and any `remark`."""
        ended, of_total = done + failed, f" of {self._total:,}" if self._total else ""
        parts = [f"{done:,}{of_total} done", f"{failed:,} failed"]
        # Time in the queue, before the first worker starts, does not count towards the rate.
        if (workers or self._history) and (per_s := self._rate_per_s(ended)):
            unit, unit_s = ("a minute", 60) if per_s > 1 / 60 else ("an hour", 3600)
            parts += [f"{per_s * unit_s:,.1f} {unit}", self._time_left(ended, per_s)]
        if ended != self._total:
            parts.append(f"{workers:,} working" if workers else "waiting for workers")
        self._show(ended, [*parts, remark])
