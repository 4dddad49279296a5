"""A stand-in for the commands of Slurm, PBS, LSF and SGE, which prints what the real ones do.

Run as `batch_system.py KIND FOLDER COMMAND ARGUMENTS`. The first job ends before it starts, and
the second is refused. The third waits until it has been asked about twice, and then really runs.
"""

import os
import subprocess
import sys
from pathlib import Path

COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel"),
    "pbs": ("qsub", "qstat", "qdel"),
    "lsf": ("bsub", "bjobs", "bkill"),
    "sge": ("qsub", "qstat", "qdel"),
}
BANNER = "*** Project 4471 has used 83% of its hours for 2026 ***\n"
ACCEPTED = {
    "slurm": "Submitted batch job {} on cluster other",
    "pbs": "{}.head1.example",
    "lsf": "Job <{}> is submitted to default queue <normal>.",
    "sge": 'Your job {} ("polyhpc") has been submitted',
}
LISTED = {
    "slurm": "CLUSTER: other\n{}",
    "pbs": "Job id       Name     User  Time Use S Queue\n{}.head1  polyhpc  me    0 Q workq",
    "lsf": "JOBID   USER  STAT  QUEUE   FROM_HOST  JOB_NAME\n{}  me  PEND  normal  login1  polyhpc",
    "sge": "job-ID  prior   name    user  state\n------\n   {} 0.00000 polyhpc me    qw",
}
FIRST_JOB = 101


def install(kind, folder):
    """Write the commands of a batch system into `folder`, which then goes on PATH."""
    for command in COMMANDS[kind]:
        program = folder / command
        program.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -S "{__file__}" {kind} "{folder}" {command} "$@"\n'
        )
        program.chmod(0o755)


def submit(kind, folder):
    job = FIRST_JOB + len(list(folder.glob("*.script")))
    if job > FIRST_JOB and not (folder / "refused").exists():
        (folder / "refused").touch()
        sys.exit("Job violates accounting/QOS policy")
    (folder / f"{job}.script").write_text(sys.stdin.read())
    print(BANNER + ACCEPTED[kind].format(job))


def list_jobs(kind, folder, arguments):
    script = max(folder.glob("*.script"))
    if script.stem == str(FIRST_JOB):
        if kind == "lsf":
            print("No unfinished job found", file=sys.stderr)
            sys.exit(255)
        return
    # The job is in a hidden partition of another cluster, and is not yet running.
    is_hidden = not {"--all", "--clusters=other"} <= {*arguments} or "SQUEUE_STATES" in os.environ
    if kind != "slurm" or not is_hidden:
        print(LISTED[kind].format(script.stem))
    with script.with_suffix(".asked").open("a") as asked:
        asked.write("x")
    if script.with_suffix(".asked").read_text() == "xx":
        with script.with_suffix(".log").open("w") as log:
            subprocess.Popen(["bash", script], stdout=log, stderr=log)


if __name__ == "__main__":
    kind, folder, command, *arguments = sys.argv[1:]
    if command == COMMANDS[kind][0]:
        submit(kind, Path(folder))
    elif command == COMMANDS[kind][1]:
        list_jobs(kind, Path(folder), arguments)
    else:
        with Path(folder, "cancelled").open("a") as file:
            print(*arguments, file=file)
