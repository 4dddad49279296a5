"""A periodic box of voxels, each in one grain."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.errors import InputError
from polyhpc.limits import MAX_CELL_NM, MIN_CELL_NM
from polyhpc.structure.orientation import check_radians, from_bunge
from polyhpc.structure.units import NO_SIZE


@dataclass(frozen=True, eq=False)
class Microstructure:
    grain_ids: NDArray[np.int32]
    """Indexed [x, y, z]; every id from 0 to the number of grains less one is in use."""
    euler: NDArray[np.float64]
    """Bunge angles in radians, a row a grain."""
    cell_nm: tuple[float, float, float] | None = None
    aspect: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Voxel edges in any unit, as a file gave them. They serve where `cell_nm` is not known."""
    name: str = "structure"
    texture: str | None = None
    """The family that a generated structure was drawn from: random, fibre or component."""

    def __post_init__(self) -> None:
        ids, euler = np.asarray(self.grain_ids), np.asarray(self.euler, np.float64)
        if ids.ndim != 3 or ids.size == 0 or ids.dtype.kind not in "iu":
            raise InputError(f"{self.name}: grain_ids must be integers indexed [x, y, z].")
        check_radians(euler, self.name)
        if ids.min() < 0 or ids.max() >= len(euler):
            stray = ids.min() if ids.min() < 0 else ids.max()
            raise InputError(
                f"{self.name}: grain id {stray} has no orientation; euler has {len(euler)} rows, "
                "and ids count from 0."
            )
        object.__setattr__(self, "grain_ids", np.ascontiguousarray(ids, np.int32))
        object.__setattr__(self, "euler", euler)
        if not (voxels := self.voxels()).all():
            raise InputError(
                f"{self.name}: grain {voxels.argmin()} has no voxels; drop its row and renumber."
            )
        object.__setattr__(self, "aspect", voxel_edges(self.aspect, self.name))
        if self.cell_nm is not None:
            object.__setattr__(self, "cell_nm", voxel_edges(self.cell_nm, self.name))
            if not all(MIN_CELL_NM <= edge <= MAX_CELL_NM for edge in self.cell_nm):
                raise InputError(
                    f"{self.name}: cell_nm is {self.cell_nm}; give edges in nanometres, from "
                    f"{MIN_CELL_NM:g} to {MAX_CELL_NM:g}."
                )

    @property
    def shape(self) -> tuple[int, int, int]:
        nx, ny, nz = self.grain_ids.shape
        return nx, ny, nz

    @property
    def grains(self) -> int:
        return len(self.euler)

    def voxels(self) -> NDArray[np.int64]:
        """How many voxels each grain has."""
        return count_voxels(self.grain_ids, self.grains)

    def rotations(self) -> NDArray[np.float64]:
        """Each grain's Q, which takes crystal components to sample components."""
        return from_bunge(self.euler).as_matrix()

    def cell_edges_nm(self, override: Sequence[float] | None = None) -> tuple[float, float, float]:
        """The voxel's edges; an override of one number is the x edge, and keeps the aspect."""
        if override is None:
            if self.cell_nm is None:
                raise InputError(f"{self.name}: {NO_SIZE}; give --cell-nm.")
            return self.cell_nm
        if len(override) == 1:
            aspect = self.cell_nm or self.aspect
            override = [override[0] * (edge / aspect[0]) for edge in aspect]
        x, y, z = override
        return x, y, z


def voxel_edges(
    given: Sequence[float] | NDArray | float, source: str | Path
) -> tuple[float, float, float]:
    """Three checked edges, from three numbers or from one for a cube."""
    edges = np.asarray(given, np.float64).ravel()
    if edges.size not in (1, 3) or not (np.isfinite(edges) & (edges > 0)).all():
        raise InputError(
            f"{source}: the cell size is {edges[:6].tolist()}; it must be one or three positive "
            "numbers."
        )
    x, y, z = np.broadcast_to(edges, 3).tolist()
    return x, y, z


def count_voxels(grain_ids: NDArray[np.integer], grains: int) -> NDArray[np.int64]:
    """Each grain's voxels, a slab at a time because bincount widens its input to 64 bits."""
    counts = np.zeros(grains, np.int64)
    for slab in np.array_split(grain_ids, 1 + grain_ids.size // 2**24):
        counts += np.bincount(slab.ravel(), minlength=grains)
    return counts
