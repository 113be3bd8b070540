"""How much longer each span or step took than its operation usually does."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lgkde.data.graphs import DURATION
from lgkde.data.schema import Schema
from lgkde.model.features.details import Details
from lgkde.model.features.patterns import link_keys
from lgkde.model.ops.tensors import places, scramble
from lgkde.model.piece import Piece

LEAST_TIMES = 8  # of one operation, for it to have a limit of its own
_TIME_TAKEN = re.compile(r"(^|_)(duration|latency|runtime|delay|elapsed|wait|waiting|rtt|seconds|ms)(_|$)|._time$")


class Times(NamedTuple):
    """T times: each one's graph, its length, its operation's usual most, its column, and its node or edge."""

    graph: Tensor
    taken: Tensor
    usual: Tensor
    column: Tensor
    row: Tensor


def time_columns(schema: Schema) -> list[list[str]]:
    """Return the attributes whose names say that they are times taken, each as its owner and its name."""
    fields = (("node", schema.node_attributes), ("edge", schema.edge_attributes))
    return [[of, name] for of, attributes in fields for name in attributes if _TIME_TAKEN.search(name)]


class Delays(Piece):
    """The time that a `share` of each kind of node or link stays within, for each time column.

    Attributes:
        nested: whether a node's `duration` includes its children's, as in a trace. Its own time is then judged, so
            that a delay counts once, and against the span that caused it.
        overlap: whether training had start times, by which children that ran together count once.
        operations, limits: the sorted kinds, and each one's limit; then one for each column, for other kinds.
        mean: the mean time in training.
    """

    columns: Sequence[Sequence[str]] = ()
    share: float = 0.95
    nested: bool = False
    overlap: bool = False
    operations: Tensor
    limits: Tensor
    mean: Tensor

    def fit(self, details: Details, copies: Tensor, trusted: Tensor | None) -> None:
        """Learn from distinct graphs with their [G] copies. Whatever a `trusted` one took is within the limits."""
        self.columns, self.nested = time_columns(details.schema), details.nested()
        self.overlap = self.nested and details.starts_fit()
        graph, taken, operation, column, _ = self._times(details)
        keys, group, counts = operation.unique(return_inverse=True, return_counts=True)
        limits = _quantiles(taken, group, counts, self.share)
        others = _quantiles(taken, column, torch.bincount(column, minlength=len(self.columns)), self.share)
        known = counts >= LEAST_TIMES
        if trusted is not None:
            limits.scatter_reduce_(0, group[trusted[graph]], taken[trusted[graph]], "amax")
            known.index_fill_(0, group[trusted[graph]], True)
        self.operations, self.limits = keys[known], torch.cat([limits[known], others])
        self.mean = ((taken * copies[graph]).sum() / copies[graph].sum()).clamp(min=1e-12)

    def forward(self, details: Details) -> Times:
        graph, taken, operation, column, row = self._times(details)
        place = places(self.operations, operation)
        return Times(graph, taken, self.limits[place + column * (place == len(self.operations))], column, row)

    def _times(self, details: Details) -> Iterator[Tensor]:
        batch, found = details.batch, []
        for column, (of, name) in enumerate(self.columns):
            if of == "edge":
                graph, kinds = batch.graph[batch.source], link_keys(details, batch.colours)
                taken = details.edge_means(name).clamp(min=0)
            else:
                graph, kinds = batch.graph, batch.colours
                own = self.nested and name == DURATION
                taken = details.own_times(self.overlap) if own else details.node_numbers(name).clamp(min=0)
            rows = torch.arange(len(graph), device=batch.device)
            found.append((graph, taken, scramble(kinds) + column, torch.full_like(graph, column), rows))
        return (torch.cat(parts) for parts in zip(*found, strict=True))


def _quantiles(values: Tensor, group: Tensor, counts: Tensor, share: float) -> Tensor:
    order = values.argsort()
    ordered = values[order[group[order].argsort(stable=True)]]
    return ordered[(counts.cumsum(0) - counts + (share * counts).long()).clamp(max=len(values) - 1)]
