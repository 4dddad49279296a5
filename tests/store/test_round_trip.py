"""What is written is what is read, once."""

import dataclasses
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest

from polyhpc.core.quantities import CONVERGED, FIELD, LAMBDA_EFF, Quantity
from polyhpc.errors import InputError
from polyhpc.store import schema, shard, voxels
from polyhpc.store.compaction import compact
from polyhpc.store.reader import open_store
from polyhpc.store.records import Failure, StoredStructure
from polyhpc.store.resume import resume
from polyhpc.store.writer import Writer
from polyhpc.structure.graph import grain_graph
from tests.store.cases import FIELDS, case, label, structure, write


def test_everything_comes_back(tmp_path):
    store = open_store(write(tmp_path, [10, 2], [pickle.loads(pickle.dumps(case(1)))]))
    assert list(store.structures.index) == ["s-1", "s-2", "s-10"]
    assert list(store.structures["texture"]) == ["fibre", "random", "random"]
    assert list(store.labels["lambda_eff"]) == [label(n, h) for n in (1, 2, 10) for h in FIELDS]
    named = {"m_y": 0.1, "strain_yz": 4e-6, "stress_xy_mpa": 6, "stray_J_m3": 30, "evaluations": 12}
    assert store.labels.loc[0, list(named)].to_dict() == named
    assert store.quantities["lambda_eff"].unit == "strain"
    assert store.conditions(store.rows) == [case(1).conditions]

    original, stored = structure(2, grains=5), store.microstructure("s-2")
    assert stored.content_id() == original.content_id()
    for name, expected in vars(grain_graph(original)).items():
        np.testing.assert_array_equal(getattr(store.graphs(["s-2"])["s-2"], name), expected)
    [per_grain] = store.grain_lambda(store.labels.query("structure == 's-2' and step == 1"))
    np.testing.assert_array_equal(per_grain, label(2, 600) + 1e-6 * np.arange(5))


def test_a_large_grid_is_stored_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(voxels, "SLAB_VOXELS", 40)
    assert len(case(2).structure.voxels.slabs) == 2
    compact(write(tmp_path, [2], [3]))
    assert open_store(tmp_path).microstructure("s-2").content_id() == structure(2).content_id()


def test_a_structure_s_id_follows_its_content():
    assert structure(1).content_id() == structure(1, name="renamed").content_id()
    for change in ({"cell_nm": None}, {"phase": [1, 1, 1, 2, 2]}):
        assert structure(1).content_id() != dataclasses.replace(structure(1), **change).content_id()


def test_phases_come_back(tmp_path):
    made = dataclasses.replace(structure(1, grains=4), phase=[1, 2, 2, 1])
    write(tmp_path, [dataclasses.replace(case(1), structure=StoredStructure.pack(made)), 2])
    assert open_store(tmp_path).microstructure("s-1").phase.tolist() == [1, 2, 2, 1]
    assert open_store(tmp_path).microstructure("s-2").phase is None


def test_unconverged_labels_are_kept_and_marked_but_not_offered_for_training(tmp_path):
    store = open_store(write(tmp_path, [case(1, unconverged=[200]), 2]))
    assert list(store.all_labels["converged"]) == [True, True, False, True, True, True]
    assert len(store.labels) == 5 and store.labels["converged"].all()
    assert resume(tmp_path).unconverged == {case(1).id}


@pytest.mark.parametrize("order", [1, -1])
def test_the_better_converged_copy_of_a_case_wins(tmp_path, order):
    for unconverged in ([200], [])[::order]:
        write(tmp_path, [case(1, unconverged=unconverged)])
    for _ in range(2):
        assert list(open_store(tmp_path).all_labels["converged"]) == [True] * 3
        assert not resume(tmp_path).unconverged
        compact(tmp_path)


def test_two_writers_of_one_case_give_no_duplicate_rows(tmp_path):
    with Writer(tmp_path) as first, Writer(tmp_path) as second:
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
    loop = (500, 0, -500, 0, 500)
    write(tmp_path, [case(1, loop, field_order="given")])
    assert tuple(open_store(tmp_path).labels["field_kA_m"]) == loop


def test_structures_that_share_a_name_are_told_apart(tmp_path):
    store = open_store(write(tmp_path, [case(1, name="scan"), case(2, name="scan"), 3]))
    name = f"scan~{case(2).structure.id[:8]}"
    assert store.labels["structure"].nunique() == 3
    assert store.microstructure(name).grains == 5
    with pytest.raises(InputError, match="no structure named 'scan'"):
        store.microstructure("scan")


def test_a_second_property_needs_no_new_store(tmp_path):
    quantities = (
        FIELD,
        LAMBDA_EFF,
        CONVERGED,
        Quantity("coercivity_kA_m", "kA/m", "property", "coercive field"),
    )
    labels = np.array(
        [(field, 1e-4, True, 7.0) for field in FIELDS], [(q.name, q.dtype) for q in quantities]
    )
    compact(
        write(tmp_path, [1], [dataclasses.replace(case(2), quantities=quantities, labels=labels)])
    )
    store = open_store(tmp_path)
    np.testing.assert_array_equal(store.labels["coercivity_kA_m"], [np.nan] * 3 + [7] * 3)
    assert store.quantities["coercivity_kA_m"].unit == "kA/m"


def test_a_label_is_published_without_waiting_for_the_next(tmp_path):
    with Writer(tmp_path, publish_seconds=0.01) as writer:
        writer.add(case(1))
        for _ in range(600):
            if resume(tmp_path).done:
                break
            time.sleep(0.05)
        assert open_store(tmp_path).done == {case(1).id}


def test_an_interrupted_writer_keeps_what_it_has(tmp_path):
    with pytest.raises(KeyboardInterrupt), Writer(tmp_path) as writer:
        writer.add(case(1))
        raise KeyboardInterrupt
    assert open_store(tmp_path).done == {case(1).id}


def test_a_failure_is_listed_until_its_case_succeeds(tmp_path):
    failure = Failure(case(1).id, "s-1", "killed by signal 9", attempts=3)
    Writer(tmp_path).fail(failure)
    assert open_store(tmp_path).failures == [failure]
    assert resume(tmp_path).failed == {failure.case}
    write(tmp_path, [1])
    assert not open_store(tmp_path).failures
    assert not list((tmp_path / "failures").iterdir())


def test_planning_creates_nothing(tmp_path):
    assert not resume(tmp_path / "new").done
    assert not (tmp_path / "new").exists()


def test_a_newer_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "FORMAT_VERSION", 3)
        patch.setattr(shard, "FORMAT_VERSION", 3)
        write(tmp_path, [1])
    for _ in ("the store's version", "the shard's version"):
        with pytest.raises(InputError, match=r"version 3 .* upgrade polyhpc"):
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
