"""The graph's mean node."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import whitening
from lgkde.model.views.base import GraphView, NodeValues, side_by_side


class Profile(GraphView):
    """x(G) = W · mean_v x(v), over the node views in `inputs`, where W evens out the references' variance."""

    sees = "the graph's mean node"
    inputs: Sequence[str] = ("shape", "walks", "labels", "attributes", "edges")  # those that the data has
    whitening: Tensor

    def forward(self, batch: Batch, nodes: NodeValues) -> Tensor:
        return batch.graph_sum(side_by_side(nodes, self.inputs)) / batch.sizes[:, None]

    def fit_vectors(self, vectors: Tensor) -> None:
        super().fit_vectors(vectors)
        self.whitening = whitening(vectors.double(), torch.ones_like(vectors[:, 0]).double(), ridge=0.1)[1].float()

    def weigh(self, vectors: Tensor) -> Tensor:
        return ((vectors - self.centre) @ self.whitening).mul_(self.factor)
