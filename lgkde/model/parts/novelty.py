"""How much of a graph is new."""

import numpy as np
import torch
from torch import Tensor

from lgkde.model.features.patterns import Census, Patterns
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Observation, Part
from lgkde.model.piece import Constants
from lgkde.settings import Settings

# The part has its full weight where this share of a normal graph's patterns is new. Where hardly any are, `rarest`
# says it all. Where nearly all are, as in proteins, the sum would only count nodes.
USEFUL_SHARES = (0.03, 0.1, 0.5, 0.9)


class Novelty(Part):
    """Σ 1 / (1 + training graphs that have it), over each node's surroundings or each run of events.

    In a session the sum is divided by the number of runs, since a long session is not abnormal for being long.
    """

    setting = "novelty_weight"
    means = "many unfamiliar patterns"
    least: float | None = 0.3

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.census = Census.new(family="subtree", length=3)

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        if seen.details.graphs.steps is not None:
            self.census, self.least = Census.new(family="order", length=5), 0.02
        copies = seen.memory.copies
        found, counts = self.census.fit(seen.details, copies)
        share = float((copies[found.graph] / (1 + counts)).sum() / copies[found.graph].sum())
        self.weight *= float(np.interp(share, USEFUL_SHARES, [0, 1, 1, 0]))
        return self._total(len(seen.batch), found, counts) if self.weight else None

    def forward(self, seen: Observation) -> Tensor:
        return self._total(len(seen.batch), *self.census(seen.details))

    def _total(self, graphs: int, found: Patterns, counts: Tensor) -> Tensor:
        total = counts.new_zeros(graphs).index_add_(0, found.graph, 1 / (1 + counts))
        return (
            total / torch.bincount(found.graph, minlength=graphs).clamp(min=1)
            if self.census.family == "order"
            else total
        )
