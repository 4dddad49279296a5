"""Several targets, with the preload, constants and phases as inputs."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.constants import mu_0
from scipy.spatial.transform import Rotation

import polyhpc
from polyhpc.core.case import Conditions
from polyhpc.core.material import load_material
from polyhpc.core.quantities import QUANTITIES
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.explain.attributions import read_attributions
from polyhpc.learn.models.base import Blueprint
from polyhpc.learn.models.choice import new_model
from polyhpc.learn.models.inference import estimates
from polyhpc.learn.scope import Scope
from polyhpc.learn.training.train import train
from polyhpc.physics.self_consistent import self_consistent
from polyhpc.structure.orientation import from_bunge, to_bunge
from polyhpc.workflows import slopes
from tests.learn.bulk import FIELDS, PRELOADS, rod, swept
from tests.learn.cases import settings, solved, structure, write_store
from tests.phases.structures import RESIN
from tests.support import command, json_lines

LEARNED = ["lambda_eff", "stroke", "polarisation_T", "strain_xx"]
TERFENOL = load_material("terfenol-d").model_dump()


def turned(made, axes):
    """The sample with its axes x, y and z renamed, which is a rotation."""
    rotation = Rotation.from_matrix(np.eye(3)[list(axes)])
    euler = to_bunge(rotation * from_bunge(made.euler))
    return replace(made, grain_ids=made.grain_ids.transpose(axes), euler=euler)


def test_each_target_has_its_own_labels_errors_baselines_and_intervals(bulk_run):
    metrics, table = runs.read_metrics(bulk_run), runs.read_predictions(bulk_run)
    assert list(metrics["targets"]) == LEARNED
    assert metrics["inputs"] == {"stress_mpa": sorted(PRELOADS)}
    for name, scores in metrics["targets"].items():
        rows = runs.rows_of(table, name).query("part == 'test'")
        error = (rows["predicted"] - rows["label"]).abs().mean()
        assert scores["test_of_range"] == pytest.approx(error / np.ptp(rows["label"]))
        assert scores["measure"] == "test_of_range"
        assert scores["test_of_range"] < scores["baselines"]["median"]["test_of_range"]
        assert {"mean_field", "texture_regression"} < scores["baselines"].keys()
        assert (rows["uncertainty"] > 0).all()

    sheet = polyhpc.datasheet(rod(3), FIELDS[1:], -8)
    rows = table[(table["structure"] == rod(3).name) & (table["stress_mpa"] == -8)]
    np.testing.assert_allclose(rows["stroke"].dropna()[::-1], sheet["stroke"], rtol=2e-3)


def test_the_saved_model_predicts_what_its_table_holds(bulk_run):
    rows = runs.read_predictions(bulk_run).query("structure == @rod(5).name")
    found = polyhpc.predict(bulk_run, rod(5), FIELDS, stress_mpa=PRELOADS)
    both = rows.merge(found, on=["field_kA_m", "stress_mpa"], suffixes=("_label", ""))
    assert len(both) == len(FIELDS) * len(PRELOADS)
    for name in LEARNED:
        expected = both[runs.column(name, "predicted")]
        np.testing.assert_allclose(both[name], expected, atol=1e-4 * expected.abs().max())


def test_the_slopes_are_those_of_the_curves_and_d33_is_one_number():
    found = polyhpc.predict("terfenol-d-bulk", rod(40), [29, 30, 31], stress_mpa=[-7.2, -7, -6.8])
    (_, here, _), at = (
        found.query("stress_mpa == -7").itertuples(),
        found.set_index(["stress_mpa", "field_kA_m"]),
    )
    by_field = (at.loc[(-7, 31), LEARNED] - at.loc[(-7, 29), LEARNED]) / 2e3
    by_stress = (at.loc[(-6.8, 30), LEARNED] - at.loc[(-7.2, 30), LEARNED]) / 0.4e6
    d33 = [1e9 * by_field["stroke"], 1e9 * by_stress["polarisation_T"]]
    assert d33 == pytest.approx([here.d33_nm_A] * 2, rel=0.01)
    assert here.permeability == pytest.approx(1 + by_field["polarisation_T"] / mu_0, rel=0.01)
    assert here.youngs_gpa == pytest.approx(1e-9 / by_stress["strain_xx"], rel=0.01)
    assert here.k33**2 == pytest.approx(
        1e-9 * d33[0] ** 2 * here.youngs_gpa / mu_0 / here.permeability, rel=0.02
    )
    assert here.flux_density_T == pytest.approx(here.polarisation_T + 30e3 * mu_0)


@pytest.mark.parametrize("where", [(), "stress_mpa=-8"])
def test_stroke_and_polarisation_are_exact_at_zero_field_and_have_their_parity(
    where, bulk_store, tmp_path
):
    train(bulk_store, tmp_path, settings(where=where, epochs=1))
    found = polyhpc.predict(tmp_path, rod(40), [-40, 0, 40], stress_mpa=-8)
    down, zero, up = found.itertuples()
    assert (zero.stroke, zero.polarisation_T) == pytest.approx((0, 0), abs=1e-9)
    assert zero.stroke_uncertainty == zero.polarisation_T_uncertainty == 0
    assert (down.stroke, down.polarisation_T) == pytest.approx(
        (up.stroke, -up.polarisation_T), rel=1e-4
    )
    assert ("k33" in found) == (not where)


def test_a_prediction_does_not_depend_on_the_scale_or_on_a_turn_about_the_rod(bulk_run):
    made = rod(41, texture="component", elongation=3, elongation_axis="y")
    half_turn = Rotation.from_euler("x", 90, degrees=True) * from_bunge(made.euler)
    spun = replace(made, grain_ids=np.rot90(made.grain_ids, axes=(1, 2)), euler=to_bunge(half_turn))
    same = [made, spun, made.resized([1e6]), replace(made, cell_nm=None)]
    found = polyhpc.predict(bulk_run, [*same, turned(made, (1, 2, 0))], [40], stress_mpa=-8)[
        "stroke"
    ]
    np.testing.assert_allclose(found[:4], found[0], rtol=1e-4)
    assert found[4] != pytest.approx(found[0], rel=1e-3)


def test_predict_prints_each_quantity_and_flags_a_new_preload(bulk_run, tmp_path):
    polyhpc.save(rod(2), tmp_path / "rod.npz")
    words = "predict", bulk_run, tmp_path / "rod.npz", "--fields", 40, "--stress-mpa=-5,-20"
    inside, beyond = json_lines(command(*words, "--json"))
    assert (inside["stress_mpa"], inside["outside"], inside["no_interval"]) == (-5, [], None)
    assert min(inside[key] for key in ("uncertainty", "stroke_uncertainty")) > 0
    assert beyond["outside"][0].startswith("stress_mpa is -20 (trained on -16 to 0)")
    printed = command(*words).stdout
    assert f"{1e6 * inside['stroke']:.1f}" in printed


def test_a_model_of_one_preload_refuses_another(run):
    assert polyhpc.predict(run, structure(0), stress_mpa=0)["stress_mpa"].tolist() == [0] * 5
    with pytest.raises(InputError, match="knows one preload, 0 MPa"):
        polyhpc.predict(run, structure(0), stress_mpa=-7)


@pytest.fixture(scope="module")
def small_store(tmp_path_factory):
    cases = [case for index in range(3) for case in swept(index)]
    return write_store(tmp_path_factory.mktemp("small") / "store", cases)


@pytest.mark.parametrize(
    ("asked", "learned"),
    [
        (["Polarisation_t"], ["polarisation_T"]),
        (["stroke,lambda-eff"], ["lambda_eff", "stroke"]),
        (["k33"], ["strain_xx", "polarisation_T"]),
        (["mean_m", "strain_xy"], ["m_x", "m_y", "m_z", "strain_xy"]),
    ],
)
def test_targets_are_chosen_by_name(asked, learned, small_store, tmp_path, monkeypatch):
    monkeypatch.setattr(slopes, "FEWEST_POINTS", 1)
    flags = [word for name in asked for word in ("--target", name)]
    printed = command("train", small_store, "-o", tmp_path, "--epochs", 1, "--no-intervals", *flags)
    assert list(runs.read_metrics(tmp_path)["targets"]) == learned
    assert "of range" in printed.stdout
    command("report", tmp_path, "-o", tmp_path / "page.html", "--target", learned[-1])
    refusal = command("train", small_store, "-o", tmp_path, "--epochs", 1, status=2)
    assert "other labels or targets" in refusal.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "colour"], "choose from lambda_eff"),
        (["--target", "stroke", "--where", "field_kA_m!=0"], "add the field 0"),
        (["--target", "k33", "--where", "stress_mpa=0"], "several preloads"),
        (["--target", "stroke", "--model", "paper", "--where", "stress_mpa=0"], "only lambda_eff"),
        (["--start-from", "terfenol-d"], "differ in stress_mpa"),
        (["--start-from", "terfenol-d", "--where", "stress_mpa=0"], "model of the same kind"),
    ],
)
def test_what_cannot_be_learned_is_refused(flags, cause, bulk_store, tmp_path):
    assert cause in command("train", bulk_store, "-o", tmp_path / "run", *flags, status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("baseline", ["size", "orientation"])
@pytest.mark.parametrize("target", ["stroke", "flux_density_T", "k33"])
def test_any_quantity_is_explained(target, baseline, bulk_run, bulk_store, tmp_path):
    flags = "--target", target, "--baseline", baseline, "--field", 30, "--stress-mpa=-5"
    run = "terfenol-d-bulk" if target == "k33" else bulk_run  # Only its slopes have passed.
    command("explain", run, bulk_store, "-o", tmp_path / "a.h5", "--limit", 2, *flags)
    found = read_attributions(tmp_path / "a.h5")
    expected = polyhpc.predict(run, [rod(0), rod(1)], [30], stress_mpa=-5)[target]
    assert (found.target, found.inputs) == (target, ("stress_mpa",))
    for one, prediction in zip(found.structures, expected, strict=True):
        assert one.prediction == pytest.approx(prediction, rel=1e-3)
        assert one.attribution.sum() == pytest.approx(
            prediction - one.baseline_prediction, rel=0.01
        )
        assert one.volume_fraction @ one.excess == pytest.approx(0, abs=1e-6 * prediction)


def test_a_swept_constant_is_learned_and_is_given_by_a_material(tmp_path):
    def material(lambda111):
        return TERFENOL | {"lambda111": lambda111}

    values, made = (1.0e-3, 1.3e-3, 1.6e-3), [rod(index, texture="random") for index in range(8)]
    cases = [solved(one, [250], material=material(value)) for one in made for value in values]
    run = tmp_path / "run"
    metrics = train(write_store(tmp_path / "store", cases), run, settings(epochs=60, members=1))
    assert metrics["inputs"] == {"material.lambda111": list(values)}

    low, high = (
        polyhpc.predict(run, made[0], [250], material=material(v)) for v in (1.1e-3, 1.5e-3)
    )
    solver = [polyhpc.simulate(made[0], [250], material=material(v)) for v in (1.1e-3, 1.5e-3)]
    found, expected = (
        b["lambda_eff"].item() / a["lambda_eff"].item() for a, b in ((low, high), solver)
    )
    assert found == pytest.approx(expected, rel=0.05)
    assert low["material"].item() == "terfenol-d (modified)"

    polyhpc.save(made[0], tmp_path / "rod.npz")
    (tmp_path / "soft.yaml").write_text(yaml.safe_dump(material(2e-3)))
    words = "predict", run, tmp_path / "rod.npz"
    assert (
        "material.lambda111 is 0.002"
        in command(*words, "--material", tmp_path / "soft.yaml").stdout
    )
    assert "give --material" in command(*words, status=2).stderr
    assert "material.k1_J_m3" in command(*words, "--material", "galfenol", status=2).stderr


def test_phases_are_learned_beside_dense_structures(tmp_path):
    def composite(index, share):
        return rod(index, texture="fibre", **({"second_phase": share} if share else {}))

    materials, shares = {1: "terfenol-d", 2: RESIN}, np.linspace(0, 0.6, 16)
    made = [composite(index, share) for index, share in enumerate(shares)]
    cases = [solved(one, [400], material=materials) for one in made]
    store, run = write_store(tmp_path / "store", cases), tmp_path / "run"
    train(store, run, settings(epochs=60, members=1, target="polarisation_T"))
    new = [composite(50, 0.1), composite(51, 0.5)]
    expected = [
        polyhpc.simulate(one, [400], material=materials)["polarisation_T"].item() for one in new
    ]
    assert polyhpc.predict(run, new, [400])["polarisation_T"].tolist() == pytest.approx(
        expected, abs=0.08
    )
    assert "16 structures" in command("explain", run, store, "-o", tmp_path / "a.h5").stdout

    [flags] = polyhpc.predict(run, rod(52, grains=20, second_phase=0.9), [400])["outside"]
    assert any(phrase.startswith("phase_2_fraction") for phrase in flags)
    with pytest.raises(InputError, match="has phase 0"):
        polyhpc.predict(run, rod(0, porosity=0.2))


def test_stiffness_is_learned_better_than_hill_s_average_and_turns_with_the_sample(tmp_path):
    keys = {"method": "stiffness", "material": "galfenol"}
    store = write_store(tmp_path / "store", [solved(rod(i), [0], **keys) for i in range(40)])
    run = tmp_path / "run"
    each = train(store, run, settings(epochs=30, members=1, intervals=False))["targets"].values()
    assert len(each) == 21
    model, hill = np.mean(
        [(one["test_mae"], one["baselines"]["hill"]["test_mae"]) for one in each], axis=0
    )
    assert model < hill

    made = rod(50, texture="component", elongation=3)
    for name, one in {"a": made, "b": turned(made, (1, 2, 0))}.items():
        polyhpc.save(one, tmp_path / f"{name}.npz")
    rows = json_lines(command("predict", run, tmp_path / "a.npz", tmp_path / "b.npz", "--json"))
    before, after = (np.array(row["stiffness_gpa"]) for row in rows)
    order = [1, 2, 0, 4, 5, 3]
    np.testing.assert_allclose(after, before[order][:, order], atol=0.02)
    np.testing.assert_allclose(
        before, polyhpc.stiffness(made, material="galfenol").stiffness_gpa, atol=8
    )

    found = command("design", run, "--maximise", "stiffness_11_gpa", "--candidates", 1).stdout
    assert found.splitlines()[2].startswith("1,1,1")
    assert "C44/GPa" in command("predict", run, tmp_path / "a.npz").stdout
    flags = "--target", "stiffness_44_gpa", "--limit", 2, "--json"
    summary = json.loads(command("explain", run, store, "-o", tmp_path / "a.h5", *flags).stdout)
    assert summary["max_completeness_error"] < 0.005
    command("report", run, "-o", tmp_path / "page.html", "--attributions", tmp_path / "a.h5")
    assert "Hill average" in (tmp_path / "page.html").read_text()


def test_relax_is_learned_over_several_preloads(tmp_path):
    cases = [
        solved(structure(index), boundary="free", stress_mpa=stress_mpa)
        for index in range(6)
        for stress_mpa in (0, -40)
    ]
    metrics = train(write_store(tmp_path / "store", cases), tmp_path / "run", settings())
    assert (list(metrics["targets"]), metrics["inputs"]) == (
        ["lambda_eff"],
        {"stress_mpa": [-40, 0]},
    )
    assert metrics["baselines"]["mean_field"]["test_mare"] < 0.1
    [between] = polyhpc.predict(tmp_path / "run", structure(0), [600], stress_mpa=-20)["outside"]
    assert any("nothing between -40 and 0" in phrase for phrase in between)


def test_a_model_fine_tuned_on_measurements_gives_only_what_was_measured(bulk_run, tmp_path):
    rows = ["structure,field_kA_m,stress_mpa,lambda_eff"]
    for index in range(5):
        polyhpc.save(rod(index), tmp_path / f"{index}.npz")
        for stress_mpa, case in zip(PRELOADS[1:], swept(index)[1:], strict=True):
            points = case.labels[["field_kA_m", "lambda_eff"]].tolist()
            rows += [f"{index}.npz,{field},{stress_mpa},{0.5 * label}" for field, label in points]
    (tmp_path / "measured.csv").write_text("\n".join(rows))
    command("import", tmp_path / "measured.csv", tmp_path / "store")
    # Two steps at the usual rate would only add noise to the fitted factor.
    tuning = settings(start_from=str(bulk_run), learning_rate=1e-5)
    train(tmp_path / "store", tmp_path / "tuned", tuning)
    before, after = (
        polyhpc.predict(run, rod(9), [250], stress_mpa=-8) for run in (bulk_run, tmp_path / "tuned")
    )
    assert after["lambda_eff"].item() == pytest.approx(0.5 * before["lambda_eff"].item(), abs=40e-6)
    assert not {"stroke", "k33"} & {*after}


@pytest.mark.parametrize(
    "keys",
    [
        {"stress_mpa": -7},
        {"stress_mpa": -7, "stress_direction": (1, 2, -1)},
        {"boundary": "clamped"},
        {"material": "galfenol"},
    ],
)
def test_the_mean_field_of_a_single_crystal_is_the_domain_model(keys):
    crystal, keys = rod(1, grains=1), keys | {"stiffness": "uniform"}
    expected = polyhpc.simulate(crystal, [200, 30, 5], **keys)
    physics = Conditions.parse(keys | {"method": "domains"})
    found = self_consistent(from_bunge(crystal.euler), np.ones(1), [200, 30, 5], physics)
    for name, within in {"lambda_eff": 5e-6, "strain_xx": 5e-6, "polarisation_T": 0.01}.items():
        np.testing.assert_allclose(found[name], expected[name], atol=within)


def test_targets_are_read_in_one_order_so_that_every_process_trains_the_same_bits(monkeypatch):
    targets = ("lambda_eff", *QUANTITIES["mean_strain"].column_names, "m_x")
    scope = Scope(Conditions.parse({"method": "domains"}), targets)
    model, names = new_model(Blueprint(settings().architecture(), scope)), []
    monkeypatch.setattr(model, "_in_units", lambda name, reading: names.append(name) or reading)
    estimates(model, [Sample.unlabelled(rod(0), [40])])
    assert tuple(names) == targets
