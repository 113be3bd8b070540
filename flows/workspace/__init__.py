"""A workspace's own files: its folders, params.yaml, and the ledger with its outbox."""

from .layout import Workspace

__all__ = ["Workspace"]
