"""Running a pool to its end."""

from pathlib import Path

from polyhpc.execution.pool import Pool


def run(work, items, cluster, folder=Path("unused")):
    with Pool(work, items, cluster, folder) as pool:
        outcomes = []
        while pool.busy:
            outcomes += pool.collect()
    return outcomes
