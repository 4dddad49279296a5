"""Figures and tables of a model's accuracy in one target."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from polyhpc.core.display import display
from polyhpc.learn.explain.attributions import evenly_spaced, polycrystals
from polyhpc.learn.rounds.record import Record
from polyhpc.learn.scope import PRELOAD
from polyhpc.report.figures import COLOURS, MUTED, styled
from polyhpc.report.panel import WIDTH_INCHES, Panel, logarithmic, new_axes

# For each column of the predictions: its name on the page, and a description.
PREDICTORS = {
    "predicted": ("This model", "The trained network."),
    "mean_field": ("Mean field", "Each grain in the mean of the others, with nothing learned."),
    "hill": ("Hill average", "The mean of the Voigt and Reuss bounds."),
    "texture_regression": ("Texture regression", "Ridge regression on orientation moments."),
    "saturation": ("Saturation formula", "Every grain magnetised along the field."),
    "median": ("Median", "The median training label at that point."),
}
WORST = 8
_CURVES = 3
_MOST_GROUPS = 8
_AXIS_TITLES = {"field_kA_m": "Field (kA/m)", PRELOAD: "Preload (MPa)", "grains": "Grains"}


def percent(fraction: float | None) -> str:
    """Format a fraction as a percentage. None and NaN become a dash."""
    if fraction is None or np.isnan(fraction):
        return "–"
    return f"{100 * fraction:,.{2 if fraction < 0.1 else 1}f}%"


class Accuracy:
    """`rows` are one target's, from `runs.rows_of`. `inputs` are the model's `Scope.inputs`."""

    def __init__(self, rows: pd.DataFrame, target: str, inputs: Sequence[str]) -> None:
        self._how, self._inputs = display(target), list(inputs)
        self._predictors = [column for column in PREDICTORS if column in rows]
        values = ["label", "uncertainty", *self._predictors]
        self._rows = rows.assign(**{name: self._how.scale * rows[name] for name in values})
        self._test = self._rows[self._rows["part"] == "test"]

    def parity(self) -> list[Panel]:
        """Predictions against labels, for the model and its two best baselines."""
        errors = self._errors()
        shown = ["predicted", *errors.mean().drop("predicted").nsmallest(2).index]
        values = self._test[["label", *shown]].to_numpy(float)
        margin = 0.04 * np.ptp(values) + self._how.last_digit
        limits = values.min() - margin, values.max() + margin
        return [self._parity(column, limits, errors[column].mean()) for column in shown]

    def by_condition(self) -> list[Panel]:
        """The error against the field, each other input and the number of grains, if they vary."""
        keys = ("field_kA_m", *self._inputs, "grains")
        return [self._by(key) for key in keys if self._test[key].nunique() > 1]

    def curves(self) -> list[Panel]:
        """The target against the field, in test polycrystals that are evenly ranked by label."""
        if self._rows["field_kA_m"].nunique() < 2:
            return []
        ranked = self._test.groupby("structure")[["label", "grains"]].mean().sort_values("label")
        names = polycrystals(ranked.index.tolist(), ranked["grains"].tolist())
        return [self._curve(name) for name in evenly_spaced(names, _CURVES)]

    def worst(self) -> Iterator[dict[str, Any]]:
        """The test structures with the largest mean error, each with its worst point."""
        errors = self._errors()["predicted"].groupby(self._test["structure"])
        places = errors.idxmax()
        for name, mean in errors.mean().nlargest(WORST).items():
            row = self._test.loc[places[name]]
            point = [f"{row['field_kA_m']:g} kA/m"] * (self._rows["field_kA_m"].nunique() > 1)
            numbers = {"mean": mean, "label": row["label"], "predicted": row["predicted"]}
            yield {
                "structure": name,
                "about": _about(row),
                "point": ", ".join(filter(None, (*point, self._setting(row[self._inputs])))),
                **{key: self._how.text(value / self._how.scale) for key, value in numbers.items()},
            }

    def _errors(self) -> pd.DataFrame:
        return self._test[self._predictors].sub(self._test["label"], axis=0).abs()

    def _setting(self, values: Sequence[float]) -> str:
        return ", ".join(
            f"{value:g} MPa" if key == PRELOAD else f"{key.removeprefix('material.')} {value:g}"
            for key, value in zip(self._inputs, values, strict=True)
        )

    def _numbers(self, rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        names = {"label": "Label", "predicted": "Predicted", "uncertainty": "± 90%"}
        titles = {key: self._how.labelled(names.get(key, "Predicted")) for key in columns}
        return rows[["field_kA_m", *self._inputs, *columns]].rename(columns=_AXIS_TITLES | titles)

    @styled
    def _parity(self, column: str, limits: tuple[float, float], mean_error: float) -> Panel:
        (figure, axes), test = new_axes(WIDTH_INCHES - 0.2), self._test
        axes.plot(limits, limits, color=MUTED, linewidth=0.8, zorder=0)
        many = len(test) > 500
        style: dict[str, Any] = {"alpha": 0.7, "linewidths": 0, "rasterized": many}
        axes.scatter(test["label"], test[column], 5 if many else 14, self._colour(column), **style)
        axes.set(xlim=limits, ylim=limits, aspect="equal")
        axes.set(xlabel=self._how.labelled("Label"), ylabel=self._how.labelled("Predicted"))
        numbers = pd.concat([test["structure"], self._numbers(test, ["label", column])], axis=1)
        error = self._how.with_unit(mean_error / self._how.scale)
        return Panel(
            PREDICTORS[column][0], figure, numbers, f"Mean error {error}", numbers.shape[1] - 2
        )

    @styled
    def _by(self, key: str) -> Panel:
        title, values = _AXIS_TITLES.get(key, key), self._test[key]
        few = values.nunique() <= _MOST_GROUPS
        group = values if few else pd.qcut(values, _MOST_GROUPS - 2, False, duplicates="drop")
        table = self._errors().groupby(group).mean().set_index(values.groupby(group).mean())
        figure, axes = new_axes(3.5)
        for column, errors in table.items():
            bold: dict[str, Any] = {"linewidth": 2.4, "zorder": 3, "ms": 5}
            style = bold if column == "predicted" else {"linewidth": 1, "ms": 3}
            name, colour = PREDICTORS[str(column)][0], self._colour(str(column))
            axes.plot(errors, "o-", color=colour, label=name, **style)
        axes.set(xlabel=title, ylabel=self._how.labelled("Mean error"))
        logarithmic(axes)
        figure.legend(
            loc="outside upper center", ncols=2, fontsize=9, columnspacing=0.8, handlelength=1.2
        )
        names = {column: self._how.labelled(PREDICTORS[column][0]) for column in table}
        numbers = table.rename(columns=names).rename_axis(title).reset_index()
        return Panel(f"Error by {title.split(' (')[0].lower()}", figure, numbers)

    @styled
    def _curve(self, name: str) -> Panel:
        """The lower panel subtracts the prediction, so that the narrow interval can be seen."""
        rows = self._rows[self._rows["structure"] == name].sort_values(
            [*self._inputs, "field_kA_m"]
        )
        settings = list(rows.groupby(self._inputs)) if self._inputs else [((), rows)]
        figure = Figure(figsize=(WIDTH_INCHES, 3.5))
        upper, lower = figure.subplots(2, sharex=True, height_ratios=(2.1, 1))
        for (values, its), colour in zip(evenly_spaced(settings, 4), COLOURS, strict=False):
            field, half = its["field_kA_m"], its["uncertainty"]
            for axes, origin in ((upper, 0), (lower, its["predicted"])):
                line = its["predicted"] - origin
                axes.fill_between(field, line - half, line + half, color=colour, alpha=0.2, lw=0)
                if len(its) == 1:
                    axes.errorbar(field, line, half, fmt="_", capsize=4, color=colour)
                axes.plot(field, line, color=colour, label=self._setting(values))
                axes.plot(field, its["label"] - origin, "o", color=colour, markersize=4)
        if self._inputs:
            upper.legend(fontsize=9, handlelength=1)
        upper.set_ylabel(self._how.heading)
        lower.set(xlabel=_AXIS_TITLES["field_kA_m"], ylabel=self._how.labelled("Gap"))
        figure.align_ylabels()
        numbers = self._numbers(rows, ["label", "predicted", "uncertainty"])
        return Panel(name, figure, numbers, _about(rows.iloc[0]), 1 + len(self._inputs))

    def _colour(self, column: str) -> str:
        return COLOURS[self._predictors.index(column)]


@styled
def training(history: pd.DataFrame) -> list[Panel]:
    """The loss and the errors at each epoch. `history` is from `runs.read_history`."""
    history = history.set_index("epoch").rename_axis("Epoch").astype(float)
    errors = {
        f"{part.title()} (%)": 100 * history[f"{part}_mare"] for part in ("train", "validation")
    }
    panels = []
    for title, axis, table in (
        ("Training loss", "Loss", history[["train_loss"]].set_axis(["Loss"], axis=1)),
        ("Error, averaged over the quantities", "MARE (%)", pd.DataFrame(errors)),
    ):
        figure, axes = new_axes()
        axes.plot(table, marker="o" if len(table) < 20 else None)
        if table.shape[1] > 1:
            axes.legend(["train", "validation"])
        axes.set(xlabel="Epoch", ylabel=axis)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=(1, 2, 5, 10)))
        logarithmic(axes)
        panels.append(Panel(title, figure, table.reset_index()))
    return panels


@styled
def rounds(record: Record) -> Panel:
    """The test error after each round of a campaign, with its bounds and the target."""
    table = pd.DataFrame(record.as_json()["rounds"]).set_index("structures")
    table = 100 * table[["error", "bound"]].astype(float).rename_axis("Structures")
    figure, axes = new_axes()
    axes.plot(table["error"], "o-", label="test error")
    axes.plot(table["bound"], "v", label="90% bound")
    axes.axhline(100 * record.until_error, color=MUTED, linestyle="--", label="target")
    axes.set(xlabel="Structures", ylabel="Error (% of the range)", xlim=(0, None), ylim=(0, None))
    axes.legend()
    numbers = table.set_axis(["Error (%)", "90% bound (%)"], axis=1).reset_index()
    return Panel("Error by round", figure, numbers)


def _about(row: pd.Series) -> str:
    texture = f", {row['texture']} texture" if isinstance(row["texture"], str) else ""
    return f"{row['grains']:,} grain{'s' * (int(row['grains']) != 1)}{texture}"
