"""`remove` says what it would take, and takes only that."""

import json
import os
from pathlib import Path

import pytest

from polyhpc.store import schema
from polyhpc.store.compaction import compact
from polyhpc.store.reader import open_store
from polyhpc.store.records import Failure
from polyhpc.store.removal import Removal
from polyhpc.store.resume import resume
from polyhpc.store.writer import Writer
from tests.store.cases import case, exported, write
from tests.support import command

LOADED = {"boundary": "free", "stress_mpa": -7}


@pytest.fixture
def store(tmp_path):
    return write(tmp_path / "store", [1, 2, case(1, **LOADED)], [1, case(3, **LOADED)])


def test_nothing_changes_without_yes(store):
    before = sorted((store / "shards").iterdir())
    said = command("remove", store, "--structure", "s-1").stdout
    assert "would remove 6 labels, in 2 cases of 1 structures" in said and "--yes" in said
    assert "of method relax, material terfenol-d, physics_revision 3" in said
    assert sorted((store / "shards").iterdir()) == before


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        (["--structure", "s-1"], [2, case(3, **LOADED)]),
        (["--structure", "s-1", "--structure", "s-3"], [2]),
        (["--where", "stress_mpa=-7"], [1, 2]),
        (
            ["--where", "stress_mpa=0", "--structure", "s-1"],
            [2, *(case(n, **LOADED) for n in (1, 3))],
        ),
        (["--where", "method=relax"], []),
    ],
)
def test_every_copy_of_the_chosen_cases_goes_and_the_rest_stay_whole(store, tmp_path, flags, left):
    command("remove", store, *flags, "--yes")
    expected = write(tmp_path / "expected", left)
    assert exported(store) == exported(expected)
    assert resume(store).done == resume(expected).done
    snapshot = open_store(store)
    assert all(snapshot.microstructure(name).grains for name in snapshot.structures.index)
    command("verify", store)


def test_a_case_is_never_cut_in_two(store):
    said = command("remove", store, "--where", "field_kA_m=600", "--yes").stdout
    assert "4 cases stay" in said
    assert len(open_store(store).labels) == 12


def test_it_must_be_told_what_to_take(store):
    assert "say what to remove" in command("remove", store, "--yes", status=2).stderr
    assert "structure=s-1" in command("remove", store, "--structure", "s-9", status=2).stderr


def test_superseded_takes_only_what_has_been_replaced(store):
    write(store, *([case(number, name="scan", origin="scan.npz")] for number in (5, 6)))
    before = exported(store)
    said = json.loads(command("remove", store, "--superseded", "--yes", "--json").stdout)
    assert (said["labels"], said["removed"]) == (3, True)
    assert exported(store) == before
    assert json.loads(command("status", store, "--json").stdout)["superseded"] == 0


def test_the_earlier_version_of_a_file_never_comes_back(tmp_path):
    earlier = [case(5, name="scan", origin="scan.npz", **keys) for keys in ({}, LOADED)]
    store = write(tmp_path / "store", [1, *earlier], [case(6, name="scan", origin="scan.npz")])
    refusal = command("remove", store, "--where", "stress_mpa=0", "--yes", status=2).stderr
    assert "would bring back scan~" in refusal
    command("remove", store, "--structure", "scan", "--yes")
    assert exported(store, "--superseded") == exported(write(tmp_path / "a", [1]), "--superseded")


def test_labels_are_counted_as_status_counts_them(tmp_path):
    store = write(tmp_path / "store", [case(1, [1000, 600]), case(1, [800, 600])])
    assert "remove 3 labels, in 2 cases" in command("remove", store, "--structure", "s-1").stdout


def test_a_choice_beside_failed_takes_no_label(store):
    command("remove", store, "--failed", "--where", "stress_mpa=-7", "--yes", status=2)
    assert len(open_store(store).labels) == 12


def test_failed_takes_the_records_and_no_label(store):
    Writer(store).fail(Failure(case(9).id, "s-9", "hung"))
    assert "and 1 records of failure" in command("remove", store, "--failed", "--yes").stdout
    assert (open_store(store).failures, len(open_store(store).labels)) == ([], 12)


@pytest.mark.parametrize("steps", range(4))
def test_an_interrupted_removal_loses_no_other_case(store, tmp_path, monkeypatch, steps):
    removal, sync, calls = Removal.choose(store, ["structure=s-1"]), os.fsync, iter(range(steps))

    def sync_or_stop(descriptor):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", sync_or_stop)
        removal.carry_out()
    assert {case(2).id, case(3, **LOADED).id} <= resume(store).done
    removal.carry_out()
    assert exported(store) == exported(write(tmp_path / "expected", [2, case(3, **LOADED)]))


@pytest.mark.parametrize("moment", ["encode", "rename"])
def test_a_compaction_never_brings_back_what_is_removed_beside_it(store, monkeypatch, moment):
    removal = Removal.choose(store, ["structure=s-1"])
    owner, name = (schema, "encode") if moment == "encode" else (Path, "replace")
    step = getattr(owner, name)

    def remove_first(*arguments):
        monkeypatch.setattr(owner, name, step)
        removal.carry_out()
        return step(*arguments)

    monkeypatch.setattr(owner, name, remove_first)
    compact(store)
    assert resume(store).done == {case(2).id, case(3, **LOADED).id}
