"""How well each label and each edge fits its surroundings, judged by the same surroundings in normal graphs.

Surroundings are Weisfeiler-Leman trees that never turn back, so they leave out the label or the edge in question.
An estimate starts from the smallest surroundings, and each wider one that normal graphs also have corrects it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from lgkde.model.features.walks import ClosedWalks
from lgkde.model.ops.batch import Batch, pair_keys
from lgkde.model.ops.tensors import scramble

DEPTH = 5
PRIOR = 0.5  # how many observations the estimate from the narrower surroundings is worth
OWN_GRAPH = 2  # how many a like place in the graph itself is worth
SHORT_RINGS = 4  # rings of 3 to 6 nodes


class Tally:
    """How often each key occurs."""

    def __init__(self, keys: Tensor) -> None:
        self.keys, self.counts = keys.unique(return_counts=True)

    def __call__(self, keys: Tensor) -> Tensor:
        if not len(self.keys):
            return torch.zeros_like(keys)
        place = torch.searchsorted(self.keys, keys).clamp_(max=len(self.keys) - 1)
        return self.counts[place] * (self.keys[place] == keys)


class Trees:
    """A batch's surroundings as hashes, each list from narrow to wide. An edge is two arcs, one from each end.

    Attributes:
        near: [2E] the node that each arc leaves.
        kinds: [2E] each arc's label, direction and shortest ring.
        around: [N] all that surrounds a node, without its own label.
        along: [2E] what lies along an arc, without the label of the node that it leaves.
        whole: [N] a node with its surroundings, rings aside.
        without: [2E] what `whole` would be for the node that an arc leaves, if the edge were not there.
    """

    def __init__(self, batch: Batch) -> None:
        near, far = torch.cat([batch.source, batch.target]), torch.cat([batch.target, batch.source])
        labels, edges = batch.colours, len(batch.source)
        plain = scramble(torch.cat([batch.edge_colours, batch.edge_colours + int(batch.directed)]))
        self.near, self.kinds = near, scramble(plain + _shortest_rings(batch).repeat(2))

        def total(arcs: Tensor) -> Tensor:
            return torch.zeros_like(labels).index_add_(0, near, arcs)

        own, ahead = scramble(total(self.kinds)), scramble(labels[far] + self.kinds)
        self.around, self.along = [scramble(batch.degree), own, total(ahead)], [own[near], own[near] + ahead]
        self.whole, self.without, arcs = [], [], plain
        for _ in range(DEPTH):
            ahead = scramble(labels[far] + self.kinds + scramble(self.around[-1][far] - ahead.roll(edges)))
            self.around.append(total(ahead))
            self.along.append(own[near] + ahead)
            self.whole.append(scramble(total(arcs)) + labels)
            self.without.append(scramble(total(arcs)[near] - arcs) + labels[near])
            arcs = scramble(self.without[-1].roll(edges) + plain)


@dataclass(frozen=True)
class Misfit:
    """Log odds against each label and each edge; far below 0 for the usual.

    Attributes:
        labels: [N] against each node's label.
        commonness: [N] the log share of normal nodes with that label, plus an even share.
        edges: [E] against each edge being there.
    """

    labels: Tensor
    commonness: Tensor
    edges: Tensor


class Surroundings:
    """The surroundings in some normal graphs, with the labels and edges found in them."""

    def __init__(self, normal: Batch) -> None:
        trees, labels = Trees(normal), normal.colours
        self.labels, self.nodes = Tally(labels), normal.nodes
        self.around = [(Tally(keys), Tally(scramble(keys) + labels)) for keys in trees.around]
        self.along = [(Tally(keys), Tally(scramble(keys) + labels[trees.near])) for keys in trees.along]
        self.whole = list(map(Tally, trees.whole))
        self.without = [Tally(scramble(keys) + trees.kinds) for keys in trees.without]

    def misfit(self, batch: Batch) -> Misfit:
        trees, labels, graphs = Trees(batch), batch.colours, scramble(batch.graph)
        share = (self.labels(labels) + PRIOR) / (self.nodes + 1)
        around = _against(share, self.around, trees.around, labels, graphs)
        along = _against(share[trees.near], self.along, trees.along, labels[trees.near], graphs[trees.near])
        arcs = torch.bincount(trees.near, minlength=batch.nodes).clamp(min=1)
        along = torch.zeros_like(around).index_add_(0, trees.near, along) / arcs

        # Of the normal nodes that are like this one but for the edge, what share has such an edge?
        chance = share.new_full(trees.near.shape, 0.1)
        for whole, without, keys in zip(self.whole, self.without, trees.without, strict=True):
            having = without(scramble(keys) + trees.kinds)
            chance = (having + PRIOR * chance) / (having + whole(keys) + PRIOR)
        edges = -chance.logit(1e-6).view(2, -1).sum(0)
        return Misfit((around + along) / 2, (share + 1 / len(self.labels.keys)).log(), edges)


def _against(
    chance: Tensor, tallies: list[tuple[Tally, Tally]], levels: list[Tensor], labels: Tensor, graphs: Tensor
) -> Tensor:
    """Return the log odds against each label. Like places elsewhere in its own graph count too."""

    def count(tally: Tally, keys: Tensor) -> Tensor:
        _, place, alike = (keys + graphs).unique(return_inverse=True, return_counts=True)
        return tally(keys) + OWN_GRAPH * (alike[place] - 1)

    for (places, with_label), keys in zip(tallies, levels, strict=True):
        chance = (count(with_label, scramble(keys) + labels) + PRIOR * chance) / (count(places, keys) + PRIOR)
    return -chance.logit(1e-6)


def _shortest_rings(batch: Batch) -> Tensor:
    """Return [E] the length of the shortest short ring through each edge, or 0."""
    on = ClosedWalks.new()(batch).rings[:, :SHORT_RINGS] > 0
    lengths = torch.cat([(on.long().argmax(1) + 3) * on.any(1), batch.source.new_zeros(1)])
    place = torch.searchsorted(pair_keys(*batch.links), pair_keys(batch.source, batch.target))
    return lengths[place] * (batch.source != batch.target)
