"""The field and the stress that a magnetisation and an eigenstrain cause, on one CPU process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyhpc.physics import wave
from polyhpc.physics.constants import Constants, whole_tensor
from polyhpc.solver.backends import spectral
from polyhpc.solver.backends.convolution import Convolution, Stage, Waves
from polyhpc.solver.backends.ranks import Array, Ranks


class Response:
    """It works a piece of the slab at a time. A piece's rows are a vector and then a deviator.

    Where the eigenstrain changes a voxel's volume, a ninth row has the mean normal components.
    """

    def __init__(
        self, axes: Sequence[Array], c: Constants, dtype: np.dtype, ranks: Ranks, rows: int = 8
    ) -> None:
        """`axes` are those of a `Convolution`."""
        self._convolution = Convolution(axes, rows, dtype, ranks)
        self._has_pressure, self._dtype = rows == 9, dtype
        self._constants = Constants(*np.array(c, dtype))
        self.piece_voxels = self._convolution.piece_voxels

    def __call__(self, fill: Stage, drain: Stage) -> tuple[list[Any], list[Any]]:
        """`fill` writes m and the eigenstrain to a piece. `drain` reads field and stress."""
        return self._convolution(fill, self._respond, drain)

    def full_stress(self, fill: Stage, voxels: int) -> Array:
        """[xx yy zz yz xz xy, this rank's voxels]: the stress with its pressure and the preload."""
        c, count = self._constants, self.piece_voxels
        stress = np.zeros((6, voxels), self._dtype)

        def with_pressure(block: Array, waves: Waves) -> None:
            """It goes in the first row, since the field is not wanted."""
            modes = waves.modes(block)
            at = wave.mode(*waves.entries())
            _, dilation = wave.compatible_strain(
                tuple(modes[:, :, 3:].transpose(2, 0, 1, 3)), at, c
            )
            self._respond(block, waves)
            modes[:, :, 0] = c.bulk * dilation

        def keep(piece: Array, first: int) -> None:
            parts = piece[[3, 4, 5, 6, 7, 8 if self._has_pressure else 0], :count]
            stress[:, first : first + count] = whole_tensor(parts + np.c_[[*c.preload]])

        self._convolution(fill, self._respond if self._has_pressure else with_pressure, keep)
        return stress

    def _respond(self, block: Array, waves: Waves) -> None:
        loop = spectral.respond_with_pressure if self._has_pressure else spectral.respond
        loop(block, *waves, self._constants)
