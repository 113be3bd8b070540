"""The graph neural networks that give the learned view. Each returns node embeddings and a logit per node."""

import torch
from torch import Tensor, nn

from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random

EMBEDDING = 16


class Linear(nn.Module):
    """A linear layer that draws its first weights from the fit's own generator."""

    def __init__(self, inputs: int, outputs: int, random: Random) -> None:
        super().__init__()
        self.weight = nn.Parameter(random.normal(outputs, inputs) * (2 / (inputs + outputs)) ** 0.5)
        self.bias = nn.Parameter(self.weight.new_zeros(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.linear(values, self.weight, self.bias)


class Residual(nn.Module):
    """Two rounds of message passing over all the fixed views, in which a node keeps its own state apart."""

    WIDTH = 48

    def __init__(self, inputs: int, random: Random) -> None:
        super().__init__()
        self.first = Linear(inputs, self.WIDTH, random)
        self.rounds = nn.ModuleList(Linear(2 * self.WIDTH, self.WIDTH, random) for _ in range(2))
        self.last = Linear(self.WIDTH, EMBEDDING + 1, random)

    @staticmethod
    def inputs(batch: Batch, views: dict[str, Tensor]) -> Tensor:
        return torch.cat(list(views.values()), 1).clamp_(-3, 3).mul_(3)

    def forward(self, batch: Batch, inputs: Tensor) -> tuple[Tensor, Tensor]:
        state = self.first(inputs).relu_()
        for layer in self.rounds:
            state = state + layer(torch.cat([state, batch.neighbour_mean(state)], 1)).relu_()
        output = self.last(state)
        return output[:, :EMBEDDING], output[:, EMBEDDING]


class GCN(nn.Module):
    """The published encoder: two graph convolutions with self-loops, batch normalisation and dropout."""

    WIDTH = 32
    DROPOUT = 0.2

    def __init__(self, inputs: int, random: Random) -> None:
        super().__init__()
        self.random = random
        self.first = Linear(inputs, self.WIDTH, random)
        self.norm = nn.BatchNorm1d(self.WIDTH, device=random.device)
        self.last = Linear(self.WIDTH, EMBEDDING + 1, random)

    @staticmethod
    def inputs(batch: Batch, views: dict[str, Tensor]) -> Tensor:
        features = torch.cat([batch.labels, batch.attributes], 1)
        return features if features.shape[1] else views["shape"]

    def forward(self, batch: Batch, inputs: Tensor) -> tuple[Tensor, Tensor]:
        state = self.norm(self.first(convolve(batch, inputs))).relu()
        if self.training:
            state = state * (self.random.uniform(*state.shape) >= self.DROPOUT) / (1 - self.DROPOUT)
        output = self.last(convolve(batch, state))
        return output[:, :EMBEDDING], output[:, EMBEDDING]


def convolve(batch: Batch, values: Tensor) -> Tensor:
    """Return (D + I)^-1/2 (A + I) (D + I)^-1/2 X."""
    root = (batch.degree + 1).rsqrt()[:, None]
    values = values * root
    return (batch.neighbour_sum(values) + values) * root


ENCODERS: dict[str, type[Residual] | type[GCN]] = {"residual": Residual, "gcn": GCN}
