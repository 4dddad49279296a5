"""The graph convolutional network of Dai, Demirel, Liang and Hu (2021), as corrected in 2022."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from polyhpc.learn.data.graphs import Graphs, Inputs
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.base import Blueprint, Estimate, Model, known_error
from polyhpc.learn.models.geometry import contacts, cube_axis_on
from polyhpc.structure.graph import NODE_FEATURES
from polyhpc.structure.orientation import from_bunge, to_bunge

FIELD_SCALE_KA_M = 10_000
SIZE = NODE_FEATURES.index("voxels")
NUMBER, DEGREE = range(2)
"""The columns of `Graphs.grain_attr`. A grain's degree counts the grain itself."""


class PaperModel(Model):
    """Two graph layers ReLU(D^-1/2 (A + I) D^-1/2 F W), then dense layers of 1024 and 128 units.

    A is the adjacency matrix, D the degrees of A + I, F the grains' features and W the weights. The
    dense layers take the field and the outputs of all grains, concatenated and padded to
    `max_grains`. So a prediction depends on the numbering of the grains, and on which of its 24
    equivalent orientations each grain is given. Training uses Adam on the squared error, and keeps
    the last epoch.
    """

    columns = ("phi1", "Phi", "phi2", "size", "neighbours")
    batches_points = True
    label_mean: Tensor
    label_spread: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        first, second = self.architecture.widths
        self.first = nn.Linear(len(self.columns), first)
        self.second = nn.Linear(first, second, bias=False)
        self.second_bias = nn.Parameter(torch.zeros(second))
        self.dense = nn.Sequential(
            nn.Linear(self.architecture.max_grains * second + 1, 1024),
            nn.ReLU(),
            nn.Linear(1024, 128),
            nn.ReLU(),
            nn.Linear(128, 1),
        )
        self.register_buffer("label_mean", torch.zeros(()))
        self.register_buffer("label_spread", torch.ones(()))

    def inputs(self, sample: Sample) -> Inputs:
        graph, x = sample.graph, sample.graph.node_features()
        counts = x[:, SIZE:]
        spread = counts.std(axis=0)
        x[:, SIZE:] = (counts - counts.mean(axis=0)) / np.where(spread > 0, spread, 1)

        numbers = np.arange(graph.grains)
        edge_index = np.hstack([contacts(sample).edge_index, [numbers, numbers]])
        edge_index = edge_index[:, edge_index[1].argsort(kind="stable")]
        degrees = graph.neighbours + 1.0
        weight = (degrees**-0.5)[edge_index].prod(axis=0)
        return Inputs(x, np.c_[numbers, degrees], edge_index, weight)

    def describe(self, graphs: Graphs) -> Graphs:
        """Apply the first layer's adjacency product. It commutes with the weights.

        `edge_index` keeps only the senders, since the degrees tell the receivers.
        """
        graphs = replace(graphs, edge_index=graphs.edge_index[:1].int())
        return replace(graphs, x=_smoothed(graphs.x, graphs))

    def set_scales(self, described: Graphs) -> None:
        labels = described.label[described.label.isfinite()]
        self.label_mean.copy_(labels.mean())
        self.label_spread.copy_(labels.std(correction=0).clamp(min=1e-9))
        # The angles are all positive, so without centring each of these few ReLU units would have
        # an even chance of starting dead. The paper does not do this.
        self.second_bias.data = -self._second_layer(described).detach().mean(dim=0)

    def rescale(self, gain: float, shift: float) -> None:
        self.label_mean.mul_(gain).add_(shift)
        self.label_spread.mul_(gain)

    def _second_layer(self, graphs: Graphs) -> Tensor:
        return _smoothed(self.second(self.first(graphs.x).relu_()), graphs)

    def forward(self, graphs: Graphs) -> Estimate:
        """Predict λeff from described `graphs`. There is one member."""
        hidden = (self._second_layer(graphs) + self.second_bias).relu()
        padded = hidden.new_zeros(len(graphs), self.architecture.max_grains, hidden.shape[1])
        padded[graphs.batch, graphs.grain_attr[:, NUMBER].long()] = hidden
        field = graphs.field_kA_m[..., None] / FIELD_SCALE_KA_M
        row = padded.flatten(1)[:, None].expand(-1, field.shape[1], -1)
        standard = self.dense(torch.cat([row, field], dim=-1))
        return Estimate((self.label_mean + self.label_spread * standard)[None])

    def loss(self, estimate: Estimate, described: Graphs) -> Tensor:
        return (known_error(estimate.total, described.label) / self.label_spread).square().sum()

    def with_cube_axes_on_field(self, x: Tensor) -> Tensor:
        turned = cube_axis_on(
            from_bunge(x[:, :3].numpy(force=True)), self.physics.load.field_direction
        )
        return torch.cat([x.new_tensor(to_bunge(turned)), x[:, 3:]], dim=1)


def _smoothed(values: Tensor, graphs: Graphs) -> Tensor:
    """D^-1/2 (A + I) D^-1/2 times `values` [grains, features]."""
    degrees = graphs.grain_attr[:, DEGREE].int()
    starts = degrees.cumsum(0, dtype=torch.int32) - degrees
    # On a CPU, torch's sparse tensors take three times as long as this, or more.
    senders, weights = graphs.edge_index[0], graphs.edge_attr
    return embedding_bag(senders, values, starts, mode="sum", per_sample_weights=weights)
