"""The commands that work on a workspace. They need the `pipeline` extra, and import it when they run."""

import argparse
import json
import logging
import sqlite3
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from lgkde.cli.arguments import add_normal_classes, add_overrides, add_workspace, overrides
from lgkde.cli.reading import add_read_options, read_options
from lgkde.errors import InputError, import_extra

log = logging.getLogger("lgkde")


def add_commands(commands: argparse._SubParsersAction) -> None:
    def command(run: Callable[[argparse.Namespace], int | None], has_workspace: bool = True) -> Any:
        summary = (run.__doc__ or "").partition("\n")[0]
        parser = commands.add_parser(run.__name__, help=summary[:1].lower() + summary[1:-1], description=run.__doc__)
        parser.set_defaults(run=lambda args: _guarded(run, args))
        if has_workspace:
            add_workspace(parser)
            add_overrides(parser)
        return parser

    command(init, has_workspace=False).add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path())
    command(example, has_workspace=False).add_argument("folder", metavar="DIR", type=Path)
    for parser in (command(run), command(retrain)):
        parser.add_argument("data", metavar="DATA", nargs="?", help="the new training set (default: keep data/train)")
        add_normal_classes(parser)
        add_read_options(parser)
    command(drops)
    command(serve)
    parser = command(status)
    parser.add_argument("--json", action="store_true", help="print the same facts and more, as JSON")
    command(health)
    command(promote).add_argument("version", metavar="VERSION", nargs="?", help="default: the latest")
    command(rollback)
    parser = command(backfill)
    parser.add_argument("names", metavar="DROP", nargs="*", help="a name, a pattern such as 'may-*', or a key")
    parser.add_argument("--version", default="champion", help="default: the champion")
    parser.add_argument("--since", type=date.fromisoformat, metavar="YYYY-MM-DD", help="first scored then or later")
    target = {"metavar": "TARGET", "help": "a scores file, a version number or `champion`"}
    parser = command(lineage)
    parser.add_argument("target", nargs="?", default="champion", **target)
    parser.add_argument("--json", action="store_true", help="print JSON in place of YAML")
    parser = command(restore)
    parser.add_argument("target", **target)
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new folder")
    command(gc).add_argument("--dry-run", action="store_true", help="list the drops, and delete nothing")
    command(stage).add_argument("name", choices=["settings", "validate", "train", "calibrate"])


def init(args: argparse.Namespace) -> None:
    """Make a workspace."""
    workspace = _flows("workspace").Workspace.create(args.folder)
    print(f"{workspace.root} is a workspace. In it, `lgkde run DATA` trains on your normal graphs.")


def example(args: argparse.Namespace) -> int:
    """Run the whole job on generated service traces, in a workspace of its own."""
    if args.folder.exists() and any(args.folder.iterdir()) and not (args.folder / "normal-traces.csv").exists():
        raise InputError(f"{args.folder} is not empty: choose a new folder for the example")
    write_traces = _flows("example").write_traces
    write_traces(args.folder / "normal-traces.csv", 2000, seed=0)
    root = _flows("workspace").Workspace.create(args.folder).root
    faults = write_traces(root / "data/drops/today.csv", 300, seed=1, faults=True)
    workspace = _flows("workspace").Workspace(root, {"gamma_th": 0.02})
    with _flows("jobs").Jobs(workspace) as jobs:
        print(jobs.train(str(root / "normal-traces.csv")))
        exit_status = _report(workspace, jobs.score_drops())
    for record in workspace.ledger.records("WHERE file GLOB 'today.csv.*' ORDER BY id DESC LIMIT 1"):
        flagged = record["most_abnormal"]
        print(f"\nFlagged, most abnormal first ({record['gamma_th']:.0%} of normal traces may be):")
        print("\n".join(f"  {trace}  {faults.get(trace, 'normal: a false alarm')}" for trace in flagged))
        print(f"That is {len(faults.keys() & flagged)} of the {len(faults)} injected faults.")
        for what, path in _flows("results").paths(workspace, record).items():
            print(f"{what.title()}: {path}")
        print(f"Next: lgkde status --workspace {args.folder}")
    return exit_status


def run(args: argparse.Namespace) -> int:
    """The whole job: version, validate, train, calibrate, register, and score the waiting drops.

    DATA replaces the training set, and DVC keeps the earlier one. The options given here are kept for retraining.
    """
    workspace = _open_for_training(args)
    with _flows("jobs").Jobs(workspace) as jobs:
        print(jobs.train(args.data), flush=True)
        return _score_drops(jobs)


def retrain(args: argparse.Namespace) -> None:
    """Train if the data, settings or code have changed, and put the new version to the gate."""
    with _flows("jobs").Jobs(_open_for_training(args)) as jobs:
        print(jobs.train(args.data))


def drops(args: argparse.Namespace) -> int:
    """Score the drops that wait in data/drops."""
    with _flows("jobs").Jobs(_open(args)) as jobs:
        return _score_drops(jobs)


def serve(args: argparse.Namespace) -> None:
    """Start Prefect, MLflow and the schedules, until interrupted."""
    workspace = _open(args)

    def announce(about: dict[str, str]) -> None:
        print(f"Prefect: {about['prefect']}\nMLflow: {about['mlflow']}")
        print(f"Drops: {workspace.data / 'drops'}, scored {_when(workspace.params.drops.schedule)}")
        print(f"Retraining: {_when(workspace.params.retrain.schedule)}", flush=True)

    _flows("serve").serve(workspace, overrides(args), announce)


def status(args: argparse.Namespace) -> None:
    """Show the champion, waiting and failed drops, flag rates and drift."""
    facts = _flows("status").collect(_open(args))
    print(json.dumps(facts, indent=2) if args.json else _flows("status").describe(facts))


def health(args: argparse.Namespace) -> int:
    """Exit with status 0 if `serve` is running and its servers answer."""
    problems = _flows("serve").problems(_open(args))
    print("\n".join(problems) or "healthy")
    return 1 if problems else 0


def promote(args: argparse.Namespace) -> None:
    """Make a version the champion, whatever the gate said."""
    workspace, registry = _open(args), _flows("registry")
    with workspace.lock("champion", wait_seconds=60):
        latest = max(registry.versions(workspace)[0], default="champion")
        version = registry.find(workspace, args.version or str(latest))
        registry.promote(workspace, version)
    print(f"Version {version.number} is the champion.")


def rollback(args: argparse.Namespace) -> None:
    """Return to the version that the champion replaced."""
    workspace = _open(args)
    with workspace.lock("champion", wait_seconds=60):
        print(f"Version {_flows('registry').rollback(workspace).number} is the champion again.")


def backfill(args: argparse.Namespace) -> int:
    """Score archived drops again with a chosen version, keeping the earlier results."""
    with _flows("jobs").Jobs(_open(args)) as jobs:
        return _report(jobs.workspace, jobs.backfill(args.version, args.names, str(args.since or "")))


def lineage(args: argparse.Namespace) -> None:
    """Show the MLflow run, data, settings and code behind a scores file or a version."""
    import yaml

    found = _flows("lineage").trace(_open(args), args.target)
    print(json.dumps(found, indent=2) if args.json else yaml.safe_dump(found, sort_keys=False, allow_unicode=True))


def restore(args: argparse.Namespace) -> int:
    """Restore a version's data from DVC, train again, and check that the scores match."""
    same, message = _flows("lineage").restore(_open(args), args.target, args.folder)
    print(message)
    return 0 if same else 1


def gc(args: argparse.Namespace) -> None:
    """Delete the drops, scores and reports that are older than drops.retention_days."""
    names = _flows("retention").collect_garbage(_open(args), args.dry_run)
    print(*names, f"{'Would delete' if args.dry_run else 'Deleted'} {len(names):,} drops and their scores.", sep="\n")


def stage(args: argparse.Namespace) -> int:
    """Run one stage of dvc.yaml, as `dvc repro` does."""
    return _flows("stages").run_stage(_open(args), args.name)


def _flows(module: str) -> Any:
    return import_extra(f"lgkde_flows.{module}", "pipeline")


def _when(schedule: float | str | None) -> str:
    if isinstance(schedule, str):
        return f'on the cron schedule "{schedule}" (UTC)'
    return f"every {schedule:g} seconds" if schedule else "on request"


def _open(args: argparse.Namespace) -> Any:
    return _flows("workspace").Workspace(args.workspace, overrides(args))


def _open_for_training(args: argparse.Namespace) -> Any:
    chosen = overrides(args) | {f"read.{name}": value for name, value in read_options(args).items()}
    if args.normal_label or args.all_normal:
        chosen |= {"normal_labels": args.normal_label, "all_normal": args.all_normal}
    return _flows("workspace").Workspace(args.workspace, chosen, new_data=bool(args.data))


def _score_drops(jobs: Any) -> int:
    try:
        outcome = jobs.score_drops()
    except _flows("workspace").Busy as error:
        log.info("Leaving the drops: %s", error)
        return 0
    if not (outcome.records or outcome.refused or outcome.failed):
        log.info("No drop to score in %s", jobs.workspace.data / "drops")
    return _report(jobs.workspace, outcome)


def _report(workspace: Any, outcome: Any) -> int:
    for record in outcome.records:
        print(_flows("results").describe(workspace, record))
    for problem in outcome.refused + outcome.failed:
        log.error("lgkde: %s", problem)
    return 1 if outcome.failed else 2 if outcome.refused else 0


def _guarded(run: Callable[[argparse.Namespace], int | None], args: argparse.Namespace) -> int | None:
    """Report a held lock, a full disk or a server that is down in a line: a traceback would add nothing."""
    try:
        return run(args)
    except (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError):
        raise  # the user's to fix, which `main` reports
    except (_flows("workspace").Busy, OSError, sqlite3.OperationalError) as error:
        log.error("lgkde: %s", error)
        return 1
    except ModuleNotFoundError as error:  # the jobs import each tool only when they need it
        import_extra(error.name or "", "pipeline")
        raise
