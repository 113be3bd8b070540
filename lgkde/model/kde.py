"""The multi-scale kernel density over graphs.

    f(G) = Σ_k w_k · Σ_r c_r · exp(-d(G, r)² / 2h_k²) / (sqrt(2π) h_k)^D / Σ_r c_r,    w = softmax(logits)

Reference r stands for c_r identical training graphs. The published density has D = 1. A larger D favours the narrow
kernels, so that the mixture falls off like d^-D and the nearest references decide.
"""

import math

import torch
from torch import Tensor, nn

from lgkde.model.ops.tensors import nearest
from lgkde.model.piece import Constants, Piece


def log_mixture(squared: Tensor, copies: Tensor, bandwidths: Tensor, log_weights: Tensor, dimension: float) -> Tensor:
    """Return [Q] log Σ_k w_k Σ_r c_r N_D(d_r; h_k), from [Q, R] squared distances and [R] or [Q, R] copies."""
    exponents = squared[:, None, :] * (-0.5 / bandwidths.square())[:, None] + copies.log()[..., None, :]  # [Q, K, R]
    top = exponents.detach().amax(2, keepdim=True)
    # Terms below e^-30 of the largest are nothing, and exp slows down on its way to underflow.
    per_scale = (exponents - top).clamp_(min=-30).exp_().sum(2).log() + top[:, :, 0]  # [Q, K]
    return (per_scale + log_weights - dimension * (math.sqrt(2 * math.pi) * bandwidths).log()).logsumexp(1)


class MultiScaleKDE(Piece):
    """The mixture of bandwidths, with its learned weights."""

    dimension: float = 16.0
    neighbours: int = 32  # a steep density sums over this many nearest graphs, as others add next to nothing; 0 for all
    bandwidths: Tensor

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.logits = nn.Parameter(torch.empty(0, device="cpu"))

    def start(self, bandwidths: Tensor, learned: bool) -> None:
        self.bandwidths, self.logits = bandwidths, nn.Parameter(torch.zeros_like(bandwidths), requires_grad=learned)

    def nearest(self, squared: Tensor, copies: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Keep the references that matter to each query: their [Q, K] distances, copies and positions."""
        return nearest(squared, copies, self.neighbours or 2**24)

    def forward(self, squared: Tensor, copies: Tensor) -> Tensor:
        """Return [Q] log Σ_r c_r k(d_r); subtract the log of the number of training graphs for log f."""
        return log_mixture(squared, copies, self.bandwidths, self.logits.log_softmax(0), self.dimension)
