"""What a node's edges carry."""

import torch
from torch import Tensor

from lgkde.data.schema import Schema
from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import NodeValues, NodeView


class Edges(NodeView):
    """x(v) = (Σ fields / √d, log(1 + d)) over v's d edges.

    In a directed graph, outgoing and incoming edges are taken apart, each with the labels at its far end.
    """

    sees = "what a node's edges carry"

    @staticmethod
    def suits(schema: Schema) -> bool:
        return bool(schema.directed or schema.weighted or schema.edge_categories or schema.edge_attributes)

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        def gather(node: Tensor, values: Tensor) -> Tensor:
            count = torch.bincount(node, minlength=batch.nodes)[:, None].float()
            total = values.new_zeros(batch.nodes, values.shape[1]).index_add_(0, node, values)
            return torch.cat([total / count.clamp(min=1).sqrt(), count.log1p()], 1)

        if not batch.directed:
            return gather(torch.cat([batch.source, batch.target]), batch.edge_features.repeat(2, 1))
        ends = ((batch.source, batch.target), (batch.target, batch.source))
        sides = [gather(near, torch.cat([batch.edge_features, batch.labels[far]], 1)) for near, far in ends]
        return torch.cat(sides, 1)
