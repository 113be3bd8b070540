"""The node-level density: how far each node lies from the nearest training node. It finds one wrong atom or call."""

import torch
from torch import Tensor, nn

from lgkde.model.ops.devices import room
from lgkde.model.ops.tensors import Random, declare, distinct, hash_rows, products

BLOCK = 32
SOFTENING = 0.05  # distances far below this count as nothing, so that rounding cannot break a tie
SHARED = -1  # the owner of a node that several training graphs have


class NodeDensity(nn.Module):
    """A sample of distinct training nodes, and the search among them."""

    points: Tensor

    def __init__(self) -> None:
        super().__init__()
        declare(self, "points")

    def fit(self, points: Tensor, graphs: Tensor, most: int, random: Random) -> Tensor:
        """Keep `most` distinct ones of [N, d] shuffled points, and return the one graph that has each, or SHARED."""
        first, place = distinct(hash_rows(points))
        owners = graphs[first].index_fill_(0, place[graphs != graphs[first][place]], SHARED)
        kept, most = first.argsort(), most // BLOCK * BLOCK
        if len(kept) > most:
            # Half are as common as in the data. The rest favour points far from those kept, to cover the rare kinds.
            kept, points = kept[: -(-most // 2 // BLOCK) * BLOCK], points[first]
            while len(kept) < most:
                self.points = points[kept]
                count = min(most - len(kept), max(1, most // 8 // BLOCK) * BLOCK)
                kept = torch.cat(
                    [kept, (self(points).square() / -random.uniform(len(points)).log()).topk(count).indices]
                )
        else:
            kept, points = (
                kept[torch.arange(-(-len(kept) // BLOCK) * BLOCK, device=kept.device) % len(kept)],
                points[first],
            )
        self.points = points[kept]  # in whole blocks
        return owners[kept]

    def forward(self, points: Tensor, hidden: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Return [N] distances. `hidden` gives each query's and each kept point's graph, for leaving a graph out."""
        keys = hash_rows(points)
        first, place = distinct(keys if hidden is None else keys + hidden[0])
        points, norms, winners = points.index_select(0, first), self.points.square().sum(1), []
        height = max(1, 2**19 * room(points.device) // len(self.points))
        for rows, own in zip((-2 * points).split(height), first.split(height), strict=True):
            squared = products(rows, self.points, norms)  # less |query|², which changes no winner
            if hidden is not None:
                squared.masked_fill_(hidden[0][own, None] == hidden[1], torch.inf)
            # argmin is ten times slower than amin, so find the winning block first.
            block = squared.view(len(rows), BLOCK, -1).amin(1).argmin(1, keepdim=True)
            members = block + torch.arange(0, len(self.points), len(self.points) // BLOCK, device=rows.device)
            winners.append(members.gather(1, squared.gather(1, members).argmin(1, keepdim=True))[:, 0])
        # Directly, as the product form rounds.
        squared = self.points.index_select(0, torch.cat(winners)).sub_(points).square_().sum(1)
        return (squared + SOFTENING**2).sqrt_().sub_(SOFTENING)[place]
