"""What a launch needs to know of a store before it starts."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polyhpc.store.folder import StoreFolder
from polyhpc.store.schema import read_catalogue
from polyhpc.store.versions import FileVersions


@dataclass(frozen=True)
class Holdings:
    """What a store has. The first three are sets of case ids."""

    done: frozenset[str]
    """In the store, converged or not."""
    unconverged: frozenset[str]
    """Done, but not converged at some field. A better solve of one replaces it."""
    failed: frozenset[str]
    """Given up, and not done since."""
    structure_ids: frozenset[str]
    files: FileVersions = field(compare=False)
    damaged: tuple[Path, ...]
    """Shards whose cases are left out of `done`. Tell the user of each."""


def resume(store: str | Path, dry_run: bool = False) -> Holdings:
    """Check that the store can be written, and move damaged shards to its `damaged` folder.

    A store that does not exist yet holds nothing, and is not created. `dry_run` moves nothing.
    """
    folder = StoreFolder(store)
    folder.require_writable()
    failed = folder.failed_ids()
    catalogues, damaged = folder.survey(read_catalogue)
    done: set[str] = set()
    converged: set[str] = set()
    structure_ids: set[str] = set()
    for catalogue in catalogues.values():
        done.update(catalogue.ids)
        converged.update(np.array(catalogue.ids)[catalogue.cases["unconverged"] == 0].tolist())
        structure_ids.update(catalogue.cases["structure_id"].astype(str).tolist())
    return Holdings(
        frozenset(done),
        frozenset(done - converged),
        frozenset(failed - done),
        frozenset(structure_ids),
        FileVersions(folder, catalogues.values()),
        tuple(shard.path if dry_run else folder.move_aside(shard) for shard in damaged),
    )
