"""What a scoring pass or a backfill did, as data and in words."""

import logging

from lgkde.errors import listing

from ..workspace import Workspace
from ..workspace.ledger import DropRecord

log = logging.getLogger("lgkde")


class Outcome:
    def __init__(self) -> None:
        self.records: list[DropRecord] = []
        self.refused: list[str] = []  # the user must fix these
        self.failed: list[str] = []  # a later run may do these

    @property
    def problems(self) -> list[str]:
        return self.refused + self.failed

    def add(self, record: DropRecord) -> None:
        log.info("Scored %s", record["drop"]["name"])
        self.records.append(record)


class Incomplete(Exception):
    """A flow went through all its drops, but could not score them all."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return "; ".join(self.outcome.problems)


def paths(workspace: Workspace, record: DropRecord) -> dict[str, str]:
    """Return where a result's `scores` are published, and its `report` if it has one."""
    names = {"scores": record["file"], "report": record.get("report")}
    return {what: str(workspace.data / "scores" / name) for what, name in names.items() if name}


def one_line(text: str, most: int = 300) -> str:
    """Fit text that quotes users' names into a line of a message, so that it can pass for no other line."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def describe(workspace: Workspace, record: DropRecord) -> str:
    """Say what is wrong with a drop, what it held, and where its results are."""
    counts, drift, repeated = record["counts"], record["drift"], record["repeated_ids"]
    diagnosis, lines = record.get("diagnosis"), []
    if diagnosis:
        lines.append(f"{diagnosis['verdict']}: {one_line(diagnosis['headline'])}")
    if diagnosis and diagnosis["verdict"] != "normal":
        lines.append(one_line(diagnosis["advice"]))
    lines += [
        f"{counts['flagged']:,} of {counts['scored']:,} graphs flagged by version "
        f"{record['model']['version']}" + (f", and {counts['rejected']:,} rejected" if counts["rejected"] else "")
    ]
    if counts["flagged"]:
        lines.append(f"most abnormal: {listing(record['most_abnormal'][:5])}")
    if record["fdr"]:
        lines.append(record["fdr"]["note"])
    if counts["flagged"] and not record["fdr"]:
        lines.append(f"false alarms to expect in a drop this size: about {record['gamma_th'] * counts['scored']:,.0f}")
    if not diagnosis and drift["verdict"] == "drift":
        lines.append(f"drift: normal may have moved ({', '.join(drift['moved'])})")
    if not diagnosis and drift["verdict"] == "anomalies":
        lines.append("more flags, or higher scores, than false alarms would explain; the other graphs look as usual")
    if repeated["count"]:
        lines.append(
            f"{repeated['count']:,} graph ids ({listing(repeated['graphs'])}) repeat those of "
            f"{listing(repeated['drops'])}: a graph may have been cut in two, and is joined if its pieces fit"
        )
    lines += [f"{what}: {path}" for what, path in paths(workspace, record).items()]
    return f"{record['drop']['name']}: " + "\n  ".join(lines)
