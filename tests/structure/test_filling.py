"""`--fill-unassigned`: what it fills, what it says and what it refuses."""

import subprocess
import sys

import numpy as np
import pytest

from polyhpc.errors import InputError
from polyhpc.structure.formats import read_grain_map, read_structure
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.read_options import ReadOptions
from tests.structure.writers import replace, write_dream3d
from tests.support import LOOPBACK, polyhpc

FILL = ReadOptions(fill_unassigned=True)
CUBIC, HEXAGONAL = 1, 0


def row_of(folder, ids, phases=(1, 1), lattices=(CUBIC, CUBIC)):
    """A file of two grains in a row of voxels, in which id 0 is unassigned."""

    def edit(volume):
        replace(volume, "Cells/FeatureIds", np.reshape(ids, (1, 1, -1, 1)))
        replace(volume, "Grains/Phases", np.reshape([0, *phases], (-1, 1)))
        replace(volume, "Ensembles/CrystalStructures", np.reshape([999, *lattices], (-1, 1)))

    row = Microstructure(np.arange(len(ids)).reshape(-1, 1, 1) % 2, np.eye(2, 3), (4, 4, 4))
    return write_dream3d(folder, row, edit=edit)


def test_unassigned_voxels_go_to_the_nearest_grain(tmp_path, caplog):
    path = row_of(tmp_path, [1, 1, 1, 0, 0, 0, 0, 2])
    facts = read_grain_map(path).describe()
    assert (facts["unassigned_voxels"], facts["grains"], facts["neighbour_pairs"]) == (4, 2, 1)
    with pytest.raises(InputError, match=r"4 of 8 voxels \(50%\) are unassigned.*--fill-unas"):
        read_structure(path)
    assert read_structure(path, FILL).grain_ids.ravel().tolist() == [0, 0, 0, 0, 0, 1, 1, 1]
    assert caplog.messages == [f"{path}: filled 4 of 8 voxels (50%) from the nearest grains."]


def test_nothing_is_said_when_nothing_is_filled(tmp_path, caplog):
    assert read_structure(row_of(tmp_path, [1, 2]), FILL).grains == 2
    assert not caplog.messages


@pytest.mark.parametrize("options", [None, FILL, ReadOptions(phase="all", fill_unassigned=True)])
def test_most_of_a_structure_is_never_invented_nor_is_that_advised(options, tmp_path):
    with pytest.raises(InputError, match=r"4 of 7 voxels \(57.1%\).*invent most.*crop") as refusal:
        read_structure(row_of(tmp_path, [1, 1, 0, 0, 0, 0, 2], phases=(1, 2)), options)
    assert "--fill-unassigned" not in str(refusal.value)


def test_other_phases_count_with_the_unassigned_voxels(tmp_path, caplog):
    path = row_of(tmp_path, [1, 1, 0, 2, 2, 2], phases=(1, 2))
    with pytest.raises(InputError, match=r"66.7%.*outside phase 1.*invent most.*--phase 2 --fill"):
        read_structure(path, ReadOptions(phase=1, fill_unassigned=True))
    structure = read_structure(path, ReadOptions(phase=2, fill_unassigned=True))
    assert structure.euler.tolist() == [[0, 1, 0]]
    assert "filled 3 of 6 voxels (50%)" in caplog.text


@pytest.mark.parametrize(
    ("ids", "lattices", "advice"),
    [
        ([1, 2, 2], (CUBIC, CUBIC), "--phase 2 --fill-unassigned keeps one phase"),
        ([1, 2, 2], (CUBIC, HEXAGONAL), "--phase all treats every grain as the cubic material"),
        ([1, 0, 2], (CUBIC, CUBIC), "--phase all treats every grain as the cubic material"),
    ],
)
def test_only_a_phase_that_can_be_kept_is_advised(ids, lattices, advice, tmp_path):
    with pytest.raises(InputError, match=rf"invent most.*{advice}, or --material 0=pore"):
        read_structure(row_of(tmp_path, ids, (1, 2), lattices), ReadOptions(phase=1))


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect grains.dream3d --fill-unassigned",
        "simulate grains.dream3d --fill-unassigned --cell-nm 4 --fields 800",
        "predict terfenol-d grains.dream3d --fill-unassigned",
        "import table.csv store --fill-unassigned --cell-nm 4",
        "launch-campaign campaign.yaml",
    ],
    ids=lambda arguments: arguments.split()[0],
)
def test_every_command_prints_the_share_once(arguments, tmp_path):
    row_of(tmp_path, [1, 1, 0, 2])
    (tmp_path / "table.csv").write_text(
        "structure,field_kA_m,lambda_eff_ppm\ngrains.dream3d,400,512\ngrains.dream3d,800,760\n"
    )
    (tmp_path / "campaign.yaml").write_text(
        "store: store\nfields_kA_m: [800]\nsolver: {cell_nm: 4}\ncluster: {workers: 1}\n"
        "structures: {files: [grains.dream3d], fill_unassigned: true}\n"
    )
    done = polyhpc(*arguments.split(), launcher=LOOPBACK, cwd=tmp_path)
    assert done.stderr.count("filled 1 of 4 voxels (25%)") == 1
    assert "filled" not in done.stdout


def test_python_prints_the_share(tmp_path):
    row_of(tmp_path, [1, 1, 0, 2])
    script = "import polyhpc; polyhpc.load('grains.dream3d', fill_unassigned=True)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr.count(b"filled 1 of 4 voxels (25%)")) == (b"", 1)
