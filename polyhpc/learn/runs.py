"""The files of a run's folder. Reading them does not need torch."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors import SafetensorError

from polyhpc.errors import InputError
from polyhpc.learn import migrations
from polyhpc.learn.scope import LAMBDA_EFF
from polyhpc.support.files import published

FORMAT_VERSION = 4
SHIPPED = Path(__file__).with_name("shipped")

WEIGHTS = "model.safetensors"
MODEL = "model.json"
CHECKPOINT = "checkpoint.safetensors"
HISTORY = "history.json"
PREDICTIONS = "predictions.json"
TEST_ATTRIBUTIONS = "test-attributions.h5"
"""The explanations that the report shows by default."""
ATTRIBUTIONS = "attributions.h5"
"""A user may save the output of `explain` under this name. The report then shows it instead."""
SLOPE_ERRORS = "slopes.json"
"""Added to a finished run, once its slopes have been compared with the solver's."""
METRICS = "metrics.json"
"""This file is written last, so it marks a finished run."""

BASELINES = ("median", "saturation", "texture_regression", "mean_field", "hill")
_NOT_REAL = ("structure", "part", "texture", "grains")
_UNREADABLE = (OSError, json.JSONDecodeError, UnicodeDecodeError, SafetensorError)
_MALFORMED = (AttributeError, LookupError, RuntimeError, TypeError)


def discard(run: Path) -> None:
    """Delete the files that training wrote in the folder `run`. Other files stay."""
    scores = METRICS, SLOPE_ERRORS, HISTORY, PREDICTIONS
    for name in (*scores, CHECKPOINT, MODEL, WEIGHTS, TEST_ATTRIBUTIONS):
        (run / name).unlink(missing_ok=True)


def find_run(run: str | Path) -> Path:
    """Return the folder of a finished run, given its path or the name of a shipped model."""
    folder = Path(run)
    if (folder / METRICS).is_file():
        return folder
    if (folder / CHECKPOINT).is_file():
        raise InputError(f"{run}: training has not finished; run the same `polyhpc train` again.")
    shipped = {path.parent.name: path.parent for path in sorted(SHIPPED.glob(f"*/{METRICS}"))}
    if str(run).casefold() in shipped:
        return shipped[str(run).casefold()]
    choices = " or ".join(["a folder that `polyhpc train` wrote", *shipped])
    raise InputError(f"{run}: no trained model is there; give {choices}.")


def read_metrics(run: str | Path) -> dict[str, Any]:
    """Return a run's errors, settings and origin. docs/learning.md lists the keys."""
    with reading(path := find_run(run) / METRICS):
        return migrations.metrics(read_json(path))


def read_model(run: str | Path) -> dict[str, Any]:
    """Return the content of a run's model.json."""
    with reading(path := find_run(run) / MODEL):
        if (saved := read_json(path))["format_version"] == 1:
            table = rows_of(read_predictions(run), LAMBDA_EFF)
            saved = migrations.model_of_version_1(saved, read_metrics(run)["settings"], table)
        return migrations.model_of_version_2(saved) if saved["format_version"] < 3 else saved


def read_history(run: str | Path) -> pd.DataFrame:
    """Return a row for each epoch: `train_loss`, `train_mare`, `validation_mare` and `seconds`."""
    return pd.DataFrame(read_json(find_run(run) / HISTORY)["columns"])


def read_predictions(run: str | Path) -> pd.DataFrame:
    """Return a row for each point, with its `part` and its conditions.

    Each target has its label, under its own name, and the `column`s of `predicted`, `uncertainty`
    and its baselines. `uncertainty` is the half-width of the 90% interval, or NaN.
    """
    table = pd.DataFrame(read_json(find_run(run) / PREDICTIONS)["columns"])
    return table.astype(dict.fromkeys(table.columns.difference(_NOT_REAL), float))


def column(target: str, kind: str) -> str:
    """Return the name of a target's column: `stroke_uncertainty`, but `uncertainty` for λeff."""
    return kind if target == LAMBDA_EFF else f"{target}_{kind}"


def targets_in(predictions: pd.DataFrame) -> list[str]:
    """Return the targets that have labels in a table like that of `read_predictions`."""
    return [name for name in _targets(predictions) if predictions[name].notna().any()]


def _targets(predictions: pd.DataFrame) -> list[str]:
    return [name for name in predictions if column(name, "predicted") in predictions]


def rows_of(predictions: pd.DataFrame, target: str) -> pd.DataFrame:
    """Return the rows that have a label of `target`, with its columns under their plain names.

    These are `label`, `predicted`, `uncertainty` and the baselines. Other targets' are left out.
    """
    kinds = ("predicted", "uncertainty", "spread", *BASELINES)
    own = {target: "label"} | {column(target, kind): kind for kind in kinds}
    others = [name for name in _targets(predictions) if name != target]
    dropped = [*others, *(column(name, kind) for name in others for kind in kinds)]
    rows = predictions.drop(columns=dropped, errors="ignore").rename(columns=own)
    return rows[rows["label"].notna()]


def tested_structures(predictions: pd.DataFrame) -> list[str]:
    """Return the names of the test structures in a table from `read_predictions`."""
    return predictions.loc[predictions["part"] == "test", "structure"].unique().tolist()


def write_table(path: Path, table: pd.DataFrame, **more: Any) -> None:
    """Write `table` as JSON, column by column, beside any `more` keys. NaN becomes null."""
    columns = table.astype(object).where(table.notna(), None).to_dict("list")
    write_json(path, {"columns": columns, **more}, indent=None)


def write_json(path: Path, content: Mapping[str, Any], indent: int | None = 2) -> None:
    """Write `content` with the format version. The file appears whole or not at all."""
    versioned = {"format_version": FORMAT_VERSION, **content}
    text = json.dumps(versioned, indent=indent, separators=None if indent else (",", ":"))
    with published(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that `write_json` wrote. A damaged file or a newer format is an `InputError`."""
    with reading(path):
        content = json.loads(path.read_bytes())
        require_known_version(content["format_version"], path)
    return content


def require_known_version(version: int, path: Path, newest: int = FORMAT_VERSION) -> None:
    """Refuse the file at `path` if its format `version` is later than `newest`."""
    if version > newest:
        raise InputError(
            f"{path}: has format version {version}, and this polyhpc reads up to {newest}; "
            "upgrade polyhpc."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file at `path` would raise into an `InputError` that names it."""
    try:
        yield
    except (*_UNREADABLE, *_MALFORMED) as error:
        cause = " ".join(str(error).split())[:120]
        fix = "copy it again, or train anew"
        raise InputError(f"{path}: is missing or damaged ({cause}); {fix}.") from None
