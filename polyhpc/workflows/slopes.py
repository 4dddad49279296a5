"""Scoring a trained model's slopes against the solver's own, and solving a model's points."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from polyhpc.core.quantities import SLOPES
from polyhpc.learn import runs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.prediction.slope_errors import SlopeError, write_slope_errors
from polyhpc.learn.scope import FLUX_DENSITY, STROKE, Scope
from polyhpc.store.reader import open_store
from polyhpc.structure.microstructure import Microstructure
from polyhpc.support.progress import Progress

# A point for each held-out structure, within these bounds.
FEWEST_POINTS, MOST_POINTS = 100, 400
# Of so many points drawn, the first that `predict` would not flag is solved.
_DRAWS = 12
# A search favours the ends of a range, so each end gets about this share of the draws.
_END_SHARE = 0.1


def score_slopes(run: Path, store: Path, where: Sequence[str] = ()) -> Predictor:
    """Score the slopes of a finished `run`, unless that is done or it has none. Return its model.

    The structures are those of `store` and `where` that it did not train on. The fields and the
    other inputs are drawn from the whole trained range, so most lie between the labels.
    """
    predictor = Predictor.load(run)
    if predictor.slope_errors or not predictor.slopes or "source" in predictor.physics:
        return predictor
    snapshot = open_store(store, where)
    held_out = runs.read_predictions(run).query("part != 'train'").sort_values("part")["structure"]
    names = held_out[held_out.isin(snapshot.structures.index)].unique()[:MOST_POINTS]
    rng, rows = np.random.default_rng(0), []
    turns = np.resize(names, max(len(names), FEWEST_POINTS)) if len(names) else names
    with Progress("slope", len(turns)) as progress:
        for name in turns:
            rows += _compared(predictor, snapshot.microstructure(name), rng)
            progress.advance()
    table = pd.DataFrame(rows, columns=["slope", "structure", "predicted", "solved"])
    errors = {}
    for slope in predictor.slopes:
        its = table[table["slope"] == slope]
        errors[slope] = SlopeError.of(its["predicted"], its["solved"], its["structure"].nunique())
    write_slope_errors(run, errors)
    return replace(predictor, slope_errors=errors)


def simulated(
    structure: Microstructure, scope: Scope, point: Sequence[float], names: Sequence[str]
) -> dict[str, float]:
    """The solver's values of `names` at a row of `Sample.points`, if it converges there."""
    # Imported here, as most trainings have no slopes and need no solver.
    from polyhpc.solver.solve import solve
    from polyhpc.workflows.datasheet import sheet_row

    field_kA_m, *inputs = point
    fields = sorted({field_kA_m, 0.0} if STROKE in names else {field_kA_m})
    case = scope.at(inputs, fields_kA_m=fields).on(structure)
    results = solve(case, slopes=True) if {*names} & {*SLOPES} else solve(case)
    if not all(result.converged for result in results):
        return {}
    by_field = {result.field_kA_m: result for result in results}
    result = by_field[field_kA_m]
    row = {column.name: value for column, value in result.row().items()}
    if {*names} & {STROKE, FLUX_DENSITY}:
        row |= sheet_row(result, by_field.get(0, result), case.load)
    return {name: row[name] for name in names}


def _compared(
    predictor: Predictor, structure: Microstructure, rng: np.random.Generator
) -> list[tuple[str, str, float, float]]:
    """Each slope's predicted and solved values at one point, unless none serves."""
    trained = predictor.trained_range
    points = np.array(list(_points([trained.fields_kA_m, *trained.inputs.values()], rng)))
    sample = replace(Sample.unlabelled(structure, points[:, 0]), points=points)
    # At zero field, d33 and k33 are zero by symmetry.
    usable = [i for i, flags in enumerate(trained.outside(sample)) if points[i, 0] and not flags]
    if not usable:
        return []
    solved = simulated(structure, predictor.model.scope, points[usable[0]], predictor.slopes)
    predicted, _ = predictor.values([sample.only(slice(usable[0], usable[0] + 1))])
    return [(name, structure.name, predicted[name].item(), solved[name]) for name in solved]


def _points(trained: Sequence[Sequence[float]], rng: np.random.Generator) -> Iterator[list[float]]:
    """Random points among the `trained` values of the field and of each input.

    Each is followed by the nearest trained point, which stands in for it if it lies in a gap.
    """
    for ranks in rng.uniform(-_END_SHARE, 1 + _END_SHARE, (_DRAWS, len(trained))).clip(0, 1):
        pairs = list(zip(trained, ranks, strict=True))
        yield [float(np.quantile(values, rank)) for values, rank in pairs]
        yield [float(np.quantile(values, rank, method="nearest")) for values, rank in pairs]
