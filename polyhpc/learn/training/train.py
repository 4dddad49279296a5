"""Training a model on a store, in a run's folder."""

from pathlib import Path
from typing import Any

from polyhpc.learn import runs
from polyhpc.learn.data.splits import in_turn, own_draw, split
from polyhpc.learn.migrations import kept_with_its_twins
from polyhpc.learn.process_group import ProcessGroup, alone
from polyhpc.learn.settings import TrainSettings
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.learn.training.fine_tuning import load_parent
from polyhpc.learn.training.trainer import Labels, Trainer
from polyhpc.support.files import require_writable


def train(
    store: str | Path,
    run: str | Path,
    settings: TrainSettings | None = None,
    restart: bool = False,
    ranks: ProcessGroup | None = None,
    quiet: bool = False,
    longer: tuple[Path, TrainSettings] | None = None,
) -> dict[str, Any]:
    """Train a model, or resume its training. A finished run is left as it is.

    A run uses the labels that the store had when it began, even if the store grows.

    Args:
        store: The store of labels.
        run: The folder to write.
        settings: By default, those of the `grain` model.
        restart: Discard the run that the folder holds.
        ranks: The processes that share the work. By default, this one alone.
        quiet: Show no progress.
        longer: The folder and settings of a training that differs only by more epochs. Where the
            learning rate is constant, it gets this one's last state as its checkpoint.

    Returns:
        The content of metrics.json. Only the leading rank is sure to get it.
    """
    run, settings = Path(run), settings or TrainSettings.parse({})
    ranks = ranks or alone(settings.device)
    require_writable(run / runs.METRICS)
    parent = load_parent(settings, run)
    labels = Labels.read(Path(store), settings, ranks)
    state = TrainingCheckpoint(labels.plan)
    if not restart and state.plan.is_finished(run, settings.intervals):
        return runs.read_metrics(run)
    if not restart and (run / runs.CHECKPOINT).exists():
        state = TrainingCheckpoint.read(run / runs.CHECKPOINT)
        labels.plan.require_continues(state.plan, run)

    labels = labels.as_planned(state.plan)
    settings.require_room(labels.samples)
    parts = split(labels.samples, settings)
    twins = (sample for sample in in_turn(parts) if sample.draw != own_draw(sample))
    if not all(kept_with_its_twins(state.version, bool(s.generated_as)) for s in twins):
        # The checkpoint may have learned from a twin of what is now a test structure.
        state = TrainingCheckpoint(state.plan, fingerprint=state.fingerprint)
    trainer = Trainer(labels, parts, settings, state, ranks, parent)
    # Wait until every rank has read the folder, before the leader changes it.
    ranks.all_values(None)
    if restart and ranks.leads:
        runs.discard(run)
    trainer.fit(run / runs.CHECKPOINT, quiet)
    if not ranks.leads:
        return {}
    if longer:
        state.hand_on(*longer)
    trainer.write_run(run)
    (run / runs.CHECKPOINT).unlink(missing_ok=True)
    return runs.read_metrics(run)
