"""The training flow: version the data, run DVC's stages, register the model, and put it to the gate."""

import logging
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from prefect import flow, task

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.errors import InputError

from . import gate, outbox, registry, tracking, versioning
from .registry import Version
from .reports import report_training
from .retrying import RETRIES
from .roles import GATE
from .stages import STAGES
from .training_data import confirmed_anomalies, normal_graphs
from .workspace import Workspace, read_json

log = logging.getLogger("lgkde")


@flow(name="lgkde-train", validate_parameters=False)
def train(workspace: Workspace) -> str:
    """Train if the data, settings or code have changed, and say what came of it. The caller holds the lock."""
    data_hashes = version_data(workspace)
    for stage in STAGES:
        run_stage(workspace, stage)
    version, new = register(workspace, data_hashes)
    if not new and "gate" in version.tags:
        _, champion = registry.versions(workspace)
        role = "the champion" if champion == version.number else f"not the champion (gate: {version.tags['gate']})"
        return f"Nothing to train: version {version.number}, {role}, has the same data, settings and code."
    return put_to_gate(workspace, version)


@task(**RETRIES)
def version_data(workspace: Workspace) -> dict[str, str]:
    hashes = versioning.version_training_data(workspace)
    if versioning.has_remote(workspace):
        with workspace.ledger.transaction() as db:
            for dvc_hash in set(hashes.values()):
                outbox.queue(db, "DVC remote", dvc_hash)
    return hashes


@task(task_run_name="{stage}", **RETRIES)
def run_stage(workspace: Workspace, stage: str) -> None:
    if not versioning.reproduce(workspace, stage):
        log.info("The %s stage is up to date", stage)


@task(**RETRIES)
def register(workspace: Workspace, data_hashes: dict[str, str]) -> tuple[Version, bool]:
    if versioning.version_training_data(workspace) != data_hashes:
        raise InputError("the training data changed during training, so no model was registered: run it again")
    return tracking.register(workspace, data_hashes)


@task(**RETRIES)
def put_to_gate(workspace: Workspace, challenger: Version) -> str:
    with workspace.lock("champion", wait_seconds=60):
        found, champion = registry.versions(workspace)
        if champion is None or champion == challenger.number:
            decision = gate.Decision(gate.PASSED, ["there is no other champion to compare it with"])
        else:
            decision = _compare(workspace, found[champion], challenger)
        if decision.outcome == gate.PASSED:
            registry.promote(workspace, challenger)
        tracking.log_decision(workspace, challenger, asdict(decision) | {"champion": champion})

    report = report_training(workspace, challenger, asdict(decision))
    number, reasons, where = challenger.number, "; ".join(decision.reasons), f"\n  report: {report}" * bool(report)
    if decision.outcome == gate.PASSED:
        return f"Version {number} is the champion: {reasons}.{where}"
    message = (
        f"The gate {decision.outcome} version {number}, so version {champion} stays the champion: {reasons}. "
        f"To use it anyway, run `lgkde promote {number}`.{where}"
    )
    log.warning("Version %d did not pass the gate", number)
    with workspace.ledger.transaction() as db:
        outbox.alert(workspace, db, "gate", message, version=number, report=report and str(report), **asdict(decision))
    return message


def _compare(workspace: Workspace, champion: Version, challenger: Version) -> gate.Decision:
    """Gather the graphs that both versions were kept from, and let the gate decide."""
    pair = (champion, challenger)

    def table(version: Version, name: str) -> pd.DataFrame:
        return pd.read_parquet(registry.artifact(workspace, version, name))

    old, new = (read_json(registry.artifact(workspace, version, "lineage.json")) for version in pair)
    old_roles, new_roles = (table(version, "roles.parquet") for version in pair)
    seen = [roles["key"][roles["role"] != GATE] for roles in (old_roles, new_roles)]
    used = np.concatenate([*seen, *(table(version, "confirmed.parquet")["key"] for version in pair)])

    def held_out(folder: Path, lineage: dict, roles: pd.DataFrame) -> Graphs:
        positions = roles["position"][~np.isin(roles["key"], used)]
        return normal_graphs(folder, lineage["parameters"])[positions.to_numpy()]

    def model(version: Version) -> LGKDE:
        return LGKDE.load(registry.artifact(workspace, version, "model.lgkde"), device=workspace.params.detector.device)

    try:
        reigning, earlier = model(champion), None
        if not np.isin(old_roles["key"], new_roles["key"]).all():
            with tempfile.TemporaryDirectory(dir=workspace.state) as folder:
                versioning.restore(workspace, old["data"]["train"], Path(folder))
                earlier = held_out(Path(folder), old, old_roles)
    except (InputError, IndexError) as error:  # IndexError: a later release reads other graphs from the same files
        return gate.Decision(gate.HELD, [f"the champion or its training data cannot be read: {error}"])
    normal, candidate = held_out(workspace.data / "train", new, new_roles), model(challenger)
    _, anomalies = confirmed_anomalies(workspace.data / "anomalies", candidate.schema_)
    return gate.decide(reigning, candidate, normal, earlier, anomalies, workspace.params.gate)
