"""What every step of the check is given, and what it gives back."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Trial(NamedTuple):
    device: str
    """`cuda`, or `cpu` for the same steps at small sizes."""
    folder: Path
    """Empty at the first step, and removed after the last."""


class Finding(NamedTuple):
    passed: bool
    text: str
    figures: Mapping[str, float] = {}
    """The measurements in `text`, by name."""
