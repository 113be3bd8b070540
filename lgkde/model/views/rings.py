"""The rings through a node."""

import torch
from torch import Tensor

from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import NodeValues, NodeView


class Rings(NodeView):
    """x(v) = the mean and the least, over v's links, of log(1 + rings of each length through the link)."""

    sees = "the rings through a node"

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        counts = walks.rings.log1p()
        return torch.cat([batch.over_links(counts, "mean"), -batch.over_links(-counts, "max")], 1)
