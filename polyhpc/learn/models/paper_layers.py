"""The two dearest products of the paper's network, whose search takes three million steps."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.nn.functional import embedding_bag


class Smoothing(Function):
    """The product of a sparse symmetric matrix and `values` [grains, features].

    The matrix is in compressed rows: `columns` and `weights` [entries], and `starts` [grains].
    """

    @staticmethod
    def forward(
        context: Any, values: Tensor, columns: Tensor, starts: Tensor, weights: Tensor
    ) -> Tensor:
        context.matrix = columns, starts, weights
        # On a CPU, torch's sparse tensors take three times as long as this, or more.
        table = values.detach().contiguous()
        return embedding_bag(columns, table, starts, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(context: Any, *gradient: Tensor) -> tuple[Tensor | None, ...]:
        return Smoothing.apply(*gradient, *context.matrix), None, None, None


class WideLinear(nn.Linear):
    """A linear layer with far more weights than a batch has values.

    oneDNN is then quicker than OpenBLAS, which copies the weights for each product.
    """

    def forward(self, values: Tensor) -> Tensor:
        if not (values.is_cpu and torch.backends.mkldnn.is_available()):
            return super().forward(values)
        product = _OneDnnProduct.apply(values.reshape(-1, self.in_features), self.weight)
        return (product + self.bias).view(*values.shape[:-1], -1)


class _OneDnnProduct(Function):
    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(values, weight)
        return _times_transpose(weight, values).T.contiguous()

    @staticmethod
    def backward(context: Any, *gradient: Tensor) -> tuple[Tensor | None, ...]:
        [of_output], (values, weight) = gradient, context.saved_tensors
        return (
            _times_transpose(of_output, weight.T) if context.needs_input_grad[0] else None,
            _times_transpose(of_output.T, values.T) if context.needs_input_grad[1] else None,
        )


def _times_transpose(left: Tensor, right: Tensor) -> Tensor:
    """The call that `torch.compile` makes. The public one would convert the weights' layout."""
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
