"""A trained model's errors beside the baselines'. Nothing else ever looks at the test part."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyhpc.learn.baselines import baselines
from polyhpc.learn.calibration import Calibration, doubling_spread, scaled_errors
from polyhpc.learn.predictor import Predictor
from polyhpc.learn.samples import Sample
from polyhpc.learn.scores import held_out_scores, scores
from polyhpc.learn.splits import PARTS, Split, in_turn


def predictions(parts: Split, members: NDArray[np.float64]) -> pd.DataFrame:
    """A row for each label of each part, with the mean and spread of `members` [members, rows]."""
    table = pd.concat([_labels(parts[part], part) for part in PARTS], ignore_index=True)
    return table.assign(predicted=members.mean(axis=0), spread=members.std(axis=0))


def calibrate(own: pd.DataFrame, held_out: Sequence[pd.DataFrame]) -> Calibration:
    """From the `predictions` of the run's own model, and of one for each calibration split."""
    rows = pd.concat(
        table.assign(error=scaled_errors(table, _doubling(table))).query("part == 'test'")
        for table in held_out
    )
    return Calibration.fit(rows["draw"], rows["field_kA_m"], rows["error"], _doubling(own))


def evaluate(
    predictor: Predictor, parts: Split, table: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The model's `predictions` with intervals and baselines, and the metrics."""
    model, calibration = predictor.model, predictor.calibration
    intervals = calibration.intervals(table["field_kA_m"], table["spread"])
    table = table.drop(columns=["draw", "spread"]).assign(
        uncertainty=intervals["uncertainty"],
        **baselines(in_turn(parts), table, model.physics, model.device),
    )

    rows = dict(list(table.groupby("part")))
    metrics = held_out_scores(rows["test"])
    for part in ("validation", "train"):
        metrics |= scores(rows[part]["predicted"], rows[part]["lambda_eff"], part)
    metrics["structures"] = {part: len(parts[part]) for part in PARTS}
    metrics["points"] = {part: len(rows[part]) for part in PARTS}
    metrics["calibration_structures"] = calibration.structures
    metrics["no_interval"] = next(iter(intervals["no_interval"].dropna()), None)
    return table, metrics


def _doubling(table: pd.DataFrame) -> float:
    return doubling_spread(table.loc[table["part"] == "train", "spread"])


def _labels(samples: Sequence[Sample], part: str) -> pd.DataFrame:
    each = [sample for sample in samples for _ in sample.labels]
    return pd.DataFrame(
        {
            "structure": [sample.name for sample in each],
            "draw": np.array([sample.draw for sample in each], np.uint64),
            "part": part,
            "texture": [sample.texture for sample in each],
            "grains": [sample.graph.grains for sample in each],
            "field_kA_m": np.hstack([sample.fields_kA_m for sample in samples]),
            "lambda_eff": np.hstack([sample.labels for sample in samples]),
        }
    )
