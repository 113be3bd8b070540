"""`lgkde example`: the whole job on generated traces, and how its flags compare with the injected faults."""

from pathlib import Path

from lgkde.errors import InputError

from ..example import write_traces
from ..scoring.outcome import paths
from ..service.launcher import Launcher
from ..workspace import Workspace
from .jobs import print_outcome
from .status import RECENT


def run_example(folder: Path) -> int:
    if folder.exists() and any(folder.iterdir()) and not (folder / "normal-traces.csv").exists():
        raise InputError(f"{folder} is not empty: choose a new folder for the example")
    write_traces(folder / "normal-traces.csv", 2000, seed=0)
    root = Workspace.create(folder).root
    faults = write_traces(root / "data/drops/today.csv", 300, seed=1, faults=True)
    workspace = Workspace(root, {"gamma_th": 0.02})
    with Launcher(workspace) as launcher:
        print(launcher.train(str(root / "normal-traces.csv")))
        exit_status = print_outcome(workspace, launcher.score_drops())
    records = [record for record in workspace.ledger.recent_records(RECENT) if record["drop"]["name"] == "today.csv"]
    for record in records[:1]:  # from the ledger, since a second run of the example scores nothing
        flagged = record["most_abnormal"]
        print(f"\nFlagged, most abnormal first ({record['gamma_th']:.0%} of normal traces may be):")
        print("\n".join(f"  {trace}  {faults.get(trace, 'normal: a false alarm')}" for trace in flagged))
        print(f"That is {len(faults.keys() & flagged)} of the {len(faults)} injected faults.")
        for what, path in paths(workspace, record).items():
            print(f"{what.title()}: {path}")
        print(f"Next: lgkde status --workspace {folder}")
    return exit_status
