"""Find the abnormal graphs in the training data, which a steep density would otherwise learn as normal.

Only its share tells a rare normal kind from contamination. A kind that fits well inside `gamma_th` is trimmed, since
it may be flagged; a larger one is normal, however odd it looks. No more than `gamma_th` is trimmed in all. The rule is
learned from the fitting graphs, and the held-out graphs are judged by the same one.
"""

import numpy as np
import torch
from torch import Tensor, nn

from lgkde.model.features.details import Details
from lgkde.model.features.patterns import Census, censuses, least_counts
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import nearest, quantile, squared_distances, whitening
from lgkde.model.piece import Constants, Piece
from lgkde.model.views.base import NodeValues

BULK = 0.9  # the share of the graphs that the centre and covariance are taken from
# A clear outlier's squared distance is so many times the bulk's largest. Where graphs mostly repeat, as log sessions
# do, the bulk has a sharp edge; where all differ, as molecules do, normal graphs trail far beyond it.
CLEAR_AMONG_REPEATS, CLEAR_AMONG_UNIQUE = 3.0, 25.0
KIND_SHARE = 0.75  # of gamma_th: a kind with more is normal
FINDING_SHARE = 0.2  # likewise for a kind that is ordinary but for one finding
ALONE = 0.6  # of a graph's squared distance from the centre: neighbours within this are its kind
ROUNDS = 3
MOST_POINTS = 1024


class Trimming(Piece):
    """A graph is trimmed if it is far from all but a few training graphs, or has a finding that only a few have.

    Distance is Mahalanobis's, over a graph's size and its mix of labels and attributes.

    Attributes:
        few: a kind with fewer training graphs than this is trimmed.
        level: the squared distance past which a graph is far.
        share: how much of the fitting data was trimmed.
        families: how many censuses of findings it keeps.
        rare: a finding that no more training graphs have is trimmed.
        centre, axes: the bulk's mean and whitening.
        points, copies: a sample of the training graphs, whitened.
    """

    few: int = 1
    level: float = CLEAR_AMONG_UNIQUE
    share: float = 0.0
    families: int = 0
    rare: int = 0
    centre: Tensor
    axes: Tensor
    points: Tensor
    copies: Tensor

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.censuses = nn.ModuleList(Census.new() for _ in range(self.families))

    def fit(self, details: Details, nodes: NodeValues, copies: Tensor, gamma_th: float) -> Tensor:
        """Learn from distinct graphs in random order with their [G] copies, and return [G] which are trimmed."""
        summaries, weights = _summaries(details.batch, nodes), copies.double()
        for _ in range(ROUNDS):
            ridge = 0.005 + summaries.shape[1] / float(copies.sum())  # few graphs pin down few directions
            self.centre, self.axes = whitening(summaries, weights, ridge)
            squared = ((summaries - self.centre) @ self.axes).square().sum(1)
            edge = quantile(squared, copies, BULK).clamp(min=4)
            weights = copies.double() * (squared <= edge)
        self.axes = self.axes / edge.sqrt()
        points = (summaries - self.centre) @ self.axes
        # Each sampled graph stands for those that were left out of the sample. Copies are counted in full.
        sampled = (copies > 1) | ((copies == 1).cumsum(0) <= MOST_POINTS)
        stands_for = max(1.0, int((copies == 1).sum()) / MOST_POINTS)
        self.points, self.copies = points[sampled].float(), copies.where(copies > 1, stands_for)[sampled]
        budget = gamma_th * float(copies.sum())
        self.few = int(min(KIND_SHARE * budget + 2, budget)) + 1  # the 2 allows for chance in a small set
        far = self._isolation(summaries)
        unique = float((copies == 1).sum() / copies.sum())
        clear = float(np.interp(unique, [0.2, 0.5], [CLEAR_AMONG_REPEATS, CLEAR_AMONG_UNIQUE]))
        self.level = max(clear, float(quantile(far, copies, 1 - gamma_th)))
        trimmed = far > self.level

        # Where rare findings are themselves common, they are the normal data's long tail, and no sign of a fault.
        sessions = details.graphs.steps is not None  # which always have a tail of rare longer runs
        each = [census for census in censuses(details.schema, sessions) if census.length <= 2]
        rarest = torch.stack([least_counts(census.fit(details, copies), len(copies)) for census in each]).amin(0) + 1
        rare = min(int(FINDING_SHARE * budget) + 2, self.few - 1)
        if copies[trimmed | (rarest <= max(rare, 2 * rare - 2))].sum() <= (budget if sessions else self.few - 1):
            self.rare = rare
            trimmed, self.families, self.censuses = trimmed | (rarest <= self.rare), len(each), nn.ModuleList(each)
        self.share = float(copies[trimmed].sum() / copies.sum())
        return trimmed

    def forward(self, details: Details, nodes: NodeValues) -> Tensor:
        """Return [G] which of these graphs the rule trims."""
        trimmed = self._isolation(_summaries(details.batch, nodes)) > self.level
        for census in self.censuses:
            trimmed |= least_counts(census(details), len(trimmed)) <= self.rare
        return trimmed

    def _isolation(self, summaries: Tensor) -> Tensor:
        """Return [G] the squared distance within which there are `few` training graphs, or 0 if they are its kind."""
        found = []
        for points in ((summaries - self.centre) @ self.axes).float().split(1024):
            squared, counted, _ = nearest(squared_distances(points, self.points), self.copies, self.few)
            around, from_centre = squared.where(counted > 0, 0).amax(1), points.square().sum(1)
            # With that many much nearer than the bulk is, it belongs to a kind, however loose.
            found.append(around.minimum(from_centre) * (around > ALONE * from_centre))
        return torch.cat(found)


def _summaries(batch: Batch, nodes: NodeValues) -> Tensor:
    means = [batch.graph_sum(nodes[name]) / batch.sizes[:, None] for name in ("labels", "attributes") if name in nodes]
    return torch.cat([*means, batch.log_sizes], 1).double()
