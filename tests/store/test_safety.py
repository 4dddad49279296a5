"""Damage, kills, compaction under a reader's feet, and a full disk."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from polyhpc.errors import PolyhpcError
from polyhpc.store import compaction, folder, schema
from polyhpc.store.compaction import compact
from polyhpc.store.reader import Snapshot, open_store
from polyhpc.store.resume import resume
from polyhpc.store.shard import ShardDamaged
from tests.store.cases import case, shard_of, write
from tests.support import ROOT, command


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x10
    path.write_bytes(content)


DAMAGE = {
    "flipped": lambda path: flip(path, path.stat().st_size // 2),
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 100),
    "emptied": lambda path: os.truncate(path, 0),
    "overwritten": lambda path: path.write_text("not HDF5"),
}


@pytest.fixture
def as_if_large(monkeypatch):
    """A large store is not checked byte for byte on every read."""
    monkeypatch.setattr(folder, "ALWAYS_CHECKED_BYTES", 0)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_by_every_command_and_made_good_by_the_next_launch(tmp_path, damage):
    store = write(tmp_path / "store", [1], [2, 3], [4])
    shard = shard_of(store, 2)
    DAMAGE[damage](shard)
    for name, *flags in (["verify"], ["status"], ["export", "-o", tmp_path / "x.csv"], ["compact"]):
        assert shard.name in command(name, store, *flags, status=1).stderr
    assert not (tmp_path / "x.csv").exists()

    assert resume(store, dry_run=True).damaged == (shard,)
    progress = resume(store)
    assert progress.done == {case(1).id, case(4).id}
    assert progress.damaged == (store / "damaged" / shard.name,)
    write(store, [2, 3])
    assert "12 labels" in command("verify", store).stdout
    assert shard.name in command("status", store).stdout


def test_what_verify_finds_in_a_large_store_is_known_to_the_next_launch(tmp_path, as_if_large):
    shard = shard_of(write(tmp_path, [1], [2]), 2)
    flip(shard, shard.read_bytes().index(case(2).structure.voxels.slabs[0]) + 5)
    assert not Snapshot(tmp_path).damaged
    assert json.loads(command("verify", tmp_path, "--json", status=1).stdout)["damaged"] == [
        str(shard)
    ]
    assert resume(tmp_path).done == {case(1).id}


def test_a_shard_restored_from_a_backup_counts_again(tmp_path, as_if_large):
    shard = shard_of(write(tmp_path, [1]), 1)
    flip(shard, 500)
    command("verify", tmp_path, status=1)
    flip(shard, 500)
    assert len(open_store(tmp_path).labels) == 3
    assert list(shard.parent.iterdir()) == [shard]


def test_a_renamed_shard_is_not_trusted(tmp_path):
    shard = shard_of(write(tmp_path, [1]), 1)
    assert Snapshot(tmp_path).damaged == []
    copy = shard.rename(shard.with_name("copy.h5"))
    assert Snapshot(tmp_path).damaged == [copy]


def test_no_flipped_bit_in_a_large_store_gives_a_wrong_number(tmp_path, as_if_large):
    shard = shard_of(write(tmp_path, [1, 2]), 1)

    def content(file):
        index, cases = schema.read_index(file), schema.read_cases(file, voxels=False)
        arrays = [index.cases, index.labels, *(file["grain_ids"][case.id][:] for case in cases)]
        for held in cases:
            arrays += [held.grain_lambda, *vars(held.structure.graph).values()]
        arrays = [array for array in arrays if array is not None]
        return index.conditions, index.quantities, [array.tobytes() for array in arrays]

    [reader] = folder.StoreFolder(tmp_path).shards()
    expected, caught = reader.read(content), 0
    for offset in np.random.default_rng(1).choice(reader.size, 300, replace=False):
        flip(shard, offset)
        try:
            assert reader.read(content) == expected  # the bit was in padding
        except ShardDamaged:
            caught += 1
        flip(shard, offset)
    assert caught > 150


def test_a_snapshot_outlives_a_compaction_and_ignores_later_cases(tmp_path):
    snapshot = open_store(write(tmp_path, [1], [2], [3]))
    before, after = compact(write(tmp_path, [4]))
    assert (len(before), len(after)) == (4, 1)
    assert [graph.grains for graph in snapshot.graphs().values()] == [4, 5, 6]
    assert snapshot.microstructure("s-3").grains == 6
    assert snapshot.labels.equals(open_store(tmp_path).labels.head(9))


def test_a_compaction_in_the_middle_of_opening_loses_nothing(tmp_path, monkeypatch):
    write(tmp_path, [1], [2], [3])
    read_index = schema.read_index

    def compact_then_read(file):
        compact(tmp_path)
        return read_index(file)

    monkeypatch.setattr(schema, "read_index", compact_then_read)
    assert len(open_store(tmp_path).all_labels) == 9


def test_a_shard_deleted_under_a_snapshot_is_reported(tmp_path):
    snapshot = open_store(write(tmp_path, [1], [2]))
    shard_of(tmp_path, 2).unlink()
    with pytest.raises(PolyhpcError, match="has left the store"):
        snapshot.graphs()


def test_writers_keep_the_number_of_shards_small(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "FAN_IN", 4)
    for number in range(40):
        write(tmp_path, [number])
    store = open_store(tmp_path)
    assert len(store.shards) < 8
    assert len(store.labels) == 120


def test_compact_leaves_full_shards_alone_and_clears_only_old_drafts(tmp_path, monkeypatch):
    full = shard_of(write(tmp_path, range(30), [30], [31]), 0)
    monkeypatch.setattr(compaction, "FULL_BYTES", full.stat().st_size)
    old, recent = (tmp_path / "shards" / f".draft-{name}.h5" for name in ("old", "recent"))
    for draft in (old, recent):
        draft.write_text("half a shard")
    os.utime(old, (0, 0))
    assert "3 shards before, 2 now" in command("compact", tmp_path).stdout
    assert (full.exists(), old.exists(), recent.exists()) == (True, False, True)


def test_killed_writers_lose_nothing_and_damage_nothing():
    script = [sys.executable, ROOT / "benchmarks" / "store_kills.py", "--kills", "20"]
    done = subprocess.run(script, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["cases"] > 0


FILL_THE_DISK = """
import json, os, sys, time
from polyhpc.errors import PolyhpcError
from polyhpc.store.compaction import compact
from polyhpc.store.status import status
from tests.store.cases import Writer, case, write

store, ballast = sys.argv[1] + "/store", sys.argv[1] + "/ballast"
write(store, [0], [1])
os.system(f"cat /dev/zero > '{ballast}' 2> /dev/null")

def add_until_the_timer_has_failed():
    writer = Writer(store, publish_seconds=0.01)
    for number in range(2, 1000):
        writer.add(case(number))
        time.sleep(0.02)

messages = []
for work in (lambda: write(store, [2]), add_until_the_timer_has_failed, lambda: compact(store)):
    try:
        work()
    except PolyhpcError as error:
        messages.append(str(error))
full, files = status(store, thorough=True), os.listdir(store + "/shards")
os.unlink(ballast)
print(json.dumps([messages, full, files, status(write(store, [2]), thorough=True)]))
"""


def test_a_full_disk_gives_a_message_and_an_intact_store(tmp_path):
    mount = 'mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@"'
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if not shutil.which("unshare") or subprocess.call([*on_a_small_disk, "true"]):
        pytest.skip("needs leave to mount a tmpfs in a private namespace")
    script = [*on_a_small_disk, sys.executable, "-c", FILL_THE_DISK, tmp_path]
    done = subprocess.run(script, capture_output=True, text=True, cwd=ROOT, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    messages, full, files, later = json.loads(done.stdout)
    assert len(messages) == 3
    assert all("No space left on device" in text and "intact" in text for text in messages)
    assert (full["labels"], full["damaged"], len(files)) == (6, [], 2)
    assert (later["labels"], later["damaged"]) == (9, [])
