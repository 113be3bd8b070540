"""A drop's result: its scores and their record, which appear in data/scores whole and once.

A result is written in a staging folder, entered in the ledger, and only then published. After a crash, `recover`
publishes what the ledger has and discards the rest.
"""

import json
import logging
import shutil
import sqlite3
from pathlib import Path
from typing import Any

from lgkde.errors import InputError, listing
from lgkde.whole_files import whole_file

from . import outbox
from .ledger import timestamp
from .workspace import Workspace, remove

Record = dict[str, Any]
INCOMPLETE = "Incomplete"  # the state of a flow run that went through its drops, but could not score them all
RECENT_DROPS = 5  # how far back a repeated graph id is noticed

log = logging.getLogger("lgkde")


class Outcome:
    """What a pass or a backfill did. Callers hand it to the flow, since a failed flow returns nothing."""

    __slots__ = ("failed", "records", "refused")

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.refused: list[str] = []  # the user must fix these
        self.failed: list[str] = []  # a later run may do these

    def add(self, record: Record) -> None:
        log.info("Scored %s", record["drop"]["name"])
        self.records.append(record)


def reason_for(error: Exception) -> str:
    """Word an error for the ledger and the webhook, neither of which takes a file name's undecodable bytes."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return text.encode(errors="replace").decode()


def file_name(name: str, key: str, version: int) -> str:
    return f"{name.encode()[:180].decode(errors='ignore')}.{key}.v{version}.csv"


def staging(workspace: Workspace, job: str) -> Path:
    """Return the folder of a job's unpublished work, which belongs to the holder of the job's lock."""
    folder = workspace.state / "staging" / job
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def commit(workspace: Workspace, job: str, record: Record, id_hashes: bytes, push: bool) -> None:
    """Enter a staged result in the ledger, with all that follows from it, in one transaction."""
    drop = record["drop"]
    with workspace.ledger.transaction() as db:
        values = (record["file"], drop["key"], job, json.dumps(record))
        db.execute("REPLACE INTO results (file, key, job, record) VALUES (?, ?, ?, ?)", values)
        outbox.queue(db, "MLflow store", record["file"])
        if job == "backfill":  # old news: no alerts, and no part in the history of flag rates
            return
        done = "UPDATE drops SET state = 'scored', reason = '', failures = 0, dvc_hash = ?, changed = ? WHERE key = ?"
        db.execute(done, (drop["dvc_hash"], timestamp(), drop["key"]))
        latest = db.execute("INSERT INTO recent_ids (name, hashes) VALUES (?, ?)", (drop["name"], id_hashes)).lastrowid
        db.execute("DELETE FROM recent_ids WHERE id <= ? - ?", (latest, RECENT_DROPS))
        _raise_alerts(workspace, db, record)
        if push:
            outbox.queue(db, "DVC remote", drop["dvc_hash"])


def publish(workspace: Workspace, job: str, file: str) -> None:
    """Move a committed result's files to data/scores, the scores last: who sees them can read the rest."""
    scores = staging(workspace, job) / file
    companions = [path for path in scores.parent.iterdir() if path.stem == scores.stem and path != scores]
    for path in (*companions, scores):
        with whole_file(workspace.data / "scores" / path.name) as partial:
            shutil.copyfile(path, partial)  # data/ may be on another disk
        path.unlink()


def recover(workspace: Workspace, job: str) -> None:
    """Finish or discard what an interrupted job left."""
    folder = staging(workspace, job)
    for path in list(folder.glob("*.csv")):
        if workspace.ledger.sql("SELECT 1 FROM results WHERE file = ? AND job = ?", path.name, job):
            publish(workspace, job, path.name)
    for path in list(folder.iterdir()):
        remove(path)


def paths(workspace: Workspace, record: Record) -> dict[str, str]:
    """Return where a result's `scores` are published, and its `report` if it has one."""
    names = {"scores": record["file"], "report": record.get("report")}
    return {what: str(workspace.data / "scores" / name) for what, name in names.items() if name}


def describe(workspace: Workspace, record: Record) -> str:
    """Say what a drop held, and where its results are."""
    counts, drift, repeated = record["counts"], record["drift"], record["repeated_ids"]
    lines = [
        f"{record['drop']['name']}: {counts['flagged']:,} of {counts['scored']:,} graphs flagged by version "
        f"{record['model']['version']}" + (f", and {counts['rejected']:,} rejected" if counts["rejected"] else "")
    ]
    if counts["flagged"]:
        lines.append(f"most abnormal: {listing(record['most_abnormal'][:5])}")
    if record["fdr"]:
        lines.append(record["fdr"]["note"])
    if counts["flagged"] and not record["fdr"]:
        lines.append(f"false alarms to expect in a drop this size: about {record['gamma_th'] * counts['scored']:,.0f}")
    if drift["verdict"] == "drift":
        lines.append(f"drift: normal may have moved ({', '.join(drift['moved'])})")
    if drift["verdict"] == "anomalies":
        lines.append("more flags, or higher scores, than false alarms would explain; the other graphs look as usual")
    if repeated["count"]:
        lines.append(
            f"{repeated['count']:,} graph ids ({listing(repeated['graphs'])}) repeat those of "
            f"{listing(repeated['drops'])}: a graph may have been cut in two"
        )
    lines += [f"{what}: {path}" for what, path in paths(workspace, record).items()]
    return "\n  ".join(lines)


def _raise_alerts(workspace: Workspace, db: sqlite3.Connection, record: Record) -> None:
    counts = record["counts"]
    events = {"flags": counts["flagged"], "rejections": counts["rejected"]}
    events |= {verdict: record["drift"]["verdict"] == verdict for verdict in ("anomalies", "drift")}
    for event in filter(events.get, events):
        outbox.alert(workspace, db, event, describe(workspace, record), **record, paths=paths(workspace, record))
