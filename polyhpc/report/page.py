"""A run's report: one HTML file that needs nothing else, and holds no script."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from polyhpc import __version__
from polyhpc.errors import InputError
from polyhpc.files import published, require_writable
from polyhpc.learn import runs
from polyhpc.learn.attributions import Attributions, read_attributions
from polyhpc.learn.model_file import interval_note, read_model
from polyhpc.learn.scores import baseline_warning
from polyhpc.report import accuracy, attribution
from polyhpc.report.figures import PPM, data_url
from polyhpc.store.reader import open_store

ATTRIBUTIONS_IN_RUN = "attributions.h5"
_EXPLAINED, _PAINTED = 50, 3


def write_report(run: str | Path, output: Path, attributions: Path | None = None) -> None:
    """Without `attributions`, the run folder's are used, or some test structures are explained."""
    if output.suffix.casefold() not in (".html", ".htm"):
        raise InputError(f"{output}: the report is a web page; end its name in .html.")
    require_writable(output)
    folder = runs.find_run(run)
    metrics, predictions = runs.read_metrics(folder), runs.read_predictions(folder)
    test = predictions[predictions["part"] == "test"]
    field_direction = read_model(folder)["solver"]["field_direction"]
    explained = _attributions(folder, attributions, Path(metrics["store"]), predictions)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "percent": accuracy.percent,
        "ppm": lambda strain: f"{PPM * strain:,.1f}",
    }
    page = environment.get_template("page.html.j2").render(
        version=__version__,
        run=folder.resolve().name,
        metrics=metrics,
        cautions=list(filter(None, (baseline_warning(metrics), interval_note(metrics)))),
        predictors=[
            {"name": name, "about": about, **metrics["baselines"].get(column, metrics)}
            for column, (name, about) in accuracy.PREDICTORS.items()
        ],
        parity=data_url(accuracy.parity(test)),
        training=data_url(accuracy.training(runs.read_history(folder))),
        errors=data_url(accuracy.errors(test)),
        curves=[
            _curve(predictions[predictions["structure"] == name])
            for name in accuracy.spanning_structures(test)
        ],
        explanation=explained and _explanation(explained, set(test["structure"]), field_direction),
    )
    with published(output) as draft:
        draft.write_text(page, encoding="utf-8")


def _curve(rows: pd.DataFrame) -> dict[str, Any]:
    about = rows.iloc[0][["structure", "grains", "texture"]].dropna().to_dict()
    return {"texture": None, **about, "image": data_url(accuracy.curve(rows))}


def _attributions(
    folder: Path, path: Path | None, store: Path, predictions: pd.DataFrame
) -> Attributions | None:
    if path is None and (folder / ATTRIBUTIONS_IN_RUN).exists():
        path = folder / ATTRIBUTIONS_IN_RUN
    if path is not None:
        read = read_attributions(path)
        # Another store may use the same names for other structures.
        if Path(read.store) == store and not _same_model(read, predictions):
            raise InputError(
                f"{path}: explains another model than {folder}; run `polyhpc explain` again."
            )
        return read
    tested = predictions.loc[predictions["part"] == "test", "structure"].drop_duplicates()
    if not store.is_dir() or not (
        names := tested[tested.isin(open_store(store).labels["structure"])].tolist()
    ):
        return None

    from polyhpc.learn.explain import explain
    from polyhpc.learn.settings import ExplainSettings

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, ATTRIBUTIONS_IN_RUN)
        # Another store may have taken the place of the one that was trained on.
        try:
            explain(folder, store, path, ExplainSettings(structures=tuple(names[:_EXPLAINED])))
        except InputError:
            return None
        read = read_attributions(path)
    return read if _same_model(read, predictions) else None


def _same_model(attributions: Attributions, predictions: pd.DataFrame) -> bool:
    """Whether the two agree on what is predicted, wherever they hold the same point."""
    keys = ["structure", "field_kA_m", "grains"]
    rows = [
        (one.name, one.field_kA_m, len(one.volume_fraction), one.prediction)
        for one in attributions.structures
    ]
    both = pd.DataFrame(rows, columns=[*keys, "explained"]).merge(predictions, on=keys)
    return both.empty or bool(np.median(np.abs(both["explained"] - both["predicted"])) < 0.05 / PPM)


def _explanation(
    attributions: Attributions, tested: set[str], field_direction: Sequence[float]
) -> dict[str, Any]:
    structures = attributions.structures
    with_r2 = [one for one in structures if np.isfinite(one.size_r2)]
    return attributions.summary() | {
        "store": attributions.store,
        "painted": _painted(attributions, tested, field_direction),
        "sizes": data_url(attribution.size_analysis(with_r2)) if with_r2 else None,
    }


def _painted(
    attributions: Attributions, tested: set[str], field_direction: Sequence[float]
) -> list[dict[str, Any]]:
    """The structures with the lowest, middle and highest prediction, from the test part if any."""
    if not Path(attributions.store).is_dir():
        return []
    store = open_store(attributions.store)
    grains = store.structures["grains"]
    held = [
        one for one in attributions.structures if grains.get(one.name) == len(one.volume_fraction)
    ]
    ranked = sorted(
        [one for one in held if one.name in tested] or held, key=lambda one: one.prediction
    )
    painted = []
    for one in accuracy.evenly_spaced(ranked, _PAINTED):
        euler = store.graphs([one.name])[one.name].euler
        box = None
        if store.structures["nx"][one.name]:
            box = data_url(attribution.painted_box(store.microstructure(one.name), one))
        orientations = data_url(attribution.painted_orientations(euler, one, field_direction))
        painted.append({"explained": one, "box": box, "orientations": orientations})
    return painted
