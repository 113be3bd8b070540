"""What is owed to other systems: the webhook, MLflow's monitoring runs and DVC's remote.

A message is queued in the transaction that records its cause, and leaves the queue once delivered. So a system that
is down costs no result, and hears everything when it is back: at least once, perhaps twice.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ..errors import Busy
from .layout import Workspace
from .ledger import timestamp

WEBHOOK, MLFLOW, DVC_REMOTE = "webhook", "MLflow store", "DVC remote"  # the channels
KEEP_TRYING_DAYS = 7

Sender = Callable[[Workspace, Any], None]

log = logging.getLogger("lgkde")


def send_queued(workspace: Workspace, senders: Mapping[str, Sender]) -> None:
    """Hand each message to its channel's sender. A channel's first failure ends its turn, so it costs one timeout."""
    ledger, down = workspace.ledger, set()
    with suppress(Busy), workspace.lock("delivery"):
        for message in ledger.queued():
            if message.channel in down:
                continue
            try:
                senders[message.channel](workspace, message.content)
            except Exception as error:
                down.add(message.channel)
                expired = message.queued < timestamp(days_ago=KEEP_TRYING_DAYS)
                outlook = "giving up on this message" if expired else "the next pass tries again"
                log.warning("Could not reach the %s (%s); %s", message.channel, error, outlook)
                if not expired:
                    ledger.postpone(message)
                    continue
            ledger.dequeue(message)
