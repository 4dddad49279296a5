"""What is written is what is read, once."""

import dataclasses
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.solver.settings import SolverSettings
from polyhpc.store import schema, shard, voxels
from polyhpc.store.compaction import compact
from polyhpc.store.identity import case_id, content_id
from polyhpc.store.quantities import IMPORTED, Quantity, label_table
from polyhpc.store.reader import open_store
from polyhpc.store.records import Failure
from polyhpc.store.resume import Progress, resume
from polyhpc.store.writer import Writer
from polyhpc.structure.graph import grain_graph
from tests.store.cases import FIELDS, PHYSICS, case, label, structure, write
from tests.support import command

VERSION_1 = Path(__file__).with_name("version-1")


def test_everything_comes_back(tmp_path):
    store = open_store(write(tmp_path, [10, 2], [pickle.loads(pickle.dumps(case(1)))]))
    assert list(store.structures.index) == ["s-1", "s-2", "s-10"]
    assert list(store.structures["texture"]) == ["fibre", "random", "random"]
    assert list(store.labels["lambda_eff"]) == [label(n, h) for n in (1, 2, 10) for h in FIELDS]
    named = {"m_y": 0.1, "strain_yz": 4e-6, "stress_xy_mpa": 6, "stray_J_m3": 30, "evaluations": 12}
    assert store.labels.loc[0, list(named)].to_dict() == named
    assert store.quantities["lambda_eff"].unit == "strain"
    assert store.solver_settings.physics() == PHYSICS

    original, stored = structure(2, grains=5), store.microstructure("s-2")
    assert content_id(stored) == content_id(original)
    for name, expected in vars(grain_graph(original)).items():
        np.testing.assert_array_equal(getattr(store.graphs(["s-2"])["s-2"], name), expected)
    [per_grain] = store.grain_lambda(store.labels.query("structure == 's-2' and step == 1"))
    np.testing.assert_array_equal(per_grain, label(2, 600) + 1e-6 * np.arange(5))


def test_a_large_grid_is_stored_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(voxels, "SLAB_VOXELS", 40)
    assert len(case(2).structure.voxels.slabs) == 2
    compact(write(tmp_path, [2], [3]))
    assert content_id(open_store(tmp_path).microstructure("s-2")) == content_id(structure(2))


def test_an_id_follows_the_physics_and_not_the_hardware():
    def of(fields=FIELDS, **settings):
        return case_id("a", fields, SolverSettings(**settings).physics())

    assert of() == of(ranks=4) == of(device="cuda") == of(fields=[1000, 600, 200])
    assert of([0.0]) == of([-0.0])
    others = [of(stiffness="uniform"), of(cell_nm=3), of(method="llg"), of(FIELDS[::-1])]
    assert len({of(), *others, case_id("b", FIELDS, PHYSICS)}) == 6
    assert content_id(structure(1)) == content_id(structure(1, name="renamed"))
    assert content_id(structure(1)) != content_id(dataclasses.replace(structure(1), cell_nm=None))


def test_unconverged_labels_are_kept_and_marked_but_not_offered_for_training(tmp_path):
    store = open_store(write(tmp_path, [case(1, unconverged=[200]), 2]))
    assert list(store.all_labels["converged"]) == [True, True, False, True, True, True]
    assert len(store.labels) == 5 and store.labels["converged"].all()
    assert resume(tmp_path, PHYSICS).unconverged == {case(1).id}


@pytest.mark.parametrize("order", [1, -1])
def test_the_better_converged_copy_of_a_case_wins(tmp_path, order):
    for unconverged in ([200], [])[::order]:
        write(tmp_path, [case(1, unconverged=unconverged)])
    for _ in range(2):
        assert list(open_store(tmp_path).all_labels["converged"]) == [True] * 3
        assert not resume(tmp_path, PHYSICS).unconverged
        compact(tmp_path)


def test_two_writers_of_one_case_give_no_duplicate_rows(tmp_path):
    with Writer(tmp_path, PHYSICS) as first, Writer(tmp_path, PHYSICS) as second:
        for number in range(4):
            first.add(case(number))
            second.add(case(number + 2))
    store = open_store(tmp_path)
    assert len(store.shards) == 2
    assert (len(store.done), len(store.all_labels)) == (6, 18)


def test_a_longer_list_of_fields_gives_one_row_a_field(tmp_path):
    store = open_store(write(tmp_path, [case(1, (1000, 200))], [case(1, (1000, 600, 200))]))
    assert list(store.labels["field_kA_m"]) == [1000, 600, 200]
    assert len(store.done) == 2


def test_a_loop_keeps_every_visit_in_order(tmp_path):
    settings, loop = SolverSettings(field_order="given"), (500, 0, -500, 0, 500)
    write(tmp_path, [case(1, loop, settings=settings)], physics=settings.physics())
    assert tuple(open_store(tmp_path).labels["field_kA_m"]) == loop


def test_structures_that_share_a_name_are_told_apart(tmp_path):
    store = open_store(write(tmp_path, [case(1, name="scan"), case(2, name="scan"), 3]))
    name = f"scan~{case(2).structure.id[:8]}"
    assert store.labels["structure"].nunique() == 3
    assert store.microstructure(name).grains == 5
    with pytest.raises(InputError, match="no structure named 'scan'"):
        store.microstructure("scan")


def test_a_second_property_needs_no_new_store(tmp_path):
    quantities = (*IMPORTED, Quantity("coercivity_kA_m", "kA/m", "property", "coercive field"))
    labels = label_table(quantities, [(field, 1e-4, True, 7.0) for field in FIELDS])
    compact(
        write(tmp_path, [1], [dataclasses.replace(case(2), quantities=quantities, labels=labels)])
    )
    store = open_store(tmp_path)
    np.testing.assert_array_equal(store.labels["coercivity_kA_m"], [np.nan] * 3 + [7] * 3)
    assert store.quantities["coercivity_kA_m"].unit == "kA/m"


def test_a_label_is_published_without_waiting_for_the_next(tmp_path):
    with Writer(tmp_path, PHYSICS, publish_seconds=0.01) as writer:
        writer.add(case(1))
        for _ in range(600):
            if resume(tmp_path, PHYSICS).done:
                break
            time.sleep(0.05)
        assert open_store(tmp_path).done == {case(1).id}


def test_an_interrupted_writer_keeps_what_it_has(tmp_path):
    with pytest.raises(KeyboardInterrupt), Writer(tmp_path, PHYSICS) as writer:
        writer.add(case(1))
        raise KeyboardInterrupt
    assert open_store(tmp_path).done == {case(1).id}


def test_a_failure_is_listed_until_its_case_succeeds(tmp_path):
    failure = Failure(case(1).id, "s-1", "killed by signal 9", attempts=3)
    Writer(tmp_path, PHYSICS).fail(failure)
    assert open_store(tmp_path).failures == [failure]
    assert resume(tmp_path, PHYSICS).failed == {failure.case}
    write(tmp_path, [1])
    assert not open_store(tmp_path).failures
    assert not list((tmp_path / "failures").iterdir())


def test_a_failure_goes_when_the_mended_structure_succeeds_under_a_new_id(tmp_path):
    for name in ("scan", "other"):
        Writer(tmp_path, PHYSICS).fail(Failure(f"old-{name}", name, "crashed"))
    store = open_store(write(tmp_path, [case(1, name="scan")]))
    assert [failure.structure for failure in store.failures] == ["other"]


def test_planning_creates_nothing(tmp_path):
    assert resume(tmp_path / "new", PHYSICS) == Progress()
    assert not (tmp_path / "new").exists()


class TestOtherPhysics:
    OTHER = SolverSettings(stiffness="uniform")

    def test_is_refused_with_the_difference(self, tmp_path):
        write(tmp_path, [1])
        for begin in (resume, Writer):
            with pytest.raises(InputError, match="stiffness: grain there, uniform here"):
                begin(tmp_path, self.OTHER.physics())

    def test_is_refused_when_two_writers_start_on_an_empty_store(self, tmp_path):
        late = Writer(tmp_path, self.OTHER.physics())
        late.add(case(2, settings=self.OTHER))
        write(tmp_path, [1])
        with pytest.raises(InputError, match="other physics"):
            late.flush()
        assert len(open_store(tmp_path).structures) == 1

    def test_cannot_be_passed_off_as_the_stores(self, tmp_path):
        with pytest.raises(ValueError, match="other physics"):
            Writer(tmp_path, PHYSICS).add(case(1, settings=self.OTHER))

    def test_is_noticed_when_shards_are_copied_in(self, tmp_path):
        write(tmp_path / "a", [1])
        write(tmp_path / "b", [case(2, settings=self.OTHER)], physics=self.OTHER.physics())
        shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
        assert len(compact(tmp_path / "a")[1]) == 2
        with pytest.raises(InputError, match=r"mixes labels of different physics.*stiffness"):
            open_store(tmp_path / "a")


def test_version_1_still_opens():
    store = open_store(VERSION_1)
    assert list(store.labels["lambda_eff"]) == [label(n, h) for n in (1, 2) for h in FIELDS]
    assert store.microstructure("s-2").shape == (3, 4, 5)
    assert store.graphs()["s-1"].grains == 4
    assert [failure.reason for failure in store.failures] == ["out of memory"]
    with h5py.File(store.shards[0].path) as file:
        assert file.attrs["version"] == 1


def test_labels_of_an_earlier_solver_never_join_new_ones(tmp_path):
    old = shutil.copytree(VERSION_1, tmp_path / "old")
    with pytest.raises(InputError, match="physics revision 1 there, 2 here"):
        resume(old, PHYSICS)
    assert len(open_store(old).labels) == 6

    shutil.copytree(write(tmp_path / "new", [3, 4, 5]), old, dirs_exist_ok=True)
    assert "physics revision" in command("train", old, "-o", tmp_path / "run", status=2).stderr


def test_a_newer_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "FORMAT_VERSION", 2)
        patch.setattr(shard, "FORMAT_VERSION", 2)
        write(tmp_path, [1])
    for _ in ("the store's version", "the shard's version"):
        with pytest.raises(InputError, match=r"version 2 .* upgrade polyhpc"):
            open_store(tmp_path)
        (tmp_path / "store.json").write_text('{"version": 1}')


def test_the_store_imports_no_solver_or_learning_library():
    code = (
        "import sys, polyhpc.store.writer, polyhpc.store.resume\n"
        "assert 'pandas' not in sys.modules\n"
        "import polyhpc.store.export, polyhpc.store.importers.measured\n"
        "assert not {'numba', 'pyfftw', 'torch', 'mpi4py', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
