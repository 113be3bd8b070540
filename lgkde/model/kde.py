"""The multi-scale kernel density over graphs.

    f(G) = Σ_k w_k · Σ_r c_r · exp(-d(G, r)² / 2h_k²) / (sqrt(2π) h_k)^D / Σ_r c_r,    w = softmax(logits)

Reference r stands for c_r identical training graphs. The published density has D = 1. A larger D favours the narrow
kernels, so that the mixture falls off like d^-D and the nearest references decide.
"""

import math

import torch
from torch import Tensor, nn

from lgkde.settings import Settings

NEAREST = 32  # the steep density sums over this many nearest training graphs
LEAST_SPREAD = 0.01
STEEP = 4  # from this D up, the farther references add next to nothing


def log_mixture(squared: Tensor, copies: Tensor, bandwidths: Tensor, log_weights: Tensor, dimension: float) -> Tensor:
    """Return [Q] log Σ_k w_k Σ_r c_r N_D(d_r; h_k), from [Q, R] squared distances and [R] or [Q, R] copies."""
    exponents = squared[:, None, :] * (-0.5 / bandwidths.square())[:, None] + copies.log()[..., None, :]  # [Q, K, R]
    top = exponents.detach().amax(2, keepdim=True)
    # Terms below e^-30 of the largest are nothing, and exp slows down on its way to underflow.
    per_scale = (exponents - top).clamp_(min=-30).exp_().sum(2).log() + top[:, :, 0]  # [Q, K]
    return (per_scale + log_weights - dimension * (math.sqrt(2 * math.pi) * bandwidths).log()).logsumexp(1)


def first_copies(copies: Tensor, most: int) -> Tensor:
    """Cut [Q, K] copies, nearest first, down to the first `most` graphs of each row."""
    return (most - (copies.cumsum(1) - copies)).clamp_(min=0).minimum(copies)


def without_self(copies: Tensor, own: Tensor) -> Tensor:
    """Return [Q, R] copies as each of Q references, at positions `own`, sees them: a graph never counts itself."""
    return copies - nn.functional.one_hot(own, len(copies))


class MultiScaleKDE(nn.Module):
    """The mixture of bandwidths, with its learned weights."""

    bandwidths: Tensor

    def __init__(self, settings: Settings, device: torch.device) -> None:
        super().__init__()
        self.dimension = settings.dimension
        self.register_buffer("bandwidths", torch.tensor(settings.bandwidths, device=device))
        self.logits = nn.Parameter(torch.zeros_like(self.bandwidths), requires_grad=settings.learn_mixture)

    def nearest(self, squared: Tensor, copies: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Keep the references that matter to each query: their [Q, K] distances, copies and positions."""
        if copies.dim() == 2:
            squared = squared.masked_fill(copies == 0, 1e12)
        most = NEAREST if self.dimension >= STEEP else squared.shape[1]
        squared, positions = squared.topk(min(most, squared.shape[1]), largest=False)
        copies = copies.expand(len(squared), -1).gather(1, positions)
        return squared, first_copies(copies, NEAREST) if self.dimension >= STEEP else copies, positions

    def forward(self, squared: Tensor, copies: Tensor) -> Tensor:
        """Return [Q] log Σ_r c_r k(d_r); subtract the log of the number of training graphs for log f."""
        return log_mixture(squared, copies, self.bandwidths, self.logits.log_softmax(0), self.dimension)


def spreads(squared: Tensor, copies: Tensor, neighbours: int) -> Tensor:
    """Return each row's mean squared distance to its nearest training graphs, from [Q, R] distances and copies."""
    squared, positions = squared.masked_fill(copies == 0, 1e12).topk(min(neighbours, squared.shape[1]), largest=False)
    counted = first_copies(copies.gather(1, positions), neighbours)
    return (squared * counted).sum(1) / counted.sum(1).clamp(min=1) + LEAST_SPREAD
