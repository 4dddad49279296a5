"""Each term of the energy against finite differences, closed forms and a plain computation."""

import numpy as np
import pytest
from scipy.constants import mu_0
from scipy.linalg import solve

from polyhpc.core.case import Case
from polyhpc.physics.constants import energy_unit_J_m3
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.backends.ranks import Ranks
from polyhpc.solver.micromagnetics.results import field_result
from polyhpc.solver.micromagnetics.slab import Slab
from polyhpc.structure.microstructure import Microstructure
from tests.solver.cases import polycrystal, terfenol

NOTHING = {"exchange_J_m": 0, "k1_J_m3": 0, "k2_J_m3": 0, "lambda100": 0, "lambda111": 0}
STRAINING = {"lambda100": 4e-4, "lambda111": 1.6e-3}
GALFENOL_LIKE = {"c11_gpa": 200, "c12_gpa": 165, "c44_gpa": 123}
SOFT_IN_SHEAR = {"c11_gpa": 250, "c12_gpa": 100, "c44_gpa": 30}
# Tensor components in the solver's order.
ROWS, COLUMNS = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]


class Box:
    """A structure with m held fixed."""

    def __init__(self, structure, m=None, applied=0.0, **settings):
        self.slab = Slab(Grains(Case.of(structure, precision="float64", **settings), Ranks()))
        self.applied = applied
        self.state = self.slab.new_field(self.slab.problem.components)
        self.grid = self.slab.grid(self.state)
        self.grid[:3] = (
            np.random.default_rng(1).normal(size=self.grid[:3].shape) if m is None else m
        )
        self.grid[:3] /= np.linalg.norm(self.grid[:3], axis=0)

    def gradient(self):
        gradient = np.zeros_like(self.state)
        self.energies, _ = self.slab.evaluate(self.state, self.applied, gradient)
        return self.slab.grid(gradient)

    def result(self):
        self.gradient()
        averages = self.slab.averages(self.state)
        unused = {"converged": True, "evaluations": 1, "seconds": 0, "torque": 0}
        return field_result(self.slab.problem, 0, averages, self.energies, **unused)

    def settle_slack(self):
        while abs(slack_gradient := self.gradient()[3:]).max(initial=0) > 1e-13:
            self.grid[3:] -= 0.9 * slack_gradient
        return self

    def stress_pa(self):
        return self.slab.local_stress(self.state) * energy_unit_J_m3(self.slab.problem.material)


def stiffness_tensors_pa(structure, material):
    delta = np.eye(3)
    shear = np.einsum("ik,jl->ijkl", delta, delta) + np.einsum("il,jk->ijkl", delta, delta)
    isotropic = material.c12_gpa * np.einsum("ij,kl->ijkl", delta, delta) + material.c44_gpa * shear
    q = structure.rotations()
    excess = material.c11_gpa - material.c12_gpa - 2 * material.c44_gpa
    return 1e9 * (isotropic + excess * np.einsum("gia,gja,gka,gla->gijkl", q, q, q, q))


def eigenstrains(structure, m, material):
    q = structure.rotations()
    a = np.einsum("gij,i->gj", q, m)
    crystal = 1.5 * material.lambda111 * a[:, :, None] * a[:, None]
    crystal[:, range(3), range(3)] = 1.5 * material.lambda100 * (a**2 - 1 / 3)
    return q @ crystal @ q.transpose(0, 2, 1)


@pytest.mark.parametrize(
    ("terms", "constants", "extra"),
    [
        (["stray"], {}, {}),
        (["exchange"], {"exchange_J_m": 9e-12}, {}),
        (["anisotropy"], {"k1_J_m3": -6e4}, {}),
        (["anisotropy"], {"k2_J_m3": -2e5}, {}),
        (["applied"], {}, {"applied": 0.7, "field_direction": (1, 2, -1)}),
        (["elastic"], STRAINING, {"stiffness": "uniform"}),
        (["elastic"], STRAINING, {}),
        (["elastic"], STRAINING | SOFT_IN_SHEAR, {"boundary": "free"}),
        (["elastic", "preload"], STRAINING, {"boundary": "free", "stress_mpa": -80}),
    ],
)
@pytest.mark.parametrize("grid", [(6, 4, 8), (5, 7, 3), (1, 6, 5), (4, 1, 1)])
def test_each_field_is_the_gradient_of_its_energy(terms, constants, extra, grid):
    structure = polycrystal(grid, 3, cell_nm=(3, 4, 5))
    box = Box(structure, material=terfenol(**NOTHING | constants), **extra)
    random = np.random.default_rng(2)
    box.grid[3:] = 0.1 * random.normal(size=box.grid[3:].shape)
    gradient = box.gradient()
    if terms != ["stray"]:
        gradient[:3] -= Box(structure, material=terfenol(**NOTHING)).gradient()[:3]
    if "elastic" not in terms:
        gradient[3:] = 0

    start, direction = box.grid.copy(), random.normal(size=box.grid.shape)
    direction[3:] *= "elastic" in terms
    energies = []
    for step in (-1e-5, 1e-5):
        box.grid[...] = start + step * direction
        box.grid[:3] /= np.linalg.norm(box.grid[:3], axis=0)
        energies.append(sum(box.result().energies_J_m3[term] for term in terms))
    slope = (gradient * direction).sum(0).mean() * energy_unit_J_m3(box.slab.problem.material)
    assert abs(slope) > 1
    assert np.diff(energies)[0] / 2e-5 == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("axis", range(3))
def test_a_spiral_has_the_exchange_and_stray_energy_of_its_closed_form(axis):
    shape, cell_nm = [3, 3, 3], (2.0, 3.0, 5.0)
    shape[axis] = 12
    phase = 2 * np.pi * np.indices(shape)[axis] / 12
    m = np.roll([np.cos(phase), np.sin(phase), 0 * phase], axis, axis=0)
    structure = Microstructure(np.zeros(shape, np.int32), np.zeros((1, 3)), cell_nm)
    energies = Box(structure, m).result().energies_J_m3
    chord_per_m = 2 * np.sin(np.pi / 12) / (cell_nm[axis] * 1e-9)
    assert energies["exchange"] == pytest.approx(9e-12 * chord_per_m**2)
    assert energies["stray"] == pytest.approx(mu_0 * 8e5**2 / 4)


@pytest.mark.parametrize("elastic", [{}, GALFENOL_LIKE, SOFT_IN_SHEAR])
@pytest.mark.parametrize(("axis", "stress_mpa"), [(0, None), (1, None), (2, 0), (1, -60)])
def test_elasticity_matches_an_exact_laminate(elastic, axis, stress_mpa):
    """Each layer's strain is the mean plus sym(n⊗u), and traction is continuous."""
    shape = [2, 2, 2]
    shape[axis] = 7
    layer = (np.indices(shape)[axis] >= 3).astype(np.int32)
    structure = Microstructure(layer, np.array([[0.3, 1.1, 2.0], [2.5, 0.6, 4.0]]), (2, 3, 4))
    material, m = terfenol(**STRAINING | elastic), np.array([2, -1, 2]) / 3
    loading = {} if stress_mpa is None else {"boundary": "free", "stress_mpa": stress_mpa}
    box = Box(structure, m[:, None, None, None], material=material, **loading).settle_slack()

    stiffness, free = (
        stiffness_tensors_pa(structure, material),
        eigenstrains(structure, m, material),
    )
    shares, normal = np.array([3, 4]) / 7, np.eye(3)[axis]

    def layers(unknowns):
        mean = np.zeros((3, 3))
        mean[ROWS, COLUMNS] = mean[COLUMNS, ROWS] = unknowns[3:]
        jump = np.outer(normal, unknowns[:3]) + np.outer(unknowns[:3], normal)
        strain = mean + np.multiply.outer([shares[1], -shares[0]], jump)
        return strain, np.einsum("gijkl,gkl->gij", stiffness, strain - free)

    def residual(unknowns):
        _, stress = layers(unknowns)
        mean = shares @ stress[:, ROWS, COLUMNS] - 1e6 * (stress_mpa or 0) * np.eye(6)[0]
        return np.r_[(stress[0] - stress[1]) @ normal, mean if loading else 1e11 * unknowns[3:]]

    at_zero = residual(np.zeros(9))
    unknowns = solve(np.array([residual(unit) - at_zero for unit in np.eye(9)]).T, -at_zero)
    strain, stress = layers(unknowns)

    result = box.result()
    np.testing.assert_allclose(
        box.stress_pa().transpose(1, 2, 3, 0), stress[:, ROWS, COLUMNS][layer], atol=1
    )
    assert result.mean_strain == pytest.approx(unknowns[3:], abs=1e-11)
    assert result.mean_stress_mpa == pytest.approx(
        shares @ stress[:, ROWS, COLUMNS] / 1e6, abs=1e-6
    )
    assert result.grain_lambda == pytest.approx(free[:, 0, 0])
    stored = shares @ np.einsum("gij,gij->g", stress, strain - free) / 2
    assert result.energies_J_m3["elastic"] == pytest.approx(stored)
    assert result.energies_J_m3["preload"] == pytest.approx(-1e6 * (stress_mpa or 0) * unknowns[3])


@pytest.mark.parametrize("elastic", [{}, GALFENOL_LIKE, SOFT_IN_SHEAR])
def test_effective_stiffness_lies_between_the_voigt_and_reuss_bounds(elastic):
    structure, material = polycrystal((11, 11, 11), 30), terfenol(**NOTHING | elastic)
    box = Box(structure, material=material, boundary="free", stress_mpa=100).settle_slack()
    compliance = box.result().mean_strain[0] / 100e6

    weights = np.r_[1, 1, 1, [np.sqrt(2)] * 3]
    tensors = stiffness_tensors_pa(structure, material)
    mandel = tensors[:, ROWS, COLUMNS][:, :, ROWS, COLUMNS] * np.outer(weights, weights)
    shares = structure.voxels() / structure.grain_ids.size
    voigt = np.linalg.inv(np.tensordot(shares, mandel, 1))[0, 0]
    reuss = shares @ np.linalg.inv(mandel)[:, 0, 0]
    assert 0.1 < (compliance - voigt) / (reuss - voigt) < 0.9


@pytest.mark.parametrize(
    "grid", [(40, 70, 33), (9, 2, 130), (66, 65, 64), (3, 130, 128), (201, 101, 1), (1, 300, 301)]
)
def test_grids_of_many_pieces_match_a_plain_fft(grid):
    box = Box(polycrystal(grid, 3, cell_nm=(2, 3, 4)), material=terfenol(**NOTHING))
    waves = [
        np.fft.fftfreq(n, edge) * (2 * np.arange(n) != n)
        for n, edge in zip(grid, (2, 3, 4), strict=True)
    ]
    k, m = np.array(np.meshgrid(*waves, indexing="ij")), box.grid[:3]
    n = k / np.maximum(np.linalg.norm(k, axis=0), 1e-30)
    gradient = np.fft.ifftn(n * (n * np.fft.fftn(m, axes=(1, 2, 3))).sum(0), axes=(1, 2, 3)).real
    np.testing.assert_allclose(box.gradient()[:3], gradient - m * (gradient * m).sum(0), atol=1e-12)
