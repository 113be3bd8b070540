"""The error that users can fix, and the wording that such errors share."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Data, a setting or a file that the user must fix. The command line prints it and exits with status 2."""


def listing(names: Iterable[object], most: int = 5) -> str:
    """Join the first few names for a message, and count the rest."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs an optional extra, or name the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs the '{extra}' extra ({error.name} is not installed): "
            f"run `pip install '.[{extra}]'` in the lgkde checkout"
        ) from error
