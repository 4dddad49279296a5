"""A campaign on two workers against two bare solver processes, on the same cases.

Both are timed from start to exit, so the campaign pays for its cluster and its store. The bare
processes make and solve half the structures each and keep nothing; their time is the mean of the
two, so an uneven split costs them nothing. A run of two cases shows what starting costs.
Processor time is given too, since other work on the machine disturbs it less.

For many short cases: campaign_throughput.py --cases 2000 --grid 8
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import common  # noqa: F401  (one thread a process)
import psutil

BARE = """
import sys
from polyhpc.core.case import Case
from polyhpc.solver.solve import solve
from polyhpc.structure.generator import generate
from polyhpc.structure.settings import GeneratorSettings

grid, *indices = map(int, sys.argv[1:])
for index in indices:
    structure = generate(GeneratorSettings(grid=grid, texture="mixed"), 1, index)
    solve(Case.of(structure))
"""


def seconds_to_run(*arguments: object) -> tuple[float, float]:
    """Wall seconds, and processor seconds over the process and all that it starts."""
    began, cpu_s = time.perf_counter(), {}
    words = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        root = psutil.Process(run.pid)
        while run.returncode is None:
            # Sampled, because no parent waits for a worker's task process.
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    cpu_s[process.pid] = sum(process.cpu_times()[:2])
            with suppress(subprocess.TimeoutExpired):
                run.wait(timeout=0.5)
    assert run.returncode == 0
    return time.perf_counter() - began, sum(cpu_s.values())


def bare_seconds(cases: int, grid: int) -> tuple[float, float]:
    halves = (range(0, cases, 2), range(1, cases, 2))
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda half: seconds_to_run("-c", BARE, grid, *half), halves)
    return (first[0] + second[0]) / 2, first[1] + second[1]


def campaign_seconds(cases: int, grid: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "store": f"{folder}/store",
            "structures": {"generate": {"count": cases, "grid": grid, "texture": "mixed"}},
            "cluster": {"kind": "local", "workers": 2},
        }
        config = Path(folder, "campaign.yaml")
        config.write_text(json.dumps(settings))
        return seconds_to_run("-m", "polyhpc", "launch-campaign", config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--grid", type=int, default=64)
    arguments = parser.parse_args()
    seconds_to_run("-c", BARE, arguments.grid, 0)  # Compiles the kernels, if they are not cached.
    cases, grid = arguments.cases, arguments.grid
    (bare, bare_cpu), (campaign, cpu) = bare_seconds(cases, grid), campaign_seconds(cases, grid)
    bare_start, campaign_start = bare_seconds(2, grid)[0], campaign_seconds(2, grid)[0]
    further = (bare - bare_start) / (campaign - campaign_start)
    print(f"{grid:>2}³ at 5 fields    {cases:>4} cases   2 cases   processor")
    print(f"two bare processes {bare:8.1f} s {bare_start:7.1f} s {bare_cpu:9.1f} s")
    print(f"two workers        {campaign:8.1f} s {campaign_start:7.1f} s {cpu:9.1f} s")
    print(f"throughput: {bare / campaign:.1%} in all, {further:.1%} after the first two cases")
    print(f"by processor time: {bare_cpu / cpu:.1%}")


if __name__ == "__main__":
    main()
