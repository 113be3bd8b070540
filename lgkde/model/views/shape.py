"""A node's degree and its neighbours'."""

import torch
from torch import Tensor

from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import NodeValues, NodeView


class Shape(NodeView):
    """x(v) = (log degree, its mean and deviation among neighbours, triangles, log two-step reach, self-loop)."""

    sees = "a node's degree and its neighbours'"

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        node, neighbour = batch.links
        degree = batch.degree.float()[:, None]
        log_degree = degree.log1p()
        mean = batch.neighbour_mean(log_degree)
        gaps = log_degree.index_select(0, neighbour) - mean.index_select(0, node)
        deviation = batch.over_links(gaps.square_(), "mean").sqrt_()
        looped = torch.zeros_like(degree).index_fill_(0, batch.source[batch.source == batch.target], 1)
        reach = batch.neighbour_sum(degree).log1p()
        return torch.cat([log_degree, mean, deviation, degree * walks.returns[:, 1:2], reach, looped], 1)

    def mixed_units(self, batch: Batch) -> bool:
        return True
