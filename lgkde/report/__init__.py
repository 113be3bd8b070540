"""Self-contained HTML reports of a scored drop and of a training run."""
