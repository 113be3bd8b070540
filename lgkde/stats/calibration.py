"""The threshold and p-values, from the scores of normal graphs that played no part in fitting."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lgkde.errors import InputError

HELD_OUT_SHARE = 0.2
TIE = 1e-3  # scores this close, relative to their size or to 1, are equal: rounding moves them by less


def graphs_needed(gamma_th: float) -> int:
    """Return the fewest calibration graphs whose least p-value, 1 / (n + 1), is within `gamma_th`."""
    needed = math.ceil(1 / gamma_th - 1e-9) - 1
    return max(1, needed + (1 / (needed + 1) > gamma_th))


def held_out_count(graphs: int, gamma_th: float) -> int:
    """Return how many normal graphs to hold out: a fifth, or up to half where `gamma_th` needs more."""
    needed = graphs_needed(gamma_th)
    if graphs < max(2 * needed, 4):
        raise InputError(
            f"gamma_th = {gamma_th:g} needs at least {max(2 * needed, 4):,} normal graphs, {needed:,} of them held out "
            f"to set the threshold, but there are {graphs:,}: add graphs, or raise gamma_th"
        )
    return max(needed, round(HELD_OUT_SHARE * graphs))


@dataclass(frozen=True, eq=False)
class Calibration:
    """Held-out normal graphs: their sorted scores, and their node and edge-row counts in the same order.

    `outliers` holds the ids of those that were clear outliers.
    """

    scores: NDArray[np.float64]
    nodes: NDArray[np.int64]
    edges: NDArray[np.int64]
    gamma_th: float
    outliers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.scores) < graphs_needed(self.gamma_th):
            raise InputError(
                f"gamma_th = {self.gamma_th:g} needs at least {graphs_needed(self.gamma_th):,} held-out normal graphs, "
                f"but there are {len(self.scores):,}: add graphs, or raise gamma_th"
            )

    @property
    def _reach(self) -> NDArray[np.float64]:
        """The highest score that each held-out graph ties with."""
        return self.scores + TIE * np.maximum(1, np.abs(self.scores))

    @property
    def _rank(self) -> int:
        """Which held-out score, counting from the highest as 1, a graph must pass to be flagged."""
        return int((np.arange(1, len(self.scores) + 1) / (len(self.scores) + 1) <= self.gamma_th).sum())

    def discounting(self, gross: NDArray[np.bool_]) -> "Calibration":
        """Keep gross anomalies from setting the threshold; `gross` marks them among the highest scores.

        Where they fill every rank above it, they are lowered to the highest other score. If they are normal after all,
        false alarms rise only to their own share.
        """
        if not gross[-self._rank :].all():
            return self
        others = np.r_[np.ones(len(self.scores) - len(gross), bool), ~gross]
        return replace(self, scores=self.scores.clip(max=self.scores[others].max())) if others.any() else self

    def p_values(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """(1 + held-out graphs scoring at least as high) / (1 + held-out graphs); ties count against flagging."""
        return (1 + len(self.scores) - np.searchsorted(self._reach, scores)) / (1 + len(self.scores))

    @property
    def threshold(self) -> float:
        """A graph is flagged when its score is above this."""
        return float(self._reach[-self._rank])

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the share of normal graphs that this model flags. Ties can only lower the share."""
        from scipy.special import betaincinv

        low, high = betaincinv(self._rank, len(self.scores) + 1 - self._rank, [0.025, 0.975])
        return float(low), float(high)
