"""The paper's studies. Each is a set of trainings, run on a cluster, in folders of their own."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import ne
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from pydantic import ConfigDict

from polyhpc.errors import InputError
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.execution.pool import map_tasks
from polyhpc.learn import runs
from polyhpc.learn.data.samples import read_samples
from polyhpc.learn.data.splits import split
from polyhpc.learn.evaluation.scores import held_out_scores
from polyhpc.learn.settings import FOLDS, TrainSettings
from polyhpc.learn.training.data import training_labels
from polyhpc.learn.training.plan import TrainingPlan, points_of
from polyhpc.support.files import published, require_writable
from polyhpc.support.progress import Progress
from polyhpc.support.settings import Settings

SUMMARY = "summary.json"
BEST_SETTINGS = "best.yaml"
Summary = dict[str, Any]
Chain = list[tuple[Path, TrainSettings]]
"""Trainings, each with its folder, that one task carries out in turn."""


class StudyCluster(Settings):
    """The part of a campaign file that a study uses."""

    model_config = ConfigDict(extra="ignore")
    cluster: ClusterSettings


@dataclass(frozen=True)
class Study:
    trainings: dict[str, TrainSettings]
    """By the name of each one's folder."""
    summarise: Callable[[list[Path]], Summary]

    def run(
        self, store: Path, folder: Path, cluster: ClusterSettings, restart: bool = False
    ) -> Summary:
        """Finished trainings are kept, and stopped ones go on from their checkpoints."""
        require_writable(folder / SUMMARY)
        # What every training would refuse is refused before a job is queued.
        first = next(iter(self.trainings.values()))
        snapshot, scope = training_labels(store, first)
        samples = read_samples(snapshot, scope=scope, with_corners=False)
        split(samples, first)
        first.require_room(samples)

        if restart:
            for name in self.trainings:
                runs.discard(folder / name)
        points = points_of(samples)
        waiting = [
            (folder.absolute() / name, settings)
            for name, settings in self.trainings.items()
            if not TrainingPlan.of(settings, points).is_finished(folder / name, settings.intervals)
        ]
        total = len(self.trainings)
        with Progress("run", total, total - len(waiting)) as progress:
            work = partial(_train_in_turn, store.absolute())
            for chain, _ in map_tasks(work, _chains(waiting), cluster, folder):
                progress.advance(len(chain), f"finished {chain[-1][0].name}")
        summary = self.summarise([folder / name for name in self.trainings])
        if "best" in summary:
            with published(folder / BEST_SETTINGS) as draft:
                settings = runs.read_metrics(folder / summary["best"])["settings"]
                draft.write_text(yaml.safe_dump(settings), encoding="utf-8")
        runs.write_json(folder / SUMMARY, summary)
        return summary


def search(base: TrainSettings) -> Study:
    """81 sets: three learning rates, lengths and values of each width, around those of `base`."""
    if base.start_from:
        raise InputError("start_from: fixes the widths, which a search varies; leave it out.")
    rates = [base.learning_rate * factor for factor in (1 / 3, 1, 3)]
    lengths = [max(base.epochs // divisor, 1) for divisor in (4, 2, 1)]
    widths = [[round(width * factor) for factor in (2 / 3, 1, 4 / 3)] for width in base.widths]
    # A search that is stopped early has then tried `base` and its neighbours.
    own = base.learning_rate, *base.widths
    sets = sorted(itertools.product(rates, *widths), key=lambda one: sum(map(ne, one, own)))
    trainings = {
        f"rate{rate:.2g}-epochs{epochs}-widths{first}x{second}": _changed(
            base, learning_rate=rate, epochs=epochs, widths=(first, second)
        )
        for (rate, first, second), epochs in itertools.product(sets, lengths)
    }
    return Study(trainings, _best_in_validation)


def cross_validation(base: TrainSettings, folds: int = FOLDS) -> Study:
    if not 1 <= folds <= FOLDS:
        raise InputError(f"--folds: {folds} is not from 1 to {FOLDS}.")
    if base.hold_out:
        raise InputError("hold_out: would give every fold the same test part; leave it out.")
    return Study({f"fold{fold}": _changed(base, fold=fold) for fold in range(folds)}, _pooled)


def learning_curve(base: TrainSettings, sizes: Sequence[int | str], folds: int = FOLDS) -> Study:
    trainings = {
        f"structures{sized.train_structures}-{name}": settings
        for sized in (_changed(base, train_structures=size) for size in sizes)
        for name, settings in cross_validation(sized, folds).trainings.items()
    }

    def by_size(done: list[Path]) -> Summary:
        return {"curve": [_pooled(done[i : i + folds]) for i in range(0, len(done), folds)]}

    return Study(trainings, by_size)


def _best_in_validation(done: list[Path]) -> Summary:
    """Only the winner's test error is given."""
    metrics = {run: runs.read_metrics(run) for run in done}
    errors = pd.DataFrame(
        {run: [one["validation_mae"] for one in metrics[run]["targets"].values()] for run in done}
    )
    # Each target counts equally, whatever its unit.
    ranking = list(errors.div(errors.mean(axis=1), axis=0).sum().sort_values(kind="stable").index)
    return {
        "best": ranking[0].name,
        **held_out_scores(_test_rows(ranking[:1])),
        "validation_mare": {run.name: metrics[run]["validation_mare"] for run in ranking},
    }


def _pooled(folds: list[Path]) -> Summary:
    each = [runs.read_metrics(run) for run in folds]
    return {
        **held_out_scores(_test_rows(folds)),
        "fold_test_mare": [metrics["test_mare"] for metrics in each],
        "train_structures": min(metrics["structures"]["train"] for metrics in each),
    }


def _test_rows(done: list[Path]) -> pd.DataFrame:
    """A small store lends one structure to several empty test parts; it counts once."""
    table = pd.concat(runs.read_predictions(run) for run in done)
    inputs = runs.read_metrics(done[0])["inputs"]
    return table[table["part"] == "test"].drop_duplicates(["structure", "field_kA_m", *inputs])


def _chains(trainings: list[tuple[Path, TrainSettings]]) -> list[Chain]:
    """Group the trainings that can go on from one another, with the shortest of each first."""
    chains: dict[TrainSettings, Chain] = {}
    for run, settings in trainings:
        shared = settings if settings.anneals else settings.model_copy(update={"epochs": 1})
        chains.setdefault(shared, []).append((run, settings))
    return [sorted(chain, key=lambda training: training[1].epochs) for chain in chains.values()]


def _train_in_turn(store: Path, chain: Chain) -> None:
    # Imported here so that the driver, which may be on a login node, never loads torch.
    from polyhpc.learn.training.train import train

    for (run, settings), longer in itertools.zip_longest(chain, chain[1:]):
        train(store, run, settings, quiet=True, longer=longer)


def _changed(base: TrainSettings, **changes: Any) -> TrainSettings:
    """A study compares errors, so it pays for intervals only where the user asks for them."""
    intervals = base.intervals and "intervals" in base.model_fields_set
    return TrainSettings.parse(base.model_dump() | {"intervals": intervals} | changes)
