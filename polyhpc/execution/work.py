"""What a pool is asked to do with its items."""

import math
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Work:
    """`function` takes an iterator of up to `batch` items and yields (position, result) for each,
    in any order. It must be importable. An error before it asks for an item is the worker's fault.
    It runs in `folder` on `ranks` MPI ranks, and has hung after `timeout_s` without a result.
    """

    function: Callable[[Iterator[Any]], Iterator[tuple[int, Any]]]
    ranks: int = 1
    gpu: bool = False
    batch: int = 1
    attempts: int = 3
    timeout_s: float = math.inf
    folder: Path = field(default_factory=Path.cwd)


@dataclass(frozen=True)
class Sealed:
    """A function that stays pickled until it is called, so that a Dask worker never imports it."""

    pickled: bytes

    def __call__(self, items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        return pickle.loads(self.pickled)(items)


def one_by_one(function: Callable[[Any], Any], items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Bind `function`, which takes one item, with `partial` to get the form that `Work` takes."""
    return enumerate(map(function, items))
