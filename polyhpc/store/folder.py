"""A store's folder: what lies where, and how to see all of it while others write."""

import errno
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import h5py

from polyhpc.core.files import published, require_writable
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.store import schema
from polyhpc.store.records import Failure, SolvedCase
from polyhpc.store.shard import Shard, ShardDamaged, ShardGone, require_version

T = TypeVar("T")

# A store up to this size is checked byte for byte on every read, in a fraction of a second.
ALWAYS_CHECKED_BYTES = 256 * 2**20
# NFS may list a deleted file for up to a minute.
STALE_LISTING_SECONDS = 90


class StoreFolder:
    """The files of one store, which need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.marker = self.path / "store.json"
        self.shard_folder = self.path / "shards"
        self.failure_folder = self.path / "failures"
        self.damaged_folder = self.path / "damaged"

    def exists(self) -> bool:
        """Whether the folder has been made a store."""
        return self.marker.exists()

    def require(self) -> int:
        """Refuse what is not a store that this release can read. Returns its format's version."""
        try:
            version = int(json.loads(self.marker.read_bytes())["version"])
        except (FileNotFoundError, NotADirectoryError):
            cause = "is not a polyhpc store" if self.path.exists() else "no such store"
            raise InputError(
                f"{self.path}: {cause}; give the folder that a campaign or an import wrote."
            ) from None
        except OSError as error:
            raise InputError(f"{self.marker}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f'{self.marker}: is damaged; it should hold {{"version": {schema.FORMAT_VERSION}}}.'
            ) from None
        require_version(version, self.path)
        return version

    def require_writable(self) -> None:
        """Refuse a place where no store can be made, or whose store this release cannot add to."""
        require_writable(self.marker)
        if self.exists():
            self.require()

    def create(self) -> None:
        """Make the store, or mark an old one with today's version, before anything is written.

        An earlier release then refuses the store, and cannot misread it.
        """
        with self.writing():
            for folder in (self.shard_folder, self.failure_folder):
                folder.mkdir(parents=True, exist_ok=True)
            if not self.exists() or self.require() < schema.FORMAT_VERSION:
                with published(self.marker) as draft:
                    draft.write_text(json.dumps({"version": schema.FORMAT_VERSION}) + "\n")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn an error of the file system, such as a full disk, into one message."""
        try:
            yield
        except OSError as error:
            fix = "make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "mend that"
            raise PolyhpcError(
                f"{self.path}: cannot write to the store: {error.strerror}. All that it holds is "
                f"intact; {fix} and run the same command again."
            ) from None

    def publish(self, cases: Iterable[SolvedCase]) -> list[Shard]:
        """Write the cases as new shards, one for each set of label columns, and return those."""
        groups = defaultdict(list)
        for case in cases:
            groups[case.quantities].append(case)
        with self.writing():
            return [
                Shard.publish(self.shard_folder, schema.encode(group)) for group in groups.values()
            ]

    def shards(self) -> list[Shard]:
        """The published shards, in order of name."""
        # A listing is not atomic: one that overlaps a compaction can miss both the old shard and
        # the new. Then the second listing has the new one.
        names = {*_names(self.shard_folder), *_names(self.shard_folder)}
        return [
            Shard(self.shard_folder / name, suspect=name.replace(".h5", ".damaged") in names)
            for name in sorted(names)
            if name.endswith(".h5")
        ]

    def survey(
        self, reader: Callable[[h5py.File], T], thorough: bool = False
    ) -> tuple[dict[Shard, T], list[Shard]]:
        """Call `reader` on every shard. Returns its value for each, and the damaged shards.

        Every case that was published before the call is in a shard that is read. A shard is deleted
        only after a newer one holds its cases, so when one has gone, listing again finds them.
        `thorough` checks every byte.
        """
        found: dict[Shard, T] = {}
        damaged: list[Shard] = []
        gone_since: dict[Path, float] = {}
        while True:
            shards = self.shards()
            thorough = thorough or sum(shard.size for shard in shards) <= ALWAYS_CHECKED_BYTES
            seen = {shard.path for shard in (*found, *damaged)}
            gone = []
            for shard in shards:
                try:
                    if shard.path not in seen:
                        found[shard] = shard.read(reader, thorough)
                except ShardDamaged:
                    damaged.append(shard)
                except ShardGone:
                    gone.append(shard.path)
            if not gone:
                return found, damaged
            _outwait_stale_listing(gone, gone_since)

    def record_failure(self, failure: Failure) -> None:
        """Write the record, in place of any earlier one of its case."""
        with self.writing(), published(self.failure_folder / f"{failure.case}.json") as draft:
            draft.write_text(json.dumps(asdict(failure)) + "\n")

    def failed_ids(self) -> set[str]:
        """The ids of the cases that have a record of failure."""
        names = _names(self.failure_folder)
        return {name.removesuffix(".json") for name in names if name.endswith(".json")}

    def failures(self, case_ids: Iterable[str]) -> list[Failure]:
        """The records of these cases, in order of structure."""
        failures = []
        for case in case_ids:
            path = self.failure_folder / f"{case}.json"
            try:
                failures.append(Failure(**json.loads(path.read_bytes())))
            except FileNotFoundError:
                continue  # it has succeeded since
            except (OSError, ValueError, TypeError):
                failures.append(Failure(case, "unknown", f"its record, {path}, cannot be read"))
        return sorted(failures, key=lambda failure: (failure.structure, failure.case))

    def forget_failures(self, case_ids: Iterable[str]) -> None:
        """Delete the records of these cases. A case without one is passed over."""
        with self.writing():
            for case in case_ids:
                (self.failure_folder / f"{case}.json").unlink(missing_ok=True)

    def move_aside(self, shard: Shard) -> Path:
        """Take a damaged shard out of the store, and keep it for whoever wants to look."""
        kept = self.damaged_folder / shard.path.name
        with self.writing():
            self.damaged_folder.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another launch was quicker
                shard.path.replace(kept)
            shard.marker.unlink(missing_ok=True)
        return kept

    def set_aside(self) -> list[Path]:
        """Damaged shards that a launch has taken out of the store."""
        return [self.damaged_folder / name for name in sorted(_names(self.damaged_folder))]


def _names(folder: Path) -> list[str]:
    """Drafts are hidden. Empty folders may be absent, as copying tools drop them."""
    try:
        return [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise PolyhpcError(f"{folder}: cannot be listed: {error.strerror}.") from None


def _outwait_stale_listing(gone: Sequence[Path], gone_since: dict[Path, float]) -> None:
    now = time.monotonic()
    waited, path = max((now - gone_since.setdefault(path, now), path) for path in gone)
    if waited > STALE_LISTING_SECONDS:
        raise PolyhpcError(f"{path}: is listed but cannot be opened; check the file system.")
    time.sleep(min(waited, 1))
