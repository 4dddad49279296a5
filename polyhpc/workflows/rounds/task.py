"""A round's training. It is a Dask task, or a program that srun starts on each DDP rank."""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from polyhpc.errors import PolyhpcError
from polyhpc.learn import runs
from polyhpc.learn.rounds.held_out import HeldOut
from polyhpc.learn.rounds.parts import split_by_place
from polyhpc.learn.rounds.record import Record
from polyhpc.learn.settings import TrainSettings
from polyhpc.workflows.rounds.files import Request, RoundFiles

# A later round's epochs follow its share of new structures, down to this share of the first's.
LEAST_EPOCH_SHARE = 0.3


class Training(NamedTuple):
    """Plain values, so that it can be passed as JSON."""

    store: str
    run: str
    settings: dict[str, Any]
    number: int
    closes: bool
    """Whether it makes the run from a finished round, by calibrating and evaluating its model."""


def carry_out(training: Training) -> None:
    """Train one round, or close the run. After any interruption it goes on from its checkpoint."""
    # Imported here so that the driver, which may be on a login node, never loads torch.
    from polyhpc.learn.process_group import launched_ranks
    from polyhpc.learn.training.checkpoint import TrainingCheckpoint
    from polyhpc.learn.training.trainer import Labels, Trainer
    from polyhpc.workflows.slopes import score_slopes

    store, files = Path(training.store), RoundFiles(Path(training.run), training.number)
    request, began = Request.read(files.request), time.monotonic()
    settings = TrainSettings.parse(training.settings)
    settings = settings.model_copy(update={"intervals": settings.intervals and training.closes})
    with launched_ranks(settings.device, files.checkpoint) as ranks:
        labels = Labels.read(store, settings, ranks, request.cases)
        labels = labels.as_planned(labels.plan)
        state = TrainingCheckpoint(labels.plan)
        if files.checkpoint.exists():
            saved = TrainingCheckpoint.read(files.checkpoint)
            # A label that was solved since would change the calibration's folds.
            state.fits = saved.fits if saved.plan.points == labels.plan.points else saved.fits[:1]
        earlier_s = sum(row["seconds"] for row in state.history)
        parts = split_by_place(labels.samples, request.places)
        trainer = Trainer(labels, parts, settings, state, ranks)
        if training.number > 1:
            last = TrainingCheckpoint.read(files.before().checkpoint).fit(0)
            old_share = HeldOut.read(files.before().held_out).structures / len(request.structures)
            epochs = math.ceil(settings.epochs * max(1 - old_share, LEAST_EPOCH_SHARE))
            trainer.start_warm(last.best_weights or last.weights, epochs)
        # Wait until every rank has read the checkpoint, before the leader changes it.
        ranks.all_values(None)
        trainer.fit(files.checkpoint, quiet=True)
    if not ranks.leads:
        return
    state.write(files.checkpoint)
    if training.closes:
        record = Record.read(files.record).as_json()
        trainer.write_run(files.run, learning=record)
        score_slopes(files.run, store)
        runs.write_json(files.closed, record)
    else:
        core_s = ranks.size * (earlier_s + time.monotonic() - began)
        HeldOut.of(trainer.predictions(), len(request.structures), core_s).write(files.held_out)


if __name__ == "__main__":
    try:
        carry_out(Training(*json.loads(sys.argv[1])))
    except PolyhpcError as error:
        sys.exit(f"polyhpc: {error}")
