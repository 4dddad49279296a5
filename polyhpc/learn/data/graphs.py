"""Grain graphs as tensors, singly or joined into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_PER_GRAIN = ("x", "grain_attr", "grain_label")
_PER_GRAPH = ("field_kA_m", "conditions", "label")


class Inputs(NamedTuple):
    """The arrays that a model derives from one graph. `Graphs` describes each of them."""

    x: NDArray[np.floating]
    grain_attr: NDArray[np.floating]
    edge_index: NDArray[np.integer]
    edge_attr: NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Graphs:
    """One or more graphs in PyTorch Geometric's layout. Each has a row of points.

    All the points of a graph share its edges. Joining and splitting cost one call for each tensor.
    PyTorch Geometric's `Batch` costs one for each graph, which is slower.
    """

    x: Tensor
    """[grains, ...]: the inputs that integrated gradients vary."""
    grain_attr: Tensor
    """[grains, ...]: the inputs that integrated gradients hold fixed."""
    edge_index: Tensor
    """[2, edges]: sender and receiver.

    Each contact appears in both directions, sorted by receiver.
    """
    edge_attr: Tensor
    """[edges, ...]: the inputs of each directed edge."""
    field_kA_m: Tensor
    """[graphs, points]"""
    conditions: Tensor
    """[graphs, points, inputs]"""
    label: Tensor
    """[graphs, points, targets], or NaN where there is no label."""
    grain_label: Tensor
    """[grains, points]: each grain's own strain, or NaN where it is not known."""
    grains: tuple[int, ...]
    """The number of grains in each graph."""
    edges: tuple[int, ...]
    """The number of directed edges in each graph."""

    def __len__(self) -> int:
        return len(self.grains)

    @cached_property
    def batch(self) -> Tensor:
        """[grains]: the index of the graph that each grain belongs to."""
        grains = torch.tensor(self.grains).to(self.x.device, non_blocking=True)
        # Giving the size saves a synchronisation with the GPU.
        return torch.repeat_interleave(grains, output_size=sum(self.grains))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Join `parts` into one batch. They must have equally many points."""
        joined = cls(
            **{
                name: torch.cat([getattr(part, name) for part in parts])
                for name in (*_PER_GRAIN, *_PER_GRAPH, "edge_attr")
            },
            edge_index=torch.cat([part.edge_index for part in parts], dim=1),
            grains=tuple(count for part in parts for count in part.grains),
            edges=tuple(count for part in parts for count in part.edges),
        )
        own = joined.edge_index.split([sum(part.edges) for part in parts], dim=1)
        torch._foreach_add_(own, _firsts([sum(part.grains) for part in parts]))
        return joined

    def split(self) -> list["Graphs"]:
        """Return each graph of the batch by itself."""
        pieces = {name: getattr(self, name).split(self.grains) for name in _PER_GRAIN}
        pieces |= {name: getattr(self, name).split(1) for name in _PER_GRAPH}
        pieces["edge_attr"] = self.edge_attr.split(self.edges)
        own = self.edge_index.split(self.edges, dim=1)
        pieces["edge_index"] = torch._foreach_sub(own, _firsts(self.grains))
        return [
            Graphs(
                **{name: piece[row] for name, piece in pieces.items()},
                grains=(self.grains[row],),
                edges=(self.edges[row],),
            )
            for row in range(len(self))
        ]

    def to(self, device: torch.device) -> Self:
        """Return the same graphs with their tensors on `device`."""
        names = (*_PER_GRAIN, *_PER_GRAPH, "edge_index", "edge_attr")
        return replace(self, **{name: getattr(self, name).to(device) for name in names})


def _firsts(counts: Sequence[int]) -> list[int]:
    """Where each of several consecutive runs begins."""
    return list(accumulate(counts[:-1], initial=0))


def load(grains: int) -> int:
    """Return the cost of a graph with this many grains, counted in grains.

    A small graph counts as 50, because a sum over a batch costs graphs × grains.
    """
    return max(grains, 50)


def in_chunks(grains: Sequence[int], budget: int) -> list[slice]:
    """Cut a list of graphs into consecutive slices that cost at most `budget` each.

    `grains` has the cost of each graph. A graph that exceeds the budget gets a slice to itself.
    """
    chunks, start, total = [], 0, 0
    for index, count in enumerate(grains):
        if total and total + count > budget:
            chunks.append(slice(start, index))
            start, total = index, 0
        total += count
    return [*chunks, slice(start, len(grains))] if grains else []
