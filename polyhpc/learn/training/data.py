"""What a training is to learn from a store. This does not need torch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyhpc.core.case import Conditions, summary_text
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.data.labels import held_targets
from polyhpc.learn.data.samples import Sample, read_samples
from polyhpc.learn.data.selection import open_for_training, solver_conditions, varying_inputs
from polyhpc.learn.data.splits import Split
from polyhpc.learn.prediction.model_file import read_model
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.task import LAMBDA_EFF, Task, choose_targets, phase_numbers
from polyhpc.store.reader import Snapshot


class TrainingData(NamedTuple):
    snapshot: Snapshot
    task: Task
    physics: Conditions
    samples: list[Sample]


def training_data(store: Path, settings: TrainSettings) -> TrainingData:
    """Read the labels that `settings` select. A fine-tuned model keeps its parent's task."""
    if settings.start_from:
        snapshot, task, physics = _for_child(store, settings, settings.start_from)
    else:
        is_paper = settings.model == "paper"
        snapshot = open_for_training(store, settings.where, () if is_paper else None)
        physics, inputs = (
            solver_conditions(snapshot, Conditions.parse({})),
            varying_inputs(snapshot),
        )
        asked = settings.target or (LAMBDA_EFF,) * is_paper
        targets = choose_targets(asked, held_targets(snapshot, physics), inputs, physics)
        task = Task(targets, tuple(inputs))
        if is_paper and (task != Task() or phase_numbers(physics)):
            raise InputError("model: `paper` learns only lambda_eff of one material; use `grain`.")
    return TrainingData(snapshot, task, physics, read_samples(snapshot, None, task, physics))


def labelled_targets(parts: Split, task: Task) -> list[str]:
    """Return the targets that have labels. One that lacks them in some part alone is refused."""
    has = {
        part: np.isfinite(np.vstack([sample.labels for sample in samples])).any(axis=0)
        for part, samples in parts.items()
    }
    anywhere = np.any(list(has.values()), axis=0)
    for part, found in has.items():
        if not anywhere.any() or (found != anywhere).any():
            raise InputError(
                f"the {part} part has no labels of {task.targets[(found != anywhere).argmax()]}; "
                "give it to more structures, or choose others with --target."
            )
    return [name for name, found in zip(task.targets, anywhere, strict=True) if found]


def _for_child(
    store: Path, settings: TrainSettings, parent: str
) -> tuple[Snapshot, Task, Conditions]:
    saved = read_model(runs.find_run(parent))
    task, assumed = Task.from_json(saved["task"]), Conditions.parse(saved["solver"])
    if settings.target:
        raise InputError(f"target: is fixed by {parent}, which learns {', '.join(task.targets)}.")
    snapshot = open_for_training(store, settings.where, task.inputs)
    physics = solver_conditions(snapshot, assumed)
    if _form(task, physics) != _form(task, assumed):
        raise InputError(
            f"{store}: has labels of {summary_text(physics.summary())}, and {parent} is built for "
            f"{summary_text(assumed.summary())}; start from a model of the same kind, or from none."
        )
    if not {*task.targets} & {*(held := held_targets(snapshot, physics))}:
        raise InputError(
            f"{store}: has labels of {', '.join(held)}, and {parent} learns "
            f"{', '.join(task.targets)}; start from a model that learns one of them, such as "
            "terfenol-d-bulk, or from none."
        )
    return snapshot, task, physics


def _form(task: Task, physics: Conditions) -> tuple[object, ...]:
    """All that decides the shapes of a network's weights, besides its architecture and task."""
    method, along_x = physics.method, physics.load.field_direction == (1, 0, 0)
    return (
        method.is_magnetic,
        method.has_length_scale,
        phase_numbers(physics),
        along_x or task.has_mean_field(physics),
    )
