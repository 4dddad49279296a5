import io
import zipfile

import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.structure.formats import read_structure
from tests.structure.writers import (
    STRUCTURE,
    WRITERS,
    replace,
    write_damask,
    write_dream3d,
    write_npz,
    write_tesr,
)
from tests.support import limited, polyhpc


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"euler": None}, "no 'euler' array"),
        ({"euler": STRUCTURE.euler * [1, np.nan, 1]}, "NaN"),
        ({"euler": STRUCTURE.euler[:, :2]}, "three angles"),
        ({"euler": np.array([None, 1])}, "plain numbers"),
        ({"grain_ids": STRUCTURE.grain_ids + 1}, "grain id 9 has no orientation"),
        ({"grain_ids": STRUCTURE.grain_ids - 1}, "grain id -1 has no orientation"),
        ({"grain_ids": STRUCTURE.grain_ids / 2}, "must be integers"),
        ({"grain_ids": STRUCTURE.grain_ids[0]}, "three sides"),
        ({"grain_ids": STRUCTURE.grain_ids[:0]}, "three sides"),
        ({"cell_nm": -2}, "positive"),
        ({"cell_nm": [2, 2]}, "one or three"),
        ({"cell_nm": 2e-9}, "in nanometres"),
        ({"format_version": 3}, "upgrade polyhpc"),
    ],
)
def test_bad_npz(changes, cause, tmp_path):
    with pytest.raises(InputError, match=f"grains.*{cause}"):
        read_structure(write_npz(tmp_path, **changes))


def without(*names):
    return lambda volume: [volume.pop(name) for name in names]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (without("Cells/FeatureIds"), "no grain ids"),
        (without("_SIMPL_GEOMETRY"), "no voxels"),
        (without("Cells/EulerAngles", "Grains/EulerAngles"), "no EulerAngles"),
        (lambda v: replace(v, "Grains/EulerAngles", np.zeros((5, 3))), "id 9 has no orientation"),
        (lambda v: replace(v, "Cells/FeatureIds", np.zeros((5, 6, 7, 1), int)), "no voxel is in"),
        (lambda v: replace(v, "_SIMPL_GEOMETRY/DIMENSIONS", [5, 6, 7]), "does not fit"),
        (lambda v: v.file.copy(v, "DataContainers/Copy"), "several sets of grain ids"),
        (lambda v: v.copy("Cells/FeatureIds", "Cells/GrainIds"), "several sets of grain ids"),
        (lambda v: [v.pop("Cells"), v.copy("Grains/Phases", "Grains/FeatureIDs")], "no grain ids"),
    ],
)
def test_bad_dream3d(edit, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_structure(write_dream3d(tmp_path, edit=edit))


@pytest.mark.parametrize(
    ("write", "name", "old", "new", "cause"),
    [
        (write_tesr, "grains.tesr", b"2.2", b"3.0", "format '3.0'"),
        (write_tesr, "grains.tesr", b"4.0 5.0 6.0", b"4,0 5,0 6,0", "decimal point"),
        (write_tesr, "grains.tesr", b"4.0 5.0 6.0", b"4.0 -5.0 6.0", "positive"),
        (write_tesr, "grains.tesr", b"7 6 5", b"7 6 4", "210 numbers where 168"),
        (write_tesr, "grains.tesr", b"euler-bunge", b"miller", "write them as one of"),
        (write_tesr, "grains.tesr", b"*ori", b"*coo", "no orientations"),
        (write_damask, "grains.vti", b'"material"', b'"temperat"', "no grain ids"),
        (write_damask, "material.yaml", b"O:", b"Q:", "material 0 has no orientation"),
        (write_damask, "material.yaml", b"O:\n", b"O:\n    - 5\n", "unit quaternion"),
        (write_damask, "material.yaml", b"constituents", b"parts", "found none"),
    ],
)
def test_bad_text(write, name, old, new, cause, tmp_path):
    path = write(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_structure(path)


def test_a_second_tesr_file_in_another_encoding_is_refused(tmp_path):
    path = write_tesr(tmp_path, encoding="binary16")
    head, data = path.read_bytes().split(b"binary16\n")
    (tmp_path / "ids.raw").write_bytes(data[: 2 * STRUCTURE.grain_ids.size])
    path.write_bytes(head + b"binary8\n *file ids.raw\n***end")
    with pytest.raises(InputError, match=r"ids\.raw: holds more than the 210 values"):
        read_structure(path)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file_gets_a_message(kind, tmp_path, capfd):
    path = WRITERS[kind](tmp_path)
    whole = path.read_bytes().rstrip()
    cuts = np.random.default_rng(1).integers(len(whole), size=150)
    for length in (0, len(whole) - 1, *cuts):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="grains"):
            read_structure(path)
    assert capfd.readouterr().err == ""


def test_a_truncated_damask_material_never_gives_other_orientations(tmp_path):
    path, material = write_damask(tmp_path), tmp_path / "material.yaml"
    whole = material.read_bytes()
    for length in np.random.default_rng(1).integers(whole.rindex(b"phase: TbDyFe"), size=100):
        material.write_bytes(whole[:length])
        try:
            structure = read_structure(path)
        except InputError:
            continue
        np.testing.assert_allclose(structure.rotations(), STRUCTURE.rotations(), atol=1e-3)


@pytest.mark.parametrize("kind", ["npz", "tesr-ascii", "tesr-binary"])
def test_a_damaged_byte_gives_a_structure_or_a_message(kind, tmp_path):
    path = WRITERS[kind](tmp_path)
    whole = path.read_bytes()
    rng, refused = np.random.default_rng(2), 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            assert read_structure(path).shape == STRUCTURE.shape
        except InputError:
            refused += 1
    assert refused > 100


def claiming(kind, side, folder):
    """A small file whose header claims a cube of this side."""
    if kind == "npz":
        path, header = write_npz(folder, grain_ids=None), io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": "<i4", "fortran_order": False, "shape": (side,) * 3}
        )
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("grain_ids.npy", header.getvalue())
        return path
    if kind == "dream3d":

        def enlarge(volume):
            replace(volume, "_SIMPL_GEOMETRY/DIMENSIONS", [side] * 3)
            del volume["Cells/FeatureIds"]
            volume.create_dataset("Cells/FeatureIds", (side,) * 3 + (1,), "i4", chunks=True)

        return write_dream3d(folder, edit=enlarge)
    write, old, new = {
        "damask": (write_damask, "0 7 0 6 0 5", f"0 {side} " * 3),
        "tesr": (write_tesr, "7 6 5", f"{side} " * 3),
    }[kind]
    path = write(folder)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    return path


@pytest.mark.parametrize(
    ("kind", "side", "cause"),
    [
        *((kind, 5000, "is past the limit") for kind in ("npz", "dream3d", "damask", "tesr")),
        ("damask", 900, "takes 11.7 GB to load"),
    ],
)
def test_a_vast_grid_is_refused_from_its_header(kind, side, cause, tmp_path):
    two_gb = limited(f"-v {2**21}")
    done = polyhpc("inspect", claiming(kind, side, tmp_path), status=2, launcher=two_gb)
    assert f"{side} × {side} × {side} {cause}" in done.stderr
    assert done.stderr.count("\n") == 1


def test_too_many_grains_are_refused_from_the_header(tmp_path):
    path = write_tesr(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"**cell\n   9", b"**cell\n   900000000"))
    with pytest.raises(InputError, match="900,000,000 grains is past the limit"):
        read_structure(path)


@pytest.mark.parametrize(("name", "cause"), [("a.npz", "no such file"), ("", "is a folder")])
def test_no_file(name, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_structure(tmp_path / name)
