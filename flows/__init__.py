"""Prefect flows, and all that talks to DVC, Great Expectations and MLflow."""
