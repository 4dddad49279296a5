import pytest

from polyhpc.learn.training.train import train
from tests.learn import bulk
from tests.learn.cases import STRUCTURES, settings, write_store


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("learn") / "store", range(STRUCTURES))


@pytest.fixture(scope="session")
def run(store):
    train(store, store.with_name("run"), settings(epochs=60, batch_size=8))
    return store.with_name("run")


@pytest.fixture(scope="session")
def paper_run(store):
    train(store, store.with_name("paper-run"), settings(model="paper", max_grains=20, epochs=5))
    return store.with_name("paper-run")


@pytest.fixture(scope="session")
def bulk_store(tmp_path_factory):
    cases = [case for index in range(bulk.STRUCTURES) for case in bulk.swept(index)]
    return write_store(tmp_path_factory.mktemp("bulk") / "store", cases)


@pytest.fixture(scope="session")
def bulk_run(bulk_store):
    train(bulk_store, bulk_store.with_name("run"), settings(epochs=40, batch_size=4, members=2))
    return bulk_store.with_name("run")
