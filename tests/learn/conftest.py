import os
import shutil

import pytest
from filelock import FileLock

from polyhpc.learn.training.train import train
from tests.learn import bulk
from tests.learn.cases import STRUCTURES, settings, write_store


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """The first of xdist's processes to need a folder writes it. No test may change it."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def made(name, write):
        folder, finished = shared / f"learn-{name}", shared / f"learn-{name}.finished"
        with FileLock(shared / f"learn-{name}.lock"):
            if not finished.exists():
                shutil.rmtree(folder, ignore_errors=True)
                write(folder)
                finished.touch()
        return folder

    return made


@pytest.fixture(scope="session")
def store(made_once):
    return made_once("store", lambda folder: write_store(folder, range(STRUCTURES)))


@pytest.fixture(scope="session")
def run(made_once, store):
    return made_once("run", lambda folder: train(store, folder, settings(epochs=60, batch_size=8)))


@pytest.fixture(scope="session")
def paper_run(made_once, store):
    wanted = settings(model="paper", max_grains=20, epochs=5)
    return made_once("paper-run", lambda folder: train(store, folder, wanted))


@pytest.fixture(scope="session")
def bulk_store(made_once):
    cases = (case for index in range(bulk.STRUCTURES) for case in bulk.swept(index))
    return made_once("bulk-store", lambda folder: write_store(folder, cases))


@pytest.fixture(scope="session")
def bulk_run(made_once, bulk_store):
    wanted = settings(epochs=40, batch_size=4, members=2)
    return made_once("bulk-run", lambda folder: train(bulk_store, folder, wanted))
