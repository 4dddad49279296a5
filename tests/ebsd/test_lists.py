"""Textures with no map: lists of Euler angles, and spots."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import polyhpc
from polyhpc.core.case import Case
from polyhpc.errors import InputError
from polyhpc.structure.orientation import from_bunge, misorientation, off_cube_axes
from polyhpc.structure.read_options import ReadOptions
from polyhpc.structure.sampling import sample_of
from tests.ebsd.maps import EULER_DEG, Map
from tests.support import command

WEIGHTS, EQUAL = np.array([0.1, 0.2, 0.3, 0.4]), np.full(4, 0.25)
ROWS = np.column_stack([EULER_DEG, WEIGHTS])
# Roe's and Matthies' angles are turns about z, y and z. Kocks' third is the supplement of theirs.
ROE = from_bunge(np.radians(EULER_DEG)).as_euler("ZYZ", degrees=True)
KOCKS = ROE * [1, 1, -1] + [0, 0, 180]
VPSC = "TEXTURE AT STRAIN = 0.5\n 1.0 1.0 1.0 <-- axes\n 0.0 0.0 0.0 <-- angles\n"


def text(rows, separator=" "):
    return "".join(separator.join(f"{value:.7g}" for value in row) + "\n" for row in rows)


def shares(path, **options):
    sample = sample_of(path, ReadOptions(**options))
    near = (misorientation(sample.euler, np.radians([one])) < 1e-4 for one in EULER_DEG)
    return [sample.fraction[mask].sum() for mask in near]


LISTS = {
    "plain": (text(EULER_DEG), EQUAL),
    "weighted": (text(ROWS * [1, 1, 1, 70]), WEIGHTS),
    "radians": (text(np.radians(EULER_DEG)), EQUAL),
    "MTEX": ("phi1 Phi phi2\n" + text(EULER_DEG), EQUAL),
    "MTEX, more columns": (
        "phi1 Phi phi2 angle weights\n" + text(ROWS[:, [0, 1, 2, 1, 3]]),
        WEIGHTS,
    ),
    "Matthies": ("alpha beta gamma\n" + text(ROE), EQUAL),
    "Roe": ("Psi Theta Phi\n" + text(ROE), EQUAL),
    "Kocks": ("Psi Theta phi\n" + text(KOCKS), EQUAL),
    "VPSC by MTEX": ("\n\n\nB 4\n" + text(ROWS), WEIGHTS),
    "VPSC, Roe": (VPSC + "R   4\n" + text(np.column_stack([ROE, WEIGHTS, WEIGHTS])), WEIGHTS),
    "VPSC, Kocks": (VPSC + "k 4  0\n" + text(np.column_stack([KOCKS, WEIGHTS])), WEIGHTS),
    "CSV": (
        "Rod 4\n\nID,Weight (%),φ1 [°],Φ [°],φ2 [°]\n"
        + text(ROWS[:, [3, 3, 0, 1, 2]], ",")
        + ",,,,\n",
        WEIGHTS,
    ),
    "decimal commas": ("PHI 1;PHI;PHI 2;Volume\n" + text(ROWS, ";").replace(".", ","), WEIGHTS),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("kind", LISTS)
def test_a_list_gives_its_orientations_their_shares(kind, line_end, tmp_path):
    content, expected = LISTS[kind]
    (path := tmp_path / "texture.txt").write_text(content, newline=line_end)
    assert shares(path) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n\n\nB 5\n" + text(ROWS), "has 4 orientations, and its header states 5"),
        (2 * (VPSC + "B 4\n" + text(ROWS)), "holds 2 textures"),
        (text(np.column_stack([range(4), EULER_DEG])), "may not be three Euler angles"),
        (text(Rotation.random(4, rng=1).as_quat()), "may not be three Euler angles"),
        (text(np.column_stack([ROWS, WEIGHTS])), "may not be three Euler angles"),
        ("phi1 Phi phi2 size\n" + text(ROWS), "what the headings"),
        (text(EULER_DEG[:, [1, 0, 2]]), "line 3 is past 180°"),
        (text(ROWS * [1, 1, 1, -1]), "line 1 needs"),
        (text(ROWS) + "1 2\n", "line 5 .* is not a row"),
        ("phi1 Phi phi2\n1 n/a 3\n" + text(EULER_DEG), "line 2 .* is neither"),
        ("0.3 0.7 0.2\n", "give --radians or --degrees"),
        ("% MTEX ODF\n%% radial component:\n" + text(ROWS), "export_VPSC"),
        ("Dear Ann,\n", "has no row of three Euler angles"),
    ],
)
def test_a_list_that_is_unclear_is_refused(content, cause, tmp_path):
    (path := tmp_path / "texture.tex").write_text(content)
    with pytest.raises(InputError, match=cause):
        shares(path)


@pytest.mark.parametrize(("symmetry", "phi1_deg"), [("1", 360), ("mmm", 90), ("mmm", 95)])
def test_a_uniform_odf_on_a_grid_is_a_random_texture(symmetry, phi1_deg, tmp_path):
    grid = np.mgrid[:phi1_deg:10, :95:5, :90:10].reshape(3, -1).T
    (path := tmp_path / "odf.txt").write_text(
        f'% MTEX ODF\n% crystal symmetry: "m-3m"\n% specimen symmetry: "{symmetry}"\n'
        "% phi1    Phi     phi2    value\n" + text(np.column_stack([grid, np.ones(len(grid))]))
    )
    sample = sample_of(path, ReadOptions())
    axes = from_bunge(sample.euler).as_matrix()
    along = np.concatenate([axes, (axes[:, :1] + axes[:, 1:]) / np.sqrt(2)], axis=1)
    assert sample.fraction @ off_cube_axes(along) == pytest.approx(0.6, abs=0.005)


def test_a_list_makes_a_bulk_sample_for_the_domain_model(tmp_path):
    path, bulk = tmp_path / "texture.csv", tmp_path / "bulk.npz"
    path.write_text(text(ROWS, ","))
    said = command("generate", "--texture-from", path, "--grid", 16, "--grains", 200, "-o", bulk)
    assert "a list of 4 orientations; grains of 50 µm are assumed" in said.stdout
    assert shares(bulk) == pytest.approx(WEIGHTS, abs=0.01)
    assert Case.of(polyhpc.load(bulk)).numerics.method == "domains"
    assert "--texture-from" in command("inspect", path, status=2).stderr


@pytest.mark.parametrize("mode", ["JobMode\tInteractive\n", "JobMode\tGrid\n", ""])
@pytest.mark.parametrize("spread_um", [0, 100])
def test_a_ctf_of_spots_is_a_texture_and_no_map(mode, spread_um, tmp_path):
    spots = np.repeat(range(4), [1, 2, 3, 4])
    at_um = np.random.default_rng(1).uniform(0, spread_um, (10, 2))
    rows = np.column_stack(
        [np.ones(10), at_um, np.zeros((10, 2)), EULER_DEG[spots], np.ones((10, 3))]
    )
    phases = "".join(Map.of().ctf().splitlines(True)[5:8])
    unindexed = text(np.zeros((1, 11)), "\t")
    path = tmp_path / "spots.ctf"
    path.write_text(f"Channel Text File\n{mode}{phases}" + text(rows, "\t") + unindexed)
    assert shares(path) == pytest.approx(WEIGHTS)
    with pytest.raises(InputError, match="--texture-from"):
        polyhpc.load(path)
