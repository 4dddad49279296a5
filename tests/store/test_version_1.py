"""Stores of format 1, with the exports that the releases which wrote them made.

`revision-1` and `with-failure` are from release 0.1.0. `revision-2` is from the last code that
wrote this format.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from polyhpc.errors import InputError
from polyhpc.store.compaction import compact
from polyhpc.store.reader import open_store
from polyhpc.structure.formats.npz import write_npz
from tests.store.cases import FIELDS, label, structure, write
from tests.support import LOOPBACK, command, polyhpc

VERSION_1 = Path(__file__).with_name("version-1")
STORES = {
    "revision-1/store": "revision-1/labels.csv",
    "revision-1/loop": "revision-1/loop.csv",
    "revision-1/measured": "revision-1/measured.csv",
    "revision-2/store": "revision-2/labels.csv",
}


def export_text(store, output, *flags):
    command("export", store, "-o", output, *flags)
    return pd.read_csv(output, dtype=str)


def assert_exports_as_then(store, then, output):
    expected = pd.read_csv(VERSION_1 / then, dtype=str)
    pd.testing.assert_frame_equal(export_text(store, output)[expected.columns], expected)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("store", STORES)
def test_it_exports_every_column_as_it_did_and_reading_changes_no_file(store, tmp_path):
    before = files_of(VERSION_1)
    assert_exports_as_then(VERSION_1 / store, STORES[store], tmp_path / "now.csv")
    command("verify", VERSION_1 / store)
    assert files_of(VERSION_1) == before


@pytest.mark.parametrize("store", ["revision-1/measured", "../version-2/preloads"])
def test_its_preload_lies_along_x(store):
    along_x = open_store(VERSION_1 / store, "stress_direction=1,0,0")
    assert along_x.labels.equals(open_store(VERSION_1 / store).labels)
    with pytest.raises(InputError, match=r"choose --where 'stress_direction=\[1, 0, 0\]'"):
        open_store(VERSION_1 / store, "stress_direction=y")


def test_graphs_voxels_and_failures_open():
    store = open_store(VERSION_1 / "with-failure")
    assert list(store.labels["lambda_eff"]) == [label(n, h) for n in (1, 2) for h in FIELDS]
    assert store.microstructure("s-2").shape == (3, 4, 5)
    assert store.graphs()["s-1"].grains == 4
    assert [failure.reason for failure in store.failures] == ["out of memory"]
    assert (store.physics["revision"], store.physics["material"]["name"]) == (1, "terfenol-d")


@pytest.mark.skipif(not LOOPBACK, reason="a read-only mount needs root and namespaces")
def test_it_is_read_on_a_read_only_disk(tmp_path):
    mount = 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" 2> /dev/null && exec "$@"'
    launcher = ("unshare", "--mount", "sh", "-c", mount, VERSION_1)
    store = VERSION_1 / "revision-1/store"
    assert (
        "6 labels" in polyhpc("export", store, "-o", tmp_path / "a.csv", launcher=launcher).stdout
    )


def joined(tmp_path):
    store = tmp_path / "store"
    for old in STORES:
        shutil.copytree(VERSION_1 / old, store, dirs_exist_ok=True)
    return store


# Each store is compacted by a fork, which saves importing again, and is killed one call later.
KILLED_AT_EACH_CALL = """
import os, shutil, signal, sys
from polyhpc.store.compaction import compact

def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove") or (event == "open" and ".draft" in str(arguments[0])):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for left in range(100):
    store = shutil.copytree(sys.argv[1], os.path.join(sys.argv[2], str(left)))
    if not os.fork():
        sys.addaudithook(count)
        compact(store)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
sys.exit("it never finished")
"""


def test_a_migration_that_is_killed_before_any_change_to_a_file_loses_nothing(tmp_path):
    old, killed = joined(tmp_path / "whole"), tmp_path / "killed"
    subprocess.run([sys.executable, "-c", KILLED_AT_EACH_CALL, old, killed], check=True)
    whole, stores = export_text(old, tmp_path / "a.csv", "--superseded"), [*killed.iterdir()]
    assert len(stores) > 11
    for store in stores:
        assert export_text(store, tmp_path / "a.csv", "--superseded").equals(whole)
        compact(store)
        assert export_text(store, tmp_path / "a.csv", "--superseded").equals(whole)
        assert json.loads((store / "store.json").read_text()) == {"version": 2}


def test_new_labels_join_old_ones_and_training_tells_them_apart(tmp_path):
    store = write(shutil.copytree(VERSION_1 / "with-failure", tmp_path / "store"), [3, 4, 5])
    assert len(open_store(store).labels) == 15
    refusal = command("train", store, "-o", tmp_path / "run", status=2).stderr
    assert "--where physics_revision=3" in refusal


@pytest.mark.parametrize("revision", [1, 2])
def test_its_campaign_solves_only_what_is_missing_or_outdated(revision, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_1 / f"revision-{revision}", tmp_path / "project"))
    config = Path("campaign.yaml")
    config.write_text(config.read_text().replace("count: 3", "count: 4"))
    for solved in (4, 0):
        assert json.loads(command("launch-campaign", config, "--json").stdout)["solved"] == solved

    now, then = open_store("store").labels, pd.read_csv(VERSION_1 / "revision-2/labels.csv")
    assert list(now["physics_revision"]) == [3] * 8
    assert list(now["structure"][:6]) == list(then["structure"])
    assert list(now["lambda_eff"][:6]) == pytest.approx(list(then["lambda_eff"]), rel=1e-4)
    assert list(now["polarisation_T"]) == pytest.approx(list(4e-7 * np.pi * 8e5 * now["m_x"]))
    assert len(export_text("store", tmp_path / "a.csv", "--superseded")) == 8 + 6


def test_importing_its_table_again_adds_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_1 / "revision-1", tmp_path / "project"))
    assert "2 labels (0 new)" in command("import", "table.csv", "measured").stdout
    assert_exports_as_then("measured", "revision-1/measured.csv", tmp_path / "now.csv")
    assert json.loads(Path("measured/store.json").read_text()) == {"version": 1}


def test_an_edit_of_a_file_that_it_imported_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_1 / "revision-1", tmp_path / "project"))
    write_npz(Path("rod.npz"), structure(1))
    advice = command("import", "table.csv", "measured").stderr.split("`")[1]
    command(*advice.split()[1:], "--yes")
    assert open_store("measured").structures["grains"].to_dict() == {"rod": 5}
