"""Find the clear outliers in the training data, which a steep density would otherwise learn as normal.

One example makes its whole kind dense, so the density cannot find them. A robust Mahalanobis distance can: it looks
at a graph's size and its mix of labels and attributes, where a kind with a small share stays far from the bulk.
"""

import torch
from torch import Tensor, nn

from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import declare, quantile
from lgkde.model.views import Views, size

BULK = 0.9  # the share of the graphs that the centre and covariance are taken from
CLEAR = 6.0  # a clear outlier's squared distance is this many times the bulk's largest
GROSS = 25.0
ROUNDS = 3


class Trimming(nn.Module):
    """The bulk of the training graphs as an ellipsoid, and the share of them that lay grossly far outside it."""

    centre: Tensor
    axes: Tensor
    gross_share: Tensor

    def __init__(self) -> None:
        super().__init__()
        declare(self, "centre", "axes", "gross_share")

    def fit(self, batch: Batch, views: Views, copies: Tensor) -> Tensor:
        """Learn from distinct graphs and their [G] copies, and return their `forward`."""
        summaries, weights = _summaries(batch, views), copies.double()
        ridge = 0.005 + summaries.shape[1] / copies.sum()  # few graphs pin down few directions
        for _ in range(ROUNDS):
            self.centre = weights @ summaries / weights.sum()
            centred = summaries - self.centre
            variances, axes = torch.linalg.eigh((centred.T * weights) @ centred / weights.sum())
            self.axes = axes / (variances + ridge * variances.mean() + 1e-5).sqrt()
            squared = (centred @ self.axes).square().sum(1)
            edge = quantile(squared, copies, BULK).clamp(min=4)
            weights = copies.double() * (squared <= edge)
        self.axes /= edge.sqrt()
        self.gross_share = copies[squared > GROSS * edge].sum() / copies.sum()
        return squared / edge

    def forward(self, batch: Batch, views: Views) -> Tensor:
        """Return each graph's [G] squared distance from the centre, where the edge of the bulk is 1."""
        return ((_summaries(batch, views) - self.centre) @ self.axes).square().sum(1)


def _summaries(batch: Batch, views: Views) -> Tensor:
    means = [batch.graph_sum(views[name]) / batch.sizes[:, None] for name in ("labels", "attributes") if name in views]
    return torch.cat([*means, size(batch, views)], 1).double()
