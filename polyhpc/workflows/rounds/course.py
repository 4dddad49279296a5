"""Where a learning campaign stands, and what it is to solve and train next. It runs nothing."""

from collections import Counter, defaultdict
from dataclasses import replace

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.prediction.calibration import NOT_ASKED_FOR
from polyhpc.learn.rounds.choosing import Measures
from polyhpc.learn.rounds.held_out import HeldOut
from polyhpc.learn.rounds.record import Record, Round
from polyhpc.learn.rounds.verdict import judged
from polyhpc.learn.training.plan import TrainingPlan
from polyhpc.support.files import require_writable
from polyhpc.workflows.campaign.cases import PlannedCase
from polyhpc.workflows.campaign.config import FEWEST_IN_A_ROUND
from polyhpc.workflows.campaign.plan import Plan
from polyhpc.workflows.rounds.checks import require_labels, require_learnable
from polyhpc.workflows.rounds.files import Request, RoundFiles
from polyhpc.workflows.rounds.order import Order
from polyhpc.workflows.rounds.task import Training


class Course:
    """Takes up a campaign where its run's folder shows it to be, or refuses. It writes nothing yet.

    A round trains on the first so many structures of their `Order`, once all of those are solved.
    So those that are quick to solve are not favoured.
    """

    def __init__(self, todo: Plan) -> None:
        assert todo.campaign.learn
        self._store, self._learn = todo.campaign.store, todo.campaign.learn
        self._run = self._learn.run.absolute()
        require_learnable(todo, self._learn.settings)
        self._cases: dict[str, list[PlannedCase]] = defaultdict(list)
        for case in todo.cases:
            self._cases[_key(case)].append(case)
        if len(self._cases) < FEWEST_IN_A_ROUND:
            raise InputError(f"learn: needs at least {FEWEST_IN_A_ROUND} structures; give more.")

        self.record = Record(str(self._run), self._learn.until_error, len(self._cases))
        saved = Record.read(path) if (path := self._files(0).record).exists() else self.record
        self._require_own_folder(saved)
        finished, begun = (self._files(len(saved.rounds) + later) for later in (0, 1))
        dealt = Request.read(finished.request).structures if saved.rounds else []
        if saved.rounds and self._request(dealt) != Request.read(finished.request):
            raise InputError(
                f"learn.run: {self._learn.run} has learned with other settings, or from cases "
                "that this file or its count leaves out; undo the change, or choose another "
                "folder. The store's labels serve any run."
            )
        if begun.checkpoint.exists():
            request = Request.read(begun.request)
            dealt = request.structures if self._request(request.structures) == request else dealt
        self._training_size = len(dealt)

        self._open = Counter(map(_key, todo.missing))
        self._retried = {case.id: case for case in todo.missing if case.id in todo.retried}
        self._turn = {c.id: turn for turn, c in enumerate(todo.missing) if c.id not in todo.retried}
        self._unreleased = list(self._retried.values())
        solved = {key for key, cases in self._cases.items() if self._open[key] < len(cases)}
        # Added files shift the places, so one that a choice had passed over could come to test.
        is_generated = bool(todo.campaign.series[0].generate)
        keys = self._cases if is_generated else dict.fromkeys([*dealt, *sorted(self._cases)])
        self._order = Order(list(keys), dealt, solved, chooses=is_generated)
        self._solved_before, self._released, self._settled = len(solved), 0, 0
        self._being_measured: set[str] = set()

        self.record = replace(self.record, rounds=saved.rounds, outcome=saved.outcome)
        if replace(saved, run=self.record.run) != self.record:
            self.record = self._judged(is_new=False)
        self.is_closed = self._holds_model_of(finished)
        """Whether the campaign has ended, and the run's folder holds its last model."""

    @property
    def is_over(self) -> bool:
        """Whether nothing is left to do."""
        return self.is_closed and self._ready() >= self._trained and not self._retried

    def to_solve(self) -> list[PlannedCase]:
        """Return the missing cases that may start now, and that were not returned before."""
        order = self._order
        while len(order.dealt) < self._horizon() and not order.unmeasured(self._next_size):
            order.deal(self._next_size)
        # Within a round the plan's own order holds, which fills a GPU's batches.
        turns = [
            (place // self._learn.round, self._turn[case.id], case)
            for place in range(self._released, len(order.dealt))
            for case in self._cases[order.dealt[place]]
            if case.id in self._turn
        ]
        retried, self._unreleased, self._released = self._unreleased, [], len(order.dealt)
        return retried + [case for *_, case in sorted(turns)]

    def to_measure(self) -> list[PlannedCase]:
        """Likewise, a case of each structure that the next choice has to know."""
        if self.record.outcome or self._being_measured:
            return []
        self._being_measured = set(keys := self._order.unmeasured(self._next_size))
        return [self._cases[key][0] for key in keys]

    def settle(self, case: PlannedCase) -> None:
        """Take note that a case is solved, or given up."""
        self._open[_key(case)] -= 1
        self._retried.pop(case.id, None)

    def keep_measures(self, cases: list[PlannedCase], rows: list[Measures]) -> None:
        """Take the measures of these cases' structures."""
        self._order.measures |= dict(zip(map(_key, cases), rows, strict=True))
        self._being_measured -= set(map(_key, cases))

    def due(self) -> int:
        """Return the number of structures that a training can begin on now, or else 0."""
        ready, trained = self._ready(), self._trained
        if self.record.outcome:
            return trained if ready >= trained and not self.is_closed else 0
        size = ready if ready == len(self._cases) else ready - ready % self._learn.round
        size = self._training_size if self._training_size > trained else size
        return size if trained < size <= ready else 0

    def begin(self, size: int) -> Training:
        """Return the training that is `due`. Its labels must be published."""
        settings, closes = self._learn.settings, self.record.outcome is not None
        files = self._files(len(self.record.rounds) + (not closes))
        request = self._request(self._order.dealt[:size])
        require_labels(self._store, settings, request.cases)
        if not (files.request.exists() and Request.read(files.request) == request):
            files.checkpoint.unlink(missing_ok=True)
            request.write(files.request)
        self._training_size = size
        keys = settings.model_dump(mode="json")
        return Training(str(self._store.absolute()), str(self._run), keys, files.number, closes)

    def finish_round(self, solving_core_s: float | None) -> None:
        """Judge the round that has been trained. `solving_core_s` is for a case, if it is known."""
        earlier = self.record.rounds
        files = self._files(len(earlier) + 1)
        found = HeldOut.read(files.held_out)
        cases = sum(len(self._cases[key]) for key in self._order.dealt[: found.structures])
        core_s = earlier[-1].core_s_per_case if earlier else None
        if solving_core_s is not None:
            new_cases = cases - (earlier[-1].cases if earlier else 0)
            core_s = solving_core_s + found.training_core_s / new_cases
        latest = Round(found.structures, cases, found.tested, found.error, core_s)
        self.record = replace(self.record, rounds=(*earlier, latest))
        self.record = self._judged(is_new=True)
        self.save()
        for path in (files.before(2).request, files.before(2).checkpoint):
            path.unlink(missing_ok=True)

    def save(self) -> None:
        """Write the record, if it has a round, into the run's folder and the store."""
        if self.record.rounds:
            runs.write_json(self._files(0).record, self.record.as_json())
            self.record.leave_in(self._store)

    def _ready(self) -> int:
        """How many of the first structures have no open case."""
        dealt = self._order.dealt
        while self._settled < len(dealt) and not self._open[dealt[self._settled]]:
            self._settled += 1
        return self._settled

    def _horizon(self) -> int:
        """The workers may be a round ahead of the training, or half-way to the forecast."""
        step, trained = self._learn.round, self._trained
        if self.record.outcome:
            return trained
        ahead = max(max(self._training_size, trained + step) + step, self._solved_before)
        if self.record.rounds and (last := self.record.rounds[-1]).cases_needed:
            forecast = last.cases_needed * last.structures // last.cases
            ahead = max(ahead, trained + min(forecast // 2, trained))
        return min(ahead, len(self._cases))

    @property
    def _next_size(self) -> int:
        """With one more round dealt."""
        step = self._learn.round
        return min((len(self._order.dealt) // step + 1) * step, len(self._cases))

    @property
    def _trained(self) -> int:
        return self.record.rounds[-1].structures if self.record.rounds else 0

    def _files(self, number: int) -> RoundFiles:
        return RoundFiles(self._run, number)

    def _judged(self, is_new: bool) -> Record:
        def held_out(index: int) -> HeldOut:
            return HeldOut.read(self._files(index + 1).held_out)

        return judged(self.record, held_out, self._learn.round, is_new)

    def _request(self, keys: list[str]) -> Request:
        cases = [
            (case, place) for place, key in enumerate(keys) for case in self._cases.get(key, ())
        ]
        return Request(
            keys,
            {case.source.structure_id: place for case, place in cases},
            sorted(case.id for case, _ in cases),
            TrainingPlan.of(self._learn.settings, {}).settings,
        )

    def _holds_model_of(self, files: RoundFiles) -> bool:
        if not ((self._run / runs.METRICS).exists() and files.closed.exists()):
            return False
        lacks_intervals = runs.read_metrics(self._run)["no_interval"] == NOT_ASKED_FOR
        is_whole = not (self._learn.settings.intervals and lacks_intervals)
        return is_whole and Record.read(files.closed) == self.record

    def _require_own_folder(self, saved: Record) -> None:
        require_writable(self._run / runs.METRICS)
        is_other = (self._run / runs.METRICS).exists() and not (
            saved.rounds and "learning" in runs.read_metrics(self._run)
        )
        if is_other or (self._run / runs.CHECKPOINT).exists():
            raise InputError(
                f"learn.run: {self._learn.run} holds another run; choose a new folder."
            )


def _key(case: PlannedCase) -> str:
    """A sweep of the generator repeats a name, and its structures then count as one."""
    return case.source.name if case.source.draw else case.source.structure_id
