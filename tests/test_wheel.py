"""What `pip install` delivers."""

import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest

from tests.support import ROOT


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    ignore = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(ROOT / "polyhpc", folder / "polyhpc", ignore=ignore)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    [path] = source.glob("dist/polyhpc-*-py3-none-any.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    files = {
        str(path.relative_to(source)) for path in source.glob("polyhpc/**/*") if path.is_file()
    }
    assert "polyhpc/core/materials/terfenol-d.yaml" in files
    assert files == {name for name in wheel.namelist() if name.startswith("polyhpc/")}


def test_what_needs_a_compiler_is_an_extra(wheel):
    [metadata] = [name for name in wheel.namelist() if name.endswith("/METADATA")]
    required = message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist")
    compiled = [line for line in required if line.startswith(("mpi", "petsc"))]
    assert compiled and all("extra ==" in line for line in compiled)
