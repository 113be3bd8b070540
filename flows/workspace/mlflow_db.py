"""The two places where we open the workspace's mlflow.db ourselves. All else goes through MLflow's client."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

# The columns that hold absolute paths.
_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


@dataclass(frozen=True)
class Version:
    """A version of the registered model."""

    number: int
    run_id: str
    tags: dict[str, str]


def move_artifacts(path: Path, old: str, new: str) -> None:
    """Replace the start of every stored artifact address. The client has no way to change them."""
    with closing(sqlite3.connect(path, timeout=60)) as db, db:
        for table, column in _PATHS:
            db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def read_versions(path: Path, name: str) -> tuple[dict[int, Version], dict[str, int]]:
    """Return a model's versions and aliases, without the two seconds that the client takes to import and start."""
    if not path.exists():
        return {}, {}
    with closing(sqlite3.connect(path, timeout=60)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'registered_model_aliases'").fetchone():
            return {}, {}  # another process is creating the store
        aliases = dict(db.execute("SELECT alias, version FROM registered_model_aliases WHERE name = ?", [name]))
        live = "SELECT version, run_id FROM model_versions WHERE name = ? AND current_stage != 'Deleted_Internal'"
        found = {number: Version(number, run_id, {}) for number, run_id in db.execute(live, [name])}
        for number, key, value in db.execute("SELECT version, key, value FROM model_version_tags WHERE name=?", [name]):
            if number in found:
                found[number].tags[key] = value
    return found, aliases
