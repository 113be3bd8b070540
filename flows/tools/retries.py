"""Which errors Prefect's tasks try again."""

from typing import Any

from prefect.cache_policies import NO_CACHE
from prefect.states import State

from lgkde.errors import InputError

from ..errors import Busy


def _worth_retrying(task: object, task_run: object, state: State) -> bool:
    """A stage's process is not started again: it would fail the same way, or the user has just interrupted it."""
    return not isinstance(state.result(raise_on_failure=False), InputError | Busy | ChildProcessError)


# DVC and the ledger know what is done, so Prefect caches nothing.
RETRIES: dict[str, Any] = {
    "retries": 2,
    "retry_delay_seconds": [1, 3],
    "retry_condition_fn": _worth_retrying,
    "cache_policy": NO_CACHE,
}
