"""Compare a drop with the calibration graphs, to tell a few anomalies from a normal that has moved."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lgkde.calibration import Calibration

from .params import Drift


def chance_of_flags(flagged: int, graphs: int, gamma_th: float, held_out: int) -> float:
    """Return the chance of at least so many flags among normal graphs, allowing for the threshold's own error.

    A threshold at rank k of n held-out graphs has a true false-alarm rate distributed as Beta(k, n + 1 - k).
    """
    rank = max(int(gamma_th * (held_out + 1)), 1)
    return float(stats.betabinom.sf(flagged - 1, graphs, rank, held_out + 1 - rank)) if flagged else 1.0


def assess(scored: pd.DataFrame, calibration: Calibration, rules: Drift) -> dict[str, Any]:
    """Return a verdict with its tests: `stable`, `anomalies`, `drift`, or `too few graphs`.

    Anomalies leave the unflagged graphs as they were. So it is drift when those have moved too, or most are flagged.

    Args:
        scored: each scored graph's p_value, is_anomaly, nodes and edges.
    """
    count, flagged = len(scored), int(scored["is_anomaly"].sum())
    if count < rules.min_graphs:
        return {"verdict": "too few graphs", "moved": [], "tests": {}}
    rest = scored[~scored["is_anomaly"].astype(bool)]
    # Scores are compared through their p-values, in which scores that differ only by rounding tie.
    held_out = len(calibration.scores)
    own = calibration.p_values(calibration.scores)
    references = {"p_value": own, "nodes": calibration.nodes, "edges": calibration.edges}
    tests = {}
    for column, reference in references.items() if len(rest) >= 2 else ():
        # With ties the Kolmogorov-Smirnov distance is still exact, and its p-value errs on the safe side.
        test = stats.ks_2samp(rest[column], reference, method="asymp")
        figures = {"distance": test.statistic, "p_value": test.pvalue, "median": np.median(scored[column])}
        tests["scores" if column == "p_value" else column] = {name: float(value) for name, value in figures.items()}
    least = rules.min_effect + calibration.gamma_th  # leaving out the flagged graphs alone moves the rest by γ_TH
    moved = [name for name, t in tests.items() if t["distance"] >= least and t["p_value"] < rules.alpha / len(tests)]

    too_many = chance_of_flags(flagged, count, calibration.gamma_th, held_out) < rules.alpha
    if too_many and flagged > count / 2:
        moved.append("flag rate")
    return {"verdict": "drift" if moved else "anomalies" if too_many else "stable", "moved": moved, "tests": tests}
