"""Finding twins: one structure that a store holds twice, in forms that differ a little.

A twin may have another grid, rounded angles, other grain numbers, or other choices among each
grain's 24 equal orientations. Two structures are twins if their grains pair off with the same
orientations, sizes and contacts. Each tolerance is no wider than those changes can explain, so
that sharp textures and single crystals which are merely alike stay apart.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from polyhpc.learn.samples import Sample
from polyhpc.structure.orientation import CUBIC_SYMMETRY

Floats = NDArray[np.float64]

# Orientations this close are always the same. It covers rounding to 0.001 rad.
SAME_RAD = math.radians(0.15)
# So are those up to this far apart, where a structure's own grains lie much further apart.
NEARLY_SAME_RAD = math.radians(1.5)
# Coarser rounding is recognised from the angles themselves.
ROUNDING_STEPS_RAD = (0.1, math.radians(1), 0.01, math.radians(0.1))
# So few can agree by chance, in a sweep of crystals or bicrystals through small angles.
FEW_GRAINS = 3
# A cosine, which is near 0 for unrelated structures, and falls from 1 as a grid coarsens.
CONTACT_AGREEMENT = 0.25
FEW_CONTACTS = 10
# The largest grains, which no grid loses, are looked up among all grains of the store.
PROBES = 8
# Pairing compares every grain with every other, so of very many it takes the largest.
MOST_PAIRED = 1500
# [operation, 4, 4]: takes a quaternion to each of its equivalents, up to sign.
_EQUIVALENTS = np.stack(
    [(Rotation.from_quat(q) * CUBIC_SYMMETRY).as_quat() for q in np.eye(4)], axis=1
)


def twin_groups(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Every sample once, in a list with its twins. Their order plays no part."""
    grains = [_Grains(sample) for sample in samples]
    groups = DisjointSet(range(len(samples)))
    for one, other in _candidates(grains):
        if not groups.connected(one, other) and _are_twins(grains[one], grains[other]):
            groups.merge(one, other)
    return [[samples[index] for index in sorted(group)] for group in groups.subsets()]


class _Grains:
    """A structure's grains, the largest first."""

    def __init__(self, sample: Sample) -> None:
        self.graph = sample.graph
        self.order = np.argsort(-self.graph.voxels, kind="stable")
        self.voxels = int(self.graph.voxels.sum())
        self.fractions = sample.volume_fraction[self.order]
        self.euler = self.graph.euler[self.order]
        self.quaternions = sample.orientations.as_quat()[self.order]

    @cached_property
    def rounding_rad(self) -> float:
        """The coarsest step of which all the Euler angles are multiples, or zero."""
        angles = self.euler
        for step in ROUNDING_STEPS_RAD if angles.any() else ():
            if np.abs(angles - step * np.rint(angles / step)).max() < step / 100:
                return step
        return 0.0

    @cached_property
    def same_rad(self) -> float:
        """How far apart two forms of one of these grains may be, apart from coarse rounding."""
        if len(self.quaternions) <= FEW_GRAINS:
            return SAME_RAD
        apart = _misorientations(self.quaternions[:PROBES], self.quaternions)
        spacing = np.median(np.partition(apart, 1, axis=1)[:, 1])
        return float(np.clip(spacing / 5, SAME_RAD, NEARLY_SAME_RAD))

    @property
    def grid_error(self) -> float:
        """The share of the volume that this grid can misplace: under a layer of voxels a grain."""
        return float((self.fractions ** (2 / 3)).sum() / np.cbrt(self.voxels) * 0.75)

    def contact_vectors(self, chosen: NDArray[np.intp]) -> dict[tuple[int, int], Floats]:
        """Area × normal of the contacts among some grains, by their two places in `chosen`.

        A contact whose faces cancel, as in a periodic laminate, has no side and is left out.
        """
        normal, area_nm2 = self.graph.normal, self.graph.area_nm2
        if normal is None or area_nm2 is None:
            return {}
        place = np.full(self.graph.grains, -1)
        place[self.order[chosen]] = np.arange(len(chosen))
        ends = place[self.graph.edges]
        kept = (ends.min(axis=1) >= 0) & (np.linalg.norm(normal, axis=1) > 0.3)
        vectors = normal * (area_nm2 * np.sign(ends[:, 1] - ends[:, 0]))[:, None]
        return dict(zip(map(tuple, np.sort(ends[kept]).tolist()), vectors[kept], strict=True))


def _candidates(structures: Sequence[_Grains]) -> Iterator[tuple[int, int]]:
    """Pairs in which the second has the orientations of most of the first's largest grains."""
    if not structures:
        return
    owner = np.repeat(np.arange(len(structures)), [len(one.order) for one in structures])
    tree = KDTree(np.vstack([_least_turned(one.quaternions) for one in structures]))
    for index, one in enumerate(structures):
        forms = _forms(one.quaternions[:PROBES])
        # Unit quaternions lie half as far apart as their rotations.
        reach = (one.same_rad + _rounding_turn_rad(one.rounding_rad)) / 2
        # A twin's grain is filed under its least turned form, which may be a close runner-up here.
        probes, chosen = np.nonzero(forms[..., 3] >= forms[..., 3:].max(axis=1) - 2 * reach)
        found = np.zeros((len(forms), len(structures)), bool)
        nearby = tree.query_ball_point(forms[probes, chosen], reach)
        for probe, near in zip(probes, nearby, strict=True):
            found[probe, owner[near]] = True
        share = np.average(found, axis=0, weights=one.fractions[:PROBES])
        for other in np.flatnonzero(share >= 0.7):
            yield index, int(other)


def _are_twins(one: _Grains, other: _Grains) -> bool:
    coarse, fine = sorted((one, other), key=lambda grains: grains.voxels)
    allowed = 0.01 + (coarse.grid_error if coarse.voxels < fine.voxels else 0)
    both = min(len(one.order), len(other.order))
    # No pairing can do better than the one by size, which costs next to nothing.
    if np.minimum(one.fractions[:both], other.fractions[:both]).sum() < 1 - allowed:
        return False
    rows, columns = _paired(coarse, fine)
    compared = min(grains.fractions[:MOST_PAIRED].sum() for grains in (one, other))
    shared = np.minimum(coarse.fractions[rows], fine.fractions[columns]).sum() / compared
    return shared >= 1 - allowed and _keeps_contacts(coarse, fine, rows, columns)


def _paired(one: _Grains, other: _Grains) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places of grains that have the same orientation, paired as alike as can be."""
    apart = _misorientations(one.quaternions[:MOST_PAIRED], other.quaternions[:MOST_PAIRED])
    tolerance_rad = max(one.same_rad, other.same_rad)
    # Angles that were rounded to the same step would have come out equal.
    steps_rad = (
        one.rounding_rad + other.rounding_rad if one.rounding_rad != other.rounding_rad else 0
    )
    if max(apart.shape) > FEW_GRAINS:
        tolerance_rad += _rounding_turn_rad(steps_rad)
    else:
        # With little else to tell them apart, each angle itself must round to the other's.
        turns = (one.euler[:, None] - other.euler) / (2 * np.pi)
        apart[2 * np.pi * np.abs(turns - np.rint(turns)).max(axis=2) <= steps_rad / 2 + 1e-6] = 0
    first, second = one.fractions[:MOST_PAIRED, None], other.fractions[:MOST_PAIRED]
    unlike = (apart / tolerance_rad) ** 2 + np.abs(first - second) / (first + second) * 2
    rows, columns = linear_sum_assignment(np.where(apart <= tolerance_rad, unlike, 10))
    same = apart[rows, columns] <= tolerance_rad
    return rows[same], columns[same]


def _keeps_contacts(
    one: _Grains, other: _Grains, rows: NDArray[np.intp], columns: NDArray[np.intp]
) -> bool:
    """Whether paired grains touch the same neighbours on the same sides, far beyond chance."""
    first, second = one.contact_vectors(rows), other.contact_vectors(columns)
    # A few small contacts may come and go with the grid.
    if min(len(first), len(second)) < FEW_CONTACTS:
        return True
    agreement = sum(first[pair] @ second[pair] for pair in first.keys() & second.keys())
    sizes = (np.linalg.norm(list(vectors.values())) for vectors in (first, second))
    return bool(agreement >= CONTACT_AGREEMENT * math.prod(sizes))


def _rounding_turn_rad(step_rad: float) -> float:
    """The most that rounding three Euler angles turns a grain. The first and last can add up."""
    return math.hypot(step_rad, step_rad / 2)


def _misorientations(first: Floats, second: Floats) -> Floats:
    """[first, second]: the smallest angle between cubic crystals, from their quaternions."""
    cosine = np.zeros((len(first), len(second)))
    for forms in first @ _EQUIVALENTS:
        np.maximum(cosine, np.abs(forms @ second.T), out=cosine)
    return 2 * np.arccos(np.minimum(cosine, 1))


def _forms(quaternions: Floats) -> Floats:
    """[grains, 24, 4]: each orientation's equivalents, with the scalar part last and positive."""
    forms = (quaternions @ _EQUIVALENTS).swapaxes(0, 1)
    return forms * np.where(forms[..., 3:] < 0, -1, 1)


def _least_turned(quaternions: Floats) -> Floats:
    forms = _forms(quaternions)
    return forms[np.arange(len(forms)), forms[..., 3].argmax(axis=1)]
