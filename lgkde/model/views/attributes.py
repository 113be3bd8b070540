"""A node's numbers."""

from torch import Tensor

from lgkde.data.schema import Schema
from lgkde.model.features.walks import Walks
from lgkde.model.ops.batch import Batch
from lgkde.model.views.base import NodeValues, NodeView


class Attributes(NodeView):
    """x(v) = v's numbers, each as a standard score among nodes with v's labels."""

    sees = "a node's numbers"

    @staticmethod
    def suits(schema: Schema) -> bool:
        return bool(schema.node_attributes)

    def forward(self, batch: Batch, walks: Walks, earlier: NodeValues) -> Tensor:
        return batch.attributes
