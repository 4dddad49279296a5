"""The motion of m, against closed forms and against `relax`. `pytest -rP` shows the figures."""

import numpy as np
import pytest
from scipy.constants import mu_0
from scipy.linalg import expm

from tests.llg.runs import last_m, llg, read_series
from tests.solver.cases import (
    SMALL,
    case_name,
    crystal,
    polycrystal,
    ppm,
    reference,
    simulate,
    terfenol,
)

ISOTROPIC = terfenol(k1_J_m3=0, k2_J_m3=0, lambda100=0, lambda111=0)
GAMMA_M_PER_A_NS = 1e-9 * 1.7595e11 * mu_0
MS = 8e5
EXCHANGE_LENGTH2_NM2 = 2e18 * 9e-12 / (mu_0 * MS**2)
AN_INSTANT_NS = 1e-12


def series_of(folder, structure, fields_kA_m, settings, **options):
    path = folder / "series.csv"
    ppm(simulate(structure, fields_kA_m, settings, time_series=path, **options))
    return read_series(path)


@pytest.mark.parametrize("damping", [0, 0.02, 0.3])
def test_a_macrospin_precesses_and_decays_at_the_analytic_rates(damping, tmp_path):
    settings = llg(material=ISOTROPIC, damping=damping, duration_ns=0.1)
    spin = crystal([1, 0, 0], shape=(1, 1, 1))
    series = series_of(tmp_path, spin, [800], settings, sample_ns=0.004)
    assert series["time_ns"] == pytest.approx(np.linspace(0, 0.1, 26), abs=1e-12)

    tangent = (series["my"] + 1j * series["mz"]) / (1 + series["mx"])
    turn = np.polyfit(series["time_ns"], np.unwrap(np.angle(tangent)), 1)[0]
    decay = -np.polyfit(series["time_ns"], np.log(abs(tangent)), 1)[0]
    omega = GAMMA_M_PER_A_NS * 800e3 / (1 + damping**2)
    print(f"frequency off by {turn / omega - 1:.1e}; decay/ω is {decay / omega:.6f}")
    assert turn == pytest.approx(omega, rel=3e-4)
    assert decay / omega == pytest.approx(damping, rel=1.3e-3, abs=1e-4 * (not damping))


def test_a_macrospin_reverses_along_the_exact_large_angle_path(tmp_path):
    settings = llg(material=ISOTROPIC, damping=0.5, duration_ns=0.12, field_order="given")
    spin = crystal([1, 0, 0], shape=(1, 1, 1))
    series = series_of(tmp_path, spin, [0, -800], settings)
    series = series[series["field_kA_m"] < 0]
    rate = 0.5 * GAMMA_M_PER_A_NS * 800e3 / 1.25
    start = np.log(np.hypot(series["my"][0], series["mz"][0]) / (1 + series["mx"][0]))
    e_folds = -np.arctanh(series["mx"]) - start
    turning = abs(series["mx"]) < 0.9
    assert turning.sum() > 10
    assert e_folds[turning] == pytest.approx(rate * (series["time_ns"][turning] - 0.12), rel=1e-3)


@pytest.mark.parametrize("axis", [0, 1], ids=["along m", "across m"])
def test_spin_waves_follow_the_dipole_exchange_dispersion(axis):
    """The tilt excites four harmonics. Across m, the stray field makes them elliptical."""
    cells, cell_nm, damping, time_ns = 16, 3.0, 0.01, 0.004
    box = crystal([1, 0, 0], shape=np.roll([cells, 1, 1], axis), cell_nm=cell_nm)
    before, after = (
        np.fft.fft(last_m(box, [800], settings).reshape(3, cells)[1:])
        for settings in (
            llg(material=ISOTROPIC, damping=damping, duration_ns=duration, precision="float64")
            for duration in (AN_INSTANT_NS, time_ns)
        )
    )
    for harmonic in range(1, 5):
        k = 2 * np.pi * harmonic / (cells * cell_nm)
        soft = 1 + EXCHANGE_LENGTH2_NM2 * (2 * np.sin(k * cell_nm / 2) / cell_nm) ** 2
        stiff = soft + axis
        motion = np.array([[-damping * stiff, -soft], [stiff, -damping * soft]])
        motion *= GAMMA_M_PER_A_NS * MS * time_ns / (1 + damping**2)
        expected = expm(motion) @ before[:, harmonic]
        error = np.linalg.norm(after[:, harmonic] - expected) / np.linalg.norm(expected)
        radians = np.linalg.eigvals(motion).imag.max()
        print(f"{radians / (2 * np.pi * time_ns):.1f} GHz, off by at most {error / radians:.1e}")
        assert error / radians < 1e-4


@pytest.mark.parametrize("stiffness", ["uniform", "grain"])
@pytest.mark.parametrize("damping", [0.1, 1])
def test_the_energy_only_falls(stiffness, damping, tmp_path):
    settings = llg(stiffness=stiffness, damping=damping, precision="float64")
    series = series_of(tmp_path, polycrystal((8, 7, 6), cell_nm=3), [400], settings)
    assert len(series) > 20
    assert (np.diff(series["total_J_m3"]) < 0).all()
    assert series["torque"][-1] < 1e-4


def test_without_damping_the_energy_stays(tmp_path):
    settings = llg(damping=0, duration_ns=0.01)
    series = series_of(tmp_path, polycrystal((6, 5, 4), cell_nm=4), [600], settings)
    assert np.ptp(series["total_J_m3"]) < 1e-3 * np.ptp(series["applied_J_m3"])


@pytest.mark.parametrize("material", ["terfenol-d", "galfenol"])
def test_the_default_stepper_follows_a_tight_explicit_one(material):
    structure = polycrystal((8, 7, 6), cell_nm=2)
    physics = {"material": material, "damping": 0.1, "duration_ns": 0.005}
    explicit = {"-ts_type": "rk", "-ts_rk_type": "5dp", "-ts_atol": "1e-8"}
    exact = last_m(structure, [300], llg(**physics, precision="float64"), ts=explicit)
    m = last_m(structure, [300], llg(**physics))
    assert np.linalg.norm(m, axis=0) == pytest.approx(1, abs=2e-7)
    assert abs(m - exact).max() < 1e-3 * abs(exact[1:]).max()


def test_stiffer_exchange_takes_no_more_steps():
    coarse, fine = (
        simulate(polycrystal(cell_nm=cell_nm), [600], llg(stiffness="uniform"))[0]
        for cell_nm in (8, 1)
    )
    assert fine.converged
    assert fine.evaluations <= coarse.evaluations


@pytest.mark.parametrize("case", SMALL, ids=case_name)
def test_it_comes_to_rest_where_relax_does(case):
    structure, settings = reference(case)
    relaxed = ppm(simulate(structure, case["fields_kA_m"], settings))
    stepped = settings | {"method": "llg"}
    found = ppm(simulate(structure, case["fields_kA_m"], stepped))
    print(f"largest gap {abs(np.divide(found, relaxed) - 1).max():.1e}")
    assert found == pytest.approx(relaxed, rel=1.3e-4)
    assert found == pytest.approx(case["lambda_eff_ppm"], rel=0.005)


@pytest.mark.parametrize("duration_ns", [None, 1])
def test_a_crystal_leaves_its_saddle_however_it_is_turned_about_the_field(duration_ns):
    for spin in np.linspace(0, np.pi, 7):
        box = crystal([1, 1, 0], spin, shape=(2, 2, 2))
        found = ppm(simulate(box, [1500, 800], llg(duration_ns=duration_ns)))
        assert found == pytest.approx([1252.5, 1009.3], rel=1e-3)


def test_writing_a_series_does_not_change_the_result(tmp_path):
    plain, watched = (
        last_m(polycrystal((6, 5, 4)), [600], llg(), **options)
        for options in ({}, {"time_series": tmp_path / "series.csv"})
    )
    assert np.array_equal(plain, watched)


def test_a_crystal_that_is_softest_in_c44_also_agrees_with_relax():
    structure, material = polycrystal((6, 5, 4)), terfenol(c44_gpa=12)
    relaxed, stepped = (
        ppm(simulate(structure, [300], llg(material=material, method=method)))
        for method in ("relax", "llg")
    )
    assert stepped == pytest.approx(relaxed, rel=5e-4)
