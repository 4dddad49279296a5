"""The mixture of domains in one voxel, written like `voxel` and in its units.

A unit direction a of the crystal has the weight exp(h·a + a·Qa − K(a)/Ω). The coefficients (h, Q)
are the voxel's field and stress, scaled so. A *pair* is a vector followed by a deviator, as eight
numbers: (h, Q), a field with a stress, or a magnetisation with a strain. Where materials differ in
bulk modulus, the last two kinds have a ninth number, the tensor's mean normal component.

The *moments* are the weighted means of the 10 products of three components of a and the 15 of
four. As |a| = 1, they hold the means of a and of a⊗a, and all of their covariances.
"""

from typing import NamedTuple

from polyhpc.physics import voxel
from polyhpc.physics.voxel import Matrix, Scalar, Vector

Pair = tuple[Scalar, ...]
Moments = tuple[Scalar, ...]
Symmetric = tuple[Scalar, ...]
"""xx, yy, zz, yz, xz, xy"""
Images = tuple[Scalar, ...]
"""A number for each of the 8 directions (±x, ±y, ±z). The sign of x changes fastest."""


class Mixture(NamedTuple):
    """The constants of a material's mixture."""

    inverse_smoothing: float
    """The unit of energy density over Ω, or 0 for a material that is not magnetic."""
    saturation: float
    """Ms, in the unit of fields."""
    strain100: float
    """1.5 λ100"""
    strain111: float
    """1.5 λ111"""
    excess100: float
    """The crystal's compliance to a diagonal deviator, less that of the uniform medium."""
    excess111: float
    """The same for a shear."""
    excess_bulk: float
    """The same for a pressure."""
    carried100: float
    """The share of the excess strain that the next solve starts with; see `DomainProblem`."""
    carried111: float
    carried_bulk: float
    k1: float
    """K1 / Ω"""
    k2: float
    """K2 / Ω"""
    curvature: float
    """That of K / Ω."""


Mixtures = tuple[Mixture, ...]
"""One for each material of a case."""


def plus(a: Pair, scale: Scalar, b: Pair) -> Pair:
    eight = (
        a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2], a[3] + scale * b[3],
        a[4] + scale * b[4], a[5] + scale * b[5], a[6] + scale * b[6], a[7] + scale * b[7],
    )  # fmt: skip
    if len(a) == 8:
        return eight
    return eight + (a[8] + scale * b[8],)  # noqa: RUF005


def scaled(p: Pair, vector: Scalar, diagonal: Scalar, shear: Scalar) -> Pair:
    """A linear map that has the crystal's symmetry, on the first eight numbers."""
    return (
        vector * p[0], vector * p[1], vector * p[2], diagonal * p[3],
        diagonal * p[4], shear * p[5], shear * p[6], shear * p[7],
    )  # fmt: skip


def rotated(rotation: Matrix, p: Pair) -> Pair:
    return voxel.times(rotation, p[:3]) + voxel.rotated(rotation, p[3:8]) + p[8:]


def products(a: Pair, b: Pair) -> tuple[Scalar, Scalar]:
    """The inner products of the two vectors, and of the two tensors."""
    of_vectors, of_deviators = voxel.dot(a[:3], b[:3]), contracted(symmetric(a), symmetric(b))
    if len(a) == 8:
        return of_vectors, of_deviators
    return of_vectors, of_deviators + 3 * a[8] * b[8]


def ninth(p: Pair, scale: Scalar) -> tuple[Scalar, ...]:
    """The pair's ninth number times `scale`, or nothing if it has none."""
    if len(p) == 8:
        return ()
    return (scale * p[8],)


def symmetric(p: Pair) -> Symmetric:
    return p[3], p[4], -p[3] - p[4], p[5], p[6], p[7]


def contracted(s: Symmetric, t: Symmetric) -> Scalar:
    return voxel.dot(s[:3], t[:3]) + 2 * voxel.dot(s[3:], t[3:])


def dyad(a: Vector) -> Symmetric:
    return a[0] * a[0], a[1] * a[1], a[2] * a[2], a[1] * a[2], a[0] * a[2], a[0] * a[1]


def coefficients_of(load: Pair, c: Mixture) -> Pair:
    """From a field and a stress in the crystal frame."""
    s = c.inverse_smoothing
    return scaled(load, s * c.saturation, s * c.strain100, s * c.strain111)


def curvature(coefficients: Pair) -> Scalar:
    """A bound on the second derivative of h·a + a·Qa along any great circle."""
    h2, q2 = products(coefficients, coefficients)
    return h2**0.5 + (8 * q2) ** 0.5


def _signed_sums(v: Images) -> Images:
    """The Walsh–Hadamard transform. It turns the parts of a function that are odd in nothing, x, y,
    xy, z, xz, yz and xyz into its values at the images, and those values into 8 times the parts.
    """
    a, b, c, d = v[0] + v[4], v[1] + v[5], v[2] + v[6], v[3] + v[7]
    e, f, g, h = v[0] - v[4], v[1] - v[5], v[2] - v[6], v[3] - v[7]
    a, b, c, d, e, f, g, h = a + c, b + d, a - c, b - d, e + g, f + h, e - g, f - h
    return a + b, a - b, c + d, c - d, e + f, e - f, g + h, g - h


def exponents(a: Vector, shared: Scalar, coefficients: Pair) -> Images:
    """h·a + a·Qa at the images of a, plus a part that they share."""
    h, q, (xx, yy, zz, yz, xz, xy) = coefficients[:3], symmetric(coefficients), dyad(a)
    even = shared + q[0] * xx + q[1] * yy + q[2] * zz
    x, y, z = h[0] * a[0], h[1] * a[1], h[2] * a[2]
    return _signed_sums((even, x, y, 2 * q[5] * xy, z, 2 * q[4] * xz, 2 * q[3] * yz, 0))


def moment_terms(a: Vector, weights: Images) -> Moments:
    """What the images of a, with these weights, add to the moments."""
    xx, yy, zz, yz, xz, xy = dyad(a)
    even, x, y, w_xy, z, w_xz, w_yz, xyz = _signed_sums(weights)
    x, y, z, xyz = x * a[0], y * a[1], z * a[2], xyz * a[0]
    wx, wy, wz, w_yz, w_xz, w_xy = even * xx, even * yy, even * zz, w_yz * yz, w_xz * xz, w_xy * xy
    return (
        x * xx, x * yy, x * zz, y * xx, y * yy, y * zz, z * xx, z * yy, z * zz, xyz * yz,
        wx * xx, wy * yy, wz * zz, wy * zz, wx * zz, wx * yy,
        w_yz * xx, w_yz * yy, w_yz * zz, w_xz * xx, w_xz * yy, w_xz * zz,
        w_xy * xx, w_xy * yy, w_xy * zz,
    )  # fmt: skip


def total_weight(sums: Moments) -> Scalar:
    """Divide the sums of `moment_terms` by this to make them moments."""
    return sums[10] + sums[11] + sums[12] + 2 * (sums[13] + sums[14] + sums[15])


def _tensors(moments: Moments) -> tuple[tuple[Symmetric, ...], tuple[Symmetric, ...]]:
    """The mean of a⊗a times each component of a, and times each component of a⊗a."""
    xxx, xyy, xzz, xxy, yyy, yzz, xxz, yyz, zzz, xyz = moments[:10]
    xxxx, yyyy, zzzz, yyzz, xxzz, xxyy = moments[10:16]
    xxyz, yyyz, yzzz, xxxz, xyyz, xzzz, xxxy, xyyy, xyzz = moments[16:25]
    return (
        (xxx, xyy, xzz, xyz, xxz, xxy),
        (xxy, yyy, yzz, yyz, xyz, xyy),
        (xxz, yyz, zzz, yzz, xzz, xyz),
    ), (
        (xxxx, xxyy, xxzz, xxyz, xxxz, xxxy),
        (xxyy, yyyy, yyzz, yyyz, xyyz, xyyy),
        (xxzz, yyzz, zzzz, yzzz, xzzz, xyzz),
        (xxyz, yyyz, yzzz, yyzz, xyzz, xyyz),
        (xxxz, xyyz, xzzz, xyzz, xxzz, xxyz),
        (xxxy, xyyy, xyzz, xyyz, xxyz, xxyy),
    )


def _trace(s: Symmetric) -> Scalar:
    return s[0] + s[1] + s[2]


def _as_pair(v: Vector, s: Symmetric) -> Pair:
    third = _trace(s) * (1 / 3)
    return v[0], v[1], v[2], s[0] - third, s[1] - third, s[3], s[4], s[5]


def mean(moments: Moments) -> Pair:
    """Of a, and of the deviator of a⊗a."""
    (x, y, z), (xx, yy, zz, yz, xz, xy) = _tensors(moments)
    second = _trace(xx), _trace(yy), _trace(zz), _trace(yz), _trace(xz), _trace(xy)
    return _as_pair((_trace(x), _trace(y), _trace(z)), second)


def shift(moments: Moments, change: Pair) -> Pair:
    """How `mean` moves with a small change of the coefficients: a covariance times that change."""
    (x, y, z), (xx, yy, zz, yz, xz, xy) = _tensors(moments)
    h, q, centre = change[:3], symmetric(change), mean(moments)
    along = voxel.times(voxel.as_matrix(centre[3:]), h)
    first = (
        along[0] + h[0] * (1 / 3) + contracted(x, q),
        along[1] + h[1] * (1 / 3) + contracted(y, q),
        along[2] + h[2] * (1 / 3) + contracted(z, q),
    )
    second = (
        voxel.dot((x[0], y[0], z[0]), h) + contracted(xx, q),
        voxel.dot((x[1], y[1], z[1]), h) + contracted(yy, q),
        voxel.dot((x[2], y[2], z[2]), h) + contracted(zz, q),
        voxel.dot((x[3], y[3], z[3]), h) + contracted(yz, q),
        voxel.dot((x[4], y[4], z[4]), h) + contracted(xz, q),
        voxel.dot((x[5], y[5], z[5]), h) + contracted(xy, q),
    )
    of_field, of_stress = products(centre, change)
    return plus(_as_pair(first, second), -of_field - of_stress, centre)


def susceptibilities(moments: Moments, c: Mixture) -> tuple[Scalar, Scalar]:
    """The traces of the slope of m with the field, and of that of the deviatoric strain, less the
    uniform medium's, with the stress.
    """
    centre = mean(moments)
    m2, diagonal2 = products(centre, scaled(centre, 1, 1, 0))
    shears = 2 * (moments[13] + moments[14] + moments[15])
    of_diagonal = c.strain100 * c.strain100 * (2 / 3 - shears - diagonal2)
    of_shears = c.strain111 * c.strain111 * (shears - 2 * voxel.dot(centre[5:], centre[5:]))
    elastic = c.inverse_smoothing * (of_diagonal + of_shears) + 2 * c.excess100 + 3 * c.excess111
    return c.inverse_smoothing * c.saturation * c.saturation * (1 - m2), elastic


def eigenstate(means: Pair, c: Mixture) -> Pair:
    """m and the eigenstrain, from a value like that of `mean`."""
    return scaled(means, c.saturation, c.strain100, c.strain111)


def excess_strain(load: Pair, c: Mixture) -> Pair:
    """The elastic strain that the uniform medium lacks, which is added to the eigenstrain."""
    return scaled(load, 0, c.excess100, c.excess111) + ninth(load, c.excess_bulk)


def with_excess(state: Pair, load: Pair, c: Mixture) -> Pair:
    """The sources, from m and the eigenstrain at a load in the crystal frame."""
    extra = excess_strain(load, c)
    return plus(state, 1, extra) + extra[8:]


def carried_over(strain: Pair, c: Mixture) -> Pair:
    """The part of an excess strain, in the crystal frame, that the next solve starts with."""
    return scaled(strain, 0, c.carried100, c.carried111) + ninth(strain, c.carried_bulk)
