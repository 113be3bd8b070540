"""Small edits to every graph of a batch at once: the contrast that training learns from, and planted test faults."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from lgkde.model.fit.edit import Edit
from lgkde.model.ops.batch import Batch, pair_keys
from lgkde.model.ops.devices import memory_factor
from lgkde.model.ops.tensors import Random

LOW_ENERGY, HIGH_ENERGY = 0.5, 0.75
LARGEST_RATIO = 10.0


# Each kind of edit takes [G] counts: how many times to try it in each graph.


def swap_labels(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Exchange the labels and attributes of pairs of nodes that differ."""
    graph = torch.repeat_interleave(counts)
    one, other = first_valid(graph, lambda g: _node_pairs(batch, g, random), lambda u, v: _differ(batch, u, v))
    alone = torch.bincount(torch.cat([one, other]), minlength=batch.nodes) == 1
    one, other = (ends[alone[one] & alone[other]] for ends in (one, other))
    edit = Edit.nothing(batch)
    edit.donors[one], edit.donors[other] = other, one
    return edit


def relabel(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Give a node the labels and attributes of a different node from anywhere in the batch."""

    def draw(graph: Tensor) -> tuple[Tensor, ...]:
        return any_node(batch, graph, random), random.below(torch.full_like(graph, batch.nodes))

    node, donor = first_valid(torch.repeat_interleave(counts), draw, lambda u, v: _differ(batch, u, v))
    edit = Edit.nothing(batch)
    edit.donors[node] = donor
    return edit


def add_edge(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Join two nodes that were not neighbours."""
    graph = with_edges(batch, counts)
    one, other = first_valid(graph, lambda g: _node_pairs(batch, g, random), lambda u, v: _apart(batch, u, v))
    return replace(Edit.nothing(batch), source=one, target=other, like=any_edge(batch, batch.graph[one], random))


def remove_edge(batch: Batch, counts: Tensor, random: Random) -> Edit:
    return replace(Edit.nothing(batch), removed=any_edge(batch, with_edges(batch, counts), random))


def move_edge(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Point an edge at another node."""
    edge, node = first_valid(
        with_edges(batch, counts),
        lambda graph: (any_edge(batch, graph, random), any_node(batch, graph, random)),
        lambda edge, node: _apart(batch, batch.source[edge], node),
    )
    return replace(Edit.nothing(batch), removed=edge, source=batch.source[edge], target=node, like=edge)


def rewire(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Exchange the targets of two edges, which keeps every degree."""
    source, target = batch.source, batch.target
    one, other = first_valid(
        with_edges(batch, counts),
        lambda graph: (any_edge(batch, graph, random), any_edge(batch, graph, random)),
        lambda a, b: _apart(batch, source[a], target[b]) & _apart(batch, source[b], target[a]),
    )
    both = torch.cat([one, other])
    return replace(
        Edit.nothing(batch), removed=both, source=source[both], target=target[torch.cat([other, one])], like=both
    )


def spectral(batch: Batch, counts: Tensor, random: Random, most_nodes: int) -> Edit:
    """Remove or add edges by damping a graph's strongest singular values, or by lifting its weakest.

    A graph of more than `most_nodes` nodes is edited in one patch of that many, so no large matrix is decomposed.
    """
    chosen = _patches(batch, (counts > 0) & (batch.edge_counts > 0), random, most_nodes)
    sizes = batch.graph_sum(chosen.long())
    nodes, first = chosen.nonzero()[:, 0], sizes.cumsum(0) - sizes
    local = chosen.cumsum(0) - 1 - first[batch.graph]
    inside = (chosen[batch.source] & chosen[batch.target] & (batch.source != batch.target)).nonzero()[:, 0]
    removed, added = [batch.source[:0]], [batch.source.new_zeros(2, 0)]

    padded = (sizes + 7) // 8 * 8
    for width in padded[padded > 0].unique().tolist():
        for graphs in (padded == width).nonzero()[:, 0].split(max(1, 2**22 * memory_factor(batch.device) // width**2)):
            slots = torch.full_like(sizes, -1).index_copy_(0, graphs, torch.arange(len(graphs), device=batch.device))
            edges = inside[slots[batch.graph[batch.source[inside]]] >= 0]
            slot, row, column = (
                slots[batch.graph[batch.source[edges]]],
                local[batch.source[edges]],
                local[batch.target[edges]],
            )
            before = batch.labels.new_zeros(len(graphs), width, width)
            before[slot, row, column] = before[slot, column, row] = 1
            after = reshape_spectrum(before, random.uniform(len(graphs)) < 0.5)
            removed.append(edges[~after[slot, row, column]])
            slot, row, column = (after & (before == 0)).triu(1).nonzero().T
            added.append(nodes[first[graphs[slot]] + torch.stack([row, column])])
    source, target = torch.cat(added, 1)
    like = any_edge(batch, batch.graph[source], random)
    return replace(Edit.nothing(batch), removed=torch.cat(removed), source=source, target=target, like=like)


def reshape_spectrum(adjacency: Tensor, adding: Tensor) -> Tensor:
    """Return the edited [B, n, n] adjacency of symmetric matrices; [B] `adding` chooses to add edges or remove them."""
    values, vectors = torch.linalg.eigh(adjacency)  # of a symmetric matrix, the singular values are |eigenvalues|
    singular, order = values.abs().sort(descending=True)
    energy = singular.square() / singular.square().sum(1, keepdim=True).clamp(min=1e-12)
    before = energy.cumsum(1) - energy
    high, low = before < LOW_ENERGY, (before >= HIGH_ENERGY) & (singular > 1e-4)
    mean_high, mean_low = ((singular * group).sum(1) / group.sum(1).clamp(min=1) for group in (high, low))
    ratio = (mean_high / mean_low.clamp(min=1e-12)).clamp(1, LARGEST_RATIO)[:, None]
    factors = torch.where(adding[:, None], ratio.where(low, 1), (1 / ratio).where(high, 1))
    values = values * torch.empty_like(factors).scatter_(1, order, factors)
    rebuilt = (vectors * values[:, None, :]) @ vectors.mT
    return rebuilt + rebuilt.mT > 1


def _patches(batch: Batch, graphs: Tensor, random: Random, most_nodes: int) -> Tensor:
    """Return [N] whether each node is among the `most_nodes` nearest to a random one, in the [G] chosen graphs."""
    heat = batch.labels.new_zeros(batch.nodes, 1)
    heat[any_node(batch, graphs.nonzero()[:, 0], random)] = 1
    for _ in range(8):
        heat = heat + batch.neighbour_mean(heat)
    order = heat[:, 0].argsort(descending=True, stable=True)
    order = order[batch.graph[order].argsort(stable=True)]
    rank = torch.arange(batch.nodes, device=batch.device) - batch.starts[batch.graph]
    return torch.empty_like(rank).index_copy_(0, order, rank).lt(most_nodes) & graphs[batch.graph]


def first_valid(
    graph: Tensor, draw: Callable[[Tensor], tuple[Tensor, ...]], valid: Callable[..., Tensor], tries: int = 8
) -> tuple[Tensor, ...]:
    """Draw several candidates for each of [K] edits, and keep the first valid one of each edit that has one."""
    candidates = draw(graph.repeat_interleave(tries))
    good = valid(*candidates).view(-1, tries)
    first = (good & (good.cumsum(1) == 1)).flatten()
    return tuple(part[first] for part in candidates)


def with_edges(batch: Batch, counts: Tensor) -> Tensor:
    return torch.repeat_interleave(counts * (batch.edge_counts > 0))


def any_node(batch: Batch, graph: Tensor, random: Random) -> Tensor:
    return batch.starts[graph] + random.below(batch.sizes[graph])


def _node_pairs(batch: Batch, graph: Tensor, random: Random) -> tuple[Tensor, Tensor]:
    return any_node(batch, graph, random), any_node(batch, graph, random)


def any_edge(batch: Batch, graph: Tensor, random: Random) -> Tensor:
    return (batch.edge_counts.cumsum(0) - batch.edge_counts)[graph] + random.below(batch.edge_counts[graph])


def _differ(batch: Batch, one: Tensor, other: Tensor) -> Tensor:
    if batch.labels.shape[1]:
        return batch.colours[one] != batch.colours[other]
    return (batch.attributes[one] != batch.attributes[other]).any(1)


def _apart(batch: Batch, one: Tensor, other: Tensor) -> Tensor:
    """Whether pairs are two nodes and not neighbours."""
    links, wanted = pair_keys(*batch.links), pair_keys(one, other)
    return (one != other) & (torch.searchsorted(links, wanted) == torch.searchsorted(links, wanted, right=True))


EDITS: dict[str, Callable[[Batch, Tensor, Random], Edit]] = {
    edit.__name__: edit for edit in (swap_labels, relabel, add_edge, remove_edge, move_edge, rewire)
}
