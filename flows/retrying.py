"""Which faults Prefect's tasks try again."""

import sqlite3
from typing import Any

from prefect.cache_policies import NO_CACHE
from prefect.states import State

from lgkde.errors import InputError

from .workspace import Busy

# Faults of the machine or the network, such as a full disk, which are no drop's own and pass in time.
PASSING_FAULTS = (OSError, sqlite3.OperationalError)


def _may_pass(task: object, task_run: object, state: State) -> bool:
    """A stage's process is not started again: it would fail the same way, or the user has just interrupted it."""
    return not isinstance(state.result(raise_on_failure=False), InputError | Busy | ChildProcessError)


# DVC and the ledger know what is done, so Prefect caches nothing.
RETRIES: dict[str, Any] = {
    "retries": 2,
    "retry_delay_seconds": [1, 3],
    "retry_condition_fn": _may_pass,
    "cache_policy": NO_CACHE,
}
