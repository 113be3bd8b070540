"""MLflow's model registry: versions, their files, and the alias `champion`."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from lgkde.errors import InputError
from lgkde.whole_files import whole_file

from .ledger import timestamp
from .workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION = "champion"
PAGE = 100  # versions in one reply; some servers allow no more than 200


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    tags: dict[str, str]


def tracking_uri(workspace: Workspace) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or own_store(workspace)


def own_store(workspace: Workspace) -> str:
    return f"sqlite:///{quote(str(workspace.mlflow_db))}"


def client(workspace: Workspace) -> "MlflowClient":
    from mlflow import MlflowClient

    uri = tracking_uri(workspace)
    with workspace.lock("mlflow-start", wait_seconds=180):  # the first client creates the tables
        return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


@contextmanager
def _mlflow_faults() -> Iterator[None]:
    """MLflow wraps a full disk or a server that is down in an error of its own. Raise them as what they are."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        raise OSError(f"MLflow failed: {error.__cause__ or error}") from error


def versions(workspace: Workspace) -> tuple[dict[int, Version], int | None]:
    """Return every version by its number, and the champion's number."""
    name = workspace.params.registry.name
    if tracking_uri(workspace) == own_store(workspace) and not os.environ.get("MLFLOW_REGISTRY_URI"):
        return _read_own_store(workspace.mlflow_db, name)
    with _mlflow_faults():
        return _ask_server(client(workspace), name)


def _ask_server(mlflow: "MlflowClient", name: str) -> tuple[dict[int, Version], int | None]:
    found: dict[int, Version] = {}
    token = None
    models = mlflow.search_registered_models(f"name = '{name}'")
    while models:
        page = mlflow.search_model_versions(f"name = '{name}'", max_results=PAGE, page_token=token)
        found |= {int(one.version): Version(int(one.version), str(one.run_id), one.tags) for one in page}
        if not (token := page.token):
            break
    champion = mlflow.get_registered_model(name).aliases.get(CHAMPION) if models else None
    return found, int(champion) if champion else None


def _read_own_store(path: Path, name: str) -> tuple[dict[int, Version], int | None]:
    """Read the registry's tables directly, which spares `status` and `score` the seconds of importing MLflow."""
    if not path.exists():
        return {}, None
    with closing(sqlite3.connect(path, timeout=60)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'registered_model_aliases'").fetchone():
            return {}, None  # another process is creating the store
        aliases = dict(db.execute("SELECT alias, version FROM registered_model_aliases WHERE name = ?", [name]))
        live = "SELECT version, run_id FROM model_versions WHERE name = ? AND current_stage != 'Deleted_Internal'"
        found = {number: Version(number, run_id, {}) for number, run_id in db.execute(live, [name])}
        for number, key, value in db.execute("SELECT version, key, value FROM model_version_tags WHERE name=?", [name]):
            if number in found:
                found[number].tags[key] = value
    return found, aliases.get(CHAMPION)


def find(workspace: Workspace, reference: str) -> Version:
    """Return the version that `champion` or a number names."""
    found, champion = versions(workspace)
    if reference == CHAMPION and champion is None:
        raise InputError("the workspace has no champion yet: train one with `lgkde run DATA`")
    number = champion if reference == CHAMPION else int(reference) if reference.isdecimal() else None
    if number not in found:
        raise InputError(f"the registry has no version {reference!r}; the latest is {max(found, default='none')}")
    return found[number]


def artifact(workspace: Workspace, version: Version, name: str) -> Path:
    """Return a local copy of a file of the version's run, such as model.lgkde."""
    path = workspace.state / "versions" / version.run_id / name
    if not path.exists():
        with _mlflow_faults(), tempfile.TemporaryDirectory() as folder, whole_file(path) as partial:
            shutil.move(client(workspace).download_artifacts(version.run_id, name, folder), partial)
    return path


def model_file(workspace: Path, reference: str) -> Path:
    """Return the model file of `champion` or of a version number."""
    opened = Workspace(workspace)
    return artifact(opened, find(opened, reference), "model.lgkde")


def promote(workspace: Workspace, version: Version) -> None:
    """Make a version the champion, and note on it which version `rollback` returns to."""
    mlflow, name = client(workspace), workspace.params.registry.name
    _, champion = versions(workspace)
    if champion != version.number:
        mlflow.set_model_version_tag(name, str(version.number), "replaced", str(champion or ""))
        mlflow.set_model_version_tag(name, str(version.number), "promoted_at", timestamp())
        mlflow.set_registered_model_alias(name, CHAMPION, str(version.number))


def rollback(workspace: Workspace) -> Version:
    """Return the alias to the version that the champion replaced."""
    champion, name = find(workspace, CHAMPION), workspace.params.registry.name
    if not champion.tags.get("replaced"):
        raise InputError(f"version {champion.number} replaced no other: choose one with `lgkde promote VERSION`")
    earlier, mlflow = find(workspace, champion.tags["replaced"]), client(workspace)
    mlflow.set_model_version_tag(name, str(champion.number), "rolled_back_at", timestamp())
    mlflow.set_registered_model_alias(name, CHAMPION, str(earlier.number))
    return earlier
