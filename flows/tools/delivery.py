"""Tell the outside of what a job did: report its failure, and deliver the outbox to each tool."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import Busy, reason_for
from ..workspace import Workspace, outbox
from ..workspace.ledger import timestamp
from . import alerts

ACTIVITIES = {"train": "training", "drops": "scoring"}  # what `status` and the webhook call each job


@contextmanager
def reported_job(workspace: Workspace, job: str) -> Iterator[None]:
    """Hold a job's lock, keep its failure for `status` and the webhook, and end by delivering the outbox.

    A command enters this before it starts Prefect, and its flow enters it again. The outer block does the reporting.
    """
    if workspace.holds_lock(job):
        yield
        return
    with workspace.lock(job), reporting(workspace, job):
        yield


@contextmanager
def reporting(workspace: Workspace, job: str) -> Iterator[None]:
    """Report a failure once, however long it lasts, and deliver the outbox whatever happens."""
    ledger, fact = workspace.ledger, f"{ACTIVITIES[job]} failure"
    try:
        yield
    except Busy:
        raise
    except Exception as error:
        reason = reason_for(error)
        with suppress(Exception):  # on a full disk, the first error is the one to show
            if reason != ledger.fact(fact, {}).get("reason"):
                with ledger.transaction():
                    alerts.alert(workspace, "failure", f"{ACTIVITIES[job]} failed: {reason}")
                    ledger.set_fact(fact, {"reason": reason, "since": timestamp()})
            deliver(workspace)
        raise
    if ledger.fact(fact):
        ledger.set_fact(fact, {})
    deliver(workspace)


def deliver(workspace: Workspace) -> None:
    outbox.send_queued(workspace, {outbox.WEBHOOK: alerts.post, outbox.MLFLOW: _log_result, outbox.DVC_REMOTE: _push})


def _log_result(workspace: Workspace, file: str) -> None:
    from .tracking import log_drop, log_report

    if result := workspace.ledger.result(file):
        number, job, record = result
        if job == "drops":  # a backfill has no part in the history of flag rates
            log_drop(workspace, record, step=number)
        log_report(workspace, record, job)


def _push(workspace: Workspace, dvc_hash: str) -> None:
    from .dvc import push

    push(workspace, dvc_hash)
