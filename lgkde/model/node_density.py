"""The node-level density: how far each node lies from the nearest training node. It finds one wrong atom or call."""

import torch
from torch import Tensor, nn

from lgkde.model.tensors import distinct, hash_rows, products, room

BLOCK = 64
SOFTENING = 0.05  # distances far below this count as nothing, so that rounding cannot break a tie
SHARED = -1  # the owner of a node that several training graphs have


class NodeDensity(nn.Module):
    """A sample of distinct training nodes, and the search among them."""

    points: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("points", torch.empty(0))

    def fit(self, points: Tensor, graphs: Tensor, most: int) -> Tensor:
        """Keep the first `most` distinct of [N, d] points, and return the one graph that has each, or SHARED."""
        first, place = distinct(hash_rows(points))
        owners = graphs[first].index_fill_(0, place[graphs != graphs[first][place]], SHARED)
        kept = first.argsort()[:most]
        kept = kept[torch.arange(-(-len(kept) // BLOCK) * BLOCK, device=kept.device) % len(kept)]  # whole blocks
        self.points = points[first[kept]]
        return owners[kept]

    def forward(self, points: Tensor, hidden: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Return [N] distances. `hidden` gives each query's and each kept point's graph, for leaving a graph out."""
        keys = hash_rows(points)
        first, place = distinct(keys if hidden is None else keys + hidden[0])
        points, norms, winners = points[first], self.points.square().sum(1), []
        height = max(1, 2**20 * room(points.device) // len(self.points))
        for rows, own in zip((-2 * points).split(height), first.split(height), strict=True):
            squared = products(rows, self.points, norms)  # less |query|², which changes no winner
            if hidden is not None:
                squared.masked_fill_(hidden[0][own, None] == hidden[1], torch.inf)
            # argmin is ten times slower than amin, so find the winning block first.
            blocks = squared.view(len(rows), -1, BLOCK)
            block = blocks.amin(2).argmin(1)
            winners.append(block * BLOCK + blocks[torch.arange(len(rows), device=rows.device), block].argmin(1))
        squared = (points - self.points[torch.cat(winners)]).square_().sum(1)  # directly: the product form rounds
        return (squared + SOFTENING**2).sqrt_().sub_(SOFTENING)[place]
