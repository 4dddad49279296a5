"""Simple predictors that a model has to beat. Each learns from the training part alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from polyhpc.learn.models.grain import GrainModel
from polyhpc.learn.predictor import estimates
from polyhpc.learn.samples import Sample
from polyhpc.learn.texture import is_along_x, saturated_strain, texture_moments
from polyhpc.solver.settings import SolverSettings

MOST_KNOTS = 8


def baselines(
    samples: Sequence[Sample], table: pd.DataFrame, physics: SolverSettings, device: torch.device
) -> dict[str, NDArray[np.float64]]:
    """For `table`, which has a row for each label of each of `samples` in turn."""
    trained = (table["part"] == "train").to_numpy()
    fields = table["field_kA_m"].to_numpy()
    medians = table[trained].groupby("field_kA_m")["lambda_eff"].median()
    counts = [len(sample.labels) for sample in samples]
    saturation = np.repeat([saturated_strain(sample, physics) for sample in samples], counts)
    moments = pd.DataFrame([texture_moments(sample, physics.field_direction) for sample in samples])
    moments = moments.loc[moments.index.repeat(counts)]
    if not is_along_x(physics.field_direction):
        # λeff is the strain along x, which the moments about the field then leave open.
        moments = moments.assign(saturation=saturation)
    return {
        "median": np.interp(fields, medians.index, medians),
        "saturation": saturation,
        "texture_regression": _regression(moments, fields, table["lambda_eff"], trained),
        "mean_field": estimates(GrainModel.uncorrected(physics).to(device), samples)[0],
    }


def _regression(
    moments: pd.DataFrame, fields: NDArray, labels: pd.Series, trained: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Ridge regression, quadratic in the moments and piecewise linear in the field."""
    terms = make_pipeline(StandardScaler(), PolynomialFeatures(2)).fit(moments[trained])
    seen = np.unique(fields[trained])
    knots = np.quantile(seen, np.linspace(0, 1, min(len(seen), MOST_KNOTS)))
    hats = [np.interp(fields, knots, peak) for peak in np.eye(len(knots))]
    design = np.einsum("rt,kr->rtk", terms.transform(moments), [np.ones_like(fields), *hats])
    design = design.reshape(len(fields), -1)
    # Its penalty is chosen by leaving one row out, which takes more than one row.
    if trained.sum() < 2:
        return np.full_like(fields, labels[trained].mean())
    ridge = RidgeCV(alphas=np.logspace(-3, 3, 13)).fit(design[trained], labels[trained])
    return ridge.predict(design)
