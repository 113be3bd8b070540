"""The counts of nodes and edges."""

from torch import Tensor

from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import GraphView, NodeValues


class Size(GraphView):
    """x(G) = (log(1 + nodes), log(1 + edges))."""

    sees = "the counts of nodes and edges"

    def forward(self, batch: Batch, nodes: NodeValues) -> Tensor:
        return batch.log_sizes
