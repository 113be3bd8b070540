"""A drop's result: its scores and their record, which appear in data/scores whole and once.

A result is written in a staging folder, entered in the ledger, and only then published. After a crash, `recover`
publishes what the ledger has and discards the rest.
"""

import shutil

from lgkde.whole_files import whole_file

from ..tools.alerts import alert
from ..workspace import Workspace
from ..workspace.files import remove
from ..workspace.ledger import DropRecord
from ..workspace.outbox import DVC_REMOTE, MLFLOW
from .outcome import describe, paths


def file_name(name: str, key: str, version: int) -> str:
    return f"{name.encode()[:180].decode(errors='ignore')}.{key}.v{version}.csv"


def commit(workspace: Workspace, job: str, record: DropRecord, id_hashes: bytes, push: bool) -> None:
    """Enter a staged result in the ledger, with all that follows from it, in one transaction."""
    ledger, drop = workspace.ledger, record["drop"]
    with ledger.transaction():
        ledger.add_result(job, record)
        ledger.queue(MLFLOW, record["file"])
        if job == "backfill":  # old news: no alerts, and no part in the history of flag rates
            return
        ledger.mark_scored(drop["key"], drop["dvc_hash"])
        ledger.add_graph_ids(drop["name"], id_hashes)
        _raise_alerts(workspace, record)
        if push:
            ledger.queue(DVC_REMOTE, drop["dvc_hash"])


def publish(workspace: Workspace, job: str, file: str) -> None:
    """Move a committed result's files to data/scores, the scores last: who sees them can read the rest."""
    scores = workspace.staging(job) / file
    companions = [path for path in scores.parent.iterdir() if path.stem == scores.stem and path != scores]
    for path in (*companions, scores):
        with whole_file(workspace.data / "scores" / path.name) as partial:
            shutil.copyfile(path, partial)  # data/ may be on another disk
        path.unlink()


def recover(workspace: Workspace, job: str) -> None:
    """Finish or discard what an interrupted job left."""
    folder = workspace.staging(job)
    for path in list(folder.glob("*.csv")):
        if (result := workspace.ledger.result(path.name)) and result[1] == job:
            publish(workspace, job, path.name)
    for path in list(folder.iterdir()):
        remove(path)


def _raise_alerts(workspace: Workspace, record: DropRecord) -> None:
    counts = record["counts"]
    events = {"flags": counts["flagged"], "rejections": counts["rejected"]}
    events |= {verdict: record["drift"]["verdict"] == verdict for verdict in ("anomalies", "drift")}
    for event in filter(events.get, events):
        alert(workspace, event, describe(workspace, record), **record, paths=paths(workspace, record))
