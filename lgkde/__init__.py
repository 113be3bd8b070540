"""Find abnormal graphs without labelled anomalies, by learnable kernel density estimation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lgkde.errors import InputError

if TYPE_CHECKING:
    from lgkde.data.graphs import Graphs
    from lgkde.detector import LGKDE
    from lgkde.readers import read_graphs

__all__ = ["LGKDE", "Graphs", "InputError", "read_graphs"]

# Imported on first use: torch and pandas take a second to load, and `lgkde --help` needs neither.
_HOMES = {"LGKDE": "lgkde.detector", "Graphs": "lgkde.data.graphs", "read_graphs": "lgkde.readers"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lgkde' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
