"""The `lgkde` command. Each module here adds its commands, and imports what they need only when they run."""

import argparse
import logging
import sys
from collections.abc import Sequence

from lgkde.cli import detector, explain, reading, workspace
from lgkde.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Exit status: 0 when the job ran, 2 for what the user must fix, 1 for anything else."""
    parser = argparse.ArgumentParser(prog="lgkde", description="Find abnormal graphs without labelled anomalies.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (detector, explain, reading, workspace):
        module.add_commands(commands)
    args = parser.parse_args(argv)

    log, handler = logging.getLogger("lgkde"), logging.StreamHandler(sys.stderr)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        return args.run(args) or 0
    except (
        InputError,
        FileNotFoundError,
        FileExistsError,
        IsADirectoryError,
        NotADirectoryError,
        PermissionError,
    ) as error:
        print(f"lgkde: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("lgkde: interrupted", file=sys.stderr)
        return 1
