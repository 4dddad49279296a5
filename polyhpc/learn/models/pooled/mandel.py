"""Symmetric tensors as six numbers, and operators on them as 6×6 matrices.

The order is xx, yy, zz, yz, xz, xy, with the shears times √2 (Mandel's scaling). A double
contraction is then a dot product, and a rotation is an orthogonal matrix. Components come last.
"""

import math

import torch
from torch import Tensor

from polyhpc.core.quantities import TENSOR_COLUMNS, TENSOR_ROWS
from polyhpc.solver.physics import voxel

ROWS, COLUMNS = TENSOR_ROWS, TENSOR_COLUMNS
SCALES = (1.0, 1.0, 1.0, math.sqrt(2), math.sqrt(2), math.sqrt(2))
IDENTITY = (1.0, 1.0, 1.0, 0.0, 0.0, 0.0)


def dyad(vector: Tensor) -> Tensor:
    """[..., 6]: v ⊗ v of a vector [..., 3]."""
    return vector[..., ROWS] * vector[..., COLUMNS] * vector.new_tensor(SCALES)


def outer(tensor: Tensor) -> Tensor:
    """[..., 6, 6]: T ⊗ T of a tensor [..., 6]."""
    return tensor[..., None] * tensor[..., None, :]


def as_matrix(tensor: Tensor) -> Tensor:
    """[..., 3, 3], from a tensor [..., 6]."""
    return (tensor @ _basis(tensor).flatten(1)).unflatten(-1, (3, 3))


def product_with(tensor: Tensor) -> Tensor:
    """[..., 6, 6]: the operator ε → (T ε + ε T) / 2 of a tensor T [..., 6]."""
    basis = _basis(tensor)
    table = torch.einsum("aij,bjk,cki->abc", basis, basis, basis)
    return (tensor @ table.flatten(1)).unflatten(-1, (6, 6))


def rotations(quaternions: Tensor) -> tuple[Tensor, Tensor]:
    """From the crystal frame to the sample's: [grains, 3, 3], and [grains, 6, 6] for tensors.

    The `quaternions` [grains, 4] need not have unit length.
    """
    rows = voxel.crystal_to_sample(tuple(torch.nn.functional.normalize(quaternions).T))
    q = torch.stack([torch.stack(row, dim=-1) for row in rows], dim=-2)
    first, second, scales = q[:, ROWS], q[:, COLUMNS], q.new_tensor(SCALES)
    both = first[..., ROWS] * second[..., COLUMNS] + first[..., COLUMNS] * second[..., ROWS]
    return q, both * outer(scales) / 2


def _basis(like: Tensor) -> Tensor:
    """[6, 3, 3]: the unit tensor of each component."""
    basis, places = like.new_zeros(6, 3, 3), range(6)
    basis[places, ROWS, COLUMNS] = basis[places, COLUMNS, ROWS] = 1 / like.new_tensor(SCALES)
    return basis
