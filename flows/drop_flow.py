"""The scoring flows: one pass over the waiting drops, and a backfill of archived ones. Their callers hold the locks."""

import json
import logging
import sqlite3
from collections.abc import Iterator

from prefect import flow
from prefect.states import Completed, Failed, State

from lgkde.errors import InputError
from lgkde.whole_files import whole_file

from . import outbox, registry, results, versioning
from .dispatch import Scoring, score_each
from .inbox import Drop, look_at, waiting
from .ledger import timestamp
from .registry import CHAMPION
from .results import Outcome
from .retrying import PASSING_FAULTS
from .workspace import Workspace

MOST_FAILURES = 10  # crashes and unexplained errors in a row, before a drop is set aside

log = logging.getLogger("lgkde")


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
    for drop, row, result in score_each(workspace, entered, claim):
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

    for drop, _, result in score_each(workspace, archived(), claim):
        if isinstance(result, dict):
            outcome.add(result)
        else:
            problems = outcome.refused if isinstance(result, InputError) else outcome.failed
            problems.append(f"{drop.name}: {result or 'it changed while it was being scored'}")
    return _final_state(outcome)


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
