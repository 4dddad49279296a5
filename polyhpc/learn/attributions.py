"""The file that `explain` writes, and how to read it without torch."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from polyhpc.errors import InputError
from polyhpc.files import published
from polyhpc.learn import runs

FORMAT = "polyhpc attributions"
FORMAT_VERSION = 1
PER_GRAIN = ("volume_fraction", "attribution")


@dataclass(frozen=True, eq=False)
class Explained:
    name: str
    field_kA_m: float
    prediction: float
    baseline_prediction: float
    completeness_error: float
    """|Σ attributions − (prediction − baseline_prediction)|, over that difference."""
    size_r2: float
    """R² of size against |attribution|; NaN where either is the same in all grains."""
    steps: int
    volume_fraction: NDArray[np.float64]
    attribution: NDArray[np.float64]
    """[grains, features], as a strain."""

    @property
    def grain_attribution(self) -> NDArray[np.float64]:
        return self.attribution.sum(axis=1)


@dataclass(frozen=True)
class Attributions:
    baseline: str
    features: list[str]
    run: str
    store: str
    structures: list[Explained]

    def summary(self) -> dict[str, Any]:
        errors = [one.completeness_error for one in self.structures]
        r2 = np.array([one.size_r2 for one in self.structures])
        r2 = r2[np.isfinite(r2)]
        levels = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1} if len(r2) else {}
        return {
            "structures": len(self.structures),
            "baseline": self.baseline,
            "median_completeness_error": float(np.median(errors)),
            "max_completeness_error": max(errors),
            "size_r2": {name: float(np.quantile(r2, level)) for name, level in levels.items()},
        }


PER_STRUCTURE = [field.name for field in fields(Explained) if field.name not in PER_GRAIN]


def write_attributions(path: Path, attributions: Attributions) -> None:
    about = {name: value for name, value in vars(attributions).items() if name != "structures"}
    structures = attributions.structures
    with published(path) as draft, h5py.File(draft, "w", locking=False) as file:
        file.attrs.update(about, format=FORMAT, format_version=FORMAT_VERSION)
        for name in PER_STRUCTURE:
            file[f"structures/{name}"] = [getattr(one, name) for one in structures]
        file["structures/grains"] = [len(one.volume_fraction) for one in structures]
        for name in PER_GRAIN:
            file[f"grains/{name}"] = np.concatenate([getattr(one, name) for one in structures])
        file["grains/attribution"].attrs["unit"] = "strain"


def read_attributions(path: Path) -> Attributions:
    try:
        with h5py.File(path, locking=False) as file:
            about = dict(file.attrs)
            runs.require_known_version(about["format_version"], path, FORMAT_VERSION)
            table = file["structures"]
            columns = {name: table[name][:].tolist() for name in PER_STRUCTURE}
            columns["name"] = table["name"].asstr()[:].tolist()
            ends = np.cumsum(table["grains"])[:-1]
            columns |= {name: np.split(file["grains"][name][:], ends) for name in PER_GRAIN}
    except (OSError, KeyError):
        raise InputError(f"{path}: is not a whole file that `polyhpc explain` wrote.") from None
    rows = zip(*columns.values(), strict=True)
    structures = [Explained(**dict(zip(columns, row, strict=True))) for row in rows]
    return Attributions(
        about["baseline"], list(about["features"]), about["run"], about["store"], structures
    )
