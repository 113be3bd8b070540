"""The method's own score: how sparse the training graphs are around a graph."""

from functools import lru_cache

import torch
from torch import Tensor

from lgkde.model.distance import Embedding
from lgkde.model.ops.tensors import Random, nearest, quantile, without_self
from lgkde.model.parts.base import Memory, Observation, Part
from lgkde.settings import Settings

CLOSE = 0.05  # squared distances below this are recomputed directly
LEAST_SPREAD = 0.01
WIDENING = 0.75


class Graph(Part):
    """-log f(G), under the multi-scale KDE. A reference that lies far from the others has wider kernels:

        d²(G, r) is multiplied by  (median spread / spread of r) ^ WIDENING,

    where r's spread is its mean squared distance to its nearest training graphs.
    """

    means = "distance from normal graphs"
    least: float | None = 0.6
    distance_factors: Tensor

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        memory = seen.memory
        copies = memory.copies
        blocks = torch.arange(len(copies), device=copies.device).split(1024)

        @lru_cache(maxsize=4)  # which holds them all, unless max_references was raised
        def squared(k: int) -> Tensor:
            return memory.distance.squared(memory.references[blocks[k]], memory.references)

        self.distance_factors = torch.ones_like(copies)
        if settings.neighbours:
            spread = torch.cat(
                [spreads(squared(k), without_self(copies, own), settings.neighbours) for k, own in enumerate(blocks)]
            )
            self.distance_factors = (quantile(spread, copies, 0.5) / spread) ** WIDENING
        return torch.cat(
            [
                self._sparseness(memory, memory.references[own], squared(k), without_self(copies, own))
                for k, own in enumerate(blocks)
            ]
        )

    def forward(self, seen: Observation) -> Tensor:
        return self._sparseness(seen.memory, seen.embedding, seen.squared, seen.memory.copies)

    def _sparseness(self, memory: Memory, queries: Embedding, squared: Tensor, copies: Tensor) -> Tensor:
        near, counted, positions = memory.kde.nearest(squared * self.distance_factors, copies)
        if not queries.clouds:
            # The matrix-product form's rounding would show through so steep a kernel, and part graphs that tie.
            for row, column in (part.T for part in (near < CLOSE).logical_and_(counted > 0).nonzero().split(256)):
                reference = positions[row, column]
                gaps = memory.references.vectors.index_select(0, reference).sub_(queries.vectors.index_select(0, row))
                near[row, column] = torch.linalg.vector_norm(gaps, dim=1).square_() * self.distance_factors[reference]
        return copies.sum(-1).log() - memory.kde(near, counted)


def spreads(squared: Tensor, copies: Tensor, neighbours: int) -> Tensor:
    """Return each row's mean squared distance to its nearest training graphs, from [Q, R] distances and copies."""
    squared, counted, _ = nearest(squared, copies, neighbours)
    return (squared * counted).sum(1) / counted.sum(1).clamp(min=1) + LEAST_SPREAD
