"""`lgkde status`: the champion, the drops, flag rates and drift. It reads the ledger, and starts nothing."""

from typing import Any

from lgkde.errors import listing

from ..scoring import inbox
from ..tools import registry
from ..tools.delivery import ACTIVITIES
from ..workspace import Workspace

RECENT = 10


def collect(workspace: Workspace) -> dict[str, Any]:
    ledger = workspace.ledger
    found, champion = registry.versions_quickly(workspace)
    reasons = {entry.name: entry.reason for entry in ledger.unfinished_drops()}
    return {
        "champion": champion,
        "versions": [{"version": n, "run_id": found[n].run_id} | found[n].tags for n in sorted(found)[-RECENT:]],
        "mlflow": registry.own_store(workspace) if workspace.mlflow_db.exists() else None,
        "serve": workspace.serving(),
        "failures": {job: fact for job in ACTIVITIES.values() if (fact := ledger.fact(f"{job} failure"))},
        "counts": ledger.drop_counts(),
        "waiting": [
            {"name": drop.name, "reason": reasons.get(drop.name, "")}
            for drop in inbox.waiting(workspace.data / "drops")
        ],
        "rejected": [
            {"name": entry.name, "key": entry.key, "reason": entry.reason, "changed": entry.changed}
            for entry in ledger.rejected_drops(RECENT)
        ],
        "recent": ledger.recent_records(RECENT),
        "undelivered": ledger.undelivered_counts(),
    }


def describe(status: dict[str, Any]) -> str:
    champion, serve = status["champion"], status["serve"]
    lines = [f"Champion: version {champion}" if champion else "Champion: none yet; train one with `lgkde run DATA`"]
    for version in status["versions"]:
        if version["version"] > (champion or 0):
            story = f"gate {version.get('gate', 'not finished')}: {version.get('gate_reasons', 'run `lgkde run`')}"
            lines.append(
                f"  version {version['version']}: {'no longer champion' if 'promoted_at' in version else story}"
            )
    lines.append(f"Serving: Prefect at {serve['prefect']}, MLflow at {serve['mlflow']}" if serve else "Serving: no")
    for job, failure in status["failures"].items():
        lines.append(f"{job.title()} has failed since {_minute(failure['since'])}: {failure['reason']}")
    if status["undelivered"]:
        lines.append(f"Messages are waiting for the {listing(status['undelivered'])}")

    counts, waiting = status["counts"], status["waiting"]
    lines.append(
        f"Drops: {counts.get('scored', 0):,} scored, {len(waiting):,} waiting, {counts.get('rejected', 0):,} set aside"
    )
    lines += [f"  waiting: {drop['name']}" + (drop["reason"] and f": {drop['reason']}") for drop in waiting[:RECENT]]
    lines += [
        f"  set aside in data/rejected/{drop['key']}: {drop['name']}: {drop['reason']}" for drop in status["rejected"]
    ]
    if status["recent"]:
        lines.append(f"\n{'scored (UTC)':16}  version    graphs  rejected  flagged   rate  {'drift':14}  drop")
    for record in status["recent"]:
        counts, repeats = record["counts"], record["repeated_ids"]["count"]
        lines.append(
            f"{_minute(record['scored_at'])}  {record['model']['version']:7}  {counts['graphs']:8,}  "
            f"{counts['rejected']:8,}  {counts['flagged']:7,}  {counts['flagged'] / max(counts['scored'], 1):5.1%}  "
            f"{record['drift']['verdict']:14}  {record['drop']['name']}"
            + (f" ({repeats:,} repeated ids)" * bool(repeats))
        )
    return "\n".join(lines)


def _minute(timestamp: str) -> str:
    return timestamp[:16].replace("T", " ")
