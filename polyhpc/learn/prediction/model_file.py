"""Reading a run's model.json, of any format version. This does not need torch."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from polyhpc.learn import runs
from polyhpc.learn.data.texture import X_AXIS
from polyhpc.learn.prediction.calibration import (
    LEAST_STRUCTURES,
    Calibration,
    doubling_spread,
    scaled_errors,
)
from polyhpc.learn.task import LAMBDA_EFF

_NO_SOUND_CALIBRATION = (
    "this run was calibrated on the labels that chose its epoch, and has fewer than "
    f"{LEAST_STRUCTURES} new structures of the trained kind to calibrate on instead; train it again"
)


def read_model(folder: Path) -> dict[str, Any]:
    """Return the content of model.json in a finished run's `folder`, in the current format."""
    path = folder / runs.MODEL
    saved = runs.read_json(path)
    try:
        saved = _from_version_1(saved, folder) if saved["format_version"] == 1 else saved
        return _from_version_2(saved) if saved["format_version"] < 3 else saved
    except (AttributeError, KeyError, TypeError) as error:
        raise runs.damaged(path, error) from None


def interval_note(metrics: Mapping[str, Any]) -> str | None:
    """Return a caution about the intervals of the run with these `metrics`, or None."""
    if metrics["format_version"] == 1:
        return (
            "An earlier polyhpc calibrated these intervals on the labels that chose the epoch, so "
            "they may be too narrow. Predictions no longer use them; train the model again."
        )
    if not metrics["no_interval"]:
        return None
    where = "" if metrics["test_coverage_90"] is None else " at some fields"
    return f"There are no intervals{where}: {metrics['no_interval']}."


def _from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Convert version 2, which knew only λeff, and had the setting `fingerprint`."""
    architecture = dict(saved["architecture"])
    return saved | {
        "fingerprint": architecture.pop("fingerprint"),
        "architecture": architecture,
        "task": {},
        "calibrations": {LAMBDA_EFF: saved["calibration"]},
        # The voxel size belongs to each structure.
        "solver": {key: value for key, value in saved["solver"].items() if key != "cell_nm"},
    }


def _from_version_1(saved: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Convert version 1, which kept only the extremes of a few measures, all taken along x.

    Such a run finds gaps in the field only, and flags an elongation over 1.65 as unrecorded.
    """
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
    """Calibrate a run of version 1 on its test part, which training did not use.

    Its own intervals were calibrated on the labels that chose the epoch, so they are too narrow.
    The test part can serve only if it has 19 new structures of the same kind as the rest.
    """
    table = runs.rows_of(runs.read_predictions(folder), LAMBDA_EFF)
    settings = runs.read_metrics(folder)["settings"]
    if settings["split"] == "point" or settings["hold_out"] or not old["factor"]:
        return Calibration.absent(_NO_SOUND_CALIBRATION)
    table["spread"] = (table["uncertainty"] / old["factor"] - old["floor"]).clip(lower=0)
    doubling = doubling_spread(table.loc[table["part"] == "train", "spread"], medians=2)
    test = table[table["part"] == "test"]
    if test["structure"].nunique() < LEAST_STRUCTURES:
        return Calibration.absent(_NO_SOUND_CALIBRATION)
    errors = scaled_errors(test, doubling)
    return Calibration.fit(test["structure"], test["field_kA_m"], errors, doubling)
