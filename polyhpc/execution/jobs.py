"""dask-jobqueue's jobs, with users' text quoted and the batch systems' answers read with care."""

import asyncio
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed.core import Status

from polyhpc.execution.cluster import ClusterSettings, JobShape, walltime_s
from polyhpc.execution.janitor import Janitor
from polyhpc.execution.supervisor import ONE_THREAD

_on_interrupt = signal.getsignal(signal.SIGINT)
import dask_jobqueue  # noqa: E402

signal.signal(signal.SIGINT, _on_interrupt)  # That import makes Ctrl-C exit with status 0.

# Each prints a line for each live job, which begins with its id. --all adds hidden partitions.
_SQUEUE = "squeue --me --all --noheader --format=%A|%P|%r"
LIST_COMMANDS = {"slurm": _SQUEUE, "pbs": "qstat", "lsf": "bjobs", "sge": "qstat"}
# The id and any other Slurm cluster. A site's banner may come first, with digits of its own.
_ACCEPTED = r"(?m)(?:batch job |Your job |Job <|^(?=[\w.;-]+$))(\d+)(?:(?: on cluster |;)(\S+))?"
_PASSED_AS_GIVEN = {"walltime", "shebang", "death_timeout", "job_cpu", "job_mem", "resource_spec"}
_PASSED_AS_GIVEN |= {"ncpus", "mem", "lsf_units", "job_directives_skip"}


def _command(text: str, *words: str) -> tuple[str, ...]:
    """Without the filters that hide jobs, or the memory limit of a driver that is itself a job."""
    harmful = [name for name in os.environ if re.match("SQUEUE_|SCANCEL_|SLURM_MEM_PER_", name)]
    return ("env", *(f"-u{name}" for name in harmful), *shlex.split(text), *words)


async def call(command: tuple[str, ...], **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a command in a session of its own, so that Ctrl-C cannot lose a new job's id."""
    options |= {"capture_output": True, "start_new_session": True, "errors": "replace"}
    try:
        return await asyncio.to_thread(subprocess.run, command, **options)
    except OSError as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


class Job(dask_jobqueue.core.Job):
    """A refused job has no `job_id`, and `answer` says why. Jobs are submitted from `logs`, where
    each system puts their output unasked, because no two quote a path in a header alike.
    """

    config_name: Any
    submit_command: Any
    cancel_command: Any

    def __init__(self, driver: str, logs: Path, janitor: Janitor, **options: Any) -> None:
        super().__init__(shlex.quote(driver), **options | {"security": None})
        self._logs, self._janitor, self.has_joined = logs, janitor, False

    async def start(self) -> None:
        done = await call(_command(self.submit_command), input=self.job_script(), cwd=self._logs)
        self.answer = " ".join((done.stderr or done.stdout).split())
        if not done.returncode and (found := re.findall(_ACCEPTED, done.stdout)):
            self.job_id, cluster = found[-1]
            where = [f"--clusters={cluster}"] if cluster else []
            self.list_command = _command(LIST_COMMANDS[self.config_name], *where)
            self._cancel = _command(self.cancel_command, *where, self.job_id)
            self._janitor.toggle(self._cancel)
        self.status = Status.running

    async def close(self) -> None:
        self.status = Status.closed
        if self.job_id and not (await call(self._cancel)).returncode:
            self._janitor.toggle(self._cancel)


def stock_classes(kind: str) -> tuple[Any, Any]:
    """dask-jobqueue's cluster class for a batch system, and its job class with `Job` mixed in."""
    stock = getattr(dask_jobqueue, f"{kind.upper()}Cluster")
    return stock, type("Job", (Job, stock.job_cls), {})


def _header_options(cluster: ClusterSettings, shape: JobShape, site: Any) -> dict[str, Any]:
    kind, options = cluster.kind, cluster.model_dump(include=_PASSED_AS_GIVEN, exclude_none=True)
    texts = cluster.model_dump(include={"job_name", "queue", "account", "project"})
    for key, text in texts.items():
        # No shell reads a header: only spaces, quotes, `#` and backslashes mean anything there.
        if text and (re.fullmatch(r"[\w@%+=:,./$-]+", text) or (kind, key) == ("lsf", "project")):
            options[key] = text
        elif text:
            options[key] = '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    lines = list(cluster.job_extra_directives or site["job-extra-directives"] or ())
    given = " " + " ".join(lines)
    if kind == "slurm" and shape.gpu and not re.search(r" (--gres|--gpus|-G)", given):
        lines.insert(0, f"--gres=gpu:{shape.workers}")
    if kind == "slurm" and " --mem-per-" in given:  # Slurm refuses it beside --mem.
        skipped = cluster.job_directives_skip or site["job-directives-skip"] or ()
        options["job_directives_skip"] = [*skipped, "--mem="]
    if kind == "lsf":
        lines.insert(0, "-o worker-%J.out")  # Or LSF sends each job's output by mail.
    if kind == "sge" and shape.cores > 1 and " -pe " not in given:
        lines.insert(0, f"-pe smp {shape.cores}")  # The stock script asks for no cores or memory.
    if kind == "sge" and not site["resource-spec"]:
        each_core_mib = parse_bytes(cluster.job_memory(shape)) // shape.cores // 2**20
        options.setdefault("resource_spec", f"mem_free={each_core_mib}M")
    return options | {"job_extra_directives": lines}


def job_options(cluster: ClusterSettings, shape: JobShape, keys: Path) -> dict[str, Any]:
    """The arguments of a job class, which joins them into its script as they are."""
    site = dask.config.get(f"jobqueue.{cluster.kind}")
    limit_s = walltime_s(str(cluster.walltime or site["walltime"]), cluster.kind)
    flags = ["--retire-after-s", limit_s - max(limit_s // 10, 20), "--workers", shape.workers]
    return _header_options(cluster, shape, site) | {
        "cores": shape.cores,
        "processes": 1,  # To Dask a job is then one unit, which it adds or removes whole.
        "memory": cluster.job_memory(shape),
        "python": shlex.join([*(cluster.python or [sys.executable]), "-P"]),
        "interface": cluster.interface and shlex.quote(cluster.interface),
        "worker_command": "polyhpc.execution.worker",
        "worker_extra_args": [*flags, "--keys", shlex.quote(str(keys))],
        "job_script_prologue": [
            f"cd {shlex.quote(str(Path.cwd()))}",
            *(cluster.job_script_prologue or site["job-script-prologue"]),
            "export " + " ".join(f"{name}={value}" for name, value in ONE_THREAD.items()),
        ],
    }


def job_script(cluster: ClusterSettings, shape: JobShape, keys: Path = Path("KEY_FOLDER")) -> str:
    """The script of each job, with placeholders for what only a running driver knows."""
    _, job_class = stock_classes(cluster.kind)
    options = job_options(cluster, shape, keys)
    return job_class("tls://DRIVER:PORT", None, None, name="job-0", **options).job_script()
