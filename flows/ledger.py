"""The ledger: one SQLite file that holds the state of every drop and result, and what is still to be sent."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from lgkde.errors import InputError

FORMAT_VERSION = 1  # of the workspace as a whole: this file, the folders, and the records beside the scores

_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS drops (
    key TEXT PRIMARY KEY,       -- from the name and the content
    name TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    dvc_hash TEXT,
    state TEXT NOT NULL,        -- waiting, scoring, scored, rejected or expired
    reason TEXT NOT NULL DEFAULT '',
    failures INTEGER NOT NULL DEFAULT 0,
    changed TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS drops_by_state ON drops (state, changed);
CREATE TABLE IF NOT EXISTS results (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL UNIQUE,  -- in data/scores
    key TEXT NOT NULL REFERENCES drops,
    job TEXT NOT NULL,          -- drops or backfill
    record TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS results_by_drop ON results (key);
CREATE TABLE IF NOT EXISTS recent_ids (id INTEGER PRIMARY KEY, name TEXT NOT NULL, hashes BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY, channel TEXT NOT NULL, message TEXT NOT NULL, failures INTEGER NOT NULL DEFAULT 0,
    queued TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS training_data (dvc_hash TEXT PRIMARY KEY, folder TEXT NOT NULL, added TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def timestamp(days_ago: float = 0) -> str:
    """UTC time, as text that sorts."""
    return (datetime.now(UTC) - timedelta(days=days_ago)).isoformat(timespec="milliseconds")


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self.transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} belongs to a workspace of format {version}, and this release reads formats up to "
                    f"{FORMAT_VERSION}: upgrade lgkde"
                )
            if version == 0:
                db.executescript(_TABLES)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection whose changes are all committed at the end of the block, or none."""
        with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
            db.row_factory = sqlite3.Row
            yield db

    def sql(self, statement: str, *values: object) -> list[Any]:
        with self.transaction() as db:
            return db.execute(statement, values).fetchall()

    def drop(self, key: str) -> sqlite3.Row:
        return self.sql("SELECT * FROM drops WHERE key = ?", key)[0]

    def records(self, clause: str, *values: object) -> list[dict[str, Any]]:
        """Return the records of the results that an SQL clause selects."""
        return [json.loads(row["record"]) for row in self.sql(f"SELECT record FROM results {clause}", *values)]

    def fact(self, name: str, default: Any = None) -> Any:
        rows = self.sql("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(rows[0]["value"]) if rows else default

    def set_fact(self, name: str, value: Any) -> None:
        self.sql("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value, default=str))
