"""The time series of an `llg` run: a row of volume means for each instant."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polyhpc.core.quantities import ENERGY_TERMS, Result
from polyhpc.errors import PolyhpcError
from polyhpc.support.files import published

COLUMNS = (
    "time_ns",
    "field_kA_m",
    "mx",
    "my",
    "mz",
    "lambda_eff",
    "lambda_along_field",
    "torque",
    *(f"{term}_J_m3" for term in (*ENERGY_TERMS, "total")),
)


def row(time_ns: float, now: Result) -> list[float]:
    energies = [now.energies_J_m3[term] for term in ENERGY_TERMS]
    strains = now.lambda_eff, now.lambda_along_field
    return [time_ns, now.field_kA_m, *now.mean_m, *strains, now.torque, *energies, sum(energies)]


def write_series(path: Path, rows: Sequence[Sequence[float]]) -> None:
    try:
        with published(path) as draft:
            np.savetxt(draft, rows, "%.12g", ",", header=",".join(COLUMNS), comments="")
    except OSError as error:
        raise PolyhpcError(f"{path}: could not be written: {error.strerror}.") from None
