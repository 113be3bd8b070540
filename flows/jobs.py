"""The jobs that commands and schedules start. Each takes its lock, and starts Prefect only if it finds work."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any

from lgkde.errors import InputError, listing

from . import inbox, outbox, registry, results
from .ledger import timestamp
from .results import Outcome
from .workspace import Busy, Workspace

LONGEST_SETTLING_WAIT = 30  # seconds; a command leaves drops that need longer to a later pass

log = logging.getLogger("lgkde")


class Jobs(ExitStack):
    """Runs a workspace's jobs, which share one Prefect session until the `with` block ends.

    Args:
        flow_run: the run that a schedule created for the job, if one did.
    """

    def __init__(self, workspace: Workspace, flow_run: Any = None) -> None:
        super().__init__()
        self.workspace, self.flow_run = workspace, flow_run
        self._connected = False

    def train(self, data: str | None = None) -> str:
        """Make `data` the training set if it is given, train if anything has changed, and say what came of it."""
        workspace = self.workspace
        source = _locate(data) if data else None
        with workspace.lock("train"):
            if source:
                from .versioning import replace_training_data

                replace_training_data(workspace, source)
            workspace.remember_choices()
            with self._reporting("training"):
                return self._run("train_flow", "train").result()

    def score_drops(self) -> Outcome:
        """Make one pass over the waiting drops."""
        outcome = Outcome()
        with self.workspace.lock("drops"), self._reporting("scoring"):
            self._score_drops(outcome)
        return outcome

    def backfill(self, reference: str, patterns: list[str], since: str = "") -> Outcome:
        """Score again the archived drops whose name matches a pattern (all, if none is given) or whose key is one."""
        workspace, outcome = self.workspace, Outcome()
        version = registry.find(workspace, reference)
        with workspace.lock("backfill"):
            results.recover(workspace, "backfill")
            rows = workspace.ledger.sql("SELECT key, name FROM drops WHERE state = 'scored' AND changed >= ?", since)
            chosen = [row for row in rows if any(_matches(row, pattern) for pattern in patterns or ["*"])]
            if not chosen:
                raise InputError(f"no archived drop matches {listing(patterns) or 'the request'}")
            done = {path.name for path in (workspace.data / "scores").iterdir()}
            keys = [key for key, name in chosen if results.file_name(name, key, version.number) not in done]
            if len(keys) < len(chosen):
                log.info("Version %d has already scored %d of these drops", version.number, len(chosen) - len(keys))
            if keys:
                self._run_scoring("backfill", outcome, keys=keys, reference=str(version.number))
                results.recover(workspace, "backfill")
                outbox.deliver(workspace)
        return outcome

    def _score_drops(self, outcome: Outcome) -> None:
        workspace, settle = self.workspace, self.workspace.params.drops.settle_seconds
        folder = workspace.data / "drops"
        results.recover(workspace, "drops")
        inbox.gather_tu_files(folder)
        drops = inbox.waiting(folder)
        waits = [settle - drop.quiet_seconds for drop in drops if not drop.being_written]
        wait = max((seconds for seconds in waits if seconds <= LONGEST_SETTLING_WAIT), default=0)
        if wait > 0 and not self.flow_run:  # a schedule comes round again, while a user has just put the file there
            time.sleep(wait)
            drops = inbox.waiting(folder)
        if arriving := [drop.name for drop in drops if not drop.settled(settle)]:
            log.info("Still arriving: %s", listing(arriving))
        if len(arriving) < len(drops):
            registry.find(workspace, registry.CHAMPION)
            self._run_scoring("score_drops", outcome)

    def _run_scoring(self, name: str, outcome: Outcome, **parameters: Any) -> None:
        state = self._run("drop_flow", name, outcome=outcome, **parameters)
        if state.name != results.INCOMPLETE:
            state.result()  # raises what ended the flow early

    def _run(self, module: str, name: str, **parameters: Any) -> Any:
        """Run a flow, and return its final state."""
        from .servers import prefect_session

        if not self._connected:
            self.enter_context(prefect_session(self.workspace, warm_up=f".{module}"))
            self._connected = True
        from prefect.flow_engine import run_flow

        flow = getattr(import_module(f".{module}", __package__), name)
        return run_flow(flow, self.flow_run, {"workspace": self.workspace, **parameters}, return_type="state")

    @contextmanager
    def _reporting(self, job: str) -> Iterator[None]:
        """Keep a job's failure for `status` and the webhook, once however long it lasts, and send what is owed."""
        ledger, fact = self.workspace.ledger, f"{job} failure"
        try:
            yield
        except Busy:
            raise
        except Exception as error:
            reason = results.reason_for(error)
            with suppress(Exception):  # on a full disk, the first error is the one to show
                if reason != ledger.fact(fact, {}).get("reason"):
                    with ledger.transaction() as db:
                        outbox.alert(self.workspace, db, "failure", f"{job} failed: {reason}")
                    ledger.set_fact(fact, {"reason": reason, "since": timestamp()})
                outbox.deliver(self.workspace)
            raise
        if ledger.fact(fact):
            ledger.set_fact(fact, {})
        outbox.deliver(self.workspace)


def _locate(data: str) -> Path:
    if data.startswith("tu:"):
        from lgkde.readers.sources.download import tu_archive

        return tu_archive(data.removeprefix("tu:"))
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{data}: no such file or folder")
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()  # a link's own name gives the format


def _matches(row: Any, pattern: str) -> bool:
    return pattern in (row["key"], row["name"]) or fnmatchcase(row["name"], pattern)
