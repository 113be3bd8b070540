"""A workspace: its folders, settings and locks."""

import json
import os
import shutil
import sqlite3
import sysconfig
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lgkde.errors import InputError
from lgkde.whole_files import whole_file

from .ledger import Ledger
from .params import read_params, resolve, shapes_the_model

TEMPLATES = Path(__file__).parent / "templates"
TRAINING_FOLDERS = ("train", "anomalies", "false_alarms")  # under data/

# Where MLflow's store keeps absolute paths.
_MLFLOW_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Busy(Exception):
    """Another process holds what this job needs. Nothing is wrong, and a later run will work."""


class Workspace:
    """An open workspace.

    Args:
        overrides: settings under dotted keys, which win over params.yaml.
        new_data: ignore the choices that were remembered for the present training data.
    """

    # Prefect stores the attributes of a flow's arguments where it can list them, and ours may hold a secret address.
    __slots__ = ("choices", "data", "ledger", "mlflow_db", "params", "root", "stages", "state")

    def __init__(self, root: Path, overrides: dict[str, Any] | None = None, new_data: bool = False) -> None:
        self.root = root.resolve()
        if not _is_workspace(self.root):
            raise InputError(f"{self.root} is not a workspace: make one with `lgkde init DIR`, or pass --workspace")
        self.data, self.stages, self.state = self.root / "data", self.root / "stages", self.root / ".lgkde"
        self.mlflow_db = self.root / "mlflow.db"
        self.state.mkdir(exist_ok=True)
        os.environ.setdefault("MPLCONFIGDIR", str(self.state / "matplotlib"))  # its font list, or else under ~
        self.ledger = Ledger(self.state / "ledger.db")
        for folder in (*TRAINING_FOLDERS, "drops", "scores"):
            (self.data / folder).mkdir(parents=True, exist_ok=True)
        written = read_params(self.root / "params.yaml")
        remembered = {} if new_data else self.ledger.fact("choices", {})
        # A remembered override lapses once its key is edited in params.yaml.
        chosen = {key: choice["value"] for key, choice in remembered.items() if choice["over"] == written.get(key)}
        chosen |= overrides or {}
        self.choices = {
            key: {"value": chosen[key], "over": written.get(key)} for key in filter(shapes_the_model, chosen)
        }
        self.params = resolve(written | chosen)
        self._follow_move()
        self._link_command()

    @classmethod
    def create(cls, root: Path) -> "Workspace":
        """Make a workspace in a folder, overwriting nothing."""
        if not _is_workspace(root):
            for name in ("params.yaml", "dvc.yaml"):
                if (root / name).exists():
                    raise InputError(f"{root / name} belongs to another project: choose another folder")
        homes = {"dvc-config": ".dvc/config", "dvcignore": ".dvcignore", "gitignore": ".gitignore"}
        for template in ("dvc-config", "dvcignore", "gitignore", "params.yaml", "dvc.yaml"):
            target = root / homes.get(template, template)
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(TEMPLATES / template, target)
        return cls(root)

    def remember_choices(self) -> None:
        """Keep the overrides that shape the model, so that retraining and `dvc repro` build the same one."""
        self.ledger.set_fact("choices", self.choices)

    @contextmanager
    def lock(self, job: str, wait_seconds: float = 0) -> Iterator[None]:
        """Keep other processes out of a job. The system frees the lock when its holder dies."""
        lock = FileLock(self.state / f"{job}.lock")
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise Busy(f"another process is running this workspace's {job} job") from None
        try:
            yield
        finally:
            lock.release()

    def serving(self) -> dict[str, Any]:
        """Return the addresses and processes of `lgkde serve`: nothing, unless it is running."""
        try:
            with self.lock("serve"):
                return {}
        except Busy:
            return self.ledger.fact("serve", {})

    def _follow_move(self) -> None:
        """Point MLflow's stored paths here, if the workspace was moved or restored from a backup."""
        old, new = self.ledger.fact("root"), self.root.as_uri()
        if old == new:
            return
        if old and self.mlflow_db.exists():
            with closing(sqlite3.connect(self.mlflow_db, timeout=60)) as db, db:
                for table, column in _MLFLOW_PATHS:
                    db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", _artifact_roots(old, new))
        self.ledger.set_fact("root", new)

    def _link_command(self) -> None:
        """Let dvc.yaml's stages find this installation's `lgkde` command."""
        link, command = self.state / "bin" / "lgkde", Path(sysconfig.get_path("scripts"), "lgkde")
        if os.path.realpath(link) != os.path.realpath(command):
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            with suppress(FileExistsError):  # another command has just made it
                link.symlink_to(command)


def _artifact_roots(*roots: str) -> list[str]:
    return [f"{root}/mlruns/" for root in roots]


def _is_workspace(root: Path) -> bool:
    stages = root / "dvc.yaml"
    return (root / "params.yaml").is_file() and stages.is_file() and b"lgkde stage" in stages.read_bytes()


def write_json(path: Path, value: Any) -> None:
    with whole_file(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
