"""A run's report: one self-contained HTML file, without scripts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyhpc.core.display import display
from polyhpc.core.load import X_AXIS
from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.evaluation.scores import ERROR_TITLES, cautions
from polyhpc.learn.explain.attributions import Attributions, Explained, evenly_spaced
from polyhpc.learn.rounds.record import Record
from polyhpc.learn.scope import PRELOAD, STRAIN, STROKE
from polyhpc.report import about, accuracy, attribution
from polyhpc.report.explanation import find_attributions
from polyhpc.report.figures import data_url
from polyhpc.report.html import write_page
from polyhpc.report.panel import Panel
from polyhpc.support.files import require_writable
from polyhpc.support.settings import match_keys

# With more targets, only this many get their figures by default.
MOST_IN_DETAIL = 3
_EXTREME_GRAINS = 3


def write_report(
    run: str | Path, output: Path, attributions: Path | None = None, targets: Sequence[str] = ()
) -> None:
    """Write the report on a trained model.

    Args:
        run: A run's folder, or the name of a shipped model.
        output: The HTML file to write.
        attributions: A file that `explain` wrote. By default, the run's own attributions are shown.
        targets: Those that get their figures. By default, a few.
    """
    if output.suffix.casefold() not in (".html", ".htm"):
        raise InputError(f"{output}: the report is a web page; end its name in .html.")
    require_writable(output)
    folder = runs.find_run(run)
    metrics, predictions = runs.read_metrics(folder), runs.read_predictions(folder)
    saved, each = runs.read_model(folder), metrics["targets"]
    usual = [name for name in each if name != STRAIN or STROKE not in each]
    chosen = match_keys(dict.fromkeys(targets), each) or evenly_spaced(usual, MOST_IN_DETAIL)
    explained = find_attributions(folder, attributions, predictions)
    record = Record.from_json(metrics["learning"]) if "learning" in metrics else None

    write_page(
        output,
        "page.html.j2",
        {"percent": accuracy.percent},
        run=folder.resolve().name,
        metrics=metrics,
        facts=about.facts(metrics, saved),
        reference=about.reference(saved),
        constants=about.constants(saved),
        cautions=cautions(metrics),
        overview=[_overview(name, scores) for name, scores in each.items()],
        plotted_structures=len(runs.tested_structures(predictions)),
        targets=[
            _target(name, each[name], predictions, saved["task"].get("inputs", ()))
            for name in chosen
        ],
        training=accuracy.training(runs.read_history(folder)),
        record=record,
        rounds=record and accuracy.rounds(record),
        explanation=explained
        and _explanation(explained, saved["solver"].get("field_direction", X_AXIS)),
    )


def _overview(target: str, scores: Mapping[str, Any]) -> dict[str, Any]:
    measure, baselines = scores["measure"], scores["baselines"]
    best = min(baselines, key=lambda name: baselines[name]["test_mae"])
    return {
        "how": display(target),
        "scores": scores,
        "error": scores[measure],
        "measure": ERROR_TITLES[measure],
        "baseline": accuracy.PREDICTORS[best][0],
        "baseline_error": baselines[best][measure],
    }


def _target(
    target: str, scores: Mapping[str, Any], predictions: pd.DataFrame, inputs: Sequence[str]
) -> dict[str, Any]:
    figures = accuracy.Accuracy(runs.rows_of(predictions, target), target, inputs)
    compared = {"predicted": scores, **scores["baselines"]}
    return _overview(target, scores) | {
        "predictors": [
            {
                "name": name,
                "about": text,
                "error": compared[column][scores["measure"]],
                **compared[column],
            }
            for column, (name, text) in accuracy.PREDICTORS.items()
            if column in compared
        ],
        "parity": figures.parity(),
        "errors": figures.by_condition(),
        "worst": list(figures.worst()),
        "curves": figures.curves(),
    }


def _explanation(attributions: Attributions, field_direction: Sequence[float]) -> dict[str, Any]:
    how, typical = display(attributions.target), attributions.of_polycrystals()
    # An older file may picture a single crystal, which has no grains to compare.
    pictured = [one for one in attributions.structures if len(one.volume_fraction) > 1]
    pictured = [one for one in pictured if one.name in attributions.pictures]
    with_r2 = [one for one in typical.structures if np.isfinite(one.size_r2)]
    return typical.summary() | {
        "how": how,
        "store": attributions.store,
        "painted": [
            _painted(one, attributions, field_direction)
            for one in sorted(pictured, key=lambda one: one.prediction)
        ],
        "sizes": attribution.size_analysis(with_r2, how) if with_r2 else None,
    }


def _painted(
    one: Explained, attributions: Attributions, field_direction: Sequence[float]
) -> dict[str, Any]:
    how, picture = display(attributions.target), attributions.pictures[one.name]
    point = dict(zip(attributions.inputs, one.conditions, strict=True))
    at = f" at {one.field_kA_m:g} kA/m" * (not attributions.target.startswith("stiffness"))
    at += f" and {point[PRELOAD]:g} MPa" if PRELOAD in point else ""
    grains = attribution.ranked_grains(one, how)
    ranked, count = grains["Grain"].tolist(), min(_EXTREME_GRAINS, len(grains) // 2)
    highest, lowest = ranked[:count], ranked[::-1][:count]
    triangle = attribution.painted_orientations(picture, one, how, field_direction, highest, lowest)
    box = picture.surface and attribution.painted_box(picture, one, how, highest + lowest)
    return {
        "box": box and data_url(box),
        "panel": Panel(one.name, triangle, grains, how.with_unit(one.prediction) + at),
        "highest": highest,
        "lowest": lowest,
    }
