"""What all views share. A node view describes each node, and a graph view a whole graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lgkde.data.schema import Schema
from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.piece import Piece

LEAST_DEVIATION = 0.01

NodeValues = dict[str, Tensor]  # [N, width] by the view's name


class View(Piece):
    """One term of the squared distance: factor² · |x(G) - x(H)|², where x is a graph's vector in this view.

    Attributes:
        weight: its share of the distance, before normalising; a node view with none only feeds the encoder.
        centre: the references' mean vector. Subtracting it changes no distance, and reduces rounding.
    """

    sees = ""  # in a reader's words
    weight: float = 0.0
    centre: Tensor
    factor: Tensor

    @staticmethod
    def suits(schema: Schema) -> bool:
        """Whether this kind of graph has the view."""
        return True

    def fit_vectors(self, vectors: Tensor) -> None:
        """Learn from the references' [R, D] vectors."""
        self.centre, self.factor = vectors.mean(0), vectors.new_ones(())

    def weigh(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre).mul_(self.factor)


class GraphView(View):
    def forward(self, batch: Batch, nodes: NodeValues) -> Tensor:
        """Return [G, D] vectors, given the scaled node views."""
        raise NotImplementedError


class NodeView(View):
    """A graph is the cloud of its nodes' values, and clouds are compared by MMD.

    Attributes:
        mean, scale: [width] make the mean squared distance between training nodes 1.
        frequencies: [F, width] of the random Fourier features.
    """

    mean: Tensor
    scale: Tensor
    frequencies: Tensor

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        """Return [N, width] raw values, given those of the views before this one."""
        raise NotImplementedError

    def mixed_units(self, batch: Batch) -> bool:
        """Whether the columns have no common unit, so that each is first given the same deviation."""
        return False

    def fit_scale(self, values: Tensor, by_column: bool, least: float | None) -> None:
        """Learn from [N, width] training nodes.

        Args:
            least: the mean squared distance to assume where nodes are more alike than that; None only centres.
        """
        variance, self.mean = torch.var_mean(values, 0, correction=0)
        self.scale = variance.sqrt().clamp(min=LEAST_DEVIATION).reciprocal() if by_column else torch.ones_like(variance)
        if least is not None:
            self.scale *= (2 * (variance * self.scale.square()).sum()).clamp(min=least).rsqrt()

    def scaled(self, values: Tensor) -> Tensor:
        return (values - self.mean).mul_(self.scale)


def side_by_side(nodes: NodeValues, names: Sequence[str]) -> Tensor:
    """Return [N, d] those of the named views that the data has."""
    return torch.cat([nodes[name] for name in names if name in nodes], 1)
