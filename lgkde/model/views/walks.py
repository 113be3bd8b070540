"""How soon random walks return."""

from torch import Tensor

from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import NodeValues, NodeView


class Returns(NodeView):
    """x(v) = (P²[v, v], P³[v, v], ...), where P = D⁻¹A is one step of a random walk."""

    sees = "how soon random walks return"

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        return walks.returns

    def mixed_units(self, batch: Batch) -> bool:
        return True
