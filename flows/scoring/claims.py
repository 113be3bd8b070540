"""A claim is a drop on its way to a result. New drops and archived ones are the two sources of claims."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from ..tools import registry
from ..workspace import Workspace
from ..workspace.ledger import DropEntry, DropRecord
from .inbox import Drop
from .outcome import Outcome
from .publishing import file_name
from .shards import Assignment, load_model


class Claim:
    """One drop, which one version scores whatever happens to the alias `champion` meanwhile."""

    def __init__(self, workspace: Workspace, job: str, drop: Drop, entry: DropEntry, version: registry.Version) -> None:
        self.workspace, self.job, self.drop, self.entry, self.version = workspace, job, drop, entry, version
        self.target = workspace.staging(job) / file_name(entry.name, entry.key, version.number)
        model, device = registry.artifact(workspace, version, "model.lgkde"), workspace.params.detector.device
        load_model(model, device)  # now, so that a damaged model is not blamed on the drop
        folder = Path(tempfile.mkdtemp(dir=self.target.parent))
        folder.chmod(self.target.parent.stat().st_mode)  # a cluster's workers may be another user
        self.work = Assignment(drop.path, model, device, folder)
        self.wait_for_cluster: Callable[[], None] | None = None  # set if it was sent there


class DropSource(Protocol):
    """Where a flow's drops come from, and what becomes of each afterwards."""

    workspace: Workspace
    outcome: Outcome

    def drops(self) -> Iterable[tuple[Drop, DropEntry]]: ...

    def claim(self, drop: Drop, entry: DropEntry) -> Claim | None:
        """Return a claim, or None if the drop is not to be scored."""

    def scored(self, claim: Claim, record: DropRecord) -> None: ...

    def changed(self, claim: Claim) -> None:
        """The drop changed while it was being scored, so its result was discarded."""

    def failed(self, drop: Drop, entry: DropEntry, error: Exception) -> None: ...
