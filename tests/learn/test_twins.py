"""One structure in two forms lands in one fold, and structures that are only alike need not."""

from dataclasses import replace

import numpy as np
import pytest

from polyhpc.learn import runs
from polyhpc.learn.data.samples import Sample, read_samples
from polyhpc.learn.data.splits import calibration_splits, in_turn, split
from polyhpc.learn.data.twins import twin_groups
from polyhpc.learn.training import train as training
from polyhpc.learn.training.checkpoint import TrainingCheckpoint
from polyhpc.store.reader import open_store
from polyhpc.store.records import StoredStructure
from polyhpc.structure.microstructure import Microstructure
from tests.learn.cases import FIELDS, case, settings, solved, structure, write_store
from tests.learn.test_models import relabelled_axes, renumbered

DEGREE = np.radians(1)
KINDS = {
    "few grains": {"grains": (2, 12)},
    "many grains": {"grains": (60, 120)},
    "a sharp texture": {"grains": (20, 60), "texture": "component", "spread_deg": 1},
    "a perfect fibre": {"grains": 30, "texture": "fibre", "spread_deg": 0, "size_spread": 0},
    "single crystals": {"grains": 1, "texture": "random"},
}


def rounded(made, step_rad):
    return replace(made, euler=step_rad * np.rint(made.euler / step_rad))


def coarser(made, factor):
    """The smallest grains vanish."""
    kept, ids = np.unique(made.grain_ids[::factor, ::factor, ::factor], return_inverse=True)
    return replace(made, grain_ids=ids, euler=made.euler[kept])


def names_in_groups(structures):
    groups = twin_groups([Sample.unlabelled(made, FIELDS) for made in structures])
    return sorted([sample.name for sample in group] for group in groups)


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_structure_is_its_twin_and_no_other_s(kind):
    originals = [structure(index, grid=16, **KINDS[kind]) for index in range(6)]
    forms = {
        "generated on another grid": lambda made, i: structure(i, grid=9, **KINDS[kind]),
        "resampled": lambda made, i: renumbered(coarser(made, 4), i),
        "with other cube axes": relabelled_axes,
        "rounded to 0.001 rad": lambda made, i: rounded(made, 0.001),
        "rounded to 0.01 rad": lambda made, i: rounded(made, 0.01),
        "rounded to degrees": lambda made, i: renumbered(rounded(made, DEGREE), i),
        "resampled and rounded": lambda made, i: renumbered(rounded(coarser(made, 2), DEGREE), i),
    }
    for form, change in forms.items():
        copies = [change(made, index) for index, made in enumerate(originals)]
        assert names_in_groups(originals + copies) == [[s.name] * 2 for s in originals], form


def layers(name, first_voxels, *angles_deg):
    ids = (np.arange(16) >= first_voxels).astype(int)[:, None, None] * np.ones((1, 2, 2), int)
    return Microstructure(ids, np.radians(angles_deg), (2, 2, 2), name=name)


@pytest.mark.parametrize(
    "series",
    [
        lambda i: layers(f"crystal {i}", 16, (10 + i, 20, 30)),
        lambda i: layers(f"crystal {i}", 16, (10.123 + 0.3 * i, 20, 30)),
        lambda i: layers(f"tilt {i}", 8, (0, 0, 0), (5 + i, 0, 0)),
        lambda i: layers(f"thickness {i}", 1 + i, (0, 0, 0), (45, 0, 0)),
        lambda i: structure(0, grains=12, texture="component", component_deg=(5 * i, 9, 0)),
        lambda i: replace(structure(i, grains=12), euler=structure(0, grains=12).euler),
        lambda i: rounded(
            structure(i, grid=8 + i, grains=80, texture="component", spread_deg=1),
            DEGREE * (i % 2 or 1e-7),
        ),
    ],
    ids=["whole degrees", "fine steps", "tilts", "thicknesses", "textures", "shapes", "sharp"],
)
def test_a_series_of_like_structures_stays_apart(series):
    assert len(names_in_groups(map(series, range(12)))) == 12


@pytest.mark.parametrize("by", ["structure", "point"])
def test_twins_share_their_parts_and_their_calibration_fold(by):
    originals = [structure(index) for index in range(40)]
    copies = [rounded(coarser(made, 2), 0.01) for made in originals]
    samples = [Sample.unlabelled(made, FIELDS) for made in originals + copies]
    # A copy that was read from a file does not know its texture.
    samples[:10] = [replace(sample, texture="fibre") for sample in samples[:10]]
    keys = {"split": by} if by == "point" else {"hold_out": "fibre"}
    parts = split(samples, settings(**keys))
    places = {(s.name, f, part) for part in parts for s in parts[part] for f in s.fields_kA_m}
    assert len(places) == 40 * len(FIELDS)

    learned = {sample.name for sample in parts["train"] + parts["validation"]}
    tested = []
    for fold in calibration_splits(parts, {sample.draw for sample in in_turn(parts)}):
        held = {sample.name for sample in fold["test"]}
        assert not held & {sample.name for sample in fold["train"] + fold["validation"]}
        tested += held
    assert sorted(tested) == sorted(learned)


def swept(folder, key, values, **keys):
    """The samples of a store that has 20 structures at each value. The labels play no part."""
    made = [structure(i, grid=6, **keys, **{key: value}) for value in values for i in range(20)]
    cases = (replace(case(0), id=s.content_id(), structure=StoredStructure.pack(s)) for s in made)
    return read_samples(open_store(write_store(folder, cases)))


def test_a_sweep_of_the_generator_keeps_each_seed_and_index_in_one_part(tmp_path):
    samples = swept(tmp_path, "spread_deg", (5, 15), texture="fibre")
    assert len(samples) == 40
    parts = split(samples, settings())
    assert len({(s.name.partition("~")[0], part) for part in parts for s in parts[part]}) == 20
    assert len({sample.draw for sample in in_turn(parts)}) == 20


def test_one_family_of_a_sweep_of_textures_can_be_held_out(tmp_path):
    samples = swept(tmp_path, "texture", ("random", "component", "fibre"))
    parts = split(samples, settings(hold_out="fibre"))
    assert [sample.texture for sample in parts["test"]] == ["fibre"] * 20
    assert len({sample.draw for sample in parts["train"] + parts["validation"]}) == 20


@pytest.mark.parametrize(("version", "resumes"), [(3, False), (4, True)])
def test_a_checkpoint_resumes_only_if_its_split_knew_these_twins(
    version, resumes, tmp_path, monkeypatch
):
    made = [structure(i, grid=4, grains=n) for n in (3, 4) for i in range(3)]
    store, run = write_store(tmp_path / "store", map(solved, made)), tmp_path / "run"
    asked = settings(epochs=1, members=1, intervals=False, checkpoint_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(runs, "FORMAT_VERSION", version)
        patch.setattr(training.Trainer, "write_run", None)  # It stops after its last epoch.
        training.train(store, run, asked, quiet=True)
    [stopped] = TrainingCheckpoint.read(run / runs.CHECKPOINT).history
    metrics = training.train(store, run, asked, quiet=True)
    assert (metrics["training_seconds"] == stopped["seconds"]) == resumes
