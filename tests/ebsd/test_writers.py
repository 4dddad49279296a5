"""One map as each program writes it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import polyhpc
from polyhpc.core.case import Case
from polyhpc.core.material import load_material
from polyhpc.errors import InputError
from polyhpc.structure.formats import read_grain_map
from polyhpc.structure.orientation import from_bunge, misorientation, to_bunge
from tests.ebsd.maps import EULER_DEG, FILES, GRAINS, Map, grains_in, same_partition
from tests.support import command, json_lines

WHOLE_PPM, INDEXED_PPM = [1050.8, 1040.0, 1260.2], [1042.4, 1023.0, 1304.1]
IQ, CI, PHASE = 5, 6, 7


def saturation_ppm(grains):
    return 1e6 * grains.saturation(load_material("terfenol-d"))


@pytest.fixture
def rewritten(tmp_path):
    """Writes one of `FILES` again, after `change` has had its rows."""

    def write(name, change=lambda rows: None, header=lambda text: text):
        lines = (FILES / name).read_text().splitlines(True)
        rows = np.loadtxt(lines)
        changed = change(rows)
        head = header("".join(line for line in lines if line.startswith("#")))
        path = tmp_path / name
        np.savetxt(path, rows if changed is None else changed, "%g", header=head, comments="")
        return path

    return write


def setting(column, values, where=slice(None)):
    return lambda rows: rows.__setitem__((where, column), values)


@pytest.mark.parametrize(
    ("name", "indexed", "ppm"),
    [
        ("clean.ang", 300, WHOLE_PPM),
        ("stale_header.ang", 300, WHOLE_PPM),
        ("phases_from_zero.ang", 300, WHOLE_PPM),
        ("zero_rows.ang", 257, INDEXED_PPM),
        ("low_confidence.ang", 257, INDEXED_PPM),
    ],
)
def test_each_program_gives_the_same_eight_grains(name, indexed, ppm):
    grains = read_grain_map(FILES / name)
    assert (grains.grains, grains.scan.indexed, grains.scan.specks) == (8, indexed, 0)
    assert saturation_ppm(grains) == pytest.approx(ppm, abs=0.06)


@pytest.mark.parametrize(
    ("scores", "signature"),
    [
        (np.zeros(300), ""),
        (np.full(300, -1), ""),
        (np.linspace(0.01, 0.09, 300), ""),
        (np.linspace(-0.05, 0.4, 300), ""),
        (np.linspace(0, 255, 300), ""),
        (np.linspace(0, 1.0, 300) ** 0.5, "# File created from ACOM RES results\n"),
        (np.linspace(0, 1.0, 300) ** 0.5, "# Info patterns indexed using EMsoft::EMEBSDDI\n"),
    ],
)
def test_another_programs_score_discards_no_sound_point(scores, signature, rewritten):
    path = rewritten("clean.ang", setting(CI, scores), lambda text: signature + text)
    assert read_grain_map(path).scan.indexed == 300


def test_noise_is_dropped_from_a_map_whose_best_confidence_is_poor(rewritten):
    path = rewritten("low_confidence.ang", lambda rows: setting(CI, rows[:, CI] / 4)(rows))
    assert saturation_ppm(read_grain_map(path)) == pytest.approx(INDEXED_PPM, abs=0.06)


def test_the_limit_of_confidence_can_be_set(rewritten, tmp_path, caplog):
    path = rewritten("clean.ang", setting(CI, [0.05] * 10 + [0.2] * 20, slice(30)))
    for flags, low in ([], 10), (["--min-confidence", 0], 0), (["--min-confidence", 0.3], 30):
        [facts] = json_lines(command("inspect", path, "--json", *flags))
        assert (facts["scan"]["indexed"], facts["scan"]["low_confidence"]) == (300 - low, low)
    assert "30 points of low confidence count as not indexed" in caplog.text
    bulk = "--texture-from", path, "--grid", 8, "--grains", 8, "-o", tmp_path / "bulk.npz"
    assert "10.0% of" in command("generate", *bulk, "--min-confidence", 0.3).stdout
    done = command("datasheet", path, "--min-confidence", 0.9, status=2)
    assert "no point has a confidence of 0.9" in done.stderr


def test_a_cube_grain_is_real_where_no_point_has_a_score(rewritten):
    def unscored(rows):
        rows[:40, :3] = rows[:, [IQ, CI]] = 0

    assert read_grain_map(rewritten("clean.ang", unscored)).scan.indexed == 300


def test_zero_rows_are_known_without_any_confidence(rewritten):
    assert read_grain_map(rewritten("zero_rows.ang", setting(CI, 0))).scan.indexed == 257


def voxels_by_name(path):
    return {
        one["name"]: one["voxels"] for one in read_grain_map(path).describe()["phases"].values()
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: None,
        lambda rows: np.insert(rows, PHASE, np.linspace(0.3, 1.2, 300), axis=1),
        lambda rows: np.insert(rows, PHASE, 0, axis=1),
        lambda rows: np.insert(rows, [PHASE] * 3, [0.7, 0.2, 3.5], axis=1),
    ],
    ids=["phase", "fit, phase", "no fit, phase", "fit, two more, phase"],
)
def test_phases_counted_from_zero_keep_their_names(change, rewritten):
    path = rewritten("phases_from_zero.ang", change)
    assert voxels_by_name(path) == {"TbDyFe2": 168, "Iron": 132}


def test_a_stray_phase_is_refused_and_not_sought_in_the_next_column(rewritten):
    with pytest.raises(InputError, match="line 13 has phase 7"):
        read_grain_map(rewritten("clean.ang", setting(PHASE, 7, 0)))


def test_phase_255_was_not_indexed(rewritten):
    path = rewritten("phases_from_zero.ang", setting(PHASE, 255, slice(5)))
    assert voxels_by_name(path) == {"TbDyFe2": 163, "Iron": 132}


def test_phase_0_without_confidence_was_not_indexed(rewritten):
    path = rewritten("phases_from_zero.ang", lambda rows: setting(CI, 0.8 * rows[:, PHASE])(rows))
    assert voxels_by_name(path) == {"TbDyFe2": 132}


def test_a_point_groups_id_gives_its_lattice(tmp_path):
    with pytest.raises(InputError, match="is hexagonal, not cubic"):
        Case.of(polyhpc.load(FILES / "hexagonal_code.ang"), material="terfenol-d")
    found = {
        code: grains_in(Map.of().write(tmp_path / "map.ang", symmetry=code)).lattices["1"]
        for code in range(100, 138)
    }
    assert "not stated" not in found.values()
    assert [code for code in found if found[code] == "cubic"] == [*range(127, 132)]
    assert [code for code in found if found[code] == "hexagonal"] == [*range(120, 127)]


def test_an_unknown_symmetry_is_cubic_only_by_its_lattice_constants(tmp_path):
    path, cell = tmp_path / "map.ang", "\n# LatticeConstants 3.6 3.6 {} 90 90 {}"
    assert grains_in(Map.of().write(path, symmetry="Fd-3m" + cell.format(3.6, 90))).grains == 4
    for symmetry in ("P63/mmc", "" + cell.format(5.7, 120)):
        with pytest.raises(InputError, match="may not be cubic"):
            grains_in(Map.of().write(path, symmetry=symmetry))


@pytest.mark.parametrize("name", ["map.ang", "map.ctf"])
@pytest.mark.parametrize("part", [np.s_[2:9], np.s_[:9, :6], np.s_[::2, ::2]])
def test_a_cropped_or_thinned_map_may_keep_its_header(name, part, tmp_path):
    whole = Map.of().write(tmp_path / name).read_text().splitlines(True)
    rows = np.array(whole[-96:]).reshape(8, 12).T[part].T
    (tmp_path / name).write_text("".join([*whole[:-96], *rows.flat]))
    assert grains_in(tmp_path / name).grain_ids.shape == (*GRAINS[part].shape, 1)


def test_a_map_that_ends_after_a_whole_row_may_have_been_cut(rewritten):
    with pytest.raises(InputError, match="with 200 of the 300 points"):
        read_grain_map(rewritten("clean.ang", lambda rows: rows[:200]))


def write_volume(path, ids, in_unit=np.asarray, more=""):
    nx, ny, nz = ids.shape
    z, y, x = np.indices((nz, ny, nx)).reshape(3, -1)
    angles = in_unit(EULER_DEG[ids[x, y, z]] + 0.1)
    header = (
        f"Channel Text File\nXCells\t{nx}\nYCells\t{ny}\nZCells\t{nz}\n{more}Phases\t1\n"
        "7.33;7.33;7.33\t90;90;90\tTerfenol-D\t11\t227\nPhase\tX\tY\tZ\tEuler1\tEuler2\tEuler3"
    )
    rows = np.column_stack([1 + 0 * x, 2 * x, 3 * y, 5 * z, angles])
    np.savetxt(path, rows, "%g", "\t", header=header, comments="")
    return path


VOLUME = np.stack([GRAINS, GRAINS, np.minimum(GRAINS, 2)], axis=-1)


@pytest.mark.parametrize("in_unit", [np.asarray, np.radians])
def test_a_3d_ctf_is_a_volume(in_unit, tmp_path, caplog):
    structure = polyhpc.load(write_volume(tmp_path / "map.ctf", VOLUME, in_unit))
    turned = VOLUME[:, ::-1, ::-1]
    assert same_partition(structure.grain_ids, turned)
    assert structure.cell_nm == (2000, 3000, 5000)
    true = np.radians(EULER_DEG + 0.1)[turned.ravel()]
    assert misorientation(structure.euler[structure.grain_ids.ravel()], true).max() < 1e-4
    assert "columnar" not in caplog.text


def test_a_volume_that_lacks_a_layer_was_cut(tmp_path):
    path = write_volume(tmp_path / "map.ctf", VOLUME)
    path.write_text("".join(path.read_text().splitlines(True)[:-96]))
    with pytest.raises(InputError, match="192 of the 288 points"):
        polyhpc.load(path)


def test_small_angles_in_a_ctf_need_their_unit(tmp_path):
    euler = np.array([[0.3, 0.7, 0.2]])
    path = Map(np.radians(euler[0 * GRAINS]), 1 + 0 * GRAINS).write(tmp_path / "map.ctf")
    with pytest.raises(InputError, match="give --radians or --degrees"):
        polyhpc.load(path)
    assert polyhpc.load(path, radians=True).euler == pytest.approx(euler)
    assert polyhpc.load(path, degrees=True).euler == pytest.approx(np.radians(euler))


@pytest.mark.parametrize("surface_deg", [(90, 0, 0), (0, 90, 0), (90, 90, -90), (181, -2, 0)])
def test_the_acquisition_surface_turns_the_map_into_the_sample(surface_deg, tmp_path, caplog):
    more = "".join(f"AcqE{n}\t{angle}\n" for n, angle in enumerate(surface_deg, 1))
    turned = polyhpc.load(write_volume(tmp_path / "turned.ctf", VOLUME, more=more))
    plain = polyhpc.load(write_volume(tmp_path / "plain.ctf", VOLUME))
    assert "turned by the header's AcqE1 to AcqE3" in caplog.text
    assert (turned.euler == plain.euler).all()

    def centres_nm(structure):
        places = np.array([np.argwhere(structure.grain_ids == n).mean(axis=0) for n in range(4)])
        return (places - places[0]) * structure.cell_nm

    surface = from_bunge(np.radians(np.round(np.divide(surface_deg, 90)) * 90))
    assert centres_nm(turned) == pytest.approx(surface.apply(centres_nm(plain)), abs=1e-6)


def test_a_map_that_is_askew_gives_only_its_texture(tmp_path):
    path = write_volume(tmp_path / "map.ctf", VOLUME, more="AcqE1\t30\n")
    with pytest.raises(InputError, match=r"AcqE3 \(30°, 0°, 0°\) put the map 30° askew"):
        polyhpc.load(path)
    assert polyhpc.load(path, scan_frame="oxford").grains == 4
    assert polyhpc.generate(texture_from=path, grid=8, grains=8).grains == 8


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.crc", ".ctf (Channel"), ("a.H5OINA", ".ctf (Channel"), ("a.osc", ".ang from OIM")],
)
def test_a_vendors_own_file_gets_advice_on_exporting(name, advice, tmp_path):
    (path := tmp_path / name).write_bytes(b"\0\1\2")
    assert advice in command("inspect", path, status=2).stderr
    bulk = "generate", "--texture-from", path, "-o", tmp_path / "bulk.npz"
    assert advice in command(*bulk, status=2).stderr


def test_twins_give_one_stroke_at_either_step():
    fine, coarse = (
        json_lines(command("datasheet", path, "--fields", 200, "--stress-mpa=-7", "--json"))[0]
        for path in (FILES / "twins_step1.ctf", FILES / "twins_step2.ctf")
    )
    assert fine["stroke"] == pytest.approx(453e-6, rel=0.01)
    assert coarse["stroke"] == pytest.approx(fine["stroke"], rel=0.1)


def noisy(scan, share):
    wrong = np.random.default_rng(2).random(scan.phase.shape) < share
    scan.euler[wrong] = to_bunge(Rotation.random(wrong.sum(), rng=3))
    return scan


@pytest.mark.parametrize("hexagonal", [False, True])
@pytest.mark.parametrize(
    ("turn_deg", "slope", "width"), [(60, 1, 1), (60, 0.4, 1), (60, 0.7, 0.4), (40, 1, 1)]
)
def test_thin_twins_stay_and_noise_goes(turn_deg, slope, width, hexagonal, tmp_path):
    x, y = np.indices((40, 40))
    lamellae = ((y - slope * x + 0.01) % 10 < width).astype(int)
    host = from_bunge(np.radians(EULER_DEG[1]))
    twin = host * Rotation.from_rotvec(np.radians(turn_deg) * np.ones(3) / np.sqrt(3))
    euler_deg = np.degrees([to_bunge(host), to_bunge(twin)])
    scan = noisy(Map.of(lamellae, euler_deg, hexagonal=hexagonal), 0.03)
    grains = grains_in(scan.write(tmp_path / "map.ang"))
    off = [misorientation(grains.euler, np.radians([one])) for one in euler_deg]
    assert np.minimum(*off).max() < 0.01
    share = grains.voxels[off[1] < 0.01].sum() / lamellae.size
    assert share == pytest.approx(lamellae.mean(), rel=0.1)


def test_noise_goes_even_if_it_is_a_third_of_the_map(tmp_path):
    scan = Map.of(GRAINS.repeat(3, axis=0).repeat(3, axis=1))
    clean = grains_in(scan.write(tmp_path / "clean.ctf"))
    grains = grains_in(noisy(scan, 0.33).write(tmp_path / "noisy.ctf"))
    off = np.min([misorientation(grains.euler, np.radians([one])) for one in EULER_DEG], axis=0)
    assert grains.voxels[off < 0.01].sum() > 0.97 * clean.voxels.sum()
    assert saturation_ppm(grains) == pytest.approx(saturation_ppm(clean), rel=0.02)
