"""Starting a Dask cluster of each kind, or finding the user's. `stack` ends what is started."""

import importlib.util
import json
import logging
import shutil
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Client, LocalCluster, Nanny, SchedulerPlugin
from distributed.utils import get_ip_interface

from polyhpc.errors import InputError, PolyhpcError
from polyhpc.execution.cluster import ClusterSettings, JobShape
from polyhpc.execution.janitor import STOP_SIGNALS, Janitor
from polyhpc.execution.task import close_idle
from polyhpc.execution.tls import SteadySecurity, read_keys, write_keys
from polyhpc.execution.worker import DASK_SETTINGS, OwnWorker

# A client that has given up on its scheduler holds None in its place.
SCHEDULER_GONE = OSError, RuntimeError, AttributeError


class _ClosingClient(Client):
    """Dask leaves a failed client to the garbage collector, which can deadlock the next one."""

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except Exception:
            self.close()
            raise


def existing_cluster(stack: ExitStack, cluster: ClusterSettings) -> Client:
    """Dask's own configuration supplies any credentials."""
    try:
        file = cluster.scheduler_file
        address = json.loads(file.read_text())["address"] if file else cluster.address
        client = _ClosingClient(address, security=SteadySecurity(), set_as_default=False)
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"cluster: cannot reach the scheduler of {file or cluster.address}: {error}; check "
            "that it is running, and that Dask's configuration has any TLS credentials."
        ) from None
    stack.callback(client.close)
    stack.callback(_if_possible, partial(client.run, close_idle, on_error="ignore"))
    return client


def local_cluster(stack: ExitStack, cluster: ClusterSettings, shape: JobShape) -> Client:
    """Dask's nannies replace a worker that dies, and its adaptive scaling a nanny."""
    janitor, options = _prepare(stack, cluster)
    # Workers inherit this mask. The signals are for the driver, which saves what is done first.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*STOP_SIGNALS} - {signal.SIGTERM})
    try:
        started = LocalCluster(
            n_workers=shape.workers,
            processes=True,
            worker_class=partial(Nanny, worker_class=OwnWorker),
            security=read_keys(janitor.keys),
            silence_logs=logging.CRITICAL,
            scheduler_kwargs=options,
            local_directory=str(janitor.keys),
            memory_limit=0,
        )
    except RuntimeError as error:
        raise PolyhpcError(f"the local workers did not start: {error.__cause__ or error}") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    stack.enter_context(started).adapt(minimum=shape.workers, maximum=shape.workers)
    return stack.enter_context(Client(started, set_as_default=False))


def batch_cluster(
    stack: ExitStack,
    cluster: ClusterSettings,
    shape: JobShape,
    folder: Path,
    jobs_wanted: Callable[[], int],
) -> tuple[Client, Any]:
    """Also returns the `JobScaler`. By default, `folder` takes the logs and the keys."""
    from polyhpc.execution import jobs, scaling  # dask-jobqueue loads only in the main thread.

    cluster_class, job_class = jobs.stock_classes(cluster.kind)
    for program in (job_class.submit_command, jobs.LIST_COMMANDS[cluster.kind].split()[0]):
        if not shutil.which(program):
            raise InputError(
                f"cluster.kind: {cluster.kind} needs {program}, which is not on this machine; "
                "run on a login node, or set kind to local."
            )
    logs = (cluster.log_directory or folder / "logs").absolute()
    shared = (cluster.shared_temp_directory or folder).absolute()
    for new in [path for path in (shared, logs) if not path.exists()]:
        stack.callback(_if_possible, new.rmdir)  # Bad input leaves nothing behind.
    janitor, options = _prepare(stack, cluster, shared, logs)
    try:
        options |= {"host": _hosts(cluster), "port": cluster.scheduler_options.port}
        started = cluster_class(
            name="job",
            job_cls=job_class,
            security=read_keys(janitor.keys),
            silence_logs=logging.CRITICAL,
            scheduler_options=options,
            **jobs.job_options(cluster, shape, janitor.keys) | {"logs": logs, "janitor": janitor},
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"cluster: cannot listen for workers: {error.__cause__ or error}; "
            "correct interface or scheduler_options."
        ) from None
    client = stack.enter_context(Client(stack.enter_context(started), set_as_default=False))
    addresses = ",".join(listener.contact_address for listener in started.scheduler.listeners)
    started.scheduler.contact_address = cluster.scheduler_options.contact_address or addresses
    started.scale(jobs=1)
    started.sync(lambda: started)  # Awaiting a cluster submits its jobs.
    [first] = started.workers.values()
    if not first.job_id:
        raise InputError(
            f"cluster: {first.submit_command} refused the job: {first.answer}; "
            "correct the cluster's settings."
        )
    scaler = started.adapt(
        scaling.JobScaler, minimum=1, maximum=shape.most_jobs, jobs_wanted=jobs_wanted, logs=logs
    )
    return client, scaler


class _CloseHttpPort(SchedulerPlugin):
    """Dask opens this port, which has no authentication, even with the dashboard off."""

    async def start(self, scheduler: Any) -> None:
        scheduler.http_server.stop()


def _if_possible(tidy_up: Callable[[], object]) -> None:
    with suppress(*SCHEDULER_GONE):
        tidy_up()


def _prepare(stack: ExitStack, cluster: ClusterSettings, *folders: Path) -> tuple[Janitor, dict]:
    """Make `folders`, and new keys in the first. Gives their janitor and a scheduler's options."""
    if cluster.dashboard and not importlib.util.find_spec("bokeh"):
        raise InputError("cluster.dashboard: Dask's dashboard needs bokeh; install it.")
    stack.enter_context(dask.config.set(DASK_SETTINGS))
    try:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        janitor = Janitor(*folders[:1])
        stack.callback(janitor.close)
        write_keys(janitor.keys)
    except OSError as error:
        raise PolyhpcError(f"cannot write the workers' keys or logs: {error}.") from None
    return janitor, {
        "dashboard": cluster.dashboard,
        "dashboard_address": f"127.0.0.1:{8787 if cluster.dashboard else 0}",
        "plugins": [] if cluster.dashboard else [_CloseHttpPort()],
        "local_directory": str(janitor.keys),
    }


def _hosts(cluster: ClusterSettings) -> list[str]:
    """Unless told otherwise, listen on every network, and let each job find one that it shares."""
    options = cluster.scheduler_options
    if chosen := options.host or options.interface or cluster.interface:
        return [options.host or get_ip_interface(chosen)]
    cards = psutil.net_if_addrs().values()
    hosts = [each.address for card in cards for each in card if each.family == socket.AF_INET]
    return [host for host in hosts if not host.startswith("127.")] or hosts
