"""Which labels belong to an earlier version of an edited file.

A version is replaced when the same file, read with the same options, gives another. Simulated
labels are then superseded. An imported curve is superseded only by a later import of that curve.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from polyhpc.store.folder import StoreFolder
from polyhpc.store.origins import Key, Origin, Place
from polyhpc.store.schema import Catalogue

Holding = tuple[str, str]
"""A structure's id, and the `StoredConditions.curve` of some of its labels."""
_MOST_NOTES = 3


class Reading(NamedTuple):
    """What a launch or an import finds in a file now."""

    place: Place
    version: str
    """The id of the structure, or of the texture."""
    held: Collection[Holding]
    """What the store already has of this version."""
    curves: Collection[str] = ()
    """Those that an import brings."""


class _Record(NamedTuple):
    time_ns: int
    version: str
    holding: Holding
    origin: Origin


class FileVersions:
    """What each file has held, from the cases' origins and from the store's *sightings*.

    A sighting records what no new case would: that a file has moved, or holds a stored version.
    """

    def __init__(
        self, folder: StoreFolder, catalogues: Iterable[Catalogue], without: Collection[str] = ()
    ) -> None:
        """`without` are the ids of cases to leave out, as if they had been removed."""
        self._folder = folder
        self._records: dict[Key, list[_Record]] = defaultdict(list)
        for catalogue in catalogues:
            has_origin = catalogue.cases["origin"] != b""
            if without:
                has_origin &= [case not in without for case in catalogue.ids]
            rows = catalogue.cases[["made_ns", "origin", "structure_id", "conditions"]][has_origin]
            for made_ns, text, structure, place in rows.tolist():
                origin, structure_id = Origin.parse(text.decode()), structure.decode()
                holding = structure_id, catalogue.conditions[place].curve
                self._add(made_ns, origin, origin.version or structure_id, [holding])
        for sighting in sorted(folder.sightings(), key=lambda one: one["time_ns"]):
            self._apply(sighting)

    def superseded(self) -> set[Holding]:
        """The labels whose version no file holds any longer."""
        last_seen: dict[tuple[str, ...], int] = defaultdict(int)
        replaced: dict[tuple[str, ...], int] = defaultdict(int)
        holders: dict[Holding, set[tuple[str, ...]]] = defaultdict(set)
        for key, records in self._records.items():
            latest = {record.holding[1]: record for record in sorted(records)}
            for time_ns, version, holding, _ in records:
                # Options that made no difference to a version share its fate.
                one, last = (key.host, key.path, version, holding[1]), latest[holding[1]]
                holders[holding].add(one)
                last_seen[one] = max(last_seen[one], time_ns)
                if last.version != version:
                    replaced[one] = max(replaced[one], last.time_ns)
        return {
            holding
            for holding, each in holders.items()
            if all(replaced[one] >= last_seen[one] for one in each)
        }

    def structure_ids(self) -> set[str]:
        """Of the structures that have a file. Generated ones and those of format 1 have none."""
        return {record.holding[0] for records in self._records.values() for record in records}

    def names(self) -> dict[str, set[str]]:
        """For each structure that files hold now, their names without the suffix."""
        names = defaultdict(set)
        for record in (max(records) for records in self._records.values() if records):
            if record.version == record.holding[0]:
                names[record.version].add(Path(record.origin.file).stem)
        return names

    def origin(self, place: Place) -> Origin:
        """Of a structure that is read now."""
        return Origin(self._folder.home.host, self._folder.home.paths[-1], *place)

    def follow(self, readings: Sequence[Reading], dry_run: bool = False) -> list[str]:
        """Record where the files are now and what they hold. Returns notes for the user."""
        latest = {key: max(records) for key, records in self._records.items() if records}
        alike: dict[Place | str, list[_Record]] = defaultdict(list)
        for record in latest.values():
            alike[record.origin.place].append(record)
            alike[record.version].append(record)
        sightings, notes, any_new = [], [], False
        for place, version, held, curves in readings:
            origin = self.origin(place)
            former = set(self._former_keys(origin, version, alike[place], alike[version]))
            records = sorted(r for key in (origin.key, *former) for r in self._records[key])
            any_new |= not (records or held)
            last = {r.holding[1]: (r.version, r.origin.place) for r in records}
            if any(last[curve][0] != version for curve in last.keys() & {"", *curves}):
                notes.append(
                    f"{origin.key.path} has changed; once it is stored, its earlier labels are "
                    "superseded, except for measured curves that are not imported again"
                )
            known = {record.holding for record in records}
            if former or any(h not in known or last[h[1]] != (version, place) for h in held):
                # A worker's clock may have been ahead of this one.
                time_ns = max([time.time_ns(), *(record.time_ns + 1 for record in records)])
                facts = {"version": version, "held": sorted(held), "former": sorted(former)}
                sightings.append({"time_ns": time_ns, "origin": origin.text} | facts)
        for sighting in sightings:
            self._apply(sighting)
        if sightings and not dry_run:
            self._folder.record_sightings(sightings)
        return notes + (self._vanished() if any_new else [])

    def _vanished(self) -> list[str]:
        """A new file may be a lost one that was renamed and edited at once. Nothing shows it."""
        origins = {max(records).origin for records in self._records.values() if records}
        files = {Path(o.file).name for o in origins if self._is_own(o) and not self._found_at(o)}
        return [
            f"the store has labels of {file}, which is no longer there; if a new file is an edit "
            f"of it, take them out with `polyhpc remove`"
            for file in sorted(files)[:_MOST_NOTES]
        ]

    def _former_keys(
        self, origin: Origin, version: str, same_place: list[_Record], same_version: list[_Record]
    ) -> Iterator[Key]:
        """The other keys under which this file is known. The records are each key's latest."""
        versions = {version, *(record.version for record in self._records[origin.key])}
        others = [record for record in same_place if record.origin.key != origin.key]
        # A joined store's copy of the file.
        yield from (record.origin.key for record in others if record.version in versions)
        # The project was moved or copied. If two files had this place, nothing tells which it is.
        own = [o for o in (r.origin for r in others) if self._is_own(o) and not _left_behind(o)]
        own = [one for one in own if one.key.path == origin.key.path] or own
        if len(own) == 1 and not self._records[origin.key]:
            yield own[0].key
        # The file was renamed. A copy of it that is still there keeps its own versions.
        for other in (record.origin for record in same_version):
            if other.key[:2] == origin.key[:2]:
                continue  # The same path, read with these or other options.
            if all(path.samefile(origin.key.path) for path in self._found_at(other)):
                yield other.key

    def _is_own(self, origin: Origin) -> bool:
        """Whether this store read the file, and not one that was joined to it."""
        return origin.store in ("", *self._folder.home.paths)

    def _found_at(self, origin: Origin) -> list[Path]:
        stores = [origin.store, self._folder.home.paths[-1] if self._is_own(origin) else ""]
        paths = (origin._replace(store=store).key.path for store in stores if store)
        return [Path(path) for path in paths if os.path.exists(path)]  # noqa: PTH110

    def _apply(self, sighting: dict[str, Any]) -> None:
        time_ns, origin = sighting["time_ns"], Origin.parse(sighting["origin"])
        for key in (Key(*former) for former in sighting["former"]):
            records = self._records[key]
            self._records[key] = [record for record in records if record.time_ns > time_ns]
            moved = (record for record in records if record.time_ns <= time_ns)
            self._records[origin.key] += [record._replace(origin=origin) for record in moved]
        self._add(time_ns, origin, sighting["version"], sighting["held"])

    def _add(self, time_ns: int, origin: Origin, version: str, held: Iterable[Holding]) -> None:
        # An import, too, shows which version the simulations should be of.
        holdings = {(structure_id, each) for structure_id, curve in held for each in (curve, "")}
        self._records[origin.key] += [_Record(time_ns, version, one, origin) for one in holdings]


def _left_behind(origin: Origin) -> bool:
    """Whether the store was moved without this file, so that another may now have its place."""
    exists = os.path.exists  # Unlike Path.exists, it is False in a folder that we may not enter.
    return bool(origin.store) and exists(origin.key.path) and not exists(origin.store)
