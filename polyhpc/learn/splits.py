"""Which labels train, validate and test. A hash decides, so a growing store keeps its split."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from polyhpc.errors import InputError
from polyhpc.learn.samples import Sample
from polyhpc.learn.settings import FOLDS, TrainSettings
from polyhpc.learn.twins import twin_groups

PARTS = ("train", "validation", "test")
# Each costs two thirds of a training. More would cost more, and narrow the intervals but little.
CALIBRATION_FOLDS = 3
Split = dict[str, list[Sample]]
"""For each of `PARTS`, the structures that have labels in it, with those labels alone."""


def split(samples: Sequence[Sample], settings: TrainSettings) -> Split:
    """Share the labels among the parts. Twins stay together, and count as one structure."""
    if settings.drop_negative:
        samples = [sample.only(sample.labels >= 0) for sample in samples]
        samples = [sample for sample in samples if len(sample.labels)]
    leader = {s: min(twins, key=own_draw) for twins in twin_groups(samples) for s in twins}
    drawn = {replace(s, draw=own_draw(leader[s])): leader[s] for s in samples}
    if settings.split == "point":
        parts = _by_point(drawn, settings.fold)
    else:
        parts = _by_structure(list(drawn), settings)
    if settings.train_structures is not None:
        # In order of hash, so that each larger training set holds the smaller ones.
        kept = set(_draws(parts["train"])[: settings.train_structures])
        parts["train"] = [sample for sample in parts["train"] if sample.draw in kept]
    return parts


def in_turn(parts: Split) -> list[Sample]:
    """The samples of one part after another."""
    return [sample for part in PARTS for sample in parts[part]]


def calibration_splits(parts: Split, draws: Collection[int]) -> list[Split]:
    """Smaller splits of the training and validation parts, which test on each of `draws` once.

    A model that is trained on one of them has never met that split's test structures, not even
    to choose its epoch.
    """
    # Dealt like cards, so that each split keeps its share of the validation part.
    dealt = list(dict.fromkeys(_draws(parts["validation"]) + _draws(parts["train"])))
    dealt = [draw for draw in dealt if draw in draws]
    splits = []
    for fold in range(CALIBRATION_FOLDS):
        held = set(dealt[fold::CALIBRATION_FOLDS])
        train, validation = ([s for s in parts[p] if s.draw not in held] for p in PARTS[:2])
        test = [sample for sample in parts["train"] + parts["validation"] if sample.draw in held]
        # As in a small store, an empty part borrows a structure.
        for part, lender in ((train, validation), (validation, train)):
            if not part:
                last = _draws(lender)[-1]
                part += [sample for sample in lender if sample.draw == last]
                lender[:] = [sample for sample in lender if sample.draw != last]
        splits.append({"train": train, "validation": validation, "test": test})
    return splits


def _by_structure(samples: Sequence[Sample], settings: TrainSettings) -> Split:
    held = {s.draw for s in samples if settings.hold_out and s.texture == settings.hold_out}
    if settings.hold_out and not held:
        raise InputError(f"hold_out: the store has no structure of texture {settings.hold_out}.")
    part_of = _assign(set(_draws(samples)) - held, settings.fold, "structures", with_test=not held)
    part_of |= dict.fromkeys(held, "test")
    return {name: [s for s in samples if part_of[s.draw] == name] for name in PARTS}


def _by_point(leaders: Mapping[Sample, Sample], fold: int) -> Split:
    """`leaders` gives for each sample the twin whose grains are hashed."""
    draws = {s: [own_draw(leaders[s], field) for field in s.fields_kA_m] for s in leaders}
    part_of = _assign({draw for row in draws.values() for draw in row}, fold, "labels")
    parts: Split = {name: [] for name in PARTS}
    for sample, row in draws.items():
        assigned = np.array([part_of[draw] for draw in row])
        for name in PARTS:
            if name in assigned:
                parts[name].append(sample.only(assigned == name))
    return parts


def _assign(draws: set[int], fold: int, what: str, with_test: bool = True) -> dict[int, str]:
    """Where a small store leaves a part empty, it borrows from the fullest one."""
    by_fold = {(fold + 1) % FOLDS: "validation"} | ({fold: "test"} if with_test else {})
    parts: dict[str, list[int]] = {name: [] for name in ("train", *by_fold.values())}
    if len(draws) < len(parts):
        raise InputError(
            f"the store has {len(draws)} different {what} to split, and training, validation and "
            f"test need {len(parts)}; add more."
        )
    for draw in sorted(draws):
        parts[by_fold.get(draw % FOLDS, "train")].append(draw)
    for name, part in parts.items():
        if not part:
            # Always from the same end, so that what was trained on is never borrowed later.
            part.append(max(parts.values(), key=len).pop(0 if name == "test" else -1))
    return {draw: name for name, part in parts.items() for draw in part}


def _draws(samples: Sequence[Sample]) -> list[int]:
    return sorted({sample.draw for sample in samples})


def own_draw(sample: Sample, *field_kA_m: float) -> int:
    """A hash of the grains alone, which is the same under any name and in any store."""
    graph = sample.graph
    return _hash(np.sort(graph.voxels), np.sort(graph.euler, axis=None), field_kA_m)


def orientation_hash(sample: Sample) -> int:
    """How a run remembers a structure, which it then knows on another grid too."""
    return _hash(np.sort(sample.graph.euler, axis=None))


def _hash(*arrays: ArrayLike) -> int:
    content = np.concatenate(arrays).astype("<f4")
    return int.from_bytes(hashlib.sha256(content.tobytes()).digest()[:8])
