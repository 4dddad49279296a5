"""The sums over directions in torch, for the voxels that share one of `sphere`'s levels.

The numbers of voxels and patches change with every call, so these kernels take any.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from polyhpc.physics import mixture, sphere

# Directions are summed for this many pairs of a voxel and a patch at a time.
_PAIRS_AT_ONCE = {"cuda": 2**23, "cpu": 2**15}
_TYPICAL_LEVEL = 18


class Level(NamedTuple):
    """A `sphere.Level` on a device."""

    points: Tensor
    centres: Tensor

    @property
    def voxels_at_once(self) -> int:
        return max(_PAIRS_AT_ONCE[self.centres.device.type] // self.centres.shape[1], 1)


@functools.lru_cache(maxsize=128)
def level(number: int, k1: float, k2: float, device: torch.device) -> Level:
    """The arguments are those of `sphere.level`."""
    tables = sphere.level(number, k1, k2)
    return Level(
        *(torch.tensor(one, dtype=torch.float32, device=device).contiguous() for one in tables)
    )


def moments(coefficients: Tensor, curvatures: Tensor, voxels: Tensor, level: Level) -> Tensor:
    """[25, len(voxels)], for these `voxels` of `coefficients` [8, all] and `curvatures` [all]."""
    _compile_at_a_typical_size(coefficients.device)
    # A single voxel is taken twice, since a size of one would compile again.
    chosen = voxels.expand(max(len(voxels), 2))
    return _moments(coefficients[:, chosen].contiguous(), curvatures[chosen], level)[
        :, : len(voxels)
    ]


@functools.cache
def _compile_at_a_typical_size(device: torch.device) -> None:
    """Inductor tunes a kernel to the first sizes that it meets, which might be a few voxels."""
    typical = level(_TYPICAL_LEVEL, 0.0, 0.0, device)
    curvature = torch.zeros(typical.voxels_at_once, device=device)
    _moments(curvature.repeat(8, 1), curvature, typical)


def _moments(coefficients: Tensor, curvature: Tensor, level: Level) -> Tensor:
    coefficients, centres = _any_size(coefficients, 1), _any_size(level.centres, 1)
    top, matters = _patches_that_matter(coefficients, _any_size(curvature, 0), centres)
    pairs = matters.nonzero().T.contiguous()
    return _sums(coefficients, _any_size(top, 0), _any_size(level.points, 1), _any_size(pairs, 1))


def _any_size(tensor: Tensor, axis: int) -> Tensor:
    torch._dynamo.maybe_mark_dynamic(tensor, axis)
    return tensor


@torch.compile
def _patches_that_matter(
    coefficients: Tensor, curvature: Tensor, centres: Tensor
) -> tuple[Tensor, Tensor]:
    """The highest exponent of any centre [voxels], and which patches to sum [voxels, patches]."""
    a: Any = centres[:3].unbind()
    images = mixture.exponents(a, centres[3], coefficients[..., None].unbind())
    heights = functools.reduce(torch.maximum, images)
    top = heights.amax(dim=1)
    return top, heights > top[:, None] - sphere.deepest_centre(curvature[:, None], centres[4])


@torch.compile
def _sums(coefficients: Tensor, top: Tensor, points: Tensor, pairs: Tensor) -> Tensor:
    """[25, voxels], from `pairs` [2, pairs] of a voxel and a patch."""
    voxel, patch = pairs.unbind()
    x, y, z, shared = points[:, patch].unbind()
    own = coefficients[:, voxel, None].unbind()
    images = mixture.exponents((x, y, z), shared - top[voxel, None], own)
    terms = mixture.moment_terms((x, y, z), tuple(one.exp() for one in images))
    of_patches = torch.stack([term.sum(dim=1) for term in terms])
    sums = top.new_zeros((25, len(top))).index_add_(1, voxel, of_patches)
    return sums / mixture.total_weight(sums.unbind())
