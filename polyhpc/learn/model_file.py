"""Reading a run's model.json of any format version, without torch."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from polyhpc.learn import runs
from polyhpc.learn.calibration import LEAST_STRUCTURES, Calibration, doubling_spread, scaled_errors
from polyhpc.learn.texture import X_AXIS

_NO_SOUND_CALIBRATION = (
    "this run was calibrated on the labels that chose its epoch, and has fewer than "
    f"{LEAST_STRUCTURES} new structures of the trained kind to calibrate on instead; train it again"
)


def read_model(folder: Path) -> dict[str, Any]:
    """The description of a finished run's model, in the current format."""
    path = folder / runs.MODEL
    saved = runs.read_json(path)
    try:
        return _from_version_1(saved, folder) if saved["format_version"] == 1 else saved
    except (KeyError, TypeError) as error:
        raise runs.damaged(path, error) from None


def interval_note(metrics: Mapping[str, Any]) -> str | None:
    """What a reader of a run's metrics should know about its intervals, if anything."""
    if metrics["format_version"] == 1:
        return (
            "An earlier polyhpc calibrated these intervals on the labels that chose the epoch, so "
            "they may be too narrow. Predictions no longer use them; train the model again."
        )
    if not metrics["no_interval"]:
        return None
    where = "" if metrics["test_coverage_90"] is None else " at some fields"
    return f"There are no intervals{where}: {metrics['no_interval']}."


def _from_version_1(saved: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Version 1 kept only the extremes of a few measures, all taken along x."""
    limits = dict(saved["trained_range"])
    table = runs.read_predictions(folder)
    del limits["field_kA_m"]
    return saved | {
        "physics": saved["physics"] | {"revision": 1},
        "solver": saved["physics"],
        "calibration": asdict(_from_test_part(saved["calibration"], folder)),
        "trained_range": {
            "limits": limits,
            "fields_kA_m": sorted(set(table.loc[table["part"] == "train", "field_kA_m"])),
            "field_direction": X_AXIS,
        },
        "known_structures": [],
    }


def _from_test_part(old: dict[str, float], folder: Path) -> Calibration:
    """The test part chose nothing, so it can calibrate if it is of new structures like the rest."""
    table, settings = runs.read_predictions(folder), runs.read_metrics(folder)["settings"]
    if settings["split"] == "point" or settings["hold_out"] or not old["factor"]:
        return Calibration.absent(_NO_SOUND_CALIBRATION)
    table["spread"] = (table["uncertainty"] / old["factor"] - old["floor"]).clip(lower=0)
    doubling = doubling_spread(table.loc[table["part"] == "train", "spread"])
    test = table[table["part"] == "test"]
    if test["structure"].nunique() < LEAST_STRUCTURES:
        return Calibration.absent(_NO_SOUND_CALIBRATION)
    errors = scaled_errors(test, doubling)
    return Calibration.fit(test["structure"], test["field_kA_m"], errors, doubling)
