"""The figures of a trained model, which `dvc metrics show` and MLflow both give."""

from lgkde.detector import LGKDE


def model_metrics(detector: LGKDE) -> dict[str, float]:
    """Return the threshold, the interval of its false-alarm rate, and how many training graphs were trimmed."""
    calibration = detector.calibration_
    low, high = calibration.interval
    return {
        "threshold": float(calibration.threshold),
        "false_alarms_low": float(low),
        "false_alarms_high": float(high),
        "data/calibrate": len(calibration.scores),
        "data/trimmed": len(detector.trimmed_),
    }
