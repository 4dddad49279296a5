"""λeff of new structures from a trained model."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from polyhpc.errors import InputError
from polyhpc.learn.predictor import Predictor
from polyhpc.learn.samples import Sample
from polyhpc.solver.settings import SolverSettings
from polyhpc.structure.microstructure import Microstructure


def predict(
    run: str | Path | Predictor,
    structures: Iterable[Microstructure],
    fields_kA_m: Sequence[float],
    cell_nm: float | Sequence[float] | str | None = None,
) -> pd.DataFrame:
    """A row for each structure and field, the fields in the order given.

    `uncertainty` is the half-width of a 90% interval. Where there is none it is NaN, and
    `no_interval` says why. It holds only where `outside`, the list of ways in which the case is
    unlike the training data, is empty. A structure with no length unit gets a cell size that the
    model was trained on, and `outside` says so.
    """
    asked = SolverSettings.parse({"cell_nm": cell_nm, "field_order": "given"})
    fields = asked.visiting_order(fields_kA_m)
    predictor = run if isinstance(run, Predictor) else Predictor.load(run)
    usual_nm = predictor.trained_range.usual_cell_nm

    samples, assumed = [], []
    for structure in structures:
        assumed.append(asked.cell_nm is None and structure.cell_nm is None)
        cell = (usual_nm,) if assumed[-1] else asked.cell_nm
        samples.append(Sample.unlabelled(structure, fields, cell))
    if not samples:
        raise InputError("structures: give at least one.")

    table = predictor.predict(samples)
    note = f"cell_nm is not given, and is taken as {usual_nm:.4g}"
    table["outside"] = [
        [*outside, note] if unknown else outside
        for outside, unknown in zip(table["outside"], np.repeat(assumed, len(fields)), strict=True)
    ]
    table.insert(4, "cell_nm", [sample.cell_nm for sample in samples for _ in fields])
    return table
