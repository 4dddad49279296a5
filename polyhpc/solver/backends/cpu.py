"""The minimiser's back end on CPUs: one case, on one process or spread over MPI ranks."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from polyhpc.solver.backends.jit import inlined, kernel
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.backends.slab import Slab
from polyhpc.solver.methods.relax.minimiser import LONGEST_TURN_RADIANS, POINTS
from polyhpc.solver.physics.observables import Averages
from polyhpc.solver.physics.voxel import Vector, dot

TILE = 2048


class CpuBackend:
    """See `interface.Backend`. The points stand in a ring, and `_ages` lists it newest first."""

    xp: ModuleType = np
    unchecked_iterations = 0

    def __init__(self, slab: Slab) -> None:
        self.problem = slab.problem
        self._slab = slab
        components = self.problem.components
        self._points = slab.new_field(POINTS, components)
        self._preconditioned = slab.new_field(POINTS, components)
        self._gradient = slab.new_field(components)
        self._ages = np.arange(POINTS)
        self._applied = 0.0
        self._newer, self._older = slab.new_field(2, components)
        self._longest_turn = slab.dtype.type(LONGEST_TURN_RADIANS)

    @property
    def state(self) -> Array:
        return self._points[self._ages[0]]

    def zeros(self, *shape: int) -> Array:
        return np.zeros((1, *shape))

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def grains(self, slot: int) -> int:
        return self._slab.grains

    def saturate(self, slot: int, m: tuple[float, ...]) -> None:
        self._slab.saturate(self.state, m)

    def keep(self, slot: int) -> None:
        self._newer, self._older = self._older, self._newer
        self._newer[...] = self.state

    def recall(self, slot: int) -> None:
        self.state[...] = self._older

    def predict(self, slot: int, weight: float) -> None:
        real = self._slab.dtype.type
        _predict(self._newer, self._older, real(weight), self._longest_turn, self.state)

    def compare(self, slot: int, weight: float) -> tuple[float, tuple[float, ...]]:
        sums = _compare(self.state, self._newer, self._older, weight, self._slab.voxels)
        *mean_m, squared = self._mean(sums).tolist()
        return squared**0.5, tuple(mean_m)

    def start_field(self, slot: int, applied: float, tilt: list[Array]) -> None:
        self._applied = applied
        self._slab.tilt(self.state, tilt)

    def evaluate(self) -> tuple[Array, Array]:
        energies, torque = self._slab.evaluate(self.state, self._applied, self._gradient)
        return energies[None], np.array([torque])

    def precondition(self) -> tuple[Array, Array]:
        newest = self._preconditioned[self._ages[0]]
        self._slab.smooth(self._gradient, self.problem.curvature(self._applied), 1.0, newest)
        newest[3:] = self._gradient[3:]
        sg, zg = self._mean(
            _products(
                self._points, self._preconditioned, self._ages, self._gradient, self._slab.voxels
            )
        )
        return sg[None, :-1], zg[None]

    def advance(self, along_s: Array, along_z: Array) -> Array:
        dtype = self._slab.dtype
        slope = _advance(
            self._points, self._preconditioned, self._ages, self._gradient, self._slab.voxels,
            along_s[0].astype(dtype), along_z[0].astype(dtype), self._longest_turn,
        )  # fmt: skip
        self._ages = np.roll(self._ages, 1)
        return self._mean(np.array([slope]))

    def averages(self, slot: int) -> Averages:
        return self._slab.averages(self.state, scratch=self._gradient)

    def _mean(self, own_sums: Array) -> Array:
        return self._slab.ranks.sum(own_sums) / self.problem.voxels


@inlined
def _cut(step: Vector, longest: float) -> float:
    """The factor, at most one, that brings a step within `longest`."""
    return longest / np.sqrt(max(dot(step, step), longest * longest))


@kernel
def _predict(newer: Array, older: Array, weight: float, longest_turn: float, out: Array) -> None:
    for c in range(len(out)):
        for v in range(np.uint64(out.shape[1])):
            out[c, v] = weight * (newer[c, v] - older[c, v])
    for v in range(np.uint64(out.shape[1])):
        cut = _cut((out[0, v], out[1, v], out[2, v]), longest_turn)
        for c in range(len(out)):
            out[c, v] = newer[c, v] + cut * out[c, v]


@kernel
def _compare(state: Array, newer: Array, older: Array, weight: float, voxels: int) -> Array:
    """The sums of m's three components, and of its squared difference from the prediction."""
    sums = np.zeros(4)
    for c in range(3):
        total = squared = 0.0
        for v in range(np.uint64(voxels)):
            total += state[c, v]
            squared += (state[c, v] - newer[c, v] - weight * (newer[c, v] - older[c, v])) ** 2
        sums[c] = total
        sums[3] += squared
    return sums


@kernel
def _products(
    points: Array, preconditioned: Array, ages: Array, gradient: Array, voxels: int
) -> Array:
    sums = np.zeros((2, len(ages)))
    for c in range(len(gradient)):
        for start in range(0, voxels, TILE):
            for i, age in enumerate(ages):
                older = ages[min(i + 1, len(ages) - 1)]
                sg = zg = gradient.dtype.type(0)
                for v in range(np.uint64(start), np.uint64(min(start + TILE, voxels))):
                    sg += (points[age, c, v] - points[older, c, v]) * gradient[c, v]
                    zg += preconditioned[age, c, v] * gradient[c, v]
                sums[0, i] += sg
                sums[1, i] += zg
    return sums


@kernel
def _advance(
    points: Array,
    preconditioned: Array,
    ages: Array,
    gradient: Array,
    voxels: int,
    along_s: Array,
    along_z: Array,
    longest_turn: float,
) -> float:
    """Write the next point over the oldest one."""
    components, newest, oldest = len(gradient), ages[0], ages[-1]
    real = gradient.dtype.type
    moved = np.empty((components, TILE + 16), gradient.dtype)
    cut = np.empty(TILE, gradient.dtype)
    slope = 0.0
    for start in range(0, voxels, TILE):
        size = min(TILE, voxels - start)
        for c in range(components):
            b = along_z[-1]
            for j in range(size):
                moved[c, j] = b * preconditioned[oldest, c, np.uint64(start + j)]
            for i in range(len(along_s)):
                a, b, age, older = along_s[i], along_z[i], ages[i], ages[i + 1]
                if a == 0 and b == 0:
                    continue
                for j in range(size):
                    v = np.uint64(start + j)
                    step = points[age, c, v] - points[older, c, v]
                    moved[c, j] += a * step + b * preconditioned[age, c, v]
        for j in range(size):
            cut[j] = _cut((moved[0, j], moved[1, j], moved[2, j]), longest_turn)
        for c in range(components):
            for j in range(size):
                moved[c, j] = points[newest, c, np.uint64(start + j)] + cut[j] * moved[c, j]
        for j in range(size):
            x, y, z = moved[0, j], moved[1, j], moved[2, j]
            inverse = real(1) / np.sqrt(x * x + y * y + z * z)
            moved[0, j], moved[1, j], moved[2, j] = inverse * x, inverse * y, inverse * z
        for c in range(components):
            partial = real(0)
            for j in range(size):
                v = np.uint64(start + j)
                partial += (moved[c, j] - points[newest, c, v]) * gradient[c, v]
            for j in range(size):
                points[oldest, c, np.uint64(start + j)] = moved[c, j]
            slope += partial
    return slope
