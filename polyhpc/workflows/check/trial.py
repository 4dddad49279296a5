"""What every step of the check is given, and what it gives back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Finding = dict[str, Any]
"""`passed`, the words `found`, and the measurements in them by name."""


class Trial(NamedTuple):
    device: str
    """`cuda`, or `cpu` for the same steps at small sizes."""
    folder: Path
    """Empty at the first step, and removed after the last."""


def convergence(solved: Iterable[Iterable[Any]]) -> Finding:
    """It passes if every `Result` of every case has converged."""
    each = [bool(result.converged) for results in solved for result in results]
    found = f"{sum(each)} of {len(each)} labels converged"
    return {"passed": all(each), "found": found, "labels": len(each), "converged": sum(each)}


def difference(
    found: NDArray[np.float64], expected: NDArray[np.float64], axis: Any = None
) -> float:
    """The largest, as a share of the largest expected value along `axis`, or by default of all."""
    return float(np.max(np.abs(found - expected).max(axis) / np.abs(expected).max(axis)))


def compared(finding: Finding, error: float, limit: float, reference: str = "the CPU") -> Finding:
    """The finding, which now passes only if a relative `error` is within `limit`. NaN is not."""
    found = f"{finding['found']}; {error:.3%} from {reference} (limit {limit:.1%})"
    passed = bool(finding["passed"] and error <= limit)
    return finding | {"passed": passed, "found": found, "error": float(error)}
