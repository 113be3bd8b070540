"""Link reports from the Prefect run. No fault in a report may cost a result or a model."""

import logging
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from prefect.artifacts import create_link_artifact

from ..workspace import Workspace
from ..workspace.ledger import DropRecord
from . import registry

log = logging.getLogger("lgkde")


@contextmanager
def dispensable(step: str) -> Iterator[None]:
    """Log a step's failure, and go on without it."""
    try:
        yield
    except Exception as error:
        log.warning("Could not %s (%s: %s); going on without it", step, type(error).__name__, error)


def link_drop_report(workspace: Workspace, record: DropRecord) -> None:
    if record["report"]:
        with dispensable("link the report from Prefect"):
            from .tracking import monitoring_run, report_artifact

            run_id, path = monitoring_run(workspace, record), workspace.data / "scores" / record["report"]
            link_report(workspace, f"Report of {record['drop']['name']}", run_id, report_artifact(record), path)


def link_report(workspace: Workspace, title: str, run_id: str, artifact: str, path: Path) -> None:
    """Link to MLflow's copy where a server shows it, since a browser will not follow a page's link to a file."""
    client, link = registry.client(workspace), path.as_uri()
    server = client.tracking_uri if client.tracking_uri.startswith("http") else workspace.serving().get("mlflow")
    if server:
        server = re.sub(r"//[^/]*@", "//", server.rstrip("/"))  # without a password
        experiment = client.get_run(run_id).info.experiment_id
        link = f"{server}/#/experiments/{experiment}/runs/{run_id}/artifacts/{quote(artifact)}"
    plain = re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", " ".join(title.split()))  # it is Markdown
    create_link_artifact(link, plain)
