"""A graph's most extreme number, which no number of usual ones waters down."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lgkde.data.graphs import DURATION
from lgkde.model.features.delays import time_columns
from lgkde.model.features.encoding import Encoding, Standardiser
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Observation, Part
from lgkde.settings import Settings

LEAST_GRAPHS = 10


class Values(Part):
    """max |z| over the standard scores of every node's and edge's fields.

    Attributes:
        times: the node attributes that are times taken, in which a low score counts only `faster` times as much.
        ignored: a span's duration, which moves with all that the span calls. Other parts judge its own time.
    """

    setting = "value_weight"
    means = "an extreme value"
    alarm: float | None = 5.5
    least: float | None = 0.3
    times: Sequence[int] = ()
    ignored: Sequence[int] = ()
    faster: float = 0.5

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        schema = seen.details.schema
        timed = time_columns(schema)
        self.times = [place for place, name in enumerate(schema.node_attributes) if ["node", name] in timed]
        self.ignored = [list(schema.node_attributes).index(DURATION)] if seen.details.nested() else []
        if not schema.has_numbers:
            return None
        # A graph narrows the spread that it is judged by, so each half is standardised as the other half would have it.
        graphs, found = seen.details.graphs, self(seen)
        for half in (0, 1) if len(graphs) >= LEAST_GRAPHS else ():
            encoding = Encoding(schema, Standardiser.defaults())
            encoding.fit(graphs[1 - half :: 2], random)
            alone = seen.memory.copies[half::2] == 1  # one that repeats is rightly judged by its other copies
            found[half::2] = self._largest(encoding(graphs[half::2])).where(alone, found[half::2])
        return found

    def forward(self, seen: Observation) -> Tensor:
        return self._largest(seen.batch)

    def _largest(self, batch: Batch) -> Tensor:
        sizes = batch.attributes.abs()
        for column in self.times:
            sizes[:, column] = batch.attributes[:, column].maximum(self.faster * sizes[:, column])
        for column in self.ignored:
            sizes[:, column] = 0
        by_node = torch.cat([sizes, sizes.new_zeros(batch.nodes, 1)], 1).amax(1)
        if batch.edge_features.shape[1]:
            by_node.scatter_reduce_(0, batch.source, batch.edge_features.abs().amax(1), "amax")
        return batch.graph_max(by_node)
