"""Let the user's own `dvc` commands, such as `dvc params diff`, use Git once the workspace is a Git repository."""

import re
from pathlib import Path


def follow_git(root: Path) -> None:
    """Turn DVC's `no_scm` off in a Git repository, and back on in a copy that has none.

    The setting goes in .dvc/config.local, since it holds for this copy alone.
    """
    local = root / ".dvc/config.local"
    stated = re.search(rb"no_scm\s*=\s*(\w+)", local.read_bytes().lower()) if local.is_file() else None
    gained = not stated and (root / ".git").exists()
    lost = stated and stated[1] == b"false" and not any((folder / ".git").exists() for folder in (root, *root.parents))
    if gained or lost:
        from dvc.config import Config

        with Config(str(local.parent)).edit("local") as config:
            if gained:
                config["core"]["no_scm"] = False
            else:
                config["core"].pop("no_scm", None)
