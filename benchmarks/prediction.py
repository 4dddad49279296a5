"""Predicting against simulating, and batched integrated gradients against one step at a time.

    python benchmarks/prediction.py [RUN] [--simulate 12]

On one core, in CPU seconds. The structures are new ones of the kind in configs/paper.yaml.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

import common  # noqa: F401 (sets one thread)
import numpy as np
import torch

from polyhpc.core.case import Case
from polyhpc.core.load import DEFAULT_FIELDS_KA_M
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.explain.integrated_gradients import BUDGET, integrate
from polyhpc.learn.models.inference import encoded
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.settings import ExplainSettings
from polyhpc.solver.solve import solve
from polyhpc.structure.generator import generate
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import GeneratorSettings

POINTS = 228
EXPLAINED = 12


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def graphs_of(structures: list[Microstructure]) -> list[Sample]:
    fields = DEFAULT_FIELDS_KA_M
    return [
        Sample.unlabelled(structure, fields[: POINTS - len(fields) * index])
        for index, structure in enumerate(structures)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default="terfenol-d")
    parser.add_argument("--simulate", type=int, default=12, help="structures to time the solver on")
    arguments = parser.parse_args()
    predictor = Predictor.load(arguments.run)
    recipe = GeneratorSettings(texture="mixed")
    structures = [generate(recipe, 2, index) for index in range(-(-POINTS // 5))]

    samples = graphs_of(structures)
    building = seconds(lambda: graphs_of(structures))
    # Copies, so that no repeat finds what the one before it worked out.
    predicting = seconds(lambda: predictor.predict([replace(s) for s in samples]), repeats=9)
    model = predictor.model
    tensors = list(encoded(model, samples))
    with torch.inference_mode():
        model_alone = seconds(
            lambda: [model(model.describe(batch)) for batch in tensors], repeats=9
        )
    solve(Case.of(structures[0], fields_kA_m=[5000]))
    solved = structures[: arguments.simulate]
    solving = seconds(lambda: [solve(Case.of(one)) for one in solved])
    simulating = solving / (len(solved) * len(DEFAULT_FIELDS_KA_M)) * POINTS
    print(f"simulating {POINTS} points, scaled from {len(solved)} structures: {simulating:.0f} s")
    for source, time_s in {
        "tensors": model_alone,
        "grain graphs, with intervals and flags": predicting,
        "voxels": predicting + building,
    }.items():
        print(f"predicting them from {source}: {time_s:.3f} s, {simulating / time_s:.0f}×")

    steps, few = ExplainSettings().steps, [sample.at(1000) for sample in samples[:EXPLAINED]]
    for baseline in ("size", "orientation"):
        batched, single = (
            seconds(lambda b=baseline, n=budget: integrate(model, few, b, steps, n))
            for budget in (BUDGET["cpu"], 1)
        )
        print(
            f"{baseline} attributions of {EXPLAINED} structures: {batched:.2f} s batched, "
            f"{single:.2f} s one graph and one step at a time, {single / batched:.1f}×"
        )


if __name__ == "__main__":
    main()
