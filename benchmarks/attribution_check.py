"""Does the solver agree with the attributions?

    python benchmarks/attribution_check.py [RUN] [--structures 20] [--field 1000]

In new 64³ structures, the tenth of the grains with the highest attribution from the orientation
baseline are turned so that ⟨100⟩ lies along the field. That should lower the simulated λeff more
than turning random grains of the same volume. Both ways of ranking are tried: by a grain's
attribution, and by its `excess`, which is that per unit of volume, less the mean.
"""

import argparse
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.case import Case, Conditions
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.explain.integrated_gradients import explanations
from polyhpc.learn.models.geometry import cube_axis_on
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.settings import ExplainSettings
from polyhpc.solver.solve import solve
from polyhpc.structure.generator import generate
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.orientation import from_bunge, to_bunge
from polyhpc.structure.settings import GeneratorSettings

SHUFFLES = 2000


def of_equal_volume(chosen: NDArray, volume: NDArray, rng: np.random.Generator) -> NDArray:
    """Of many random sets of grains, the one closest in volume that is not the same set."""
    target, candidates = volume[chosen].sum(), []
    for _ in range(SHUFFLES):
        order = rng.permutation(len(volume))
        candidates.append(order[: np.abs(volume[order].cumsum() - target).argmin() + 1])
    others = (grains for grains in candidates if set(grains) != set(chosen))
    return min(others, key=lambda grains: abs(volume[grains].sum() - target))


def solved_ppm(
    structure: Microstructure, turned: NDArray | list[int], field: float, physics: Conditions
) -> float:
    euler = structure.euler.copy()
    euler[turned] = to_bunge(cube_axis_on(from_bunge(euler), physics.load.field_direction))[turned]
    keys = physics.describe() | {"fields_kA_m": [field]}
    [result] = solve(Case.of(replace(structure, euler=euler), **keys))
    if not result.converged:
        raise SystemExit(f"{structure.name} did not converge")
    return 1e6 * result.lambda_eff


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default="terfenol-d")
    parser.add_argument("--structures", type=int, default=20)
    parser.add_argument("--field", type=float, default=1000)
    arguments = parser.parse_args()
    model, field = Predictor.load(arguments.run).model, arguments.field
    rng = np.random.default_rng(0)

    wins = {"attribution": 0, "excess": 0}
    print("for each ranking: the fall of λeff in ppm, ranked / random, and the ratio of volumes")
    for index in range(arguments.structures):
        structure = generate(GeneratorSettings(texture="mixed"), 2, index)
        sample = Sample.unlabelled(structure, [field])
        [[explained]] = explanations(model, [sample], ExplainSettings(baseline="orientation"))
        volume, attribution = explained.volume_fraction, explained.grain_attribution
        before = solved_ppm(structure, [], field, model.physics)
        line = f"{structure.texture:<10}{structure.grains:>4} grains{before:>7.0f} ppm"
        for ranking, score in zip(wins, (attribution, explained.excess), strict=True):
            top = np.argsort(-score)[: math.ceil(structure.grains / 10)]
            random = of_equal_volume(top, volume, rng)
            falls = [
                before - solved_ppm(structure, grains, field, model.physics)
                for grains in (top, random)
            ]
            wins[ranking] += falls[0] > falls[1]
            match = volume[random].sum() / volume[top].sum()
            line += f"{falls[0]:>10.1f} /{falls[1]:>6.1f}{match:>7.3f}"
        print(line, flush=True)
    for ranking, count in wins.items():
        print(f"ranked by {ranking}: lower than random in {count} of {arguments.structures}")


if __name__ == "__main__":
    main()
