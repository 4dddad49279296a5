"""Recording the cases that are given up, and clearing records that no longer say anything."""

from collections.abc import Sequence
from pathlib import Path

from polyhpc.store.conditions import StoredConditions
from polyhpc.store.folder import StoreFolder
from polyhpc.store.records import Failure
from polyhpc.store.resume import resume
from polyhpc.workflows.campaign.cases import Task
from polyhpc.workflows.campaign.sources import Source


def failure_of(task: Task, reason: str, attempts: int) -> Failure:
    """The record of a task that was given up, for this reason, after so many attempts."""
    source, keys = task.source, task.variant.stored.keys
    return Failure(task.id, source.name, reason, attempts, _file(source), keys, task.variant.label)


def _file(source: Source) -> str:
    return "" if source.draw else str(source.place)


def forget_mended(store: Path, tasks: Sequence[Task]) -> None:
    """Delete each record of failure that one of these tasks has made good.

    Mending a structure's file, its voxel size or a tolerance gives its case a new id. So a record
    also goes when the same file or generated name has been solved for the same states.
    """
    folder = StoreFolder(store)
    if not (failures := folder.failures(folder.failed_ids())):
        return
    done, own = resume(store, dry_run=True).done, {task.id for task in tasks}
    named = {failure.origin or failure.structure for failure in failures}
    solved = {
        (name, sought)
        for task in tasks
        for name in (task.source.name, _file(task.source))
        if name in named and task.id in done
        for sought in (task.variant.stored.task_id, None)
    }

    def is_mended(failure: Failure) -> bool:
        if failure.case in own or failure.case in done:
            return failure.case in done
        sought = StoredConditions.of(failure.conditions).task_id if failure.conditions else None
        return (failure.origin or failure.structure, sought) in solved

    folder.forget_failures(failure.case for failure in failures if is_mended(failure))
