"""Write a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lgkde.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a path that `whole_file` could not write, before any work is spent on it."""
    _check_replaceable(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{path} cannot be written: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: the folder {folder} is read-only")


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a hidden temporary path to write; it replaces `path` if the block succeeds."""
    path = Path(path).expanduser()
    _check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def _check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():  # no InputError: a scoring pass would blame that on the drop
        raise FileExistsError(f"{path} is a {'folder' if path.is_dir() else 'device or a pipe'}: name a file")
