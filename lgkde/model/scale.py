"""Put each part of the score on one scale: about -log of the share of normal graphs that reach a value."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lgkde.model.ops.tensors import quantile
from lgkde.model.piece import Piece

TAIL_SHARES = (0.9, 0.5, 0.2, 0.05)  # no rarer, so that a few faults among the training graphs cannot set the scale


class Scale(Piece):
    """e(x) = gate(the line through the `knots`), continued past the last by  bend · asinh(rise / bend).

    Attributes:
        bend: how many nats the line runs on before it flattens to a logarithm; None for never.
        gate: "none"; "soft" for softplus(steepness · (e - onset)), which counts only the upper tail; or "slow" for
            the log of 1 plus that.
        knots, heights: [K] increasing raw values, and e at each.
    """

    bend: float | None = None
    gate: str = "none"
    onset: float = 0.0
    steepness: float = 1.0
    knots: Tensor
    heights: Tensor

    def keep(self, like: Tensor) -> None:
        """Leave raw values as they are."""
        self.knots, self.heights = like.new_tensor([0, 1]), like.new_tensor([0, 1])

    def fit(self, values: Tensor, copies: Tensor, least: float) -> None:
        """Learn from training graphs' [R] values, each found with that graph left out.

        Args:
            least: the smallest difference in raw value that is worth one nat, for graphs that are mostly alike.
        """
        heights = [-math.log(share) for share in TAIL_SHARES]
        knots = [float(quantile(values, copies, 1 - share)) for share in TAIL_SHARES]
        for k in range(1, len(knots)):
            knots[k] = max(knots[k], knots[k - 1] + least * (heights[k] - heights[k - 1]))
        self.knots, self.heights = values.new_tensor(knots), values.new_tensor(heights)

    def forward(self, values: Tensor) -> Tensor:
        left = torch.searchsorted(self.knots[1:-1], values.contiguous())
        slope = (self.heights.diff() / self.knots.diff())[left]
        evidence = self.heights[left] + slope * (values - self.knots[left])
        if self.bend is not None:
            rise = (evidence - self.heights[-1]).clamp(min=0)
            evidence = evidence.clamp(0, float(self.heights[-1])) + self.bend * torch.asinh(rise / self.bend)
        if self.gate != "none":
            evidence = softplus(self.steepness * (evidence - self.onset))
        return evidence.log1p() if self.gate == "slow" else evidence
