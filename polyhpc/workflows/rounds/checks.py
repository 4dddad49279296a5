"""What the driver refuses of a learning campaign, before it costs a wait in the queue."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from polyhpc.core.case import VoxelSize
from polyhpc.core.quantities import COLUMNS, SLOPES
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.learn.scope import PRELOAD, STROKE, Scope
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.data import training_labels
from polyhpc.store.resume import resume
from polyhpc.workflows.campaign.plan import Plan
from polyhpc.workflows.campaign.sweep import GENERATOR_KEYS

# With more cases lost, an error would say little of the structures that are hard to solve.
MOST_LOST = 0.1


def require_learnable(todo: Plan, settings: TrainSettings) -> None:
    """Refuse a sweep that a model cannot tell apart, and a target that the cases will not give."""
    seen_by_a_model = {PRELOAD, *GENERATOR_KEYS, *VoxelSize.model_fields}
    for key, values in todo.campaign.values.items():
        if len(values) > 1 and key not in seen_by_a_model and "." not in key:
            raise InputError(
                f"sweep.{key}: a model knows one value of this; give each a campaign of its own."
            )
    loads = [outline.conditions.load for outline in todo.outlines]
    has_stroke = all(0 in load.fields_kA_m and load.boundary == "free" for load in loads)
    lacking = {*SLOPES, *(() if has_stroke else (STROKE,))}
    held = [name for name, one in COLUMNS.items() if one.role == "property" and name not in lacking]
    inputs = (PRELOAD,) * (len({load.stress_mpa for load in loads}) > 1)
    with _about_learning():
        Scope(next(iter(todo.outlines)).conditions, inputs=inputs).learning(settings.target, held)


def require_labels(store: Path, settings: TrainSettings, cases: Collection[str]) -> None:
    """Refuse a round if too many of its `cases`, by id, are lost, or if `train` would refuse it."""
    held = resume(store, dry_run=True)
    if (lost := len(set(cases) - (held.done - held.unconverged))) > MOST_LOST * len(cases):
        raise PolyhpcError(
            f"{store}: {lost:,} of the round's {len(cases):,} cases have failed or not converged, "
            "which is too many to learn from the rest. `polyhpc status` says why; mend that, and "
            "launch with --retry-failed."
        )
    with _about_learning():
        training_labels(store, settings, cases)


@contextmanager
def _about_learning() -> Iterator[None]:
    """Word a refusal of `train` for the keys of a campaign's file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"learn: {str(error).replace('--target ', 'target ')}") from None
