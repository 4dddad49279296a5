"""Files that a failed copy or download left without their data."""

import pytest

from polyhpc.errors import InputError
from polyhpc.structure.formats import SUFFIXES, read_structure
from polyhpc.structure.read_options import ReadOptions
from tests.structure.writers import STRUCTURE, write_damask, write_tesr
from tests.support import polyhpc

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 1234\n"
HOLLOW = pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (" \r\n", "is empty"),
        (POINTER, "is a Git LFS pointer.*git lfs pull"),
        ("\ufeff" + POINTER.replace("\n", "\r\n"), "is a Git LFS pointer"),
        ("\n\n<!DOCTYPE html>\n<html></html>", "is a web page"),
    ],
    ids=["empty", "blank", "pointer", "pointer from Windows", "web page"],
)


@HOLLOW
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_hollow_structure_is_named(suffix, content, cause, tmp_path):
    (path := tmp_path / f"scan{suffix}").write_bytes(content.encode())
    with pytest.raises(InputError, match=f"scan{suffix}: {cause}"):
        read_structure(path)


@HOLLOW
@pytest.mark.parametrize("name", ["material.yaml", "grains.yaml", "alloy.yml"])
def test_a_hollow_damask_material_is_named(name, content, cause, tmp_path):
    path = write_damask(tmp_path, material=name)
    (tmp_path / name).write_bytes(content.encode())
    for options in (None, ReadOptions(damask_material=tmp_path / name)):
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            read_structure(path, options)


@pytest.mark.parametrize("name", ["material.yaml", "grains.yaml"])
def test_another_grids_material_does_not_replace_a_hollow_one(name, tmp_path):
    path = write_damask(tmp_path, material="other.yaml")
    (tmp_path / name).write_text(POINTER)
    with pytest.raises(InputError, match=f"{name}: is a Git LFS pointer"):
        read_structure(path)


def test_hollow_files_that_are_no_material_are_passed_over(tmp_path):
    path = write_damask(tmp_path)
    (tmp_path / "numerics.yaml").touch()
    (tmp_path / "load.yaml").write_text(POINTER)
    assert read_structure(path).grains == STRUCTURE.grains


@HOLLOW
def test_a_hollow_second_file_of_a_tesr_is_named(content, cause, tmp_path):
    path = write_tesr(tmp_path, encoding="binary8")
    head, _ = path.read_bytes().split(b"binary8\n")
    path.write_bytes(head + b"binary8\n *file ids.raw\n***end")
    (tmp_path / "ids.raw").write_bytes(content.encode())
    with pytest.raises(InputError, match=f"ids.raw: {cause}"):
        read_structure(path)


def test_the_command_gives_one_line(tmp_path):
    (path := tmp_path / "scan.dream3d").write_text(POINTER)
    [line] = polyhpc("inspect", path, status=2).stderr.splitlines()
    assert line.startswith(f"polyhpc: {path}: is a Git LFS pointer")
