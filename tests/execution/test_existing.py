"""Campaigns on a scheduler and workers that were started by hand."""

import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client

from polyhpc.errors import InputError, PolyhpcError
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.execution.pool import Done, Pool
from polyhpc.execution.tls import write_keys
from polyhpc.execution.work import Work, one_by_one
from polyhpc.structure.formats.npz import write_npz
from polyhpc.structure.generator import generate
from polyhpc.structure.settings import GeneratorSettings
from tests.campaign.campaigns import descendants, labels, write_campaign
from tests.execution import tasks
from tests.execution.pools import run
from tests.slurm import wait_until
from tests.support import ROOT, command

DASK = str(Path(sys.executable).with_name("dask"))
ON_LOOPBACK = ("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard")
TASK_PROCESS = "polyhpc.execution.task_process"


@contextlib.contextmanager
def by_hand(folder, *workers, path=ROOT, flags=()):
    """Runs `dask scheduler`, and `dask worker` with each set of flags. Gives them and the file."""
    file = folder / "scheduler.json"
    commands = [("scheduler", "--port=0"), *(("worker", *own) for own in workers)]
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(path)}}
    with contextlib.ExitStack() as stack:
        processes = []
        for words in commands:
            words = [DASK, *words, *ON_LOOPBACK, *flags, f"--scheduler-file={file}"]
            processes.append(stack.enter_context(subprocess.Popen(words, **options)))
            stack.callback(processes[-1].terminate)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        yield file, processes


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """A plain worker of two threads. Gives a client, the cluster's settings and the worker."""
    with (
        by_hand(tmp_path_factory.mktemp("theirs"), ["--nthreads=2"]) as (file, [_, worker]),
        Client(scheduler_file=file, set_as_default=False) as client,
    ):
        client.wait_for_workers(1)
        yield client, {"kind": "existing", "scheduler_file": str(file)}, worker


def state_of(client):
    def on_scheduler(dask_scheduler):
        return set(dask_scheduler.tasks), set(dask_scheduler.workers), set(dask_scheduler.plugins)

    def on_worker(dask_worker):
        return os.getpid(), dict(os.environ), set(dask_worker.plugins), set(dask_worker.data)

    return client.run_on_scheduler(on_scheduler), client.run(on_worker)


def test_a_campaign_runs_there_and_leaves_the_cluster_as_it_was(theirs, tmp_path, monkeypatch):
    client, cluster, worker = theirs
    before = state_of(client)
    monkeypatch.chdir(tmp_path)  # The workers began in another folder.
    for index in range(4):
        write_npz(
            Path(f"scans/{index}.npz"), generate(GeneratorSettings(grid=8, grains=4), 1, index)
        )
    config = write_campaign(tmp_path, structures={"files": "scans/*.npz"}, cluster=cluster)

    assert "4 of 4 cases done" in command("launch-campaign", config).stdout

    assert labels(tmp_path / "store").converged.sum() == 8
    assert not descendants(worker.pid, TASK_PROCESS)
    assert client.submit(abs, -3).result() == 3
    wait_until(lambda: state_of(client) == before)


def test_each_thread_has_a_process_and_a_stopped_run_leaves_none(theirs):
    client, cluster, worker = theirs
    before = state_of(client)
    work = Work(partial(one_by_one, tasks.nap))
    with Pool(work, [3600] * 5, ClusterSettings(**cluster), Path()) as pool:
        wait_until(lambda: pool.collect() or len(descendants(worker.pid, TASK_PROCESS)) == 2)
        assert pool.workers == 2
        for process in descendants(worker.pid, TASK_PROCESS):
            assert "MALLOC_TRIM_THRESHOLD_" not in process.environ()
    wait_until(lambda: not descendants(worker.pid, TASK_PROCESS) and state_of(client) == before)


def test_an_item_that_waits_behind_one_that_kills_workers_is_not_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD", "forkserver")  # Faster.
    guilty = ("kill worker", tmp_path / "tally")
    with by_hand(tmp_path, ["--nthreads=1"]) as (file, _):
        cluster = ClusterSettings(kind="existing", scheduler_file=file)
        outcomes = run(Work(partial(one_by_one, tasks.act), attempts=1), [guilty, 3], cluster)
    [failed] = set(outcomes) - {Done(3, 9)}
    assert (len(outcomes), failed.item, failed.attempts) == (2, guilty, 8)
    assert "its worker was lost each time" in failed.reason
    assert (tmp_path / "tally").read_text() == "x" * 8


def test_workers_without_polyhpc_are_named_and_unharmed_over_tls(tmp_path):
    (tmp_path / "keys").mkdir(mode=0o700)
    write_keys(tmp_path / "keys")
    pem = str(tmp_path / "keys/key.pem")
    flags = ["--protocol=tls", *(f"--tls-{part}={pem}" for part in ("ca-file", "cert", "key"))]
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['polyhpc'] = None")
    credentials = {"ca-file": pem, "client": {"cert": pem, "key": pem}}
    with by_hand(tmp_path, ["--no-nanny"], path=tmp_path, flags=flags) as (file, processes):
        cluster = ClusterSettings(kind="existing", address=json.loads(file.read_text())["address"])
        with pytest.raises(InputError, match=r"tls://.*TLS credentials"):
            run(Work(iter), [1], cluster)
        clients = [one for one in gc.get_objects() if issubclass(type(one), Client)]
        assert {one.status for one in clients} <= {"closed", "running"}
        with (
            dask.config.set(
                {
                    "distributed.comm.tls": dask.config.merge(
                        dask.config.get("distributed.comm.tls"), credentials
                    )
                }
            ),
            pytest.raises(InputError, match="a worker lacks polyhpc: No module named 'polyhpc"),
        ):
            run(Work(iter), [1], cluster)
        assert [process.poll() for process in processes] == [None, None]


def test_a_scheduler_that_ends_or_is_not_there_is_one_message(tmp_path):
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        with by_hand(tmp_path) as (file, [scheduler]):
            cluster = {"kind": "existing", "scheduler_file": str(file)}
            with (
                pytest.raises(PolyhpcError, match="launch again"),
                Pool(Work(iter), [1], ClusterSettings(**cluster), tmp_path) as pool,
            ):
                pool.collect()
                psutil.Process(scheduler.pid).send_signal(signal.SIGKILL)
                wait_until(pool.collect)
        for place in (file, tmp_path / "absent.json"):
            config = write_campaign(tmp_path, cluster=cluster | {"scheduler_file": str(place)})
            [message] = command("launch-campaign", config, status=2).stderr.splitlines()
            assert f"cannot reach the scheduler of {place}" in message
    assert not (tmp_path / "store").exists()
