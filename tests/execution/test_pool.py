"""Tasks on a real local cluster."""

import asyncio
import contextlib
import os
import signal
import socket
import ssl
import stat
import sys
import types
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Security
from distributed.comm import connect

from polyhpc.errors import PolyhpcError
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.execution.pool import Done, Failed, Pool, map_tasks
from polyhpc.execution.tls import read_keys, write_keys
from polyhpc.execution.work import Work, one_by_one
from polyhpc.workflows.campaign.lookahead import map_ahead
from tests.campaign.campaigns import has_ended
from tests.execution import tasks
from tests.execution.pools import run
from tests.slurm import wait_until

ONE, TWO = ClusterSettings(workers=1), ClusterSettings(workers=2)


def test_bad_tasks_are_retried_then_given_up_while_the_rest_go_on(tmp_path):
    actions = ("raise", "segfault", "hang", "segfault once")
    orders = {action: (action, tmp_path / action) for action in actions}
    items = [*range(20), *orders.values(), *range(20, 40)]

    outcomes = run(Work(partial(one_by_one, tasks.act), attempts=2, timeout_s=3), items, TWO)

    assert len(outcomes) == len(items)
    done = {outcome.item: outcome.result for outcome in outcomes if isinstance(outcome, Done)}
    assert done == {n: n**2 for n in range(40)} | {orders["segfault once"]: "segfault once"}
    failed = {outcome.item[0]: outcome for outcome in outcomes if isinstance(outcome, Failed)}
    assert "ValueError: no such crystal" in failed["raise"].reason
    assert "Segmentation fault" in failed["segfault"].reason
    assert "hung" in failed["hang"].reason
    for action, outcome in failed.items():
        assert outcome.attempts == len((tmp_path / action).read_text()) == 2


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_worker_is_replaced_and_costs_its_task_no_attempt(blow, tmp_path):
    order = (blow, tmp_path / "tally")
    with dask.config.set({"distributed.scheduler.worker-ttl": "5s"}):
        outcomes = run(Work(partial(one_by_one, tasks.act), attempts=1), [order, 3], ONE)
    assert sorted(outcomes, key=str) == [Done(order, blow), Done(3, 9)]


def test_a_worker_may_die_while_its_result_is_on_the_way():
    with Pool(Work(partial(one_by_one, tasks.act)), [3], ONE, Path("unused")) as pool:
        scheduler, outcomes = pool._client.cluster.scheduler, []

        async def gather_and_lose_the_worker(keys):
            scheduler.handlers["gather"] = scheduler.gather
            reply = await scheduler.gather(keys)
            await scheduler.remove_worker(next(iter(scheduler.workers)), stimulus_id="test")
            await asyncio.sleep(0.2)  # The news of the loss arrives first.
            return reply

        scheduler.handlers["gather"] = gather_and_lose_the_worker
        while pool.busy:
            outcomes += pool.collect()
    assert outcomes == [Done(3, 9)]


def test_map_tasks_raises_only_after_the_rest(tmp_path):
    results = {}
    with pytest.raises(PolyhpcError, match=r"1 of 3 tasks failed.*no such crystal"):
        for item, result in map_tasks(tasks.act, [("raise", tmp_path / "t"), 2, 3], ONE, tmp_path):
            results[item] = result
    assert results == {2: 4, 3: 9}


def test_workers_that_cannot_start_end_the_run_and_fail_no_task():
    with pytest.raises(PolyhpcError, match=r"no worker could start.*this node has no GPU"):
        run(Work(tasks.never_starts), [1, 2], ONE)


def test_each_worker_has_its_own_gpu_one_thread_and_no_launcher(monkeypatch):
    for name, value in {"CUDA_VISIBLE_DEVICES": "5,GPU-b", "OMP_NUM_THREADS": "8"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SLURM_PROCID", "3")
    monkeypatch.setenv("PALS_RANKID", "3")
    outcomes = run(Work(partial(one_by_one, tasks.describe), gpu=True), range(20), TWO)
    seen = [outcome.result for outcome in outcomes]
    assert {each.pop("CUDA_VISIBLE_DEVICES") for each in seen} == {"5", "GPU-b"}
    expected = {"OMP_NUM_THREADS": "1", "SLURM_PROCID": None, "PALS_RANKID": None, "dask": False}
    assert all(each == expected for each in seen)


def test_only_the_guilty_item_of_a_batch_is_given_up(tmp_path):
    guilty = ("segfault", tmp_path / "tally")
    items = [1, 2, guilty, 3, 4]
    outcomes = run(Work(tasks.together, batch=5, attempts=1), items, ONE)
    [failed] = [outcome for outcome in outcomes if isinstance(outcome, Failed)]
    assert (failed.item, failed.attempts) == (guilty, 2)  # Once in the batch, and once alone.
    assert (tmp_path / "tally").read_text() == "xx"
    assert sorted(set(outcomes) - {failed}) == [Done(n, n**2) for n in (1, 2, 3, 4)]


def test_an_error_is_reported_as_itself_and_not_as_a_lost_worker(tmp_path):
    causes = {
        "raise what cannot be pickled": "ValueError: ('no such lock'",
        "return what cannot be pickled": "TypeError: cannot pickle '_thread.lock' object",
        "return what cannot be unpickled": "cannot unpickle its result: ValueError",
        "import": "No module named 'a_module_that_is_not_installed'",
    }
    items = [(action, tmp_path / action) for action in causes]
    outcomes = run(Work(partial(one_by_one, tasks.act), attempts=1), items, ONE)
    assert len(outcomes) == len(causes)
    for (action, _), reason, attempts in outcomes:
        assert causes[action] in reason
        assert attempts == 1


def test_a_function_that_workers_cannot_import_is_named(monkeypatch):
    only_here = types.ModuleType("only_in_the_driver")
    exec("def solve(items): pass", vars(only_here))
    monkeypatch.setitem(sys.modules, only_here.__name__, only_here)
    with pytest.raises(PolyhpcError, match=r"could start.*No module named 'only_in_the_driver'"):
        run(Work(only_here.solve), [1], ONE)


def test_helpers_work_ahead_in_order_and_pass_errors_on():
    numbers, pids = zip(*map_ahead(tasks.own_process, range(7), helpers=2), strict=True)
    assert numbers == tuple(range(7))
    assert len(set(pids) - {os.getpid()}) == 2
    with pytest.raises(ValueError, match="negative"):
        list(map_ahead(tasks.own_process, [-1], helpers=2))


def test_twenty_tls_clusters_start_out_of_twenty(capfd):
    # Forked workers spare the test forty imports of Dask.
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        for number in range(20):
            outcomes = run(Work(partial(one_by_one, abs)), [-number, 1], TWO)
            assert outcomes.count(Done(-number, number)) == 1
    assert capfd.readouterr().err == ""  # No job was lost or replaced on the way.


async def _ask_identity(address, security):
    comm = await connect(address, timeout=2, **security.get_connection_args("client"))
    try:
        await comm.write({"op": "identity"})
        return await comm.read()
    finally:
        comm.abort()


def _listening(process):
    return {c.laddr for c in process.net_connections("inet") if c.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_port_refuses_a_client_without_the_key(ranks, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    write_keys(tmp_path)
    me = psutil.Process()
    ports_before = _listening(me)
    work = Work(partial(one_by_one, tasks.nap), ranks=ranks)
    with Pool(work, [0, 3600], ONE, tmp_path) as pool:
        while not (done := pool.collect()):
            pass
        worker = psutil.Process(done[0].result)
        worker = worker.parent() if ranks > 1 else worker
        processes = [worker, *worker.children(recursive=True)]
        [keys] = tmp_path.glob(".keys-*")
        assert stat.S_IMODE(keys.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in keys.glob("*.pem")} == {0o600}
        ports = set().union(*map(_listening, [me, *processes])) - ports_before
        assert len(ports) == 3  # The scheduler, nanny and worker: no HTTP, and nothing of MPI's.
        assert "libmpi" not in Path(f"/proc/{worker.pid}/maps").read_text()
        for host, port in ports:
            assert host == "127.0.0.1"
            assert asyncio.run(_ask_identity(f"tls://{host}:{port}", read_keys(keys)))["type"]
            # This one trusts the cluster's certificate, but has a key of its own.
            outsider = read_keys(tmp_path)
            outsider.tls_ca_file = read_keys(keys).tls_ca_file
            for scheme, security in (("tls", outsider), ("tcp", Security(False))):
                with pytest.raises((OSError, TimeoutError)):
                    asyncio.run(_ask_identity(f"{scheme}://{host}:{port}", security))
    assert not keys.exists()
    wait_until(lambda: all(map(has_ended, processes)))


def test_a_broken_connection_does_not_break_another(tmp_path):
    write_keys(tmp_path)
    security = read_keys(tmp_path)

    def connected():
        near, far = socket.socketpair()
        options = {"do_handshake_on_connect": False}
        server = security.get_listen_args("scheduler")["ssl_context"]
        client = security.get_connection_args("client")["ssl_context"]
        ends = server.wrap_socket(near, True, **options), client.wrap_socket(far, **options)
        for end in ends:
            end.setblocking(False)
        for end in ends * 4:
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()
        return ends

    (healthy, its_peer), (broken, gone) = connected(), connected()
    with healthy, its_peer, broken:
        gone.close()
        with pytest.raises(OSError):
            broken.send(b"anyone there?")
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
