"""What the descent and the minimiser ask of a back end."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from polyhpc.solver.physics.observables import Averages
from polyhpc.solver.physics.problem import Problem

# A float64 NumPy array or torch tensor whose first axis runs over the back end's slots.
PerSlot = Any


class Backend(Protocol):
    """Holds a case in each slot, with its latest points x₀, x₁, … (x₀ the newest).

    g is the gradient at x₀, zᵢ the preconditioned gradient at xᵢ, and sᵢ = xᵢ − xᵢ₊₁ a step.
    Products are means over the voxels. Each slot also keeps two equilibria, `older` and `newer`.

    At any voxel where a step of `predict` or `advance` is longer than `LONGEST_TURN_RADIANS`, it is
    cut to that length.
    """

    problem: Problem
    xp: ModuleType
    """numpy or torch."""
    unchecked_iterations: int
    """Iterations between looks at the results; 0 where there is one slot and a look is free."""

    def zeros(self, *shape: int) -> PerSlot: ...

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The same function of `PerSlot` values, made quick to call."""

    def grains(self, slot: int) -> int:
        """How many the slot's structure has."""

    def saturate(self, slot: int, m: tuple[float, ...]) -> None:
        """Make x₀ uniform and free of slack."""

    def keep(self, slot: int) -> None:
        """Copy x₀ to `newer`, whose former state becomes `older`."""

    def recall(self, slot: int) -> None:
        """Set x₀ to `older`."""

    def predict(self, slot: int, weight: float) -> None:
        """Set x₀ to `newer` plus a step of `weight` × (`newer` − `older`), for `start_field`."""

    def compare(self, slot: int, weight: float) -> tuple[float, tuple[float, ...]]:
        """The root mean square of m's difference from that whole step's end; and the mean m."""

    def start_field(self, slot: int, applied: float, tilt: list[NDArray[np.float64]]) -> None:
        """Set the reduced field, and turn x₀ by a tilt from `tilt.tilt_factors`."""

    def evaluate(self) -> tuple[PerSlot, PerSlot]:
        """Find g; return the terms of the energy and the largest |g|."""

    def precondition(self) -> tuple[PerSlot, PerSlot]:
        """Find z₀; return every sᵢ·g and every zᵢ·g."""

    def advance(self, along_s: PerSlot, along_z: PerSlot) -> PerSlot:
        """Step to x₀ + Σ aᵢ sᵢ + Σ bᵢ zᵢ with m normalised; return the new s₀ times the old g."""

    def averages(self, slot: int) -> Averages: ...
