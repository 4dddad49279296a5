"""A step that starts from the last equilibrium gets the same labels, for less work."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.constants import mu_0

from polyhpc.core.load import LoadStep
from polyhpc.core.quantities import SLOPES
from polyhpc.solver.methods.domains import equilibrium, extrapolation, tangent
from polyhpc.solver.methods.domains.extrapolation import Sample
from polyhpc.solver.methods.domains.state import State
from tests.domains.cases import column, grains, new_state, solved


@pytest.mark.parametrize(
    ("fields", "slopes", "porosity", "keys"),
    [
        (np.linspace(60, 20, 11), False, 0, {"stress_mpa": -7}),
        (5 * np.sinh(np.linspace(0, 5, 16)), True, 0, {"stress_mpa": -7}),
        (np.geomspace(0.02, 2, 13), True, 0, {"stress_mpa": 50, "material": "silicon-steel"}),
        (np.linspace(20, 60, 9), False, 0.15, {"stress_mpa": -7}),
        (np.linspace(20, 60, 5), True, 0.15, {"stress_mpa": -7}),
    ],
)
def test_a_label_does_not_depend_on_the_other_fields(fields, slopes, porosity, keys):
    structure = grains((6, 5, 4), 6, porosity=porosity)
    among = solved(structure, fields.tolist(), slopes, **keys)[2::2]
    alone = [solved(structure, [one.field_kA_m], slopes, **keys)[0] for one in among]
    for name in ("lambda_eff", "mean_strain", "polarisation_T", *SLOPES * slopes):
        expected, share = column(alone, name), 3e-3 if name in SLOPES else 1e-3
        assert column(among, name) == pytest.approx(expected, abs=share * abs(expected).max())
    assert column(among, "evaluations").sum() < 0.8 * column(alone, "evaluations").sum()


def with_pores(grid, count, pores):
    """Whole grains are pores, which leaves a weak skeleton."""
    is_solid = np.random.default_rng(1).permutation(count).argsort() >= pores
    return replace(grains(grid, count), phase=is_solid.astype(np.int32))


@pytest.mark.parametrize("first", [0, 0.5])
def test_a_slight_first_load_does_not_let_a_weak_skeleton_stop_early(first):
    structure = with_pores((7, 6, 5), 20, pores=8)
    among = solved(structure, np.arange(first, 10.1, 0.5).tolist())[-1:]
    expected = column(solved(structure, [10]), "mean_strain")
    assert column(among, "mean_strain") == pytest.approx(expected, abs=5e-4 * expected.max())


@pytest.mark.parametrize("field", [5, 15])
def test_a_solid_that_is_mostly_pores_converges_with_its_slopes(field):
    [result] = solved(with_pores((9, 8, 7), 30, pores=15), [field], slopes=True)
    assert result.converged


def test_a_path_may_change_the_stress_and_come_back():
    state, stresses = new_state(grains((5, 4, 3), 6)), [0, -2, -4, -6, -4, -2, 0]
    steps = (LoadStep((20, 0, 0), (stress, 0, 0, 0, 0, stress / 2)) for stress in stresses)
    strains = column([equilibrium.equilibrate(state, step)[0] for step in steps], "mean_strain")
    assert strains == pytest.approx(strains[::-1], abs=1e-3 * abs(strains).max())
    assert (np.diff(strains[:4, 0]) < -1e-5).all()


def test_a_start_that_fails_gives_way_to_one_from_zero(monkeypatch):
    monkeypatch.setattr(equilibrium, "_MOST_CONTINUED_STEPS", 1)
    [alone], [_, second] = solved(grains(), [25]), solved(grains(), [20, 25])
    assert second.converged and second.lambda_eff == alone.lambda_eff
    assert second.evaluations == alone.evaluations + 1


def test_errors_do_not_pile_up_along_uneven_and_repeated_steps():
    steps = np.random.default_rng(1).choice([0, 1e-4, 0.01, 1, -0.3], 150)
    structure, fields = grains((4, 4, 3), 5), (10 + steps.cumsum()).tolist()
    state = new_state(structure, stress_mpa=-7)
    for field in fields:
        [last] = equilibrium.equilibrate(state, LoadStep((field, 0, 0), (-7, 0, 0, 0, 0, 0)))
    [alone] = solved(structure, fields[-1:], stress_mpa=-7)
    assert last.converged and last.evaluations < alone.evaluations
    assert last.lambda_eff == pytest.approx(alone.lambda_eff, rel=1e-3)
    # The mean of the sources causes no field, so CG does not see its error.
    mean_m = state.add(state.load, 0, state.unknowns.sources)[0, 0]
    assert mu_0 * 8e5 * mean_m == pytest.approx(last.polarisation_T, rel=1e-5)


def weights(known, wanted):
    samples = [Sample(np.array([at]), change) for at, change in (*known, wanted)]
    return extrapolation.weights(samples[:-1], samples[-1], np.ones(1), 3e-4)


def test_a_start_lies_on_the_polynomial_through_what_is_known():
    assert weights([(0, None), (0.1, None)], (0.2, None)) == pytest.approx([-1, 2], abs=0.05)
    known = [(0, None), (0.1, None), (0.1, (1,))]
    assert weights(known, (0.2, None)) == pytest.approx([1, 0, 0.2], abs=0.1)
    assert weights([*known[:2], (0, (1,))], (0.1, (1,))) == pytest.approx([-20, 20, -1], rel=0.15)
    # The difference of two close solutions is mostly their errors.
    assert abs(weights([(0, None), (1e-6, None)], (0.2, None))).max() < 2


@pytest.mark.parametrize(("material", "field"), [("silicon-steel", 0.3), ("galfenol", 3)])
def test_a_soft_magnet_needs_far_fewer_passes_with_its_preconditioner(material, field, monkeypatch):
    def solve():
        state = new_state(grains(), material=material)
        state.backend.respond = Mock(wraps=state.backend.respond)
        [result] = equilibrium.equilibrate(state, LoadStep((field, 0, 0), (20, 0, 0, 0, 0, 0)))
        return column([result], "polarisation_T"), state.backend.respond.call_count

    tesla, passes = solve()
    monkeypatch.setattr(State, "_magnetic_weight", lambda _: np.ones(1))
    plain_tesla, plain_passes = solve()
    assert tesla == pytest.approx(plain_tesla, rel=3e-4) and passes < plain_passes / 2


def test_a_weak_coupling_is_as_accurate_as_a_strong_one(monkeypatch):
    structure = grains((7, 6, 5), second_phase=0.3)
    fields, keys = np.linspace(150, 30, 7).tolist(), {"material": "1=nickel, 2=galfenol"}
    results = solved(structure, fields, True, **keys)
    monkeypatch.setattr(tangent, "_TOLERANCE", 3e-6)
    expected = column(solved(structure, fields, True, **keys), "d33_nm_A")
    assert column(results, "k33").max() < 0.05
    assert column(results, "d33_nm_A") == pytest.approx(expected, abs=1.5e-3 * abs(expected).max())
