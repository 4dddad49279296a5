"""Errors of predictions, and how they compare with the baselines'."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

BASELINES = ("median", "saturation", "texture_regression", "mean_field")
# An error that is lower than a baseline's by less than this share is no better.
TIE = 0.01


def scores(predicted: ArrayLike, labels: ArrayLike, part: str) -> dict[str, float | None]:
    """MARE is Σ|error| / Σ|label|, as in the paper. A ratio to zero is None."""
    labels = np.asarray(labels)
    error = np.asarray(predicted) - labels
    size, variance = np.abs(labels).mean(), labels.var()
    return {
        f"{part}_mare": float(np.abs(error).mean() / size) if size else None,
        f"{part}_mae": float(np.abs(error).mean()),
        f"{part}_r2": float(1 - (error**2).mean() / variance) if variance else None,
    }


def coverage(rows: pd.DataFrame) -> float | None:
    """The share of labels inside their intervals, of the rows that have one; None if none has."""
    given = rows[rows["uncertainty"].notna()]
    inside = (given["predicted"] - given["lambda_eff"]).abs() <= given["uncertainty"]
    return float(inside.mean()) if len(given) else None


def held_out_scores(rows: pd.DataFrame) -> dict[str, Any]:
    """Of the model and of each baseline, from the test rows of a table of predictions."""
    labels = rows["lambda_eff"]
    found = {
        **scores(rows["predicted"], labels, "test"),
        "test_coverage_90": coverage(rows),
        "baselines": {name: scores(rows[name], labels, "test") for name in BASELINES},
    }
    return found | {"no_better_than": unbeaten_baselines(found)}


def unbeaten_baselines(metrics: Mapping[str, Any]) -> list[str]:
    """The baselines whose test error is as low as the model's, the best first."""
    errors = {name: row["test_mae"] for name, row in metrics["baselines"].items()}
    ranked = sorted(errors, key=errors.__getitem__)
    return [name for name in ranked if metrics["test_mae"] >= (1 - TIE) * errors[name]]


def baseline_warning(metrics: Mapping[str, Any]) -> str | None:
    """What to tell the user of a model that a baseline matches."""
    names = [name.replace("_", " ") for name in unbeaten_baselines(metrics)]
    if not names:
        return None
    baselines = f"{' and '.join(names)} baseline{'s' * (len(names) > 1)}"
    return (
        f"The model is no better than the {baselines} on the test labels. Train it on more "
        "structures or for more epochs before relying on it."
    )
