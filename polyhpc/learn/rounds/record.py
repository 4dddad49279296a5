"""The record of a campaign's rounds: each one's error, and how the campaign ended."""

import math
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.support.hashing import digest
from polyhpc.support.progress import rough

Outcome = Literal["reached", "spent", "levelled"]
_IN_STORE = "learning"


@dataclass(frozen=True)
class Round:
    """Errors are the worst target's mean error, as a share of the range of its test labels."""

    structures: int
    cases: int
    tested: int
    """How many of the structures are in the test part."""
    error: float
    core_s_per_case: float | None
    """To solve one, and for its share of this round's training."""
    bound: float | None = None
    """The true error is under this with 90% confidence. None if the test was not consulted."""
    cases_needed: int | None = None
    """Beyond `cases`, to reach the target. None if that is out of sight."""
    is_level: bool = False

    @property
    def core_hours_needed(self) -> float | None:
        if self.cases_needed is None or self.core_s_per_case is None:
            return None
        return self.cases_needed * self.core_s_per_case / 3600


@dataclass(frozen=True)
class Record:
    """The rounds so far, and the goal by which the last one was judged."""

    run: str
    until_error: float
    most_structures: int
    rounds: tuple[Round, ...] = ()
    outcome: Outcome | None = None
    """None while more rounds are to come."""

    def as_json(self) -> dict[str, Any]:
        """Return plain values, as `status --json` and metrics.json hold them."""
        rows = [asdict(one) | {"core_hours_needed": one.core_hours_needed} for one in self.rounds]
        return asdict(self) | {"rounds": rows}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Read what `as_json` gave."""
        record = cls(**{key: saved[key] for key in cls.__annotations__})
        rows = ({key: row[key] for key in Round.__annotations__} for row in saved["rounds"])
        return replace(record, rounds=tuple(Round(**row) for row in rows))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a JSON file. A damaged one is an `InputError`."""
        with runs.reading(path):
            return cls.from_json(runs.read_json(path))

    def leave_in(self, store: Path) -> None:
        """Keep a copy in the folder `store`, for `status`. It replaces this run's last one."""
        name = digest(os.path.relpath(self.run, store))  # The same after a project has moved.
        runs.write_json(store / _IN_STORE / f"{name}.json", self.as_json())

    @classmethod
    def left_in(cls, store: Path) -> list[Self]:
        """Return the records of the campaigns that have learned from the folder `store`."""
        found = []
        for path in store.glob(f"{_IN_STORE}/[!.]*.json"):
            with suppress(InputError):  # It is a copy, and the next launch writes it anew.
                found.append(cls.read(path))
        return sorted(found, key=lambda record: record.run)

    def table(self) -> list[list[str]]:
        """Return a row of headings, and a row of text for each round."""
        rows = [["round", "structures", "tested", "error", "bound", "cases to go", "core-hours"]]
        for number, one in enumerate(self.rounds, start=1):
            counts = (f"{count:,}" for count in (number, one.structures, one.tested))
            errors = f"{one.error:.2%}", "-" if one.bound is None else _rounded_up(one.bound)
            needs = (
                "-" if x is None else rough(x) for x in (one.cases_needed, one.core_hours_needed)
            )
            rows.append([*counts, *errors, *needs])
        return rows

    def in_words(self) -> str:
        """Say how good the last round's model is, and what follows from that."""
        last, target = self.rounds[-1], f"{100 * self.until_error:g}%"
        found = (
            f"After round {len(self.rounds)}, with {last.structures:,} structures, the error on "
            f"{last.tested:,} unseen ones is {last.error:.2%} of the range"
        )
        if last.bound is not None:
            found += f", and under {_rounded_up(last.bound)} with 90% confidence"
        elif self.outcome:
            found += "; they are too few to bound it"
        needed = "it is not in sight"
        if last.cases_needed is not None:
            hours = last.core_hours_needed
            cost = "" if hours is None else f" and {rough(hours)} core-hours"
            needed = f"it needs about {rough(last.cases_needed)} more cases{cost}"
        return {
            None: f"{found}. The target is {target}; {needed}.",
            "reached": f"{found}. The target of {target} is reached.",
            "spent": f"{found}. Every structure is used, and the target of {target} is not "
            f"reached; {needed}. Raise count, or add files, to go on.",
            "levelled": f"{found}. It has levelled off above the target of {target}: twice the "
            "structures gained less than a tenth. Try more grains or wider layers in a new run, or "
            "raise count to go on regardless.",
        }[self.outcome]


def _rounded_up(bound: float) -> str:
    """Rounded down, a bound would claim too much."""
    return f"{math.ceil(bound * 1e4) / 1e4:.2%}"
