"""Take in what a training run was given: a new training set, and options."""

from pathlib import Path

from lgkde.errors import InputError

from ..workspace import Workspace
from ..workspace.options import keep_options


def adopt(workspace: Workspace, data: str | None) -> None:
    """Make `data` the training set if it is given, and write the options to params.yaml. Hold the lock `train`."""
    if data:
        source = _locate(data)
        from ..tools.dvc import replace_training_data

        replace_training_data(workspace, source)
    keep_options(workspace.root / "params.yaml", workspace.ledger, workspace.overrides, new_data=bool(data))


def _locate(data: str) -> Path:
    if data.startswith("tu:"):
        from lgkde.readers.sources.download import tu_archive

        return tu_archive(data.removeprefix("tu:"))
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{data}: no such file or folder")
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()  # a link's own name gives the format
