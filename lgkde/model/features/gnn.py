"""The graph neural networks that give the learned view. Each returns node embeddings and a logit per node."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random
from lgkde.model.piece import Piece


class Encoder(Piece):
    """Reads the scaled node views in `inputs`, which have so many `columns` in all."""

    inputs: Sequence[str] = ()
    columns: int = 0
    embedding: int = 16

    def start(self, random: Random) -> None:
        """Make the layers, with random weights."""
        raise NotImplementedError

    def read(self, batch: Batch, views: dict[str, Tensor]) -> Tensor:
        """Return the [N, columns] input."""
        raise NotImplementedError


class Linear(nn.Module):
    """A linear layer that draws its first weights from the fit's own generator."""

    def __init__(self, inputs: int, outputs: int, random: Random) -> None:
        super().__init__()
        self.weight = nn.Parameter(random.normal(outputs, inputs) * (2 / (inputs + outputs)) ** 0.5)
        self.bias = nn.Parameter(self.weight.new_zeros(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.linear(values, self.weight, self.bias)


class Residual(Encoder):
    """Rounds of h ← h + relu(W [h, mean of the neighbours' h]), so that a node keeps its own state apart."""

    width: int = 48
    depth: int = 2
    clip: float = 3.0
    gain: float = 3.0

    def start(self, random: Random) -> None:
        self.first = Linear(self.columns, self.width, random)
        self.rounds = nn.ModuleList(Linear(2 * self.width, self.width, random) for _ in range(self.depth))
        self.last = Linear(self.width, self.embedding + 1, random)

    def read(self, batch: Batch, views: dict[str, Tensor]) -> Tensor:
        return torch.cat([views[name] for name in self.inputs], 1).clamp_(-self.clip, self.clip).mul_(self.gain)

    def forward(self, batch: Batch, inputs: Tensor) -> tuple[Tensor, Tensor]:
        state = self.first(inputs).relu_()
        for layer in self.rounds:
            state = state + layer(torch.cat([state, batch.neighbour_mean(state)], 1)).relu_()
        output = self.last(state)
        return output[:, :-1], output[:, -1]


class GCN(Encoder):
    """The published encoder: two graph convolutions with self-loops, batch normalisation and dropout.

    It reads the nodes' own labels and numbers, or the `shape` view where they have none.
    """

    width: int = 32
    dropout: float = 0.2

    def start(self, random: Random) -> None:
        from torch_geometric.nn import GCNConv  # PyG takes seconds to import

        def convolution(inputs: int, outputs: int) -> nn.Module:
            with torch.random.fork_rng([]):  # PyG draws weights from the user's generator
                layer, ours = GCNConv(inputs, outputs), Linear(inputs, outputs, random)
            layer.lin.weight, layer.bias = ours.weight, ours.bias
            return layer

        self.random = random
        self.first = convolution(self.columns, self.width)
        self.norm = nn.BatchNorm1d(self.width, device=random.device)
        self.last = convolution(self.width, self.embedding + 1)

    def read(self, batch: Batch, views: dict[str, Tensor]) -> Tensor:
        features = torch.cat([batch.labels, batch.attributes], 1)
        return features if features.shape[1] else views["shape"]

    def forward(self, batch: Batch, inputs: Tensor) -> tuple[Tensor, Tensor]:
        links = torch.stack(batch.links)
        state = self.norm(self.first(inputs, links)).relu()
        if self.training:
            state = state * (self.random.uniform(*state.shape) >= self.dropout) / (1 - self.dropout)
        output = self.last(state, links)
        return output[:, :-1], output[:, -1]


ENCODERS: dict[str, type[Encoder]] = {"residual": Residual, "gcn": GCN}
