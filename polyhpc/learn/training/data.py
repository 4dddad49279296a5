"""What a training is to learn from a store. This does not need torch."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyhpc.core.case import Conditions, summary_text
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.data.labels import held_targets
from polyhpc.learn.data.selection import open_for_training, scope_of
from polyhpc.learn.data.splits import Split
from polyhpc.learn.scope import LAMBDA_EFF, Scope
from polyhpc.learn.settings import TrainSettings
from polyhpc.store.reader import Snapshot


def training_labels(
    store: Path, settings: TrainSettings, cases: Collection[str] = ()
) -> tuple[Snapshot, Scope]:
    """Open the labels that `settings` select, of the `cases` with these ids or else of all.

    A fine-tuned model has its parent's targets, and takes no choice of cases.
    """
    if settings.start_from:
        return _for_child(store, settings, settings.start_from)
    is_paper = settings.model == "paper"
    snapshot = open_for_training(store, settings.where, () if is_paper else None, cases)
    scope = scope_of(snapshot, Conditions.parse({}))
    asked = settings.target or (LAMBDA_EFF,) * is_paper
    scope = scope.learning(asked, held_targets(snapshot, scope))
    if is_paper and (not scope.is_lambda_curve or scope.phases):
        raise InputError("model: `paper` learns only lambda_eff of one material; use `grain`.")
    return snapshot, scope


def labelled_targets(parts: Split, scope: Scope) -> list[str]:
    """Return the targets that have labels. One that lacks them in some part alone is refused."""
    has = {
        part: np.isfinite(np.vstack([sample.labels for sample in samples])).any(axis=0)
        for part, samples in parts.items()
    }
    anywhere = np.any(list(has.values()), axis=0)
    for part, found in has.items():
        if not anywhere.any() or (found != anywhere).any():
            raise InputError(
                f"the {part} part has no labels of {scope.targets[(found != anywhere).argmax()]}; "
                "give it to more structures, or choose others with --target."
            )
    return [name for name, found in zip(scope.targets, anywhere, strict=True) if found]


def _for_child(store: Path, settings: TrainSettings, parent: str) -> tuple[Snapshot, Scope]:
    inherited = Scope.of_run(runs.read_model(parent))
    learns = ", ".join(inherited.targets)
    if settings.target:
        raise InputError(f"target: is fixed by {parent}, which learns {learns}.")
    snapshot = open_for_training(store, settings.where, inherited.inputs)
    scope = replace(inherited, physics=scope_of(snapshot, inherited.physics).physics)
    if _form(scope) != _form(inherited):
        new, old = (summary_text(one.physics.summary()) for one in (scope, inherited))
        raise InputError(
            f"{store}: has labels of {new}, and {parent} is built for {old}; start from a model "
            "of the same kind, or from none."
        )
    if not {*scope.targets} & {*(held := held_targets(snapshot, scope))}:
        raise InputError(
            f"{store}: has labels of {', '.join(held)}, and {parent} learns {learns}; start from a "
            "model that learns one of them, such as terfenol-d-bulk, or from none."
        )
    return snapshot, scope


def _form(scope: Scope) -> tuple[object, ...]:
    """All of its physics that decides the shapes of a network's weights."""
    method, along_x = scope.physics.method, scope.is_axial or scope.has_mean_field
    return method.is_magnetic, method.has_length_scale, scope.phases, along_x
