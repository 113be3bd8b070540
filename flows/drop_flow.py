"""The scoring flows: one pass over the waiting drops, and a backfill of archived ones. Their callers hold the locks."""

import json
import logging
import math
import shutil
import sqlite3
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.states import Completed, Failed, State

from lgkde.errors import InputError, import_extra
from lgkde.files import whole_file

from . import outbox, registry, results, versioning
from .inbox import Drop, look_at, waiting
from .ledger import timestamp
from .registry import CHAMPION, Version
from .results import Outcome, Record
from .retrying import PASSING_FAULTS, RETRIES
from .scoring import Job, load_model, score_shards
from .summary import stage_result
from .workspace import Workspace

MOST_FAILURES = 10  # crashes and unexplained errors in a row, before a drop is set aside
AHEAD = 32  # drops that a cluster may work on at once

log = logging.getLogger("lgkde")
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


@flow(name="lgkde-drops", validate_parameters=False)
def score_drops(workspace: Workspace, outcome: Outcome) -> State:
    """Score each settled drop with the champion of the moment, and archive it or set it aside."""
    ledger = workspace.ledger

    def claim(drop: Drop, row: sqlite3.Row) -> Scoring | None:
        if row["state"] == "scored":
            log.info("%s was scored before, with the same name and content", drop.name)
            _move_out(workspace, drop, row["key"], outcome)
            return None
        try:
            drop.check_readable()
            if row["failures"] >= MOST_FAILURES:
                raise InputError(f"scoring it failed {row['failures']} times: {row['reason'] or 'the scorer died'}")
        except InputError as error:
            _handle_failure(workspace, drop, row, error, outcome)
            return None
        scoring = Scoring(workspace, "drops", drop, row, registry.find(workspace, CHAMPION))
        # Counted beforehand, since a drop that exhausts the memory leaves no chance to count afterwards.
        ledger.sql("UPDATE drops SET state = 'scoring', failures = failures + 1 WHERE key = ?", row["key"])
        return scoring

    # Drops that failed before go last, so one that kills the scorer holds up no other.
    entered = sorted(_enter(workspace), key=lambda pair: pair[1]["failures"])
    for drop, row, result in _score_each(workspace, entered, claim):
        if isinstance(result, Exception):
            _handle_failure(workspace, drop, row, result, outcome)
        elif result is None:
            log.info("%s changed while it was being scored, and waits for the next pass", drop.name)
            ledger.sql("DELETE FROM drops WHERE key = ? AND dvc_hash IS NULL", row["key"])
        else:
            outcome.add(result)
            _move_out(workspace, drop, row["key"], outcome)
    return _final_state(outcome)


@flow(name="lgkde-backfill", validate_parameters=False)
def backfill(workspace: Workspace, outcome: Outcome, keys: list[str], reference: str) -> State:
    """Score archived drops again with one version, beside their earlier results."""
    version = registry.find(workspace, reference)
    rows = workspace.ledger.sql("SELECT * FROM drops WHERE key IN (SELECT value FROM json_each(?))", json.dumps(keys))

    def archived() -> Iterator[tuple[Drop, sqlite3.Row]]:
        for row in rows:
            path = workspace.data / "archive" / row["key"] / row["name"]
            drop = look_at(path)
            if drop is None or drop.identify()[1] != row["sha256"]:  # the archive is the user's to tidy
                path = results.staging(workspace, "backfill") / row["key"] / row["name"]
                try:
                    versioning.restore(workspace, row["dvc_hash"], path)
                except InputError as error:
                    outcome.refused.append(f"{row['name']}: {error}")
            if drop := look_at(path):
                yield drop, row

    def claim(drop: Drop, row: sqlite3.Row) -> Scoring:
        return Scoring(workspace, "backfill", drop, row, version)

    for drop, _, result in _score_each(workspace, archived(), claim):
        if isinstance(result, dict):
            outcome.add(result)
        else:
            problems = outcome.refused if isinstance(result, InputError) else outcome.failed
            problems.append(f"{drop.name}: {result or 'it changed while it was being scored'}")
    return _final_state(outcome)


def _score_each(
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


def _enter(workspace: Workspace) -> Iterator[tuple[Drop, sqlite3.Row]]:
    """Yield each settled drop with its row of the ledger."""
    for drop in waiting(workspace.data / "drops"):
        if not drop.settled(workspace.params.drops.settle_seconds):
            continue
        try:
            key, sha256 = drop.identify()
        except OSError as error:  # such as a sender who took it back
            log.warning("%s waits for the next pass: %s", drop.name, error)
            continue
        enter = "INSERT OR IGNORE INTO drops (key, name, sha256, state, changed) VALUES (?, ?, ?, 'waiting', ?)"
        workspace.ledger.sql(enter, key, drop.name, sha256, timestamp())
        yield drop, workspace.ledger.drop(key)


def _move_out(workspace: Workspace, drop: Drop, key: str, outcome: Outcome) -> None:
    """Move a scored drop to the archive, or a rejected one aside with its reason."""
    row = workspace.ledger.drop(key)
    folder = workspace.data / ("archive" if row["state"] == "scored" else "rejected") / key
    try:
        if row["state"] == "scored":
            versioning.write_pointer(folder, drop.name, row["dvc_hash"])
        else:
            with whole_file(folder.with_suffix(".txt")) as partial:
                partial.write_text(f"{drop.name}: {row['reason']}\n", encoding="utf-8")
        drop.move_to(folder)
    except OSError as error:
        outcome.failed.append(f"{drop.name} could not be moved to {folder}: {error}")


def _handle_failure(workspace: Workspace, drop: Drop, row: sqlite3.Row, error: Exception, outcome: Outcome) -> None:
    """Set a bad drop aside, and leave any other for the next pass."""
    key, state, failures = row["key"], "waiting", row["failures"]
    reason = results.reason_for(error).replace(f"{drop.path.parent}/", "")
    grace = workspace.params.drops.folder_grace_seconds
    if isinstance(error, InputError) and (not drop.unchanged() or (drop.path.is_dir() and drop.quiet_seconds < grace)):
        event, message = None, f"{drop.name} cannot be read yet, and waits in case more is coming: {reason}"
        log.warning("%s", message)
    elif isinstance(error, InputError):
        state, failures = "rejected", 0
        event, message = "rejections", f"{drop.name} was set aside in data/rejected/{key}: {reason}"
        outcome.refused.append(message)
    else:
        failures += not isinstance(error, PASSING_FAULTS)
        event, message = "failure", f"{drop.name} waits for the next pass: {reason}"
        log.error("Could not score %s", drop.name, exc_info=None if isinstance(error, PASSING_FAULTS) else error)
        outcome.failed.append(message)
    with workspace.ledger.transaction() as db:
        update = "UPDATE drops SET state = ?, reason = ?, failures = ?, changed = ? WHERE key = ? AND state != 'scored'"
        db.execute(update, (state, reason, failures, timestamp(), key))
        if event and (state, reason) != (row["state"], row["reason"]):  # a lasting fault is reported once
            outbox.alert(workspace, db, event, message, drop={"name": drop.name, "key": key})
    if state == "rejected":
        _move_out(workspace, drop, key, outcome)


def _final_state(outcome: Outcome) -> State:
    if problems := outcome.refused + outcome.failed:
        return Failed(name=results.INCOMPLETE, message="; ".join(problems))
    return Completed(message=f"drops scored: {len(outcome.records)}")
