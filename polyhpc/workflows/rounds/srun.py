"""Running a round's training as a step of the driver's Slurm job, with a DDP rank on each task."""

import json
import os
import subprocess
import sys

from polyhpc.errors import InputError
from polyhpc.execution.pool import Done, Failed
from polyhpc.workflows.rounds import task


class SrunSteps:
    """One training at a time, with up to `attempts` tries. Slurm ends a step with its job."""

    def __init__(self, attempts: int) -> None:
        if "SLURM_JOB_ID" not in os.environ:
            raise InputError("--train-with-srun: is for a Slurm job; submit jobs/learn.sh.")
        self._attempts, self._tries = attempts, 0
        self._step: subprocess.Popen[bytes] | None = None

    def start(self, training: task.Training, tries: int = 0) -> None:
        program = [sys.executable, "-P", "-m", task.__name__, json.dumps(training)]
        self._training, self._tries = training, tries + 1
        # Standard output is for the driver's results.
        words = ["srun", "--kill-on-bad-exit", *program]
        self._step = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=2)

    def collect(self) -> list[Done | Failed]:
        """The training, once it has ended."""
        if not self._step or (status := self._step.poll()) is None:
            return []
        self._step = None
        if not status:
            return [Done(self._training, None)]
        if self._tries < self._attempts:
            self.start(self._training, self._tries)
            return []
        return [Failed(self._training, f"srun ended with status {status}", self._tries)]

    def close(self) -> None:
        if self._step:
            self._step.terminate()
            self._step.wait()
