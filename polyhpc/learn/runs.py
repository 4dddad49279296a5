"""The files of a run folder, and how to read its results without torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from polyhpc.errors import InputError
from polyhpc.files import published

FORMAT_VERSION = 2
SHIPPED = Path(__file__).with_name("shipped")

WEIGHTS = "model.safetensors"
MODEL = "model.json"
CHECKPOINT = "checkpoint.safetensors"
HISTORY = "history.json"
PREDICTIONS = "predictions.json"
METRICS = "metrics.json"
"""Written last, so it marks a finished run."""


def discard(run: Path) -> None:
    """Remove what training wrote, and nothing else."""
    for name in (METRICS, CHECKPOINT, MODEL, WEIGHTS, HISTORY, PREDICTIONS):
        (run / name).unlink(missing_ok=True)


def find_run(run: str | Path) -> Path:
    """A finished run's folder, from its path or the name of a model that ships with polyhpc."""
    folder = Path(run)
    if (folder / METRICS).is_file():
        return folder
    if (folder / CHECKPOINT).is_file():
        raise InputError(f"{run}: training has not finished; run the same `polyhpc train` again.")
    shipped = {path.parent.name: path.parent for path in SHIPPED.glob(f"*/{METRICS}")}
    if str(run).casefold() in shipped:
        return shipped[str(run).casefold()]
    choices = " or ".join(["a folder that `polyhpc train` wrote", *shipped])
    raise InputError(f"{run}: no trained model is there; give {choices}.")


def read_metrics(run: str | Path) -> dict[str, Any]:
    return read_json(find_run(run) / METRICS)


def read_history(run: str | Path) -> pd.DataFrame:
    """A row an epoch."""
    return pd.DataFrame(read_json(find_run(run) / HISTORY)["columns"])


def read_predictions(run: str | Path) -> pd.DataFrame:
    """A row for each label of each part, with the model's prediction and each baseline's.

    `uncertainty` is NaN where there is no interval.
    """
    table = pd.DataFrame(read_json(find_run(run) / PREDICTIONS)["columns"])
    return table.astype({"uncertainty": float})


def write_table(path: Path, table: pd.DataFrame) -> None:
    columns = table.astype(object).where(table.notna(), None).to_dict("list")
    write_json(path, {"columns": columns}, indent=None)


def write_json(path: Path, content: Mapping[str, Any], indent: int | None = 2) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=indent)
    with published(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        require_known_version(content["format_version"], path)
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    return content


def require_known_version(version: int, path: Path, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise InputError(
            f"{path}: has format version {version}, and this polyhpc reads up to {newest}; "
            "upgrade polyhpc."
        )


def damaged(path: Path, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:120]
    return InputError(f"{path}: is missing or damaged ({cause}); copy it again, or train anew.")
