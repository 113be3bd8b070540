"""Judge a graph against graphs like it, so that one common kind does not get most of the false alarms."""

import torch
from torch import Tensor

from lgkde.model.features.details import Details
from lgkde.model.ops.tensors import quantile
from lgkde.model.parts.base import commonest, sums_by_kind
from lgkde.model.piece import Piece

LEAST_SHARE, LEAST_GRAPHS = 0.035, 30  # of a kind
MOST_LABELS, MOST_KINDS = 256, 512
ROUNDS = 5


class Allowance(Piece):
    """What is taken off the scores of a common kind, such as the traces of a complex endpoint:

        a = max(0, the kind's 92nd percentile - the 95th percentile of all training graphs, after their allowances).

    It is phased in from the score `start` to `start` + `ramp` + a, so that low scores stay as they are and the kind's
    graphs keep their order. Graphs are of one kind when they have nearly the same labels, and about the same size.

    Attributes:
        likeness: the least cosine between the sets of labels of one kind.
        size_gap: the largest gap in log size within one kind.
        labels: the commonest labels, sorted.
        kinds, amounts: the K kinds that have an allowance, as `_describe` gives them, and how much.
    """

    likeness: float = 0.88
    size_gap: float = 0.65
    start: float = 0.0
    ramp: float = 1.0
    labels: Tensor
    kinds: Tensor
    amounts: Tensor

    def fit(self, details: Details, scores: Tensor, copies: Tensor) -> None:
        """Learn from the references' [R] scores, each found with that graph left out."""
        self.labels = commonest(details.labels, details.batch.graph, copies, MOST_LABELS)
        described = self._describe(details)
        coarse = torch.cat([described[:, :-1], (described[:, -1:] * 4).round() / 4], 1)
        kinds, place = coarse.unique(dim=0, return_inverse=True)
        kinds = kinds[torch.bincount(place, copies).argsort(descending=True, stable=True)[:MOST_KINDS]]
        members = self._alike(kinds, described, self.size_gap) * copies  # [K, R]
        common = members.sum(1) >= max(LEAST_SHARE * float(copies.sum()), LEAST_GRAPHS)
        # A kind stands apart. The large end of a smooth range of sizes is no kind, and may be flagged for being large.
        common &= (self._alike(kinds, described, 1.6 * self.size_gap) * copies).sum(1) <= 1.4 * members.sum(1)
        kinds, highs = kinds[common], scores.new_tensor([quantile(scores, own, 0.92) for own in members[common]])
        lowered = scores
        for _ in range(ROUNDS):  # each allowance lowers that percentile, which raises the allowances
            level = float(quantile(lowered, copies, 0.95))
            self.start, self.kinds, self.amounts = level - self.ramp, kinds[highs > level], highs[highs > level] - level
            lowered = self._lowered(described, scores)

    def forward(self, details: Details, scores: Tensor) -> Tensor:
        """Return [G] scores, less their allowance."""
        return self._lowered(self._describe(details), scores) if len(self.amounts) else scores

    def _lowered(self, described: Tensor, scores: Tensor) -> Tensor:
        alike = self._alike(described, self.kinds, self.size_gap)
        amounts = (alike * self.amounts).sum(1) / alike.sum(1).clamp(min=1)
        return scores - amounts * ((scores - self.start) / (self.ramp + amounts)).clamp(0, 1)

    def _alike(self, some: Tensor, others: Tensor, size_gap: float) -> Tensor:
        labels = some[:, :-1] @ others[:, :-1].T >= self.likeness
        return labels & ((some[:, -1:] - others[:, -1]).abs() <= size_gap)

    def _describe(self, details: Details) -> Tensor:
        """Return [G, L + 2] each graph's set of labels as a unit vector, and then its log size."""
        batch = details.batch
        counts = sums_by_kind(batch.labels.new_ones(batch.nodes), batch.graph, len(batch), self.labels, details.labels)
        return torch.cat([torch.nn.functional.normalize(counts.clamp_(max=1)), batch.log_sizes[:, :1]], 1)
