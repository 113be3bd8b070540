"""Arguments that several commands share."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lgkde.errors import InputError, import_extra

if TYPE_CHECKING:
    from lgkde.detector import LGKDE

WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def add_workspace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workspace", type=Path, default=Path(), metavar="DIR", help="default: the current folder")


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting, such as gamma_th=0.01"
    )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    """Return the `--set` pairs, each value read as it would be in params.yaml."""
    import yaml

    pairs = {}
    for pair in args.set:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, got {pair!r}")
        try:
            pairs[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            pairs[key.strip()] = value  # text that is not YAML, such as the cron line */5 * * * *
    return pairs


def add_normal_classes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--normal-label", action="append", default=[], metavar="L", help="a class that is normal")
    group.add_argument("--all-normal", action="store_true", help="train on every graph, whatever its class")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved model, or `champion` or a version in the workspace")
    parser.add_argument("--device", default="auto", help="auto (CUDA when present), cpu, cuda or cuda:N")
    add_workspace(parser)


@contextmanager
def needs_pipeline() -> Iterator[None]:
    """Name the command that installs the `pipeline` extra, if the block imports a tool that is absent."""
    try:
        yield
    except ModuleNotFoundError as error:
        import_extra(error.name or "", "pipeline")
        raise


def load_model(args: argparse.Namespace) -> "LGKDE":
    """Load MODEL from its file, or from the workspace's registry."""
    from lgkde.detector import LGKDE

    path = Path(args.model)
    if not path.is_file() and (args.model == "champion" or args.model.isdecimal()):
        with needs_pipeline():
            from lgkde_flows.tools.registry import model_file

            path = model_file(args.workspace, args.model)
    return LGKDE.load(path, device=args.device)
