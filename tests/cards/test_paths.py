"""What must hold for any numbers and any path, and the loads of a device."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.constants import mu_0

import polyhpc
from polyhpc.cards.paths import Specimen, along
from polyhpc.cards.settings import Mounting
from tests.cards.cards import KNOWN, rod, sine, steel, with_numbers
from tests.support import command, json_lines

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SEEDS = range(12)


def drawn(seed, pinned=True):
    """A card with random numbers, the generator, and a field and a stress that suit it."""
    rng = np.random.default_rng(seed)
    card, field, stress = (steel(), 0.3, 30) if seed % 2 else (rod(), 60, 15)
    numbers = {
        "softness": rng.lognormal(0, 0.7),
        "softness_spread": rng.uniform(0, 2),
        "pinning_kA_m": pinned * field * rng.uniform(0.02, 0.3),
        "pinning_shape": rng.uniform(0.5, 5),
        "polarisation_factor": rng.uniform(0.7, 1.2),
        "strain_factor": rng.uniform(0.5, 2),
        "residual_stress_mpa": stress * rng.uniform(-0.5, 0.5),
        "stress_spread_mpa": stress * rng.uniform(0, 0.5),
    }
    return with_numbers(card, **numbers), rng, field, stress


def work_J_m3(rows):
    field = rows.get("internal_field_kA_m", rows["field_kA_m"])
    magnetic = np.trapezoid(1e3 * field, rows["flux_density_T"])
    return magnetic + np.trapezoid(1e6 * rows["stress_mpa"], rows["strain"])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_loss_never_falls_on_any_path(seed):
    card, rng, field, stress = drawn(seed)
    mounting = Mounting(spring_gpa=rng.choice([0, 50]), demagnetising_factor=rng.choice([0, 0.01]))
    rows = Specimen(card, mounting).follow(*rng.normal(0, [[3 * field], [stress]], (2, 200)))
    assert np.isfinite(rows).all(axis=None)
    assert (np.diff(rows["loss_J_m3"]) >= 0).all() and rows["loss_J_m3"].iloc[-1] > 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("swings", ["field", "stress", "both"])
def test_the_loss_is_the_work_done_in_a_closed_cycle(seed, swings):
    card, rng, field, stress = drawn(seed)
    angle = np.linspace(0, 2 * np.pi, 1500)
    fields = field * (rng.uniform(0.3, 1) + (swings != "stress") * 2 * np.sin(angle))
    stresses = stress * (-0.5 + (swings != "field") * np.sin(angle + rng.uniform(0, 6)))
    rows = Specimen(card).follow(fields, stresses, cycles=6)
    assert work_J_m3(rows) == pytest.approx(rows["loss_J_m3"].iloc[-1], rel=0.005)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_minor_loop_closes_on_its_starting_point(seed):
    card, rng, field, stress = drawn(seed)
    low, start = np.sort(rng.uniform(-field, field, 2))
    rows = Specimen(card).follow([-3 * field, start, low, start], -stress * rng.uniform())
    first, between, again = rows[["polarisation_T", "strain"]].to_numpy()[1:]
    assert again == pytest.approx(first, rel=1e-9) and between[0] < first[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_halving_the_steps_changes_nothing_at_constant_stress(seed):
    card, rng, field, stress = drawn(seed)
    fields = rng.normal(0, field, 30)
    halved = np.interp(np.arange(59) / 2, np.arange(30), fields)
    coarse, fine = (Specimen(card).follow(path, -stress / 2) for path in (fields, halved))
    assert fine[::2].to_numpy() == pytest.approx(coarse.to_numpy(), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_d33_is_the_slope_of_b_in_the_stress_without_pinning(seed):
    card, rng, field, stress = drawn(seed, pinned=False)
    at, steps = (
        [field * rng.uniform(0.1, 2), stress * rng.uniform(-2, 1)],
        1e-4 * np.array([field, stress]),
    )
    points = at + steps * [[1, 0], [-1, 0], [0, 1], [0, -1]]
    rows = Specimen(card).follow(*points.T)
    d33 = (rows["strain"][0] - rows["strain"][1]) / (1e3 * steps[0])
    by_stress = (rows["flux_density_T"][2] - rows["flux_density_T"][3]) / (1e6 * steps[1])
    assert d33 == pytest.approx(by_stress, rel=1e-4) and not rows["loss_J_m3"].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_polarisation_rises_to_saturation_and_stays_there(seed):
    card, _, field, stress = drawn(seed, pinned=False)
    polarisation = Specimen(card).follow(np.geomspace(1e-4 * field, 5e4, 3000), -stress)[
        "polarisation_T"
    ]
    saturation_T = mu_0 * card.origin.constants["saturation_A_m"] * card.numbers.polarisation_factor
    assert np.diff(polarisation).min() > -1e-10
    assert polarisation.iloc[-1] == pytest.approx(saturation_T, rel=0.005)


def test_the_strain_is_from_the_unloaded_sample_whatever_its_residual_stress():
    assert Specimen(with_numbers(rod(), **KNOWN)).follow(0, 0)["strain"][0] == 0


def test_a_demagnetised_sample_loses_nothing_under_a_cycling_stress():
    rows = polyhpc.loop(with_numbers(rod(), **KNOWN), stress_mpa=-10, stress_amplitude_mpa=10)
    assert not rows["loss_J_m3"].any() and not rows["polarisation_T"].any()
    assert not rows["stroke"].abs().max() > 1e-15 and np.ptp(rows["strain"]) > 1e-4


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spring_gpa, factor", [(5, 0), (0, 0.05), (2000, 1)])
def test_a_spring_and_an_open_circuit_meet_their_conditions(seed, spring_gpa, factor):
    card, _, field, stress = drawn(seed)
    mounting = Mounting(spring_gpa=spring_gpa, demagnetising_factor=factor)
    fields = sine(2 * field + 800 * factor)
    rows = along(card, fields, np.full(len(fields), -stress), 1, mounting).table
    pushed = 1e3 * spring_gpa * (rows["strain"] - rows["strain"][0])
    assert rows["stress_mpa"].to_numpy() == pytest.approx(-stress - pushed, abs=1e-3)
    inside = rows["field_kA_m"] - factor * rows["polarisation_T"] / (1e3 * mu_0)
    bare = along(card, inside, rows["stress_mpa"], 1, Mounting()).table
    for name in ("flux_density_T", "strain", "stroke"):
        assert rows[name].to_numpy() == pytest.approx(
            bare[name], abs=2e-3 * np.ptp(bare[name]) + 1e-9
        )


def test_a_major_loop_has_its_loss_coercivity_and_remanence():
    for card, amplitude in ((rod(), 150), (steel(), 50)):
        pinned = with_numbers(card, pinning_kA_m=card.table.field_scale_kA_m)
        rows = polyhpc.loop(pinned, amplitude=amplitude)
        assert rows.attrs["loss_J_m3"] == pytest.approx(work_J_m3(rows), rel=0.01)
        at = Specimen(pinned).follow([amplitude, 0, -rows.attrs["coercivity_kA_m"]], 0)
        assert at["flux_density_T"][1] == pytest.approx(rows.attrs["remanence_T"], rel=0.01)
        assert at["polarisation_T"][2] == pytest.approx(0, abs=0.005)
    assert polyhpc.loop(pinned, bias=2, amplitude=1).attrs.keys() == {"loss_J_m3", "travel"}


def test_memory_does_not_grow_with_the_cycles():
    card, peaks = with_numbers(rod(), **KNOWN), []
    for cycles in (2, 2, 100):
        tracemalloc.start()
        along(card, sine(50, 500), np.full(500, -7.0), cycles, Mounting())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_path_gives_a_row_for_each_of_its_own(tmp_path):
    path = tmp_path / "path.csv"
    pd.DataFrame({"time (s)": range(200), "H [A/m]": 1e3 * sine(60)}).to_csv(
        path, sep=";", index=False
    )
    run = ("loop", "terfenol-d-rod", "--path", path, "--stress-mpa=-7", "--cycles", 2)
    done = command(*run, "--json")
    rows = pd.DataFrame(json_lines(done))
    assert rows["field_kA_m"].to_numpy() == pytest.approx(sine(60)) and not done.stderr
    assert rows["loss_J_m3"][0] == 0 and rows["polarisation_T"][0] < -0.1
    assert rows["loss_J_m3"].iloc[-1] == pytest.approx(work_J_m3(rows), rel=0.01)
    assert "Coercivity" in command(*run, "-o", tmp_path / "out.csv").stdout
    assert pd.read_csv(tmp_path / "out.csv")["stroke"].to_numpy() == pytest.approx(rows["stroke"])
    assert "also an input" in command(*run, "-o", path, status=2).stderr


def test_a_harvester_is_a_path_in_stress_at_a_bias():
    path = pd.DataFrame({"stress_mpa": -12 + 8 * np.cos(np.linspace(0, 2 * np.pi, 201))})
    followed = polyhpc.loop("terfenol-d-rod", path, bias=30, cycles=5)
    steady = polyhpc.loop("terfenol-d-rod", bias=30, stress_mpa=-12, stress_amplitude_mpa=8)
    assert followed.attrs["loss_J_m3"] == pytest.approx(steady.attrs["loss_J_m3"], rel=0.01)
    assert np.ptp(steady["flux_density_T"]) > 0.1


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--amplitude 400 --stress-mpa=-7", "400 kA/m, outside what was measured"),
        ("--amplitude 40 --stress-mpa=-20", "-20 MPa, outside what was measured"),
        ("--amplitude 40 --stress-mpa=-7 --spring-gpa 20", "MPa, outside what was measured"),
    ],
)
def test_a_path_that_leaves_what_was_measured_says_so(flags, words):
    assert words in command("loop", "terfenol-d-rod", *flags.split()).stderr


def test_the_page_plots_the_loop(tmp_path):
    flags = ["--bias", "40", "--amplitude", "20", "--stress-mpa=-10", "--spring-gpa", "5"]
    command("loop", "terfenol-d-rod", *flags, "-o", tmp_path / "loop.html")
    page = (tmp_path / "loop.html").read_text()
    assert page.count("<img") == 4 and "outside what was measured" in page


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--bias 40", "either an amplitude"),
        ("--amplitude 1 --path {path}", "either an amplitude"),
        ("--amplitude=-3", "amplitude"),
        ("--amplitude 1 --demagnetising-factor 4", "demagnetising_factor"),
        ("--path {path} --stress-mpa=-7", "leave out --stress-mpa"),
        ("--path {path} --cycles 100000000", "past the limit"),
        ("--amplitude 1 -o {path}.txt", ".csv or .html"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, flags, words):
    (path := tmp_path / "path.csv").write_text("field_kA_m,stress_mpa\n0,-1\n5,-2\n")
    arguments = flags.format(path=path).split()
    assert words in command("loop", "terfenol-d-rod", *arguments, status=2).stderr
