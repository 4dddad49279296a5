"""One structure in two forms lands in one fold, and structures that are only alike need not."""

from dataclasses import replace

import numpy as np
import pytest

from polyhpc.learn.data.samples import Sample
from polyhpc.learn.data.splits import calibration_splits, in_turn, split
from polyhpc.learn.data.twins import twin_groups
from polyhpc.structure.microstructure import Microstructure
from tests.learn.cases import FIELDS, settings, structure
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
