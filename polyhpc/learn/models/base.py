"""The interface that training, prediction and explanation use for every model."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from polyhpc.learn.data.graphs import Graphs, Inputs, load
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.models.geometry import QUATERNION, VOLUME_FRACTION, cube_axis_on
from polyhpc.learn.scope import Scope
from polyhpc.learn.settings import Architecture
from polyhpc.structure.graph import GrainGraph


class Estimate(NamedTuple):
    """A model's output, in the store's units."""

    total: Tensor
    """[members, graphs, points, targets]"""
    grains: Tensor | None = None
    """[grains, points]: each grain's own λeff. `GrainModel` gives it, in training."""
    spread: Tensor | None = None
    """[graphs, points, targets]: the error to expect. If None, the members' scatter serves."""


class Blueprint(NamedTuple):
    """All that defines a model but its weights."""

    architecture: Architecture
    scope: Scope
    contact_areas: bool = True
    """False if the training graphs had no contact areas or normals, so that it ignores them."""
    fingerprint: int = 0
    """The number of waves in its `layers.Fingerprint`."""


class Model(nn.Module, ABC):
    """A network that predicts the targets of a scope, from a grain graph and a point.

    A prediction has three stages. `encode` turns a sample into tensors. `describe` does the part of
    the calculation that has no weights. `forward` applies the weights and returns an `Estimate`.
    """

    columns: ClassVar[tuple[str, ...]]
    """For each column of `Graphs.x`, the name of the feature that its attribution is added to."""
    batches_points: ClassVar[bool]
    """True if a batch is drawn from single labels, and False if from whole structures."""
    doubling_medians: ClassVar[float] = 2
    """This multiple of the median spread doubles an interval. The members' scatter tells little."""
    points_at_once: ClassVar[int] = 8
    """A sample with more is predicted in pieces."""
    gain: Tensor
    shift: Tensor
    """See `rescale`."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint, self.architecture = blueprint, blueprint.architecture
        self.scope, self.physics = blueprint.scope, blueprint.scope.physics

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names along the last axis of `with_slopes`."""
        return self.scope.targets + self.scope.slopes

    def with_slopes(self, described: Graphs) -> Estimate:
        """Return what `forward` does, with any quantities that follow from its gradients."""
        return self(described)

    def cost(self, grains: int, points: int) -> int:
        """Return the memory that one graph needs in a pass, in the unit of `inference.BUDGET`."""
        return load(grains) * points

    @abstractmethod
    def inputs(self, sample: Sample) -> Inputs:
        """Return the model's input arrays."""

    def describe(self, graphs: Graphs) -> Graphs:
        """Apply the part of the model that has no weights. Training does this only once."""
        return graphs

    @abstractmethod
    def set_scales(self, described: Graphs) -> None:
        """Set the normalisation from the `described` training data, before the first step."""

    @abstractmethod
    def loss(self, estimate: Estimate, described: Graphs) -> Tensor:
        """Return the loss as a scalar, summed over the labels of `described`."""

    def rescale(self, gain: float, shift: float) -> None:
        """Change every prediction λ of λeff to gain × λ + shift. `shift` is a strain."""
        self.shift.mul_(gain).add_(shift)
        self.gain.mul_(gain)

    def without_sizes(self, x: Tensor) -> Tensor:
        """Return the `size` baseline: `x` [grains, columns] with the size feature set to zero."""
        return x * x.new_tensor([name != "size" for name in self.columns])

    @abstractmethod
    def with_cube_axes_on_field(self, x: Tensor) -> Tensor:
        """Return the `orientation` baseline: `x` with each nearest ⟨100⟩ along the field."""

    def encode(self, sample: Sample, points: int | None = None) -> Graphs:
        """Turn a sample into tensors on the CPU.

        If `points` is given, the row of points is padded to that length with unlabelled entries.
        """
        self.architecture.require_room([sample])
        graph = sample.graph
        if not (self.architecture.edges and self.blueprint.contact_areas):
            edges = graph.edges if self.architecture.edges else graph.edges[:0]
            graph = GrainGraph(graph.euler, graph.voxels, edges, phase=graph.phase)
            sample = replace(sample, graph=graph)
        x, grain_attr, edge_index, edge_attr = self.inputs(sample)
        known = len(sample.points)
        padded = np.tile(sample.points[0], (1, points or known, 1))
        label = np.full((1, points or known, len(self.scope.targets)), np.nan)
        grain_label = np.full((graph.grains, points or known), np.nan)
        padded[0, :known], label[0, :known] = sample.points, sample.labels
        if sample.grain_labels is not None:
            grain_label[:, :known] = sample.grain_labels
        return Graphs(
            x=_single(x),
            grain_attr=_single(grain_attr),
            edge_index=torch.as_tensor(edge_index, dtype=torch.int64),
            edge_attr=_single(edge_attr),
            field_kA_m=_single(padded[..., 0]),
            conditions=_single(padded[..., 1:]),
            label=_single(label),
            grain_label=_single(grain_label),
            grains=(graph.grains,),
            edges=(edge_index.shape[1],),
        )


class OrientedModel(Model):
    """A model whose `Graphs.x` has each grain's quaternion and volume fraction."""

    columns = ("orientation",) * 4 + ("size",)
    batches_points = False

    def with_cube_axes_on_field(self, x: Tensor) -> Tensor:
        """Return the `orientation` baseline of `x`.

        The model normalises quaternions, so the straight path from here rotates about a fixed axis.
        """
        orientations = Rotation.from_quat(x[:, QUATERNION].numpy(force=True))
        turned = cube_axis_on(orientations, self.physics.load.field_direction)
        return torch.cat([x.new_tensor(turned.as_quat()), x[:, VOLUME_FRACTION:]], dim=1)


def _single(array: NDArray[np.floating]) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def known_error(estimate: Tensor, label: Tensor) -> Tensor:
    """Return estimate − label. Where the label is NaN, the result and its gradient are zero."""
    return (estimate - label.nan_to_num()) * label.isfinite()


def rounded_size(error: Tensor) -> Tensor:
    """Return |error|, smoothed within 0.01 of zero."""
    return smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=0.01)
