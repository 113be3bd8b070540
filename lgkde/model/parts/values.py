"""A graph's most extreme number, which no number of usual ones waters down."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lgkde.model.features.delays import time_columns
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Observation, Part
from lgkde.settings import Settings


class Values(Part):
    """max |z| over the standard scores of every node's and edge's fields.

    Attributes:
        times: the node attributes that are times taken, in which a low score counts only `faster` times as much.
    """

    setting = "value_weight"
    means = "an extreme value"
    alarm: bool = True
    least: float | None = 0.3
    times: Sequence[int] = ()
    faster: float = 0.5

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        schema = seen.details.schema
        timed = time_columns(schema)
        self.times = [place for place, name in enumerate(schema.node_attributes) if ["node", name] in timed]
        return self(seen) if schema.has_numbers else None

    def forward(self, seen: Observation) -> Tensor:
        batch = seen.batch
        sizes = batch.attributes.abs()
        for column in self.times:
            sizes[:, column] = batch.attributes[:, column].maximum(self.faster * sizes[:, column])
        by_node = torch.cat([sizes, sizes.new_zeros(batch.nodes, 1)], 1).amax(1)
        if batch.edge_features.shape[1]:
            by_node.scatter_reduce_(0, batch.source, batch.edge_features.abs().amax(1), "amax")
        return batch.graph_max(by_node)
