"""Graphs as tensors on one device, and the sums over neighbours and over graphs that every view is built from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from lgkde.model.ops.kernels import in_order, numbered
from lgkde.model.ops.tensors import scramble, spans


@dataclass(frozen=True, eq=False)
class Batch:
    """G graphs with N nodes and E distinct edges. Nodes and edges are grouped by graph.

    Attributes:
        sizes: [G] nodes in each graph, at least 1.
        colours: [N] one integer for each combination of node categories; 0 throughout where there are none.
        labels: [N, L] the node categories as vectors.
        attributes: [N, A] standardised node attributes.
        source, target: [E] node numbers, sorted by source, then target. Undirected edges have source <= target.
        edge_colours: [E] one integer for each combination of edge categories.
        edge_features: [E, F] the edge categories as vectors, then the standardised attributes and weight.
    """

    sizes: Tensor
    colours: Tensor
    labels: Tensor
    attributes: Tensor
    source: Tensor
    target: Tensor
    edge_colours: Tensor
    edge_features: Tensor
    directed: bool

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def nodes(self) -> int:
        return len(self.colours)

    @property
    def device(self) -> torch.device:
        return self.sizes.device

    @cached_property
    def graph(self) -> Tensor:
        """[N] the graph that each node belongs to."""
        return torch.repeat_interleave(self.sizes, output_size=self.nodes)

    @cached_property
    def starts(self) -> Tensor:
        """[G] each graph's first node."""
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def edge_counts(self) -> Tensor:
        """[G] edges in each graph."""
        return torch.bincount(self.graph[self.source], minlength=len(self))

    @property
    def costs(self) -> Tensor:
        """[G] about how much work and memory each graph takes, in nodes."""
        return self.sizes + self.edge_counts // 8

    @property
    def log_sizes(self) -> Tensor:
        """[G, 2] log(1 + nodes) and log(1 + edges)."""
        return torch.stack([self.sizes, self.edge_counts], 1).float().log1p()

    @cached_property
    def links(self) -> tuple[Tensor, Tensor]:
        """[H] each node beside each of its neighbours, sorted: both ways round, without direction or self-loops."""
        apart = (self.source != self.target).nonzero()[:, 0]
        one, other = self.source.index_select(0, apart), self.target.index_select(0, apart)
        keys = in_order(torch.cat([pair_keys(one, other), pair_keys(other, one)]))
        return unpair(keys.unique_consecutive() if self.directed else keys)

    @cached_property
    def degree(self) -> Tensor:
        """[N] the number of neighbours."""
        return torch.bincount(self.links[0], minlength=self.nodes)

    @cached_property
    def link_counts(self) -> Tensor:
        """[G] links in each graph."""
        return self.graph_sum(self.degree)

    @cached_property
    def first_links(self) -> Tensor:
        """[N] where each node's links start."""
        return self.degree.cumsum(0) - self.degree

    def subtrees(self, depth: int) -> Tensor:
        """Return [N] Weisfeiler-Leman colours, which are equal where nodes' surroundings match to this depth."""
        while len(self._subtrees) <= depth:
            self._subtrees.append(self.refine(self._subtrees[-1], *self._edge_multipliers))
        return self._subtrees[depth]

    @cached_property
    def _subtrees(self) -> list[Tensor]:
        return [scramble(self.colours if self.labels.shape[1] else self.degree)]

    @cached_property
    def _edge_multipliers(self) -> tuple[Tensor, Tensor]:
        return self.multipliers(self.edge_colours)

    def multipliers(self, edge_colours: Tensor) -> tuple[Tensor, Tensor]:
        """Return [E] odd hashes of each edge as its source and as its target see it, for `refine`."""
        outward = scramble(edge_colours) | 1
        return outward, scramble(edge_colours + 1) | 1 if self.directed else outward

    def refine(self, colours: Tensor, outward: Tensor, inward: Tensor) -> Tensor:
        """Hash each of [N] colours with those of the node's neighbours."""
        total = colours.index_add(0, self.source, colours.index_select(0, self.target) * outward)
        return scramble(total.index_add_(0, self.target, colours.index_select(0, self.source) * inward))

    def neighbour_sum(self, values: Tensor) -> Tensor:
        """Sum [N, D] values over each node's neighbours."""
        if values.requires_grad:
            return _NeighbourSum.apply(values, self.links[1], self.first_links)
        return embedding_bag(self.links[1], values, self.first_links, mode="sum")

    def neighbour_mean(self, values: Tensor) -> Tensor:
        """Average [N, D] values over each node's neighbours; 0 for a node with none."""
        return self.neighbour_sum(values).div_(self._divisors)

    @cached_property
    def _divisors(self) -> Tensor:
        return self.degree.clamp(min=1).float()[:, None]

    def over_links(self, values: Tensor, mode: str) -> Tensor:
        """Take the "mean" or "max" of [H, D] values over each node's links; 0 for a node with none."""
        return embedding_bag(torch.arange(len(values), device=self.device), values, self.first_links, mode=mode)

    def graph_sum(self, values: Tensor) -> Tensor:
        """Sum [N] or [N, D] values over each graph's nodes."""
        if values.dim() == 2:
            return embedding_bag(torch.arange(self.nodes, device=self.device), values, self.starts, mode="sum")
        return values.new_zeros(len(self)).index_add(0, self.graph, values)

    def graph_max(self, values: Tensor) -> Tensor:
        """Take the largest of [N] values in each graph."""
        return values.new_zeros(len(self)).scatter_reduce(0, self.graph, values, "amax", include_self=False)

    def node_rows(self, graphs: Tensor) -> Tensor:
        """Return the node numbers of the chosen graphs, in their order."""
        return spans(self.starts[graphs], self.sizes[graphs])

    def __getitem__(self, graphs: Tensor) -> "Batch":
        """Select graphs by [K] positions, which may repeat."""
        sizes, counts = self.sizes[graphs], self.edge_counts[graphs]
        nodes = self.node_rows(graphs)
        edges = spans(self.edge_counts.cumsum(0)[graphs] - counts, counts)
        shift = (sizes.cumsum(0) - sizes - self.starts[graphs]).repeat_interleave(counts, output_size=len(edges))
        colours, labels, attributes = (
            own.index_select(0, nodes) for own in (self.colours, self.labels, self.attributes)
        )
        source, target, edge_colours, edge_features = (
            own.index_select(0, edges) for own in (self.source, self.target, self.edge_colours, self.edge_features)
        )
        return Batch(
            sizes,
            colours,
            labels,
            attributes,
            source + shift,
            target + shift,
            edge_colours,
            edge_features,
            self.directed,
        )

    def split(self, counts: Sequence[int]) -> list["Batch"]:
        """Cut into runs of so many graphs. Each takes its part of the links, so that none has to sort its own."""
        cuts = list(accumulate(counts, initial=0))
        bounds = pad(torch.stack([self.sizes, self.edge_counts, self.link_counts]).cumsum(1), (1, 0))[:, cuts].tolist()
        pieces = []
        for ends in zip(*map(pairwise, [cuts, *bounds]), strict=True):
            graphs, nodes, edges, links = (slice(*own) for own in ends)
            fields = self.sizes[graphs], self.colours[nodes], self.labels[nodes], self.attributes[nodes]
            source, target = self.source[edges] - nodes.start, self.target[edges] - nodes.start
            piece = Batch(*fields, source, target, self.edge_colours[edges], self.edge_features[edges], self.directed)
            vars(piece).update(links=tuple(own[links] - nodes.start for own in self.links), degree=self.degree[nodes])
            pieces.append(piece)
        return pieces


class _NeighbourSum(torch.autograd.Function):
    """A @ X for a symmetric adjacency A. Its gradient is the same product, which is far quicker than torch's own."""

    @staticmethod
    def forward(context: Any, values: Tensor, neighbours: Tensor, first_links: Tensor) -> Tensor:
        context.save_for_backward(neighbours, first_links)
        return embedding_bag(neighbours, values.detach().contiguous(), first_links, mode="sum")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _NeighbourSum.apply(gradients[0], *context.saved_tensors), None, None


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join batches end to end."""
    shifts = list(accumulate((batch.nodes for batch in batches[:-1]), initial=0))
    return Batch(
        torch.cat([batch.sizes for batch in batches]),
        torch.cat([batch.colours for batch in batches]),
        torch.cat([batch.labels for batch in batches]),
        torch.cat([batch.attributes for batch in batches]),
        torch.cat([batch.source + shift for batch, shift in zip(batches, shifts, strict=True)]),
        torch.cat([batch.target + shift for batch, shift in zip(batches, shifts, strict=True)]),
        torch.cat([batch.edge_colours for batch in batches]),
        torch.cat([batch.edge_features for batch in batches]),
        batches[0].directed,
    )


def pair_keys(first: Tensor, second: Tensor) -> Tensor:
    """Pack pairs of node numbers into integers that sort as the pairs do."""
    return first << 32 | second


def unpair(keys: Tensor) -> tuple[Tensor, Tensor]:
    return keys >> 32, keys & 0xFFFFFFFF


def merge_edges(source: Tensor, target: Tensor, directed: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the distinct edges, sorted, and the one that each given edge became."""
    if not directed:
        source, target = torch.minimum(source, target), torch.maximum(source, target)
    keys, merged = numbered(pair_keys(source, target), nearly_in_order=True)
    return *unpair(keys), merged


def edge_weights(ends: Tensor, merged: Tensor, edges: int, weights: Tensor | None) -> Tensor:
    """Return [E] each merged edge's weight, from its rows' [2, M] ends and [M] weights, which are 1 if not given.

    Repeats add up in each direction, and an undirected edge that is listed both ways counts once.
    """
    slots = 2 * merged + (ends[0] > ends[1])
    totals = torch.zeros(2 * edges, dtype=torch.float64, device=ends.device)
    return totals.index_add_(0, slots, totals.new_ones(len(slots)) if weights is None else weights).view(-1, 2).amax(1)
