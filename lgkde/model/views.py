"""The fixed views: what each node looks like from several angles, and what the whole graph looks like."""

import torch
from torch import Tensor, nn

from lgkde.model.features.walks import closed_walks
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import declare, hash_rows, scramble

SUBTREE_DEPTH = 4
SUBTREE_BUCKETS = 512
LEAST_DEVIATION = 0.01

Views = dict[str, Tensor]  # [N, width] values by the view's name


def node_views(batch: Batch) -> Views:
    """Return each view that this kind of graph has, as [N, width] raw values."""
    returns, ring_counts = closed_walks(batch)
    views = {"shape": _shape(batch, returns), "walks": returns, "rings": _rings(batch, ring_counts)}
    if batch.labels.shape[1]:
        near = batch.neighbour_mean(batch.labels)
        views["labels"] = torch.cat([batch.labels, near, batch.neighbour_mean(near)], 1)
    else:
        structure = torch.cat([views["shape"], returns], 1)
        views["labels"] = torch.cat([structure, batch.neighbour_mean(structure)], 1)
    if batch.attributes.shape[1]:
        views["attributes"] = batch.attributes
    if batch.edge_features.shape[1]:
        views["edges"] = _edges(batch)
    return views


def _shape(batch: Batch, returns: Tensor) -> Tensor:
    node, neighbour = batch.links
    degree = batch.degree.float()[:, None]
    log_degree = degree.log1p()
    mean = batch.neighbour_mean(log_degree)
    gaps = log_degree.index_select(0, neighbour) - mean.index_select(0, node)
    deviation = batch.over_links(gaps.square_(), "mean").sqrt_()
    looped = torch.zeros_like(degree).index_fill_(0, batch.source[batch.source == batch.target], 1)
    reach = batch.neighbour_sum(degree).log1p()
    return torch.cat([log_degree, mean, deviation, degree * returns[:, 1:2], reach, looped], 1)


def _rings(batch: Batch, counts: Tensor) -> Tensor:
    """The mean and the least, over a node's links, of the log number of rings of each length through the link."""
    counts = counts.log1p()
    return torch.cat([batch.over_links(counts, "mean"), -batch.over_links(-counts, "max")], 1)


def _edges(batch: Batch) -> Tensor:
    """What a node's edges carry; in a directed graph, outgoing and incoming apart, with the labels they lead to."""

    def gather(node: Tensor, values: Tensor) -> Tensor:
        count = torch.bincount(node, minlength=batch.nodes)[:, None].float()
        total = values.new_zeros(batch.nodes, values.shape[1]).index_add_(0, node, values)
        return torch.cat([total / count.clamp(min=1).sqrt(), count.log1p()], 1)

    if not batch.directed:
        return gather(torch.cat([batch.source, batch.target]), batch.edge_features.repeat(2, 1))
    ends = ((batch.source, batch.target), (batch.target, batch.source))
    return torch.cat([gather(near, torch.cat([batch.edge_features, batch.labels[far]], 1)) for near, far in ends], 1)


class Scaling(nn.Module):
    """Centres one node view, and scales it so that the mean squared distance between training nodes is 1."""

    centre: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        declare(self, "centre", "scale")

    def fit(self, values: Tensor, by_column: bool, least: float | None) -> None:
        """Learn from [N, width] training nodes.

        Args:
            by_column: first give each column the same deviation, for columns that have no common unit.
            least: the mean squared distance to assume where nodes are more alike than that; None only centres.
        """
        variance, self.centre = torch.var_mean(values, 0, correction=0)
        self.scale = variance.sqrt().clamp(min=LEAST_DEVIATION).reciprocal() if by_column else torch.ones_like(variance)
        if least is not None:
            self.scale *= (2 * (variance * self.scale.square()).sum()).clamp(min=least).rsqrt()

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.centre).mul_(self.scale)


def subtree_colours(batch: Batch, start: Tensor, edge_colours: Tensor) -> Tensor:
    """Return [SUBTREE_DEPTH, N] Weisfeiler-Leman colours from depth 1: equal where surroundings match that far."""
    outward = scramble(edge_colours) | 1
    inward = scramble(edge_colours + 1) | 1 if batch.directed else outward
    colours = [scramble(start)]
    for _ in range(SUBTREE_DEPTH):
        last = colours[-1]
        total = last.index_add(0, batch.source, last.index_select(0, batch.target) * outward)
        colours.append(scramble(total.index_add_(0, batch.target, last.index_select(0, batch.source) * inward)))
    return torch.stack(colours[1:])


def subtrees(batch: Batch, views: Views) -> Tensor:
    """Return [G, SUBTREE_BUCKETS] unit vectors that sketch which subtree colours each graph has.

    Each distinct colour adds +1 or -1 to one bucket, so that collisions cancel on average at any graph size.
    """
    colours = subtree_colours(batch, batch.colours if batch.labels.shape[1] else batch.degree, batch.edge_colours)
    present = (batch.graph << 36 | colours & (2**36 - 1)).flatten().unique()
    cells = (present >> 36) * SUBTREE_BUCKETS + (present & (SUBTREE_BUCKETS - 1))
    sketch = batch.labels.new_zeros(len(batch) * SUBTREE_BUCKETS).index_add_(0, cells, (present >> 34 & 2) - 1.0)
    return nn.functional.normalize(sketch.view(len(batch), -1))


def size(batch: Batch, views: Views) -> Tensor:
    """Return [G, 2] log node and edge counts."""
    return torch.stack([batch.sizes, batch.edge_counts], 1).float().log1p()


def profile(batch: Batch, views: Views) -> Tensor:
    """Return [G, d] each graph's mean node."""
    return batch.graph_sum(joined(views)) / batch.sizes[:, None]


def joined(views: Views) -> Tensor:
    """Return [N, d] the fixed views side by side, less the rings, which only the encoder reads."""
    return torch.cat([values for name, values in views.items() if name not in ("rings", "learned")], 1)


def whitening(vectors: Tensor) -> Tensor:
    """Return the [d, d] map that evens out the variance of [G, d] vectors, but for the slightest directions."""
    centred = (vectors - vectors.mean(0)).double()
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(vectors))
    return (axes / (variances + 0.1 * variances.mean() + 1e-5).sqrt()).float()


def fingerprints(batch: Batch, views: Views) -> Tensor:
    """Return [G] hashes that are equal only for graphs that no view can tell apart."""
    start = batch.colours + hash_rows(torch.cat([views["walks"], views["rings"], batch.attributes], 1))
    return batch.graph_sum(subtree_colours(batch, start, batch.edge_colours + hash_rows(batch.edge_features))[-1])
