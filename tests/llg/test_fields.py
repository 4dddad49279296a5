"""`--save-fields` and `--plot`. The files are read back by VTK, as ParaView would."""

import numpy as np
import pytest
from matplotlib.image import imread

from polyhpc.structure.formats import read_structure
from tests.llg.runs import read_fields, saved_polycrystal
from tests.support import command, json_lines, limited, polyhpc


@pytest.mark.parametrize(
    ("grid", "flags"),
    [((7, 6, 5), ["--method=llg"]), ((8, 6, 1), ["--boundary=free", "--stress-mpa=-40"])],
)
def test_the_saved_fields_obey_hookes_law_and_average_to_the_result(grid, flags, tmp_path):
    source, path = saved_polycrystal(tmp_path, grid), tmp_path / "fields.vtkhdf"
    done = command("simulate", source, "--fields=800,400", "--json", "--save-fields", path, *flags)
    result, structure = json_lines(done)[-1], read_structure(source)
    image, fields = read_fields(path)

    assert image.GetSpacing() == (4, 5, 6)
    assert image.GetFieldData().GetArray("field_kA_m").GetValue(0) == 400
    assert np.array_equal(fields["grain_id"][..., 0], structure.grain_ids)
    assert fields["m"].mean((0, 1, 2)) == pytest.approx(result["mean_m"], abs=1e-5)

    q = structure.rotations()[structure.grain_ids]
    a = np.einsum("...ij,...i->...j", q, fields["m"])
    constants = np.where(np.eye(3), 90e-6, 1640e-6)
    eigenstrain = 1.5 * constants * (a[..., None] * a[..., None, :] - np.eye(3) / 3)
    along_x = (q @ eigenstrain @ q.swapaxes(-1, -2))[..., 0, 0]
    assert fields["lambda"][..., 0] == pytest.approx(along_x, abs=1e-8)

    # VTK's order is xx, yy, zz, xy, yz, xz.
    stress_gpa = fields["stress_mpa"][..., [[0, 3, 5], [3, 1, 4], [5, 4, 2]]] / 1e3
    in_crystal = q.swapaxes(-1, -2) @ stress_gpa @ q
    pressure = np.trace(in_crystal, axis1=-2, axis2=-1)[..., None, None] * np.eye(3) / 3
    elastic = (in_crystal - pressure) / np.where(np.eye(3), 141 - 64.8, 2 * 48.7)
    strain = q @ (elastic + pressure / (141 + 2 * 64.8) + eigenstrain) @ q.swapaxes(-1, -2)
    six = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]
    assert strain.mean((0, 1, 2))[six] == pytest.approx(result["mean_strain"], abs=2e-7)
    mean_mpa = 1e3 * stress_gpa.mean((0, 1, 2))[six]
    assert mean_mpa == pytest.approx(result["mean_stress_mpa"], abs=1e-3)

    phases = [np.fft.fftfreq(n) * (2 * np.arange(n) != n) for n in grid]
    k = np.stack(np.meshgrid(*phases, indexing="ij"), -1) / [4, 5, 6]
    spectrum = np.fft.fftn(stress_gpa, axes=(0, 1, 2))
    divergence = np.einsum("...ij,...j->...i", spectrum, k)
    assert abs(divergence).max() < 1e-5 * abs(spectrum).max() * abs(k).max()


def test_every_field_gets_a_numbered_file_and_the_sweep_a_picture(tmp_path):
    outputs = "--save-fields", tmp_path / "m.vtkhdf", "--every-field", "--plot", tmp_path / "p.png"
    done = command("simulate", saved_polycrystal(tmp_path), "--fields=800,400", "--json", *outputs)
    files = sorted(tmp_path.glob("*.vtkhdf"))
    assert [file.name for file in files] == ["m_0000.vtkhdf", "m_0001.vtkhdf"]
    for file, row in zip(files, json_lines(done), strict=True):
        assert read_fields(file)[1]["lambda"].mean() == pytest.approx(row["lambda_eff"], rel=1e-5)
    assert imread(tmp_path / "p.png").std() > 0.05


def test_a_full_disk_gives_one_message_and_leaves_no_file(tmp_path):
    source = saved_polycrystal(tmp_path)
    command("simulate", source, "--fields=800", "--save-fields", tmp_path / "fits.vtkhdf")

    # 2 kB leaves room for OpenMP's file in /dev/shm. An empty one would stay there, and kill with
    # SIGBUS the next process that gets the same id.
    two_kb = limited("-f 4")
    arguments = "simulate", source, "--fields=800", "--save-fields", tmp_path / "m.vtkhdf"
    assert "disk full" in polyhpc(*arguments, status=1, launcher=two_kb).stderr
    assert {path.name for path in tmp_path.iterdir()} == {source.name, "fits.vtkhdf"}
