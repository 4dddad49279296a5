"""Which of a learning campaign's cases may start, and how far its structures are solved."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from polyhpc.learn.rounds.choosing import Measures
from polyhpc.workflows.campaign.cases import PlannedCase
from polyhpc.workflows.campaign.plan import Plan
from polyhpc.workflows.rounds.order import Order


def cases_by_structure(todo: Plan) -> dict[str, list[PlannedCase]]:
    """Return every case of a plan, under its structure's key."""
    cases = defaultdict(list)
    for case in todo.cases:
        cases[_key(case)].append(case)
    return dict(cases)


class Backlog:
    """The missing cases of `todo`, given out for `step` structures at a time.

    `cases` is its `cases_by_structure`. `dealt` has the keys of the structures that an earlier
    launch gave their places.
    """

    def __init__(
        self, todo: Plan, cases: dict[str, list[PlannedCase]], step: int, dealt: Sequence[str]
    ) -> None:
        self._cases, self._step = cases, step
        self._open = Counter(map(_key, todo.missing))
        solved = {key for key, its in cases.items() if self._open[key] < len(its)}
        # Added files shift the places, so one that a choice had passed over could come to test.
        is_generated = bool(todo.campaign.series[0].generate)
        keys = self._cases if is_generated else dict.fromkeys([*dealt, *sorted(self._cases)])
        self._order = Order(list(keys), dealt, solved, chooses=is_generated)
        self._solved_before = len(solved)

        self.retried = set(todo.retried)
        """The ids of the cases that are to run again, needed or not, and have not ended."""
        self._first = [case for case in todo.missing if case.id in self.retried]
        others = (case.id for case in todo.missing if case.id not in self.retried)
        self._turn = {case: turn for turn, case in enumerate(others)}
        self._released = self._settled = 0
        self._being_measured: set[str] = set()

    @property
    def dealt(self) -> list[str]:
        """The keys of the structures that have their places."""
        return self._order.dealt

    def ready(self) -> int:
        """Return how many of the first structures have no open case."""
        while self._settled < len(self.dealt) and not self._open[self.dealt[self._settled]]:
            self._settled += 1
        return self._settled

    def to_solve(self, horizon: int | None) -> list[PlannedCase]:
        """Return the cases that may start now, and that were not returned before.

        Structures are dealt up to the `horizon`, or as many as the store has. None deals no more.
        """
        most = 0 if horizon is None else min(max(horizon, self._solved_before), len(self._cases))
        while len(self.dealt) < most and not self._order.unmeasured(self._next_size):
            self._order.deal(self._next_size)
        # Within a round the plan's own order holds, which fills a GPU's batches.
        turns = [
            (place // self._step, self._turn[case.id], case)
            for place in range(self._released, len(self.dealt))
            for case in self._cases[self.dealt[place]]
            if case.id in self._turn
        ]
        first, self._first, self._released = self._first, [], len(self.dealt)
        return first + [case for *_, case in sorted(turns)]

    def settle(self, case: PlannedCase) -> None:
        """Take note that a case is solved, or given up."""
        self._open[_key(case)] -= 1
        self.retried.discard(case.id)

    def to_measure(self) -> list[PlannedCase]:
        """Return a case of each structure that the next choice has to know, once."""
        if self._being_measured:
            return []
        self._being_measured = set(keys := self._order.unmeasured(self._next_size))
        return [self._cases[key][0] for key in keys]

    def keep_measures(self, cases: list[PlannedCase], rows: list[Measures]) -> None:
        """Take the measures of these cases' structures."""
        self._order.measures |= dict(zip(map(_key, cases), rows, strict=True))
        self._being_measured -= set(map(_key, cases))

    @property
    def _next_size(self) -> int:
        """With one more round dealt."""
        return min((len(self.dealt) // self._step + 1) * self._step, len(self._cases))


def _key(case: PlannedCase) -> str:
    """A sweep of the generator repeats a name, and its structures then count as one."""
    return case.source.name if case.source.draw else case.source.structure_id
