"""All that talks to an outside tool: DVC, Great Expectations, MLflow, Prefect's artifacts and the webhook."""
