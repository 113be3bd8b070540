"""The threshold and p-values, from the scores of normal graphs that played no part in fitting."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lgkde.errors import InputError

OUTLIER_SLACK = 0.4  # of gamma_th
FAR_SHARE, LEAST_PER_NAT = 3000, 0.5


def graphs_needed(gamma_th: float) -> int:
    """Return the fewest calibration graphs whose least p-value, 1 / (n + 1), is within `gamma_th`."""
    needed = math.ceil(1 / gamma_th - 1e-9) - 1
    return max(1, needed + (1 / (needed + 1) > gamma_th))


@dataclass(frozen=True, eq=False)
class Calibration:
    """Held-out normal graphs: their sorted scores, and their node and edge-row counts in the same order.

    Attributes:
        outliers: the ids of those that were trimmed.
        tie: scores this close, relative to their size or to 1, are equal: rounding moves them by less.
    """

    scores: NDArray[np.float64]
    nodes: NDArray[np.int64]
    edges: NDArray[np.int64]
    gamma_th: float
    outliers: tuple[str, ...] = ()
    tie: float = 1e-3

    def __post_init__(self) -> None:
        if len(self.scores) < graphs_needed(self.gamma_th):
            raise InputError(
                f"gamma_th = {self.gamma_th:g} needs at least {graphs_needed(self.gamma_th):,} held-out normal graphs, "
                f"but there are {len(self.scores):,}: add graphs, or raise gamma_th"
            )

    @cached_property
    def _reach(self) -> NDArray[np.float64]:
        """The highest score that each held-out graph ties with."""
        return self.scores + self.tie * np.maximum(1, np.abs(self.scores))

    @cached_property
    def _rank(self) -> int:
        """Which held-out score, counting from the highest as 1, a graph must pass to be flagged."""
        return int((np.arange(1, len(self.scores) + 1) / (len(self.scores) + 1) <= self.gamma_th).sum())

    def trimmed(self, marked: NDArray[np.bool_], ids: NDArray[np.object_]) -> "Calibration":
        """Keep outliers from setting the threshold; `marked` and `ids` are in the order of the scores.

        They still count among the `gamma_th` that may be flagged, in case they are normal after all. But where the
        threshold would fall on one, it moves down to the next graph that is not an outlier. And where they take most
        of that share, chance alone may push some just below the threshold, so it moves below those too.
        """
        first = last = len(self.scores) - self._rank
        reach = max(0, first - int(OUTLIER_SLACK * self._rank) - 2)
        if marked[first:].mean() > 0.5:
            last = min(first, reach + 2 + int(marked[reach + 2 :].argmax()))
        others = reach + np.flatnonzero(~marked[reach : last + 1])
        if not len(others):  # they are too many to be anything but normal
            return self
        scores = self.scores.copy()
        scores[others[-1] : first + 1] = scores[others[-1]]
        lowered = replace(self, scores=scores)
        return replace(lowered, outliers=tuple(sorted(ids[marked & (self.scores > lowered.threshold)])))

    def p_values(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """(1 + held-out graphs scoring at least as high) / (1 + held-out graphs); ties count against flagging."""
        return (1 + len(self.scores) - np.searchsorted(self._reach, scores)) / (1 + len(self.scores))

    @property
    def threshold(self) -> float:
        """A graph is flagged when its score is above this."""
        return float(self._reach[-self._rank])

    @cached_property
    def far_beyond(self) -> float:
        """A flag above this is of high severity: the held-out scores' tail, continued to one graph in FAR_SHARE."""
        middle, upper = np.quantile(self.scores, [0.5, 0.9])
        per_nat = max((upper - middle) / math.log(5), LEAST_PER_NAT)
        return max(float(upper + per_nat * math.log(0.1 * FAR_SHARE)), self.threshold)

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the share of normal graphs that this model flags. Ties can only lower the share."""
        from scipy.special import betaincinv

        low, high = betaincinv(self._rank, len(self.scores) + 1 - self._rank, [0.025, 0.975])
        return float(low), float(high)
