"""A real two-node Slurm for tests. Import the `slurm` fixture, and mark the test `slurm`."""

import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import LOOPBACK, ROOT

SLURM_UP = ROOT / "tools" / "slurm-up.sh"


def wait_until(condition, timeout=300, every_s=0.2):
    """The first true value of `condition()`. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waited for never happened"
        time.sleep(every_s)
    return value


@dataclass(frozen=True)
class Slurm:
    folder: Path

    @property
    def launcher(self):
        """The prefix that runs a command where it can reach this cluster."""
        return (str(self.folder / "run"),)

    def run(self, *command, **options):
        words = [*self.launcher, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=900, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def submit(self, *arguments, log, cwd=ROOT, **options):
        """Start `sbatch ARGUMENTS` with its output appended to `log`; returns the job's id."""
        output = (f"--output={log}", "--open-mode=append")
        return self.run("sbatch", "--parsable", *output, *arguments, cwd=cwd, **options).strip()

    def jobs(self, *filters):
        """The ids of the jobs that are queued or running."""
        return self.run("squeue", "--noheader", "--format=%A", *filters).split()

    def wait(self, job):
        """Wait for a job, or a whole array, to end; returns the largest exit status."""
        wait_until(lambda: not self.jobs(f"--jobs={job}"), timeout=900)
        words = self.run("scontrol", "show", "job", job).split()
        codes = [word.removeprefix("ExitCode=") for word in words if word.startswith("ExitCode=")]
        return max(int(number) for code in codes for number in code.split(":"))


def _obstacle():
    programs = ("slurmctld", "slurmd", "sbatch", "munged", "ip")
    if missing := [program for program in programs if not shutil.which(program)]:
        return f"Slurm is not installed (no {', '.join(missing)}); see tools/slurm-up.sh"
    if os.geteuid() != 0 or not LOOPBACK:
        return "a throw-away Slurm needs root and network namespaces"
    return None


@pytest.fixture(scope="module")
def slurm():
    if obstacle := _obstacle():
        (pytest.fail if os.environ.get("POLYHPC_REQUIRE_SLURM") == "1" else pytest.skip)(obstacle)
    # Not under pytest's own folder: munge wants a short path that everyone may enter.
    with tempfile.TemporaryDirectory(prefix="polyhpc-slurm-", dir="/tmp") as folder:
        try:
            subprocess.run([SLURM_UP, "up", folder], check=True, stdout=subprocess.DEVNULL)
            yield Slurm(Path(folder))
        finally:
            subprocess.run([SLURM_UP, "down", folder], check=True)
