"""One score from the parts."""

import math

import torch
from torch import Tensor

from lgkde.model.ops.tensors import quantile
from lgkde.model.parts.base import Part
from lgkde.model.piece import Piece
from lgkde.model.scale import TAIL_SHARES

TINY = 1e-6  # keeps shares of a sum of zeros defined


class Join(Piece):
    """score = log(exp(S) + Σ_alarms w · exp(e)),    S = Σ_others w · e / divisor.

    Most parts add up, so that several mild signs make a strong one. An alarm stands beside their sum, so that it
    can flag a graph that is ordinary in every other way. The divisor puts the sum on the scale of the parts.
    """

    divisor: float = 1.0

    def fit(self, parts: dict[str, Part], evidence: dict[str, Tensor], copies: Tensor) -> None:
        summed = [name for name, part in parts.items() if not part.alarm]
        total = torch.stack([parts[name].weight * evidence[name] for name in summed]).sum(0)
        share = TAIL_SHARES[-1]
        # Where training graphs are all alike, the sum is still held to what independent parts would give.
        least = math.hypot(*(parts[name].weight for name in summed if parts[name].least))
        self.divisor = max(float(quantile(total, copies, 1 - share)) / -math.log(share), least)

    def forward(self, parts: dict[str, Part], evidence: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return [G] terms that add up to the score: each part's share of the odds, times the score."""
        terms = {name: p.weight / self.divisor * evidence[name] for name, p in parts.items() if not p.alarm}
        alarms = {name: evidence[name] + math.log(p.weight) for name, p in parts.items() if p.alarm}
        if not alarms:
            return terms
        total = torch.stack(list(terms.values())).sum(0) + len(terms) * TINY
        odds = torch.stack([total, *alarms.values()])
        of_sum, *of_alarms = odds.logsumexp(0) * odds.softmax(0)
        terms = {name: of_sum * (term + TINY) / total for name, term in terms.items()}
        return terms | dict(zip(alarms, of_alarms, strict=True))
