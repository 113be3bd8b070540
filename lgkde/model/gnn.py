"""The graph neural networks that give the learned view. Each returns node embeddings and a logit per node."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from lgkde.model.batch import Batch
from lgkde.model.tensors import Random

EMBEDDING = 16


class _NeighbourSum(torch.autograd.Function):
    """A @ X for a symmetric sparse A, whose gradient is the same product; torch would transpose A each time."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, adjacency: Tensor, values: Tensor) -> Tensor:
        context.save_for_backward(adjacency)
        return adjacency @ values

    @staticmethod
    def backward(context: torch.autograd.function.BackwardCFunction, gradient: Tensor) -> tuple[None, Tensor]:  # type: ignore[override]
        return None, context.saved_tensors[0] @ gradient


def _linear(inputs: int, outputs: int, random: Random) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.weight = nn.Parameter(random.normal(outputs, inputs) * (2 / (inputs + outputs)) ** 0.5)
    layer.bias = nn.Parameter(layer.weight.new_zeros(outputs))
    return layer


class Residual(nn.Module):
    """Two rounds of message passing over all the fixed views, in which a node keeps its own state apart."""

    WIDTH = 48

    def __init__(self, inputs: int, random: Random) -> None:
        super().__init__()
        self.first = _linear(inputs, self.WIDTH, random)
        self.rounds = nn.ModuleList(_linear(2 * self.WIDTH, self.WIDTH, random) for _ in range(2))
        self.last = _linear(self.WIDTH, EMBEDDING + 1, random)

    @staticmethod
    def inputs(batch: Batch, views: dict[str, Tensor]) -> Tensor:
        return torch.cat(list(views.values()), 1).clamp_(-3, 3).mul_(3)

    def forward(self, batch: Batch, inputs: Tensor) -> tuple[Tensor, Tensor]:
        share = 1 / batch.degree.clamp(min=1)[:, None]
        state = relu(self.first(inputs))
        for layer in self.rounds:
            state = state + relu(layer(torch.cat([state, _NeighbourSum.apply(batch.adjacency, state) * share], 1)))
        output = self.last(state)
        return output[:, :EMBEDDING], output[:, EMBEDDING]


class GCN(nn.Module):
    """The published encoder: two graph convolutions with self-loops, batch normalisation and dropout."""

    WIDTH = 32
    DROPOUT = 0.2

    def __init__(self, inputs: int, random: Random) -> None:
        super().__init__()
        self.random = random
        self.first = _linear(inputs, self.WIDTH, random)
        self.norm = nn.BatchNorm1d(self.WIDTH, device=random.device)
        self.last = _linear(self.WIDTH, EMBEDDING + 1, random)

    @staticmethod
    def inputs(batch: Batch, views: dict[str, Tensor]) -> Tensor:
        features = torch.cat([batch.labels, batch.attributes], 1)
        return features if features.shape[1] else views["shape"]

    def forward(self, batch: Batch, inputs: Tensor) -> tuple[Tensor, Tensor]:
        state = relu(self.norm(self.first(convolve(batch, inputs))))
        if self.training:
            state = state * (self.random.uniform(*state.shape) >= self.DROPOUT) / (1 - self.DROPOUT)
        output = self.last(convolve(batch, state))
        return output[:, :EMBEDDING], output[:, EMBEDDING]


def convolve(batch: Batch, values: Tensor) -> Tensor:
    """Return (D + I)^-1/2 (A + I) (D + I)^-1/2 X."""
    root = (batch.degree + 1).rsqrt()[:, None]
    values = values * root
    return (_NeighbourSum.apply(batch.adjacency, values) + values) * root


ENCODERS: dict[str, type[Residual] | type[GCN]] = {"residual": Residual, "gcn": GCN}
