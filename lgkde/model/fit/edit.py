"""A change to every graph of a batch at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lgkde.model.ops.batch import Batch, merge_edges, pair_keys
from lgkde.model.ops.tensors import distinct, scramble


@dataclass(frozen=True)
class Edit:
    """Changes to a batch, in terms of its own rows, so that they can be applied to the user's tables too.

    Attributes:
        donors: [N] the node whose labels and attributes each node takes.
        removed: [K] edges that go.
        source, target: [A] edges that come.
        like: [A] the edge whose labels and attributes each new edge takes.
        repeats: [N] how many of each node there are afterwards: 0, 1, or 2 for a node that gets a twin.
        node_shifts, edge_shifts: what is added to the nodes' attributes and to the edges' features.
    """

    donors: Tensor
    removed: Tensor
    source: Tensor
    target: Tensor
    like: Tensor
    repeats: Tensor
    node_shifts: Tensor
    edge_shifts: Tensor

    @classmethod
    def nothing(cls, batch: Batch) -> "Edit":
        none, shifts = batch.source[:0], (torch.zeros_like(batch.attributes), torch.zeros_like(batch.edge_features))
        nodes = torch.arange(batch.nodes, device=batch.device)
        return cls(nodes, none, none, none, none, torch.ones_like(nodes), *shifts)

    def __add__(self, other: "Edit") -> "Edit":
        """Combine edits of different graphs."""
        unchanged = torch.arange(len(self.donors), device=self.donors.device)
        return Edit(
            self.donors + other.donors - unchanged,
            torch.cat([self.removed, other.removed]),
            torch.cat([self.source, other.source]),
            torch.cat([self.target, other.target]),
            torch.cat([self.like, other.like]),
            self.repeats * other.repeats,
            self.node_shifts + other.node_shifts,
            self.edge_shifts + other.edge_shifts,
        )

    def apply(self, batch: Batch) -> tuple[Batch, Tensor]:
        """Return the edited batch, and whether each of its nodes' own fields or edges differ."""
        kept = torch.ones_like(batch.source, dtype=torch.bool).index_fill_(0, self.removed, False).nonzero()[:, 0]
        source, target, merged = merge_edges(
            torch.cat([batch.source[kept], self.source]), torch.cat([batch.target[kept], self.target]), batch.directed
        )
        like = torch.cat([kept, self.like])[distinct(merged)[0]]
        edited = Batch(
            batch.sizes,
            batch.colours[self.donors],
            batch.labels[self.donors],
            batch.attributes[self.donors] + self.node_shifts,
            source,
            target,
            batch.edge_colours[like],
            (batch.edge_features + self.edge_shifts)[like],
            batch.directed,
        )
        touched, shifted = differing(batch, edited), self.edge_shifts.any(1)
        touched.index_fill_(0, torch.cat([batch.source[shifted], batch.target[shifted]]), True)
        return (edited, touched) if bool((self.repeats == 1).all()) else _repeated(edited, touched, self.repeats)


def differing(batch: Batch, edited: Batch) -> Tensor:
    """Return [N] whether each node's own fields or neighbours differ, between batches with the same nodes."""
    fields = (batch.colours != edited.colours) | (batch.attributes != edited.attributes).any(1)
    return fields | (_edge_hashes(batch) != _edge_hashes(edited))


def _edge_hashes(batch: Batch) -> Tensor:
    keys = scramble(pair_keys(batch.source, batch.target))
    return torch.zeros_like(batch.colours).index_add_(0, batch.source, keys).index_add_(0, batch.target, keys)


def _repeated(batch: Batch, touched: Tensor, repeats: Tensor) -> tuple[Batch, Tensor]:
    """Drop nodes with their edges, and give twins the edges of their originals. The nodes beside them are touched."""
    ends = torch.stack([batch.source, batch.target])
    touched = touched.index_fill(0, ends[:, repeats[ends[0]] != repeats[ends[1]]].flatten(), True)
    nodes, first = torch.repeat_interleave(repeats), repeats.cumsum(0) - repeats
    edges = torch.repeat_interleave(repeats[ends].amax(0) * (repeats[ends].amin(0) > 0))
    second = torch.cat([edges.new_zeros(len(edges[:1])), edges[1:] == edges[:-1]])
    new_ends = first[ends[:, edges]] + second * (repeats[ends[:, edges]] - 1)
    source, target, merged = merge_edges(new_ends[0], new_ends[1], batch.directed)
    edges = edges[distinct(merged)[0]]
    fields = batch.colours[nodes], batch.labels[nodes], batch.attributes[nodes]
    links = source, target, batch.edge_colours[edges], batch.edge_features[edges]
    return Batch(batch.graph_sum(repeats), *fields, *links, batch.directed), touched[nodes]
