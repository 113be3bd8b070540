"""Events for the webhook."""

import os
import uuid
from html import escape
from typing import Any

from ..workspace import Workspace
from ..workspace.ledger import timestamp
from ..workspace.outbox import WEBHOOK


def alert(workspace: Workspace, event: str, text: str, **details: Any) -> None:
    """Queue an event for the webhook, if there is one and it wants such events."""
    if _url(workspace) and event in workspace.params.webhook.events:
        plain = escape(text, quote=False)  # chat services read <...> as links, and the text quotes users' names
        about = {"id": uuid.uuid4().hex, "event": event, "time": timestamp(), "model": workspace.params.registry.name}
        workspace.ledger.queue(WEBHOOK, about | {"text": plain, "details": details})


def post(workspace: Workspace, event: dict[str, Any]) -> None:
    import httpx

    if url := _url(workspace):
        response = httpx.post(url, json=event, timeout=5)
        if not response.is_success:
            raise OSError(f"HTTP status {response.status_code}")  # httpx's own error would quote the secret address


def _url(workspace: Workspace) -> str | None:
    return os.environ.get("LGKDE_WEBHOOK_URL") or workspace.params.webhook.url
