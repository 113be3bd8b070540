"""Put a challenger to the gate: gather the graphs that are new to it and to the champion, and act on the decision."""

import logging
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.errors import InputError
from lgkde.stats.roles import GATE

from ..tools import alerts, dvc, registry, tracking
from ..tools.registry import Version
from ..workspace import Workspace
from ..workspace.files import read_json
from . import gate
from .data import confirmed_anomalies, normal_graphs

log = logging.getLogger("lgkde")


def challenge(workspace: Workspace, challenger: Version) -> tuple[gate.Decision, int | None]:
    """Promote a version if the gate passes it. Return the decision, and the number of the champion that it faced."""
    with workspace.lock("champion", wait_seconds=60):
        found, champion = registry.versions(workspace)
        if champion is None or champion == challenger.number:
            decision = gate.Decision(gate.PASSED, ["there is no other champion to compare it with"])
        else:
            decision = _compare(workspace, found[champion], challenger)
        if decision.outcome == gate.PASSED:
            registry.promote(workspace, challenger)
        tracking.log_decision(workspace, challenger, asdict(decision) | {"champion": champion})
    return decision, champion


def announce(
    workspace: Workspace, number: int, decision: gate.Decision, champion: int | None, report: Path | None
) -> str:
    """Return the decision in words, and alert the webhook if the version did not pass."""
    reasons, where = "; ".join(decision.reasons), f"\n  report: {report}" * bool(report)
    if decision.outcome == gate.PASSED:
        return f"Version {number} is the champion: {reasons}.{where}"
    message = (
        f"The gate {decision.outcome} version {number}, so version {champion} stays the champion: {reasons}. "
        f"To use it anyway, run `lgkde promote {number}`.{where}"
    )
    log.warning("Version %d did not pass the gate", number)
    alerts.alert(workspace, "gate", message, version=number, report=report and str(report), **asdict(decision))
    return message


def already_decided(workspace: Workspace, version: Version) -> str:
    _, champion = registry.versions(workspace)
    role = "the champion" if champion == version.number else f"not the champion (gate: {version.tags['gate']})"
    return f"Nothing to train: version {version.number}, {role}, has the same data, settings and code."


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
                dvc.restore(workspace, old["data"]["train"], Path(folder))
                earlier = held_out(Path(folder), old, old_roles)
    except (InputError, IndexError) as error:  # IndexError: a later release reads other graphs from the same files
        return gate.Decision(gate.HELD, [f"the champion or its training data cannot be read: {error}"])
    normal, candidate = held_out(workspace.data / "train", new, new_roles), model(challenger)
    _, anomalies = confirmed_anomalies(workspace.data / "anomalies", candidate.schema_)
    return gate.decide(reigning, candidate, normal, earlier, anomalies, workspace.params.gate)
