"""Measure a detector, against known anomalies or against planted ones."""
