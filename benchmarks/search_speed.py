"""A step of the paper's model, and the time that its 81-set search would take.

    python benchmarks/search_speed.py STORE [--against FOLDER] [--workers 2] [--pairs 3]

STORE holds the paper's data. FOLDER is a checkout of another release. Every worker trains the
paper's own set for a few epochs, all at once. Its widths are the mean of the search's, and a step's
cost is linear in each. A step includes its share of validation. The rest of a run is reading,
baselines and explanations.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from statistics import median

EPOCHS = 10
PAPER = {"model": "paper", "split": "point", "drop_negative": True, "device": "cpu"}


def measure(store: Path) -> dict[str, float]:
    """In whichever release this process imports."""
    from polyhpc.learn import runs
    from polyhpc.learn.settings import TrainSettings
    from polyhpc.learn.training.train import train
    from polyhpc.workflows import studies

    import_module("torch._dynamo")  # An optimiser loads it, once in each worker.
    settings = TrainSettings.parse(PAPER | {"epochs": EPOCHS, "intervals": False})
    with tempfile.TemporaryDirectory() as run:
        started = time.perf_counter()
        metrics = train(store, run, settings, quiet=True)
        rest_s = time.perf_counter() - started - metrics["training_seconds"]
        epoch_s = runs.read_history(run)["seconds"].median()
    trainings = list(studies.search(TrainSettings.parse(PAPER)).trainings.items())
    chains = studies._chains(trainings) if hasattr(studies, "_chains") else zip(trainings)
    epochs = sum(chain[-1][1].epochs for chain in chains)
    steps = math.ceil(metrics["points"]["train"] / settings.batch_size)
    return {
        "step_ms": 1e3 * epoch_s / steps,
        "million_steps": 1e-6 * epochs * steps,
        "rest_of_run_s": rest_s,
        "core_hours": (epochs * epoch_s + len(trainings) * rest_s) / 3600,
    }


def side_by_side(checkout: Path, store: Path, workers: int) -> list[dict[str, float]]:
    env = os.environ | {"PYTHONPATH": str(checkout.resolve()), "OMP_NUM_THREADS": "1"}
    words = [sys.executable, __file__, str(store), "--as-worker"]
    started = [subprocess.Popen(words, env=env, stdout=subprocess.PIPE) for _ in range(workers)]
    return [json.loads(one.communicate()[0]) for one in started]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--as-worker", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_worker:
        print(json.dumps(measure(given.store)))
        return
    checkouts = filter(None, [Path(__file__).resolve().parent.parent, given.against])
    found: dict[Path, list[dict[str, float]]] = {checkout: [] for checkout in checkouts}
    for _ in range(given.pairs):
        for checkout, rows in found.items():
            rows += side_by_side(checkout, given.store, given.workers)
    for checkout, rows in found.items():
        one = {key: median(row[key] for row in rows) for key in rows[0]}
        print(
            f"{checkout}: {one['million_steps']:.2f} million steps of {one['step_ms']:.1f} ms, and "
            f"{one['rest_of_run_s']:.0f} s for the rest of each run: "
            f"{one['core_hours'] / given.workers:.1f} hours on {given.workers} core(s)"
        )


if __name__ == "__main__":
    main()
