"""MLflow's model registry: versions, their files, and the alias `champion`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from lgkde.errors import InputError
from lgkde.whole_files import whole_file

from ..workspace import Workspace
from ..workspace.ledger import timestamp
from ..workspace.mlflow_db import Version, read_versions

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION = "champion"
_NO_CHAMPION = "the workspace has no champion yet: train one with `lgkde run DATA`"
PAGE = 100  # versions in one reply; some servers allow no more than 200


Versions = tuple[dict[int, Version], int | None]  # every version by its number, and the champion's number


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


def versions(workspace: Workspace) -> Versions:
    with _mlflow_faults():
        return _ask_client(client(workspace), workspace.params.registry.name)


def versions_quickly(workspace: Workspace) -> Versions:
    """Return the same, for a command that would not otherwise import MLflow, such as `status`."""
    if tracking_uri(workspace) != own_store(workspace) or os.environ.get("MLFLOW_REGISTRY_URI"):
        return versions(workspace)
    found, aliases = read_versions(workspace.mlflow_db, workspace.params.registry.name)
    return found, aliases.get(CHAMPION)


def _ask_client(mlflow: "MlflowClient", name: str) -> Versions:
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


def find(workspace: Workspace, reference: str, quickly: bool = False) -> Version:
    """Return the version that `champion` or a number names. `quickly` avoids importing MLflow where it can."""
    found, champion = versions_quickly(workspace) if quickly else versions(workspace)
    if reference == CHAMPION and champion is None:
        raise InputError(_NO_CHAMPION)
    number = champion if reference == CHAMPION else int(reference) if reference.isdecimal() else None
    if number not in found:
        raise InputError(f"the registry has no version {reference!r}; the latest is {max(found, default='none')}")
    return found[number]


def champion_now(workspace: Workspace) -> Version:
    """Return the champion in one request however many versions there are, since this is asked before each drop."""
    from mlflow.exceptions import MlflowException

    with _mlflow_faults():
        try:
            one = client(workspace).get_model_version_by_alias(workspace.params.registry.name, CHAMPION)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):  # no model, or no alias
                raise InputError(_NO_CHAMPION) from None
            raise
    return Version(int(one.version), str(one.run_id), one.tags)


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
    return artifact(opened, find(opened, reference, quickly=True), "model.lgkde")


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
