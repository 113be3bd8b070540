"""How well scores separate known anomalies from normal graphs."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def ranking_metrics(scores: ArrayLike, abnormal: ArrayLike) -> dict[str, float | None]:
    """Return AUROC, AUPRC and the false-alarm rate at 95% recall, as shares; None unless both classes are present."""
    truth = np.asarray(abnormal, bool)
    if truth.all() or not truth.any():
        return dict.fromkeys(("auroc", "auprc", "fpr95"))
    level = np.unique(-np.asarray(scores, float), return_inverse=True)[1]
    hits, alarms = (np.bincount(level, side).cumsum() for side in (truth, ~truth))  # at each threshold, highest first
    recall, rate = hits / hits[-1], alarms / alarms[-1]
    return {
        "auroc": float(np.trapezoid(np.r_[0, recall], np.r_[0, rate])),
        "auprc": float(np.diff(recall, prepend=0) @ (hits / (hits + alarms))),
        "fpr95": float(rate[np.argmax(recall >= 0.95)]),
    }


def evaluate(scores: pd.DataFrame, abnormal: ArrayLike) -> dict[str, float | None]:
    """Measure a table of scores against each row's truth. Rejected graphs are counted, and otherwise left out."""
    scored = (scores["status"] == "scored").to_numpy()
    truth, flagged = np.asarray(abnormal, bool)[scored], scores["is_anomaly"][scored].to_numpy(bool)
    return {
        "normal": int((~truth).sum()),
        "anomalies": int(truth.sum()),
        "rejected": int((~scored).sum()),
        **ranking_metrics(scores["anomaly_score"][scored], truth),
        "false_alarm_rate": float(flagged[~truth].mean()) if not truth.all() else None,
        "recall": float(flagged[truth].mean()) if truth.any() else None,
    }
