"""What a launch needs to know of a store before it starts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.store.folder import StoreFolder
from polyhpc.store.schema import read_catalogue


class FileVersions:
    """Which structure each file holds now. An edited file's earlier structures are superseded."""

    def __init__(self, tables: Iterable[NDArray[np.void]] = ()) -> None:
        """From the table `cases` of each shard."""
        read = sorted(
            row
            for cases in tables
            for row in cases[["made_ns", "origin", "structure_id"]][cases["origin"] != b""].tolist()
        )
        self.latest = {origin.decode(): structure_id.decode() for _, origin, structure_id in read}
        """For each origin, the id of the structure that was last stored from it."""
        self._origins: dict[str, set[str]] = defaultdict(set)
        for _, origin, structure_id in read:
            self._origins[structure_id.decode()].add(origin.decode())
        self._of_place: dict[str, set[str]] = defaultdict(set)
        for known in self.latest:
            self._of_place[known.rpartition("#")[0]].add(known)

    def origin(self, place: str, structure_id: str) -> str:
        """The origin to store for a structure that is read from the `place_of` a file.

        It ends in the id of the file's first version. So two stores that each had another file in
        that place can be joined, and neither file is taken for an edit of the other.
        """
        if not place:
            return ""
        known = self._of_place.get(place, set())
        if own := known & self._origins.get(structure_id, set()):
            return min(own)
        # After such a join, nothing tells which of the two was edited, so neither is superseded.
        return min(known) if len(known) == 1 else f"{place}#{'' if known else structure_id[:12]}"

    def has_origin(self, structure_id: str) -> bool:
        """False for a generated structure, and for any that was stored in format 1."""
        return structure_id in self._origins

    def superseded(self) -> set[str]:
        """The ids of the structures that no file holds any longer."""
        return self._without_a_file(self.latest)

    def stale(self, coming: Mapping[str, str]) -> set[str]:
        """The ids of the structures that must be stored again if they are to count.

        `coming` gives the structure id that each of some origins holds now. Such a structure has
        come back after an edit, or has moved away from a file that now holds another.
        """
        return self.superseded() | self._without_a_file(self.latest | dict(coming))

    def _without_a_file(self, latest: Mapping[str, str]) -> set[str]:
        return {
            structure_id
            for structure_id, origins in self._origins.items()
            if all(latest[origin] != structure_id for origin in origins)
        }


@dataclass(frozen=True)
class Holdings:
    """What a store has. The first three are sets of case ids."""

    done: frozenset[str] = frozenset()
    """In the store, converged or not."""
    unconverged: frozenset[str] = frozenset()
    """Done, but not converged at some field. A better solve of one replaces it."""
    failed: frozenset[str] = frozenset()
    """Given up, and not done since."""
    structure_ids: frozenset[str] = frozenset()
    files: FileVersions = field(default_factory=FileVersions, compare=False)
    damaged: tuple[Path, ...] = ()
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
        FileVersions(catalogue.cases for catalogue in catalogues.values()),
        tuple(shard.path if dry_run else folder.move_aside(shard) for shard in damaged),
    )
