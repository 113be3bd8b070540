"""One score from the parts."""

import math

import torch
from torch import Tensor

from lgkde.model.allowance import Allowance
from lgkde.model.features.details import Details
from lgkde.model.ops.tensors import quantile
from lgkde.model.parts.base import Part
from lgkde.model.piece import Constants, Piece
from lgkde.model.scale import TAIL_SHARES

TINY = 1e-6  # keeps shares of a sum of zeros defined


class Join(Piece):
    """score = log(exp(S) + Σ_alarms w · exp(3 + steepness · (e - onset))) - the kind's allowance,

    where S = Σ_others w · e / divisor.

    Most parts add up, so that several mild signs make a strong one. An alarm stands beside their sum, so that it
    can flag a graph that is ordinary in every other way. It is silent until near its onset. The divisor makes
    the sum pass 3, which is -log 0.05, for 5% of normal graphs.
    """

    divisor: float = 1.0
    steepness: float = 1.5

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.allowance = Allowance.new()

    def fit(self, parts: dict[str, Part], evidence: dict[str, Tensor], details: Details, copies: Tensor) -> None:
        summed = [name for name, part in parts.items() if not part.alarm]
        total = torch.stack([parts[name].weight * evidence[name] for name in summed]).sum(0)
        share = TAIL_SHARES[-1]
        # Where training graphs are all alike, the sum is still held to what independent parts would give.
        least = math.hypot(*(parts[name].weight for name in summed if parts[name].least))
        self.divisor = max(float(quantile(total, copies, 1 - share)) / -math.log(share), least)
        self.allowance.fit(details, torch.stack([*self(parts, evidence, details).values()]).sum(0), copies)

    def forward(self, parts: dict[str, Part], evidence: dict[str, Tensor], details: Details) -> dict[str, Tensor]:
        """Return [G] terms that add up to the score: each part's share of the odds, times the score."""
        terms = {name: p.weight / self.divisor * evidence[name] for name, p in parts.items() if not p.alarm}
        alarms = {
            name: 3 + self.steepness * (evidence[name] - part.alarm) + math.log(part.weight)
            for name, part in parts.items()
            if part.alarm
        }
        if not alarms and not len(self.allowance.amounts):
            return terms
        total = torch.stack(list(terms.values())).sum(0) + len(terms) * TINY
        odds = torch.stack([total, *alarms.values()])
        of_sum, *of_alarms = self.allowance(details, odds.logsumexp(0)) * odds.softmax(0)
        terms = {name: of_sum * (term + TINY) / total for name, term in terms.items()}
        return terms | dict(zip(alarms, of_alarms, strict=True))
