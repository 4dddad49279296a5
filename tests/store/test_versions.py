"""An edit supersedes a file's earlier labels wherever it has gone, and nothing else does."""

import json
import shutil
from pathlib import Path

import pytest

import polyhpc
from polyhpc.store.compaction import compact
from polyhpc.store.reader import open_store
from tests.campaign.test_sweep import planned, project, save_scan, solved_here  # noqa: F401
from tests.store.cases import case, exported, write
from tests.support import command

FAULTS = Path(__file__).with_name("faults")
HEADER = "structure,field_kA_m,stress_mpa,strain_ppm"


def launch(store="store", files="scans/*.npz", **options):
    return solved_here(planned(store=store, structures={"files": files} | options))


def live(store="store", method="relax"):
    """How many grains each structure with such labels has."""
    snapshot = open_store(store)
    names = snapshot.labels.query("method == @method")["structure"].unique()
    return sorted(snapshot.structures["grains"][names])


def measure(*rows, flags=()):
    Path("table.csv").write_text("\n".join([HEADER, *rows]))
    return command("import", "table.csv", "store", *flags)


def join(theirs, ours):
    shutil.copytree(Path(theirs, "shards"), Path(ours, "shards"), dirs_exist_ok=True)


def test_a_simulation_with_another_scan_frame_leaves_the_measurements():
    for name in ("clean.ang", "measured.csv"):
        shutil.copy(FAULTS / name, name)
    command("import", "measured.csv", "store")
    launch(files="clean.ang", scan_frame="edax-1")
    command("remove", "store", "--superseded", "--yes")
    methods = sorted(row["method"] for row in exported(Path("store")))
    assert methods == ["domains"] * 2 + ["measured"] * 2
    command("import", "measured.csv", "store", "--scan-frame", "edax-3", "--replace")
    assert len(open_store("store").labels) == 6


def test_only_a_later_import_of_its_curve_supersedes_a_measurement():
    save_scan("a", 3)
    measure("scans/a.npz,100,0,500", "scans/a.npz,100,-7,400")
    launch()
    save_scan("a", 4)
    launch()
    assert (live(), live(method="measured")) == ([4], [3])
    assert "has changed" in measure("scans/a.npz,100,0,500").stderr
    save_scan("a", 5)
    launch()
    command("remove", "store", "--superseded", "--yes")
    snapshot = open_store("store", "method=measured")
    grains = snapshot.structures["grains"][snapshot.labels["structure"]]
    assert dict(zip(snapshot.labels["stress_mpa"], grains, strict=True)) == {0: 4, -7: 3}
    assert live() == [5]


def test_a_measurement_that_an_earlier_release_hid_counts_again():
    shutil.copytree(Path(__file__).with_name("version-2") / "hidden", "store")
    assert open_store("store").labels["method"].value_counts()["measured"] == 2


def test_an_option_that_changes_nothing_does_not_keep_a_version_alive():
    save_scan("a", 3)
    launch(), launch(fill_unassigned=True)
    save_scan("a", 4)
    launch()
    assert live() == [4]


def test_structures_with_the_texture_of_an_edited_file_are_superseded():
    def launch_series(count, seed=1):
        series = {"count": count, "grid": 6, "grains": 4, "texture_from": "scans/a.npz"}
        solved_here(planned(structures={"generate": series | {"cell_nm": 2}}, seed=seed))
        return len(open_store("store").structures)

    save_scan("a", 3)
    assert (launch_series(2), launch_series(1, seed=2)) == (2, 3)
    save_scan("a", 5)
    assert launch_series(1) == 1
    save_scan("a", 3)
    assert launch_series(1) == 3


def test_a_renamed_file_is_followed_and_its_old_name_is_free():
    save_scan("a", 3)
    launch()
    Path("scans/a.npz").rename("scans/b.npz")
    assert launch() == []
    save_scan("a", 6)
    launch(files="scans/a.npz")
    assert live() == [3, 6]
    save_scan("b", 4)
    launch()
    compact("store")
    join("store", write(Path("other")))
    assert live() == live("other") == [4, 6]


def test_a_file_that_is_renamed_and_edited_at_once_is_pointed_out(capsys):
    save_scan("a", 3)
    launch()
    Path("scans/a.npz").unlink()
    save_scan("b", 4)
    launch()
    assert "a.npz, which is no longer there" in capsys.readouterr().err
    assert live() == [3, 4]


@pytest.mark.parametrize("edited", "ab")
def test_a_copy_keeps_its_labels_when_the_other_file_is_edited(edited):
    save_scan("a", 3)
    launch()
    shutil.copy("scans/a.npz", "scans/b.npz")
    launch(files="scans/b.npz")
    save_scan(edited, 4)
    launch(files=f"scans/{edited}.npz")
    assert live() == [3, 4]


def test_an_edit_is_noticed_after_the_store_alone_has_moved():
    save_scan("a", 3)
    launch()
    Path("far/away").mkdir(parents=True)
    Path("store").rename("far/away/store")
    save_scan("a", 4)
    launch("far/away/store")
    assert live("far/away/store") == [4]


@pytest.mark.parametrize(
    ("bring", "expected"),
    [
        (lambda: shutil.copytree("theirs", "ours", dirs_exist_ok=True), [4]),
        (lambda: shutil.move("theirs/store", "ours/store"), [3, 4]),
        (lambda: join("theirs/store", write(Path("ours/store"))), [3, 4]),
    ],
    ids=["project copied", "store moved to another project", "store joined"],
)
def test_another_file_at_the_same_place_is_an_edit_only_in_the_same_project(bring, expected):
    polyhpc.save(polyhpc.generate(grid=4, grains=3), "theirs/a.npz")
    launch("theirs/store", "theirs/a.npz")
    Path("ours").mkdir()
    bring()
    polyhpc.save(polyhpc.generate(grid=4, grains=4), "ours/a.npz")
    launch("ours/store", "ours/a.npz")
    assert live("ours/store") == expected


def test_joined_stores_know_the_versions_of_a_file_that_they_share():
    for grains, store in ((3, "runs/first"), (4, "store")):
        save_scan("a", grains)
        launch(store)
    join("runs/first", "store")
    assert live() == [4]
    save_scan("a", 5)
    launch()
    assert live() == [5]


def test_an_origin_of_an_earlier_release_is_followed():
    write(Path("store"), [case(1, name="a", origin="../scans/a.npz#0123456789ab")])
    save_scan("a", 7)
    launch()
    assert live() == [7]
    assert json.loads(command("status", "store", "--json").stdout)["superseded"] == 3
