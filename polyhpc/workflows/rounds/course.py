"""Where a learning campaign stands, and what it is to train next. It runs nothing."""

from dataclasses import replace

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.prediction.calibration import NOT_ASKED_FOR
from polyhpc.learn.rounds.held_out import HeldOut
from polyhpc.learn.rounds.record import Record, Round
from polyhpc.learn.rounds.verdict import judged
from polyhpc.learn.training.plan import TrainingPlan
from polyhpc.support.files import require_writable
from polyhpc.workflows.campaign.config import FEWEST_IN_A_ROUND
from polyhpc.workflows.campaign.plan import Plan
from polyhpc.workflows.rounds.backlog import Backlog, cases_by_structure
from polyhpc.workflows.rounds.checks import require_labels, require_learnable
from polyhpc.workflows.rounds.files import Request, RoundFiles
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
        self._cases = cases_by_structure(todo)
        if len(self._cases) < FEWEST_IN_A_ROUND:
            raise InputError(f"learn: needs at least {FEWEST_IN_A_ROUND} structures; give more.")

        self.record = Record(str(self._run), self._learn.until_error, len(self._cases))
        saved = Record.read(path) if (path := self._files(0).record).exists() else self.record
        self._require_own_folder(saved)
        dealt = self._dealt_before(len(saved.rounds))
        self.backlog = Backlog(todo, self._cases, self._learn.round, dealt)
        self._training_size = len(dealt)

        self.record = replace(self.record, rounds=saved.rounds, outcome=saved.outcome)
        if replace(saved, run=self.record.run) != self.record:
            self.record = self._judged(is_new=False)
        self.is_closed = self._holds_model_of(self._files(len(saved.rounds)))
        """Whether the campaign has ended, and the run's folder holds its last model."""

    @property
    def is_over(self) -> bool:
        """Whether nothing is left to do."""
        is_solved = self.backlog.ready() >= self._trained and not self.backlog.retried
        return self.is_closed and is_solved

    @property
    def horizon(self) -> int | None:
        """How many structures the workers may go on to, or None once there is an outcome.

        They may be a round ahead of the training, or half-way to the forecast.
        """
        if self.record.outcome:
            return None
        step, trained, forecast = self._learn.round, self._trained, 0
        if self.record.rounds and (last := self.record.rounds[-1]).cases_needed:
            forecast = last.cases_needed * last.structures // last.cases
        ahead = max(self._training_size, trained + step) + step
        return max(ahead, trained + min(forecast // 2, trained))

    def due(self) -> int:
        """Return the number of structures that a training can begin on now, or else 0."""
        ready, trained = self.backlog.ready(), self._trained
        if self.record.outcome:
            return trained if ready >= trained and not self.is_closed else 0
        size = ready if ready == len(self._cases) else ready - ready % self._learn.round
        size = self._training_size if self._training_size > trained else size
        return size if trained < size <= ready else 0

    def begin(self, size: int) -> Training:
        """Return the training that is `due`. Its labels must be published."""
        settings, closes = self._learn.settings, self.record.outcome is not None
        files = self._files(len(self.record.rounds) + (not closes))
        request = self._request(self.backlog.dealt[:size])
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
        cases = sum(len(self._cases[key]) for key in self.backlog.dealt[: found.structures])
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

    def _dealt_before(self, rounds: int) -> list[str]:
        """The structures of the last of so many finished `rounds`, or of one that can resume."""
        dealt: list[str] = []
        if rounds:
            finished = Request.read(self._files(rounds).request)
            if self._request(dealt := finished.structures) != finished:
                raise InputError(
                    f"learn.run: {self._learn.run} has learned with other settings, or from cases "
                    "that this file or its count leaves out; undo the change, or choose another "
                    "folder. The store's labels serve any run."
                )
        if self._files(rounds + 1).checkpoint.exists():
            begun = Request.read(self._files(rounds + 1).request)
            return begun.structures if self._request(begun.structures) == begun else dealt
        return dealt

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
