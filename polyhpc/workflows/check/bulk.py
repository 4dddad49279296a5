"""The steps that work out a real rod's curves on the device, and compare them with the CPU's."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.case import Case
from polyhpc.core.quantities import Result
from polyhpc.solver.solve import solve, solve_many
from polyhpc.structure.generator import generate
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import GeneratorSettings
from polyhpc.support.progress import Progress
from polyhpc.workflows.check.trial import Finding, Trial, compared, difference

_TOLERANCE = 0.01
_MODEL_FIELDS_KA_M, _MODEL_PRELOADS_MPA = np.linspace(0, 200, 41), np.linspace(-25, 0, 6)
# Voxels along an edge, fields in kA/m and stresses in MPa. The fields are near enough to continue.
_CARDS = {"cuda": (16, np.linspace(0, 120, 13), [-30, -7, 10]), "cpu": (4, [20, 25], [-7])}


def check_bulk_model(trial: Trial) -> Finding:
    """A table of `terfenol-d-bulk`, whose slopes take second derivatives of the network."""
    from polyhpc.learn.data.samples import Sample
    from polyhpc.learn.models.inference import estimates
    from polyhpc.learn.prediction.predictor import Predictor

    model = Predictor.load("terfenol-d-bulk").model
    sample = Sample.unlabelled(_rod(16), [0]).at(_MODEL_FIELDS_KA_M, _MODEL_PRELOADS_MPA[:, None])
    expected = estimates(model, [sample]).mean
    for _ in range(2):  # The first pass starts the device.
        began = time.perf_counter()
        found = estimates(model.to(trial.device), [sample]).mean
    table_ms = 1e3 * (time.perf_counter() - began)
    text = f"{len(found)} points with slopes in {table_ms:.0f} ms"
    done = {"passed": True, "found": text, "ms_per_table": table_ms}
    return compared(done, difference(found, expected, axis=0), _TOLERANCE)


def check_card(trial: Trial) -> Finding:
    """Part of a card's table. A point that does not converge is an error."""
    from polyhpc.workflows.card import Tabulator

    grid, *axes = _CARDS[trial.device]
    case = Case.of(_rod(grid), method="domains")

    def on_torch(case: Case, device: str, report: Any, **options: bool) -> list[Result]:
        """`solve` does this for a GPU, but takes `cpu` to mean its own back end."""
        [(_, results)] = solve_many([case], device, **options)
        for result in results:
            report(result)
        return results

    def values(solver: Any, device: str) -> NDArray[np.float64]:
        tabulator = Tabulator(case, solver, device, Progress("point", None, shown=False))
        return tabulator.values(*map(np.array, axes))

    found = values(on_torch, trial.device)
    done = {"passed": True, "found": f"{found[0].size} points with slopes at {grid}³"}
    return compared(done, difference(found, values(solve, "cpu"), axis=(1, 2)), _TOLERANCE)


def _rod(grid: int) -> Microstructure:
    keys = {"grid": grid, "grains": min(100, grid**2 // 2), "texture": "fibre", "cell_nm": 20_000}
    return generate(GeneratorSettings.parse(keys), 1)
