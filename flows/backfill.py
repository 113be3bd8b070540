"""The backfill flow: the scoring flow's tasks, on drops from the archive."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import State

from .score import score_each
from .scoring import publishing
from .scoring.archived_drops import ArchivedDrops
from .scoring.backlog import drops_to_backfill
from .tools import registry
from .tools.delivery import deliver
from .workspace import Workspace


@flow(name="lgkde-backfill")
def backfill(
    root: Path,
    drops: list[str] | None = None,
    version: int | None = None,
    since: str = "",
    settings: dict[str, Any] | None = None,
) -> State:
    """Score archived drops again with one version, beside their earlier results.

    Args:
        root: The workspace's folder.
        drops: Names, patterns such as may-*, or keys. The default is every drop.
        version: The default is the champion.
        since: Only the drops that were first scored on this date (YYYY-MM-DD) or later.
        settings: Settings under dotted keys, as `--set` gives them.
    """
    workspace = Workspace(root, settings)
    chosen = registry.find(workspace, registry.CHAMPION if version is None else str(version))
    with workspace.lock("backfill"):
        entries, _ = drops_to_backfill(workspace, chosen.number, drops or [], since)
        state = score_each(ArchivedDrops(workspace, entries, chosen))
        publishing.recover(workspace, "backfill")  # removes the drops that were brought back from DVC
        deliver(workspace)
    return state
