"""The training flow. Its middle tasks run the stages of dvc.yaml, so DVC skips whatever has not changed."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefect import flow, task

from lgkde.errors import InputError

from .tools import dvc, tracking
from .tools.delivery import reported_job
from .tools.registry import Version
from .tools.retries import RETRIES
from .training import contest
from .training.report import report_training
from .training.request import adopt
from .workspace import Workspace
from .workspace.outbox import DVC_REMOTE


@flow(name="lgkde-train")
def train(root: Path, data: str | None = None, settings: dict[str, Any] | None = None) -> str:
    """Train if the data, settings or code have changed, and say what came of it.

    Args:
        root: The workspace's folder.
        data: A file or folder that replaces the training set.
        settings: Settings under dotted keys, as `--set` gives them.
    """
    workspace = Workspace(root, settings)
    with reported_job(workspace, "train"):
        adopt(workspace, data)
        data_hashes = version_data(workspace)
        validate(workspace)
        train_detector(workspace)
        calibrate(workspace)
        version = register(workspace, data_hashes)
        return gate(workspace, version)


@task(name="version", **RETRIES)
def version_data(workspace: Workspace) -> dict[str, str]:
    """Add the training folders to DVC, and return their hashes."""
    hashes = dvc.version_training_data(workspace)
    if dvc.has_remote(workspace):
        for dvc_hash in set(hashes.values()):
            workspace.ledger.queue(DVC_REMOTE, dvc_hash)
    return hashes


@task(**RETRIES)
def validate(workspace: Workspace) -> None:
    """Resolve the settings, and stop unless the training data passes its Great Expectations checkpoint."""
    dvc.reproduce(workspace, "settings")
    dvc.reproduce(workspace, "validate")


@task(name="train", **RETRIES)
def train_detector(workspace: Workspace) -> None:
    """Learn the distance between graphs and the density of the normal ones."""
    dvc.reproduce(workspace, "train")


@task(**RETRIES)
def calibrate(workspace: Workspace) -> None:
    """Set the threshold, on scores of normal graphs that the model which gave them had not seen."""
    dvc.reproduce(workspace, "calibrate")


@task(**RETRIES)
def register(workspace: Workspace, data_hashes: dict[str, str]) -> Version:
    """Log the run to MLflow and register its model, unless a version has the same data, settings and code."""
    if dvc.version_training_data(workspace) != data_hashes:
        raise InputError("the training data changed during training, so no model was registered: run it again")
    return tracking.register(workspace, data_hashes)


@task(**RETRIES)
def gate(workspace: Workspace, version: Version) -> str:
    """Make a version the champion unless it is worse than the present one, and write its report."""
    if "gate" in version.tags:
        return contest.already_decided(workspace, version)
    decision, champion = contest.challenge(workspace, version)
    report = report_training(workspace, version, asdict(decision))
    return contest.announce(workspace, version.number, decision, champion, report)
