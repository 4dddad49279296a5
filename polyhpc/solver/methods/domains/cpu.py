"""The domain model's back end on one CPU process, which holds a slab of the box."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyhpc.physics import sphere
from polyhpc.physics.constants import energy_unit_J_m3
from polyhpc.physics.mixture import Mixture, Mixtures
from polyhpc.solver.backends import lanes
from polyhpc.solver.backends.blocks import Blocks, draining, filling
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.backends.ranks import Array
from polyhpc.solver.backends.response import Response
from polyhpc.solver.backends.threads import spans
from polyhpc.solver.backends.voxel_fields import VoxelFields
from polyhpc.solver.methods.domains import kernels
from polyhpc.solver.methods.domains.problem import DomainProblem

# In blocks. Some voxels take far longer than others, so threads share short spans.
_SPAN = 128


class _Table(threading.local):
    """The directions to sum over, with scratch for each thread."""

    def __init__(self, directions: kernels.Directions, most_patches: int) -> None:
        self.directions, self.scratch = directions, kernels.Scratch.for_patches(most_patches)


class CpuDomainBackend:
    """See `interface.DomainBackend`. Its fields are those of `Blocks`."""

    slots = 1

    def __init__(self, grains: Grains) -> None:
        self._blocks = blocks = Blocks(grains)
        self.problem = problem = DomainProblem(blocks.outline)
        self.orientation, self.zeros = blocks.orientation, blocks.zeros
        self._response = Response(
            problem.axes, problem.constants, np.dtype(np.float32), grains.ranks, problem.rows
        )
        places = [[place] for place in range(len(problem.mixtures()))]
        self._places = blocks.by_material(places)
        self._by_material = functools.lru_cache(maxsize=1)(blocks.by_material)

    def clear(self, field: Array) -> None:
        self._blocks.each_span(lambda span: field["lanes"][span].fill(0))

    def run(
        self,
        formula: Callable[..., Any],
        c: Mixtures,
        numbers: ArrayLike,
        inputs: tuple[Array, ...],
        outputs: tuple[Array, ...],
    ) -> NDArray[np.float64]:
        constants = c[0] if len(c) == 1 else lanes.named(self._by_material(c), Mixture)
        scalars = tuple(np.array(numbers, float).ravel().tolist())
        return self._blocks.run(formula, constants, scalars, inputs, outputs)[:, None]

    def respond(self, sources: Array, out: Array) -> None:
        count = self._response.piece_voxels
        self._response(filling(sources, count), draining(out, count))

    def sum_directions(self, c: Mixtures, coefficients: Array, moments: Array) -> NDArray[np.bool_]:
        of_points = self._blocks.each_span(
            lambda span: kernels.largest_curvature(coefficients[span])
        )
        largest = max(one.curvature for one in c) + max(of_points)
        # Rounded up, so that the tables are seldom made anew.
        levels = min(sphere.level_for(largest) // 3 * 3 + 3, sphere.LEVELS)
        for place, one in enumerate(c):
            if one.inverse_smoothing:
                self._sum_for(
                    place, one.curvature, _tables(levels, one.k1, one.k2), coefficients, moments
                )
        return self._blocks.ranks.max(np.array([largest])) <= sphere.MOST_CURVATURE

    def _sum_for(
        self, place: int, curvature: float, table: _Table, coefficients: Array, moments: Array
    ) -> None:
        def work(span: slice) -> None:
            fields = coefficients[span], self._places[span]
            kernels.sum_directions(
                *fields, place, curvature, table.directions, table.scratch, moments[span]
            )

        self._blocks.ranks.threads.map(work, spans(len(coefficients), _SPAN))

    def grain_means(self, field: Array, row: int, slot: int) -> NDArray[np.float64]:
        return self._blocks.grain_means(field, row)

    def voxel_fields(self, eigenstate: Array, sources: Array) -> VoxelFields:
        """From m with the eigenstrain, and the sources of the field and the stress."""
        problem, blocks = self.problem, self._blocks
        unit_mpa = energy_unit_J_m3(problem.material) / 1e6

        def m() -> Array:
            saturations = [[one.saturation or 1] for one in problem.mixtures()]
            own = blocks.grid(blocks.by_material(saturations), slice(1))
            return blocks.grid(eigenstate, slice(3)) / own

        def stress_mpa() -> Array:
            fill = filling(sources, self._response.piece_voxels)
            stress = self._response.full_stress(fill, blocks.voxels)
            return unit_mpa * stress.reshape(-1, *blocks.grains.ids.shape)

        return VoxelFields(
            blocks.grains, m, lambda: blocks.grid(eigenstate, slice(3, 4))[0], stress_mpa
        )


@functools.lru_cache(maxsize=32)
def _tables(levels: int, k1: float, k2: float) -> _Table:
    each = [sphere.level(number, k1, k2) for number in range(levels)]
    directions = kernels.Directions(
        np.array([sphere.curvature_served(number) for number in range(levels)], np.float32),
        np.cumsum([0, *(level.points.shape[1] for level in each)]),
        np.cumsum([0, *(level.centres.shape[1] // lanes.WIDTH for level in each)]),
        lanes.as_blocked(np.hstack([level.points.reshape(4, -1) for level in each])),
        lanes.as_blocked(np.hstack([level.centres for level in each])),
    )
    return _Table(directions, each[-1].centres.shape[1])
