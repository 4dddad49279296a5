"""A measured structure as the source of a generated one's texture, phases and grain size."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.hashing import digest, digest_bytes, rounded
from polyhpc.core.phases import Phase
from polyhpc.core.scale import voxel_and_grain_nm
from polyhpc.structure.formats import read_grain_map
from polyhpc.structure.orientation import from_bunge, off_cube_axes
from polyhpc.structure.read_options import ReadOptions
from polyhpc.structure.solvable import kept_grains, numbered_phases

# A plane cuts few grains through their middles. For spheres, its grains are this much smaller.
_SECTION_OVER_BULK = 0.9


@dataclass(frozen=True, eq=False)
class Sample:
    """Its grains are sorted by phase, and then by how they lie to the field along x."""

    euler: NDArray[np.float64]
    """[grains, 3]"""
    phase: NDArray[np.int32]
    """[grains]"""
    fraction: NDArray[np.float64]
    """[grains]: of the assigned voxels."""
    grain_nm: float | None
    """The edge of a cube with the mean grain's volume, if the file has a length unit."""
    phase_facts: tuple[Phase, ...]
    """What the file says of its solid phases."""
    left_out: float
    """The share of the file's voxels that are in none of these grains."""

    @functools.cached_property
    def content_id(self) -> str:
        arrays = self.euler.round(9), self.phase, self.fraction
        return digest([rounded(self.grain_nm), *(digest_bytes(one.tobytes()) for one in arrays)])

    def draw(self, volumes: NDArray, rng: np.random.Generator) -> NDArray[np.intp]:
        """For new grains of these `volumes`, the row of the sample that each one copies.

        They are laid end to end in random order, beside the sample's. Each phase and each range of
        orientations then gets its share to within a grain, far closer than by independent draws.
        """
        order = rng.permutation(len(volumes))
        ends, rows = np.cumsum(volumes[order]), np.empty(len(volumes), np.intp)
        middles = (ends - volumes[order] / 2) / ends[-1]
        rows[order] = np.searchsorted(np.cumsum(self.fraction)[:-1], middles)
        return rows


def sample_of(path: Path, options: ReadOptions) -> Sample:
    """Read any structure file. It is read once, unless it changes."""
    status = path.stat() if path.exists() else None
    return _read(path, options, status and (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=4)
def _read(path: Path, options: ReadOptions, version: object) -> Sample:
    grains = read_grain_map(path, options)
    kept = kept_grains(grains, options.phase)
    phase, facts = numbered_phases(grains, kept, merged=options.phase is not None)
    euler, voxels, shape = grains.euler[kept], grains.voxels[kept], grains.grain_ids.shape
    share = float(voxels.sum() / grains.grain_ids.size)
    order = np.lexsort((off_cube_axes(from_bunge(euler).as_matrix()[:, 0]), phase))
    grain_nm = None
    if grains.cell_nm:
        _, grain_nm = voxel_and_grain_nm(shape, grains.cell_nm, len(euler) / share)
        grain_nm /= _SECTION_OVER_BULK if min(shape) == 1 else 1
    return Sample(
        euler[order], phase[order], voxels[order] / voxels.sum(), grain_nm, facts, 1 - share
    )
