"""The steps of the solver that each voxel takes alone, written once for every back end.

A formula takes the constants, some numbers, and the voxel's rows of some fields. It returns the
rows to write, and some terms whose volume means are wanted. Fields hold pairs (see `mixture`) in
the sample frame, except that the linearisation `point` and its moments are in the crystal frame.
"""

from typing import Any

from polyhpc.physics import mixture, voxel
from polyhpc.physics.mixture import Mixture, Moments, Pair, plus, products, rotated
from polyhpc.physics.voxel import Quaternion, Scalar

Numbers = tuple[Scalar, ...]
Outcome = tuple[tuple[Pair, ...], tuple[Scalar, ...]]

# The trust region. In one step a linearisation point moves by about this much at most ...
_TRUST_RADIUS = 3
# ... and the change of the exponent has about this standard deviation over the voxel's domains.
_TRUST_DEVIATION = 2


def _inner(a: Pair, b: Pair) -> Scalar:
    of_vectors, of_tensors = products(a, b)
    return of_vectors + of_tensors


def _weighted(p: Pair, of_vector: Scalar) -> Pair:
    return mixture.scaled(p, of_vector, 1, 1) + p[8:]


def _frames(orientation: Quaternion) -> Any:
    to_sample = voxel.crystal_to_sample(orientation)
    return voxel.transposed(to_sample), to_sample


def _linearised(moments: Moments, point: Pair, load: Pair, c: Mixture) -> Pair:
    """m and the eigenstrain at a load in the crystal frame, to first order about the point."""
    ahead = plus(mixture.coefficients_of(load, c), -1, point)
    return mixture.eigenstate(plus(mixture.mean(moments), 1, mixture.shift(moments, ahead)), c)


def _tangent(orientation: Quaternion, moments: Moments, change: Pair, c: Mixture) -> Pair:
    """How the sources move with a change of the load."""
    to_crystal, to_sample = _frames(orientation)
    load = rotated(to_crystal, change)
    moved = mixture.eigenstate(mixture.shift(moments, mixture.coefficients_of(load, c)), c)
    return rotated(to_sample, mixture.with_excess(moved, load, c))


def add_uniform(c: Mixture, numbers: Numbers, field: Pair) -> Outcome:
    """Add the pair `numbers`."""
    return (plus(field, 1, numbers),), field[:1]


def add(c: Mixture, numbers: Numbers, field: Pair, other: Pair) -> Outcome:
    """Add `numbers[0]` times the other field. The terms are that field."""
    return (plus(field, numbers[0], other),), other


def start(c: Mixture, numbers: Numbers, orientation: Quaternion, load: Pair) -> Outcome:
    """The linearisation point at the load, and a last step of zero."""
    to_crystal, _ = _frames(orientation)
    point = mixture.coefficients_of(rotated(to_crystal, load), c)
    return (point, mixture.scaled(point, 0, 0, 0)), point[:1]


def residual(
    c: Mixture,
    numbers: Numbers,
    orientation: Quaternion,
    moments: Moments,
    point: Pair,
    load: Pair,
    sources: Pair,
) -> Outcome:
    """The sources that the load calls for, less those that cause it. Its terms are the former."""
    to_crystal, to_sample = _frames(orientation)
    load = rotated(to_crystal, load)
    wanted = mixture.with_excess(_linearised(moments, point, load, c), load, c)
    wanted = rotated(to_sample, wanted)
    return (plus(wanted, -1, sources),), wanted


def tangent_residual(
    c: Mixture,
    numbers: Numbers,
    orientation: Quaternion,
    moments: Moments,
    load: Pair,
    sources: Pair,
) -> Outcome:
    """The same for a small change of the load."""
    wanted = _tangent(orientation, moments, load, c)
    return (plus(wanted, -1, sources),), wanted


def inner(c: Mixture, numbers: Numbers, first: Pair, second: Pair) -> Outcome:
    """The magnetic and the elastic part of the product of two fields, and then the first field."""
    return (), products(first, second) + first


def susceptibilities(
    c: Mixture, numbers: Numbers, orientation: Quaternion, moments: Moments
) -> Outcome:
    """The magnetic one, and the elastic one times `numbers[0]`, as fourth powers.

    The means of those follow the largest values, but not those of a few voxels alone.
    """
    magnetic, elastic = mixture.susceptibilities(moments, c)
    magnetic, elastic = magnetic * magnetic, numbers[0] * numbers[0] * elastic * elastic
    is_voxel = orientation[0] * orientation[0] + voxel.dot(orientation[1:], orientation[1:])
    return (), (is_voxel * magnetic * magnetic, is_voxel * elastic * elastic)


def energies(c: Mixture, numbers: Numbers, residual: Pair, response: Pair) -> Outcome:
    """Twice the residual's magnetic and elastic energy.

    The former is taken from the field alone, since most of a residual of m may cause none.
    """
    return (), (voxel.dot(response[:3], response[:3]), -products(residual, response)[1])


def next_direction(
    c: Mixture,
    numbers: Numbers,
    orientation: Quaternion,
    moments: Moments,
    residual: Pair,
    response: Pair,
    along_sources: Pair,
    along_load: Pair,
) -> Outcome:
    """The next conjugate direction, what a step along it takes off the residual, and the curvature.

    `numbers` holds the share of the last direction that is kept, and the magnetic part's weight.
    """
    kept, weight = numbers[:2]
    along_sources = plus(_weighted(residual, weight), kept, along_sources)
    along_load = plus(_weighted(response, weight), kept, along_load)
    effect = plus(along_sources, -1, _tangent(orientation, moments, along_load, c))
    return (along_sources, along_load, effect), (_inner(along_load, effect),)


def advance(
    c: Mixture,
    numbers: Numbers,
    along_sources: Pair,
    along_load: Pair,
    effect: Pair,
    sources: Pair,
    load: Pair,
    residual: Pair,
) -> Outcome:
    """A step of length `numbers[0]`."""
    length = numbers[0]
    moved = plus(sources, length, along_sources), plus(load, length, along_load)
    return (moved[0], moved[1], plus(residual, -length, effect)), (load[0],)


def add_unseen(
    c: Mixture, numbers: Numbers, sources: Pair, residual: Pair, response: Pair
) -> Outcome:
    """Move the part of the residual that causes no field or stress to the sources.

    `numbers` holds the uniform medium's compliances to a deviator and to a pressure.
    """
    back = mixture.scaled(response, 1, numbers[0], numbers[0]) + mixture.ninth(response, numbers[1])
    unseen = plus(residual, 1, back)
    return (plus(sources, 1, unseen), plus(residual, -1, unseen)), sources[:1]


def add_unseen_m(
    c: Mixture, numbers: Numbers, sources: Pair, residual: Pair, response: Pair
) -> Outcome:
    """The same for m alone. That is exact, so the load stays the response to the sources."""
    unseen = mixture.scaled(plus(residual, 1, response), 1, 0, 0) + mixture.ninth(residual, 0)
    return (plus(sources, 1, unseen), plus(residual, -1, unseen)), sources[:1]


def move_point(
    c: Mixture,
    numbers: Numbers,
    orientation: Quaternion,
    moments: Moments,
    point: Pair,
    load: Pair,
    last_step: Pair,
) -> Outcome:
    """Move the linearisation point towards the load, within the voxel's trust region.

    `numbers` holds a factor of at most 1 on the region's size. The terms are the share of the way
    that is left, and an estimate of the linearisation's error in m and in a⊗a.
    """
    trust = numbers[0]
    to_crystal, _ = _frames(orientation)
    ahead = plus(mixture.coefficients_of(rotated(to_crystal, load), c), -1, point)
    moved = mixture.shift(moments, ahead)
    length2, variance = _inner(ahead, ahead) + 1e-12, abs(_inner(ahead, moved))

    # A longer step is safe if the last one went the same way, or if the field leaves one well.
    last = _inner(last_step, last_step) ** 0.5 + _inner(last_step, ahead) / length2**0.5
    field = voxel.dot(point[:3], point[:3]) ** 0.5
    surplus = 2 * field - mixture.curvature(point) - c.curvature
    radius = trust * (_TRUST_RADIUS + 0.5 * last) + 0.1 * (abs(surplus) + surplus)
    deviation = trust * _TRUST_DEVIATION
    far = length2 / (radius * radius) + variance / (deviation * deviation)
    share = 1 / ((1 + far * far) ** 0.5) ** 0.5

    step = mixture.scaled(ahead, share, share, share)
    return (plus(point, 1, step), step), (1 - share, (_inner(moved, moved) * variance) ** 0.5)


def eigenstate(
    c: Mixture, numbers: Numbers, orientation: Quaternion, moments: Moments, point: Pair, load: Pair
) -> Outcome:
    """m and the eigenstrain. The terms are these, and then the excess strain."""
    to_crystal, to_sample = _frames(orientation)
    load = rotated(to_crystal, load)
    found = rotated(to_sample, _linearised(moments, point, load, c))
    excess = rotated(to_sample, mixture.excess_strain(load, c))
    return (found + mixture.ninth(load, 0),), found + excess[3:]


def update_multiplier(
    c: Mixture,
    numbers: Numbers,
    orientation: Quaternion,
    load: Pair,
    multiplier: Pair,
    residual: Pair,
) -> Outcome:
    """The augmented Lagrangian's new multiplier, and the residual with its change.

    The terms are that change, and then the squares of the change and of the multiplier.
    """
    to_crystal, to_sample = _frames(orientation)
    excess = mixture.excess_strain(rotated(to_crystal, load), c)
    strain = plus(rotated(to_crystal, multiplier), 1, excess)
    now = rotated(to_sample, mixture.carried_over(strain, c))
    change = plus(now, -1, multiplier)
    squares = _inner(change, change), _inner(now, now)
    return (now, plus(residual, 1, change)), change + squares
