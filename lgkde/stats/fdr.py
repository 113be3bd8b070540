"""Flag a drop by false discovery rate: Benjamini and Hochberg's step-up rule on its conformal p-values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lgkde.errors import InputError
from lgkde.stats.calibration import Calibration


@dataclass(frozen=True)
class Discoveries:
    """What a false discovery rate allows in one drop.

    Attributes:
        cutoff: graphs with a p-value up to this are flagged; 0 if none is.
        too_small: whether the held-out graphs are too few to tell the drop's most abnormal graphs from chance.
        note: the outcome in words.
    """

    rate: float
    cutoff: float
    too_small: bool
    note: str

    def flag(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Return the scores with `is_anomaly` set by the cutoff, and no severity where there is no flag."""
        kept = scores["p_value"] <= self.cutoff
        scores = scores.assign(is_anomaly=scores["is_anomaly"] & kept)
        return scores.assign(severity=scores["severity"].where(kept, "")) if "severity" in scores else scores


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"the false discovery rate must be above 0 and below 1, such as 0.1, got {rate:g}")


def discover(p_values: Iterable[pd.Series], calibration: Calibration, rate: float) -> Discoveries:
    """Find the cutoff for a whole drop, given in pieces. It never passes gamma_th, so it only takes flags away."""
    check_rate(rate)
    held_out = len(calibration.scores)
    levels, counts = np.arange(1, held_out + 2) / (held_out + 1), np.zeros(held_out + 1, np.int64)
    for piece in p_values:
        counts += np.bincount(np.rint(piece.dropna().to_numpy() * len(levels)).astype(int) - 1, minlength=len(levels))
    graphs, up_to = int(counts.sum()), counts.cumsum()
    allowed = np.flatnonzero((counts > 0) & (levels <= calibration.gamma_th) & (levels * graphs <= rate * up_to))
    opening = f"At a false discovery rate of {100 * rate:g}%"
    if len(allowed):
        cutoff, flagged = float(levels[allowed[-1]]), up_to[allowed[-1]]
        note = f"{opening}, graphs with a p-value up to {cutoff:.3g} are flagged: {flagged:,} of {graphs:,}."
        return Discoveries(rate, cutoff, False, note)

    needed = math.ceil(graphs / (rate * len(levels)))  # graphs with the least possible p-value
    if not counts[0] and needed <= graphs:
        return Discoveries(rate, 0.0, False, f"{opening}, none of {graphs:,} graphs is flagged.")
    enough = math.ceil(graphs / (rate * max(counts[0], 1))) - 1
    note = (
        f"{opening}, nothing is flagged, but the calibration set is too small to rule anomalies out. With "
        f"{held_out:,} held-out graphs, at least {needed:,} of these {graphs:,} would have to score above all of them; "
        f"the number that do is {counts[0]:,}. To flag so few needs {enough:,} held-out graphs: train on more graphs, "
        "raise the rate, or flag by gamma_th."
    )
    return Discoveries(rate, 0.0, True, note)
