"""Keep reports in MLflow, and link them from the Prefect run. No fault in a report may cost a result or a model."""

import logging
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from prefect.artifacts import create_link_artifact

from lgkde.detector import LGKDE

from . import registry
from .training_data import normal_graphs
from .workspace import Workspace, read_json

TRAINING_REPORT = "report.html"  # in a version's MLflow run

log = logging.getLogger("lgkde")


@contextmanager
def dispensable(step: str) -> Iterator[None]:
    """Log a step's failure, and go on without it."""
    try:
        yield
    except Exception as error:
        log.warning("Could not %s (%s: %s); going on without it", step, type(error).__name__, error)


def link_drop_report(workspace: Workspace, record: dict[str, Any]) -> None:
    if record["report"]:
        with dispensable("link the report from Prefect"):
            from .tracking import monitoring_run, report_artifact

            run_id, path = monitoring_run(workspace, record), workspace.data / "scores" / record["report"]
            _link(workspace, f"Report of {record['drop']['name']}", run_id, report_artifact(record), path)


def report_training(workspace: Workspace, version: registry.Version, decision: dict[str, Any]) -> Path | None:
    """Write the report of the version that the stages have just built, copy it to its run, and return its path."""
    with dispensable("write the training report"):
        from lgkde.report.training import write_training_report

        stages, name = workspace.stages, f"{workspace.params.registry.name} version {version.number}"
        detector, choices = LGKDE.load(stages / "model.lgkde", device="cpu"), read_json(stages / "inputs.json")["data"]
        graphs = normal_graphs(workspace.data / "train", choices) if detector.trimmed_ else None
        record = {"gate": decision, "findings": read_json(stages / "validation.json")["findings"]}
        path = workspace.data / "reports" / f"version-{version.number}.html"
        write_training_report(detector, path, name, graphs, record)
        registry.client(workspace).log_text(version.run_id, path.read_text(encoding="utf-8"), TRAINING_REPORT)
        with dispensable("link the report from Prefect"):
            _link(workspace, f"Training report of {name}", version.run_id, TRAINING_REPORT, path)
        return path
    return None


def _link(workspace: Workspace, title: str, run_id: str, artifact: str, path: Path) -> None:
    """Link to MLflow's copy where a server shows it, since a browser will not follow a page's link to a file."""
    client, link = registry.client(workspace), path.as_uri()
    server = client.tracking_uri if client.tracking_uri.startswith("http") else workspace.serving().get("mlflow")
    if server:
        server = re.sub(r"//[^/]*@", "//", server.rstrip("/"))  # without a password
        experiment = client.get_run(run_id).info.experiment_id
        link = f"{server}/#/experiments/{experiment}/runs/{run_id}/artifacts/{quote(artifact)}"
    plain = re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", " ".join(title.split()))  # it is Markdown
    create_link_artifact(link, plain)
