"""Compare a drop with the calibration graphs, to tell a few anomalies from a normal that has moved."""

from bisect import bisect_left
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, kolmogorov, logsumexp

from lgkde.stats.calibration import Calibration

MIN_GRAPHS, ALPHA, MIN_EFFECT = 20, 0.01, 0.2


def chance_of_flags(flagged: int, graphs: int, gamma_th: float, held_out: int) -> float:
    """Return the chance of at least so many flags among normal graphs, allowing for the threshold's own error.

    The threshold is the k-th highest of n held-out scores, so this is the chance that fewer than k of them are above
    the drop's `flagged`-th highest: k terms of a beta-binomial distribution, however large the drop.
    SciPy has it, but importing `scipy.stats` would add about half a second to each command that scores a drop.
    """
    if not flagged:
        return 1.0
    above = np.arange(max(int(gamma_th * (held_out + 1)), 1))
    ways = -np.log(held_out + 1) - betaln(above + 1, held_out - above + 1)
    rest = graphs + 1 - flagged
    return float(np.exp(logsumexp(ways + betaln(above + flagged, held_out - above + rest) - betaln(flagged, rest))))


def most_false_alarms(graphs: int, calibration: Calibration) -> int:
    """Return the most flags among so many graphs that the default `alpha` still puts down to chance."""

    def too_many(flagged: int) -> bool:
        return chance_of_flags(flagged, graphs, calibration.gamma_th, len(calibration.scores)) < ALPHA / 2

    return bisect_left(range(graphs + 1), True, key=too_many) - 1


class DriftCheck:
    """Counts a drop's values as its shards pass. Scores are compared by their p-values, in which near scores tie."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration, self.graphs, self.flagged, self.extreme = calibration, 0, 0, 0
        own = {"p_value": calibration.p_values(calibration.scores), "nodes": calibration.nodes}
        self._normal = own | {"edges": calibration.edges}
        self._unflagged = {column: pd.Series(dtype=float) for column in self._normal}

    def add(self, scores: pd.DataFrame) -> None:
        """Count rows with `p_value`, `nodes` and `edges`. Flags are taken at gamma_th, whatever the rows say."""
        rest = scores["p_value"] > self.calibration.gamma_th
        scored = int(scores["p_value"].count())
        self.graphs, self.flagged = self.graphs + scored, self.flagged + scored - int(rest.sum())
        self.extreme += int((scores["p_value"] < 1.5 / (len(self.calibration.scores) + 1)).sum())  # past all held out
        for column, counts in self._unflagged.items():
            self._unflagged[column] = counts.add(scores.loc[rest, column].value_counts(), fill_value=0)

    def assess(
        self, min_graphs: int = MIN_GRAPHS, alpha: float = ALPHA, min_effect: float = MIN_EFFECT
    ) -> dict[str, Any]:
        """Return a verdict with its tests: `stable`, `anomalies`, `drift`, or `too few graphs`.

        Anomalies leave the unflagged graphs as they were. So it is drift when those have moved, or most are flagged.
        """
        if self.graphs < min_graphs:
            return {"verdict": "too few graphs", "moved": [], "tests": {}}
        gamma_th, tests = self.calibration.gamma_th, {}
        for column, normal in self._normal.items() if self.graphs - self.flagged >= 2 else ():
            # Scores count only if they rose. Training graphs score lower than held-out ones, and are no less normal.
            test = _compare(self._unflagged[column].sort_index(), normal, only_lower=column == "p_value")
            tests["scores" if column == "p_value" else column] = test
        least = min_effect + gamma_th  # leaving out the flagged graphs alone moves the rest by gamma_th
        moved = [name for name, t in tests.items() if t["distance"] >= least and t["p_value"] < alpha / len(tests)]

        held_out = len(self.calibration.scores)
        too_many = chance_of_flags(self.flagged, self.graphs, gamma_th, held_out) < alpha / 2
        if too_many and self.flagged > self.graphs / 2:
            moved.append("flag rate")
        # A few gross anomalies are lost among the false alarms, but not among the graphs that pass every held-out one.
        too_many |= chance_of_flags(self.extreme, self.graphs, 0, held_out) < alpha / 2
        return {"verdict": "drift" if moved else "anomalies" if too_many else "stable", "moved": moved, "tests": tests}


def _compare(counts: pd.Series, normal: np.ndarray, only_lower: bool) -> dict[str, float]:
    """The two-sample Kolmogorov-Smirnov test. Ties leave its distance exact, and its p-value on the safe side."""
    values, total = counts.index.to_numpy(float), counts.sum()
    points, shares = np.union1d(values, normal), np.append(0, counts.cumsum()) / total
    expected = np.searchsorted(np.sort(normal), points, "right") / len(normal)
    gaps = shares[np.searchsorted(values, points, "right")] - expected
    distance, size = float((gaps if only_lower else np.abs(gaps)).max()), total * len(normal) / (total + len(normal))
    median = values[np.searchsorted(shares, 0.5) - 1]
    return {"distance": distance, "p_value": float(kolmogorov(distance * size**0.5)), "median": float(median)}
