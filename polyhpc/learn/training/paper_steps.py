"""Training steps of the paper's network on one CPU core. Its search takes three million of them.

They are the steps that autograd and `torch.optim.AdamW` take, in under half the time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.optim import Optimizer

from polyhpc.learn.data.graphs import Graphs
from polyhpc.learn.models.paper import DEGREE, FIELD_SCALE_KA_M, PaperModel
from polyhpc.learn.training import paper_loops as loops
from polyhpc.learn.training.paper_loops import Adam, Adjacency, Floats
from polyhpc.support.aligned import aligned_zeros

# The numbers in a vector register. A loop would take any rest of a row one by one.
VECTOR = 8
VALIDATED_AT_ONCE = 32
MOMENTS = ("exp_avg", "exp_avg_sq")


class PaperSteps:
    """`steps.Steps` that keep their own copy of the weights and moments."""

    def __init__(
        self,
        model: PaperModel,
        optimiser: Optimizer,
        items: Sequence[Graphs],
        validation: Sequence[Graphs],
    ) -> None:
        self._model, self._optimiser = model, optimiser
        for weights in model.parameters():
            zeros = {name: torch.zeros_like(weights) for name in MOMENTS}
            optimiser.state.setdefault(weights, {"step": torch.zeros(())} | zeros)
        self._steps = int(optimiser.state[model.second_bias]["step"])
        self._first = _Layer(model.first.weight, model.first.bias, optimiser)
        self._second = _Layer(model.second.weight, model.second_bias, optimiser, multiple=4)
        linear = [one for one in model.dense if isinstance(one, torch.nn.Linear)]
        self._dense = [_Layer(one.weight, one.bias, optimiser) for one in linear]
        self._validation = len(items) + np.argsort([len(item.x) for item in validation])
        items = [*items, *validation]
        # The points of a structure share its tensors, and so they share these arrays.
        arrays = {x: _arrays(item) for x, item in {id(item.x): item for item in items}.items()}
        self._graphs = [arrays[id(item.x)] for item in items]
        self._grains = np.array([len(item.x) for item in items])
        self._fields = torch.cat([item.field_kA_m[0] for item in items]).numpy() / FIELD_SCALE_KA_M
        self._labels = torch.cat([item.label for item in items])
        standardised = (self._labels.ravel() - model.label_mean) / model.label_spread
        self._wanted = standardised.nan_to_num().numpy()
        self._known = standardised.isfinite().numpy()

    def epoch(self, batches: Iterable[np.ndarray]) -> tuple[Tensor, Tensor, Tensor]:
        order, found = map(np.hstack, zip(*map(self._step, batches), strict=True))
        for layer in self._first, self._second, *self._dense:
            layer.hand_back()
        for state in self._optimiser.state.values():
            state["step"].fill_(self._steps)
        loss = torch.from_numpy(self._errors(found, order)).square().sum()
        return loss, self._estimates(found), self._labels[order]

    def validate(self) -> tuple[Tensor, Tensor]:
        order = self._validation
        batches = np.split(order, range(VALIDATED_AT_ONCE, len(order), VALIDATED_AT_ONCE))
        found = np.hstack([self._forward(batch)[0] for batch in batches])
        return self._estimates(found), self._labels[order]

    def _errors(self, standardised: Floats, batch: np.ndarray) -> Floats:
        return (standardised - self._wanted[batch]) * self._known[batch]

    def _estimates(self, standardised: Floats) -> Tensor:
        found = torch.from_numpy(standardised).view(1, -1, 1, 1)
        return self._model.label_mean + self._model.label_spread * found

    def _forward(self, batch: np.ndarray) -> tuple[Floats, list[Floats]]:
        """Return the standardised estimates, and the inputs of each dense layer."""
        (wide, *narrow), points = self._dense, len(batch)
        inputs = [wide.new_inputs(points)]
        for graph in self._graph_layers(batch, inputs[0]):
            loops.embed(*graph)
        inputs[0][:points, wide.inputs - 1] = self._fields[batch]
        outputs = loops.dense(inputs[0], wide.table)
        for layer in narrow:
            inputs.append(layer.new_inputs(points))
            np.maximum(outputs, 0, out=inputs[-1][:, : layer.inputs])
            outputs = loops.dense(inputs[-1], layer.table)
        return outputs[:points, 0], inputs

    def _step(self, batch: np.ndarray) -> tuple[np.ndarray, Floats]:
        """Return the batch in a new order, and its standardised estimates from before the step."""
        # Neighbours of like size share their padding, which the loops then skip.
        batch = batch[self._grains[batch].argsort()]
        (found, inputs), adam = self._forward(batch), self._next_adam()
        gradient = np.zeros_like(inputs[0][:, :1])
        share = 2 / max(self._known[batch].sum(), 1)
        gradient[: len(batch), 0] = share * self._errors(found, batch)
        for layer in reversed(self._dense):
            gradient = loops.train_dense(gradient, inputs.pop(), layer.state, adam)
        of_tables = np.zeros_like(self._first.table), np.zeros_like(self._second.table)
        for graph in self._graph_layers(batch, gradient):
            loops.add_gradients(*graph, *of_tables)
        for layer, of_table in zip((self._first, self._second), of_tables, strict=True):
            loops.update(*(table.ravel() for table in (*layer.state, of_table)), adam)
        return batch, found

    def _graph_layers(self, batch: np.ndarray, rows: Floats) -> Iterator[tuple[Any, ...]]:
        """Each point's arguments for `loops.embed`. `rows` are like the wide layer's inputs."""
        shape = self._model.architecture.max_grains, self._second.outputs
        for index, row in zip(batch, rows[:, : math.prod(shape)], strict=False):
            yield row.reshape(shape), *self._graphs[index], self._first.table, self._second.table

    def _next_adam(self) -> Adam:
        self._steps += 1
        [group] = self._optimiser.param_groups
        # The moments start from zero, so at first they are only these shares of what they estimate.
        mean_share, square_share = (1 - beta**self._steps for beta in group["betas"])
        kept, root = 1 - group["lr"] * group["weight_decay"], square_share**0.5
        constants = kept, group["lr"] * root / mean_share, group["eps"] * root
        return tuple(map(np.float32, (*constants, *(1 - beta for beta in group["betas"]))))


class _Layer:
    """A copy of a layer's weights and bias, and of their moments, as `paper_loops` takes them.

    Zeros pad the outputs to a `multiple`. They get no gradient, so they stay zero.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor, optimiser: Optimizer, multiple: int = 1
    ) -> None:
        self.outputs, self.inputs = weight.shape
        shape = 3, _rounded_up(self.inputs + 1, VECTOR), _rounded_up(self.outputs, multiple)
        tables = aligned_zeros(shape, np.dtype(np.float32))
        self.table, self.state = tables[0], tuple(tables)
        self._copies: list[tuple[Tensor, Tensor]] = []
        for one, rows in (weight, slice(self.inputs)), (bias, self.inputs):
            originals = one.data, *(optimiser.state[one][name] for name in MOMENTS)
            places = (torch.from_numpy(table[rows, : self.outputs].T) for table in tables)
            self._copies += zip(originals, places, strict=True)
        for theirs, ours in self._copies:
            ours.copy_(theirs)

    def hand_back(self) -> None:
        """Bring the model's and the optimiser's tensors up to date."""
        for theirs, ours in self._copies:
            theirs.copy_(ours)

    def new_inputs(self, points: int) -> Floats:
        """[points, inputs], with padding: zeros, but for a one that meets the bias."""
        inputs = np.zeros((_rounded_up(points, 4), len(self.table)), np.float32)
        inputs[:, self.inputs] = 1
        return inputs


def _arrays(item: Graphs) -> tuple[Floats, Adjacency]:
    degrees, padding = item.grain_attr[:, DEGREE], (0, -len(item.x) % VECTOR)
    x, scales = (pad(one, padding).contiguous().numpy() for one in (item.x.T, degrees.rsqrt()))
    counts, senders = (one.numpy().astype(np.uint16) for one in (degrees, item.edge_index[0]))
    return x, (counts, senders, scales)


def _rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple
