"""Merging small shards. Any number of processes may do so at once, and be killed at any moment.

A shard is deleted only after a newer one that holds its cases has been published and read back.
The worst that a race or a kill leaves is a case in two shards, which readers count once.

A merge must not bring back what a removal took while it ran. So it writes its draft, then checks
that the old shards are still there, and then renames the draft. A removal deletes shards, then
drafts, and then looks again. It therefore either stops the merge or finds the merged shard.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from polyhpc.store import schema
from polyhpc.store.folder import StoreFolder, curve_list
from polyhpc.store.records import SolvedCase, preference
from polyhpc.store.shard import REPLACEMENT_DRAFT, Shard, ShardDamaged, ShardGone

FULL_BYTES = 16 * 2**20
# Writers merge only shards of like size, this many or more at a time, so that a case is rewritten
# a few times in all, and a store of any age has only some dozens of shards that are not full.
FAN_IN = 16
TURN_SECONDS = 120
ABANDONED_SECONDS = 24 * 3600


def compact(store: str | Path) -> tuple[list[Shard], list[Shard]]:
    """Merge all shards that are not full. Returns the shards before and after."""
    folder = StoreFolder(store)
    folder.require()
    shards = folder.shards()
    for batch in _batches(shards):
        _merge(folder, batch)
    _remove_litter(folder)
    return shards, folder.shards()


def tidy(folder: StoreFolder) -> None:
    """Merge shards of like size if there are many. A writer calls this after each new shard."""
    if not _crowded_tiers(folder):
        return
    # Taking turns only saves work. A turn that a killed writer holds lapses with the clock.
    turn = folder.shard_folder / f".turn-{int(time.time()) // TURN_SECONDS}"
    with folder.writing():
        try:
            turn.touch(exist_ok=False)
        except FileExistsError:
            return
    try:
        for tier in _crowded_tiers(folder):
            for batch in _batches(tier):
                _merge(folder, batch)
    finally:
        turn.unlink(missing_ok=True)


def _crowded_tiers(folder: StoreFolder) -> list[list[Shard]]:
    tiers = defaultdict(list)
    for shard in filter(_is_mergeable, folder.shards()):
        tiers[int(math.log(FULL_BYTES / shard.size, 8))].append(shard)
    return [tier for tier in tiers.values() if len(tier) >= FAN_IN]


def _is_mergeable(shard: Shard) -> bool:
    return 0 < shard.size < FULL_BYTES and not shard.suspect


def _batches(shards: Sequence[Shard]) -> Iterator[list[Shard]]:
    """Each is small enough to merge in memory."""
    batch: list[Shard] = []
    for shard in filter(_is_mergeable, shards):
        batch.append(shard)
        if sum(each.size for each in batch) >= 1.5 * FULL_BYTES:
            yield batch
            batch = []
    yield batch


def _merge(folder: StoreFolder, shards: Sequence[Shard]) -> None:
    if len(shards) < 2:
        return
    cases: list[SolvedCase] = []
    merged = []
    for shard in shards:
        # A damaged shard stays where it is, marked, for every reader to report.
        with suppress(ShardGone, ShardDamaged):
            cases += shard.read(schema.read_cases, thorough=True)
            merged.append(shard)
    if len(merged) > 1:
        cases.sort(key=lambda case: preference(case.unconverged, case.made_ns))
        folder.create()
        with suppress(ShardGone):
            replace_shards(folder, merged, {case.id: case for case in cases}.values())


def replace_shards(folder: StoreFolder, old: Sequence[Shard], cases: Iterable[SolvedCase]) -> None:
    """Publish `cases` and read them back, and only then delete the `old` shards.

    Raises `ShardGone`, and deletes nothing, if another process has got there first.
    """
    for shard in folder.publish(cases, old):
        with suppress(ShardGone):
            shard.check()
    with folder.writing():
        for shard in old:
            shard.path.unlink(missing_ok=True)
            curve_list(shard.path).unlink(missing_ok=True)


def cancel_replacements(folder: StoreFolder) -> None:
    """Stop every `replace_shards` that has checked its old shards and not yet published."""
    with folder.writing():
        for draft in folder.shard_folder.glob(f"{REPLACEMENT_DRAFT}*"):
            draft.unlink(missing_ok=True)


def _remove_litter(folder: StoreFolder) -> None:
    """The drafts and turns of writers that were killed."""
    for pattern in (".draft-*", ".turn-*"):
        for path in folder.path.rglob(pattern):
            with folder.writing(), suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()
