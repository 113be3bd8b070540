"""What is owed to other systems: the webhook, MLflow's monitoring runs and DVC's remote.

A message is queued in the transaction that records its cause, and leaves the queue once delivered. So a system that
is down costs no result, and hears everything when it is back: at least once, perhaps twice.
"""

import json
import logging
import os
import sqlite3
import uuid
from contextlib import suppress
from typing import Any

from .ledger import timestamp
from .workspace import Busy, Workspace

KEEP_TRYING_DAYS = 7

log = logging.getLogger("lgkde")


def queue(db: sqlite3.Connection, channel: str, message: Any) -> None:
    db.execute(
        "INSERT INTO outbox (channel, message, queued) VALUES (?, ?, ?)", (channel, json.dumps(message), timestamp())
    )


def alert(workspace: Workspace, db: sqlite3.Connection, event: str, text: str, **details: Any) -> None:
    """Queue an event for the webhook, if there is one and it wants such events."""
    if _webhook_url(workspace) and event in workspace.params.webhook.events:
        # Chat services read <...> as links and mentions, and the text quotes users' names and ids.
        plain = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        about = {"id": uuid.uuid4().hex, "event": event, "time": timestamp(), "model": workspace.params.registry.name}
        queue(db, "webhook", about | {"text": plain, "details": details})


def deliver(workspace: Workspace) -> None:
    """Send what is queued. A channel's first failure ends its turn, so a dead one costs one timeout."""
    ledger, down = workspace.ledger, set()
    with suppress(Busy), workspace.lock("delivery"):
        for row in ledger.sql("SELECT * FROM outbox ORDER BY failures, id"):
            if row["channel"] in down:
                continue
            try:
                _SENDERS[row["channel"]](workspace, json.loads(row["message"]))
            except Exception as error:
                down.add(row["channel"])
                expired = row["queued"] < timestamp(days_ago=KEEP_TRYING_DAYS)
                outlook = "giving up on this message" if expired else "the next pass tries again"
                log.warning("Could not reach the %s (%s); %s", row["channel"], error, outlook)
                if not expired:
                    ledger.sql("UPDATE outbox SET failures = failures + 1 WHERE id = ?", row["id"])
                    continue
            ledger.sql("DELETE FROM outbox WHERE id = ?", row["id"])


def _webhook_url(workspace: Workspace) -> str | None:
    return os.environ.get("LGKDE_WEBHOOK_URL") or workspace.params.webhook.url


def _post(workspace: Workspace, message: dict[str, Any]) -> None:
    import httpx

    if url := _webhook_url(workspace):
        response = httpx.post(url, json=message, timeout=5)
        if not response.is_success:
            raise OSError(f"HTTP status {response.status_code}")  # httpx's own error would quote the secret address


def _log_result(workspace: Workspace, file: str) -> None:
    from .tracking import log_drop, log_report

    for row in workspace.ledger.sql("SELECT id, job, record FROM results WHERE file = ?", file):
        record = json.loads(row["record"])
        if row["job"] == "drops":  # a backfill has no part in the history of flag rates
            log_drop(workspace, record, step=row["id"])
        log_report(workspace, record, row["job"])


def _push(workspace: Workspace, dvc_hash: str) -> None:
    from .versioning import push

    push(workspace, dvc_hash)


_SENDERS: dict[str, Any] = {"webhook": _post, "MLflow store": _log_result, "DVC remote": _push}
