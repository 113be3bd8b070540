"""Take claimed drops to their published results, scoring them here or on the cluster."""

import math
import shutil
import sqlite3
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from prefect import task

from lgkde.errors import import_extra

from . import registry, results, versioning
from .inbox import Drop
from .registry import Version
from .reports import link_drop_report
from .results import Record
from .retrying import PASSING_FAULTS, RETRIES
from .scoring import Job, load_model, score_shards
from .summary import stage_result
from .workspace import Workspace

AHEAD = 32  # drops that a cluster may work on at once

score_here = task(**RETRIES)(score_shards)
publish = task(**RETRIES)(results.publish)


class Scoring:
    """One drop on its way to a result, by one version whatever happens to the alias meanwhile."""

    def __init__(self, workspace: Workspace, job: str, drop: Drop, row: sqlite3.Row, version: Version) -> None:
        self.workspace, self.job_name, self.drop, self.row, self.version = workspace, job, drop, row, version
        self.target = results.staging(workspace, job) / results.file_name(row["name"], row["key"], version.number)
        model, device = registry.artifact(workspace, version, "model.lgkde"), workspace.params.detector.device
        load_model(model, device)
        folder = Path(tempfile.mkdtemp(dir=self.target.parent))
        folder.chmod(self.target.parent.stat().st_mode)  # a cluster's workers may be another user
        self.job = Job(drop.path, model, device, folder)
        self.wait: Callable[[], None] = lambda: score_here(self.job)


class Dispatcher(ExitStack):
    """Sends large drops and backfills to the cluster, if there is one, and connects to it on first need."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.rules = workspace.params.cluster
        self.cluster: Any = None

    def start(self, scoring: Scoring) -> bool:
        """Start a drop on the cluster, or return False to have it scored here."""
        megabytes = sum(size for _, size, _ in scoring.drop.snapshot) / 1e6
        if not self.rules.address or (megabytes < self.rules.min_megabytes and scoring.job_name != "backfill"):
            return False
        if self.cluster is None:
            runner = import_extra("lgkde_flows.cluster", "cluster").Cluster(address=self.rules.address)
            self.cluster = self.enter_context(runner)
        lanes = math.ceil(megabytes / max(self.rules.min_megabytes, 1))  # a worker's share must repay its start
        scoring.wait = self.cluster.start(scoring.job, most_lanes=max(lanes, 1))
        return True


@task(**RETRIES)
def commit(scoring: Scoring) -> Record | None:
    """Version a scored drop, stage its result and enter it in the ledger. None if the drop changed meanwhile."""
    workspace, row, is_new = scoring.workspace, scoring.row, scoring.job_name == "drops"
    dvc_hash = versioning.version_drop(workspace, scoring.drop.path) if is_new else row["dvc_hash"]
    drop = {"name": row["name"], "key": row["key"], "sha256": row["sha256"], "dvc_hash": dvc_hash}
    record, id_hashes = stage_result(workspace, scoring.job, drop, scoring.version, scoring.target, is_new)
    if not scoring.drop.unchanged():
        return None
    results.commit(workspace, scoring.job_name, record, id_hashes, push=versioning.has_remote(workspace))
    return record


def score_each(
    workspace: Workspace,
    drops: Iterable[tuple[Drop, sqlite3.Row]],
    claim: Callable[[Drop, sqlite3.Row], Scoring | None],
) -> Iterator[tuple[Drop, sqlite3.Row, Record | Exception | None]]:
    """Yield each claimed drop with its record or its error. Those on the cluster run while we do the others."""
    running: deque[Scoring] = deque()

    def conclude(scoring: Scoring) -> tuple[Drop, sqlite3.Row, Record | Exception | None]:
        try:
            scoring.wait()
            if record := commit(scoring):
                publish(workspace, scoring.job_name, record["file"])
                link_drop_report(workspace, record)
            return scoring.drop, scoring.row, record
        except Exception as error:
            return scoring.drop, scoring.row, error
        finally:
            shutil.rmtree(scoring.job.folder, ignore_errors=True)

    with Dispatcher(workspace) as dispatcher:
        for drop, row in drops:
            try:
                if not (scoring := claim(drop, row)):
                    continue
                remote = dispatcher.start(scoring)
            except PASSING_FAULTS as error:  # any other, such as a damaged model, is no drop's fault and ends the run
                yield drop, row, error
                continue
            if not remote:
                yield conclude(scoring)
                continue
            running.append(scoring)
            if len(running) >= AHEAD:
                yield conclude(running.popleft())
        yield from map(conclude, running)
