"""A node's label and those around it."""

import torch
from torch import Tensor

from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import NodeValues, NodeView


class Labels(NodeView):
    """x = (L, PL, P²L), where L holds the labels and P averages over neighbours.

    Without labels, x = (S, PS), where S holds the `shape` and `walks` views.
    """

    sees = "a node's label and those around it"

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        if batch.labels.shape[1]:
            near = batch.neighbour_mean(batch.labels)
            return torch.cat([batch.labels, near, batch.neighbour_mean(near)], 1)
        structure = torch.cat([earlier["shape"], walks.returns], 1)
        return torch.cat([structure, batch.neighbour_mean(structure)], 1)

    def mixed_units(self, batch: Batch) -> bool:
        return not batch.labels.shape[1]
