"""`lgkde gc`: delete old drops, scores and reports. Records, model versions and training data stay, for lineage."""

from collections import defaultdict
from pathlib import Path

from . import results
from .ledger import timestamp
from .workspace import Workspace, remove


def collect_garbage(workspace: Workspace, dry_run: bool) -> list[str]:
    """Expire the drops that were last scored or set aside before the retention period, and return their names."""
    ledger, cutoff = workspace.ledger, timestamp(days_ago=workspace.params.drops.retention_days)
    with workspace.lock("drops", wait_seconds=60), workspace.lock("backfill"):
        old = ledger.sql(
            "SELECT * FROM drops WHERE state IN ('scored', 'rejected') AND changed < ? AND key NOT IN "
            "(SELECT key FROM results WHERE json_extract(record, '$.scored_at') >= ?)",
            *(cutoff, cutoff),
        )
        if dry_run or not old:
            return [drop["name"] for drop in old]
        from .tracking import forget_report
        from .versioning import forget

        for job in ("drops", "backfill"):
            results.recover(workspace, job)
        keys, data = {drop["key"] for drop in old}, workspace.data
        for partial in data.glob("scores/.*.part"):  # left by a process that was killed while publishing
            partial.unlink()
        written = defaultdict(list)
        for path in (data / "scores").iterdir():
            written[path.stem].append(path)
        for key in keys:
            records = ledger.records("WHERE key = ?", key)
            for record in records:
                if record.get("report"):
                    forget_report(workspace, record)
            stems = [Path(record["file"]).stem for record in records]
            scores = [path for stem in stems for path in written[stem] if path.suffix != ".json"]
            for path in (*scores, data / "archive" / key, data / "rejected" / key, data / "rejected" / f"{key}.txt"):
                remove(path)
        live = ledger.sql("SELECT key, dvc_hash FROM drops WHERE state = 'scored'")
        kept = [row["dvc_hash"] for row in live if row["key"] not in keys]
        kept += [row["dvc_hash"] for row in ledger.sql("SELECT dvc_hash FROM training_data")]
        forget(workspace, [drop["dvc_hash"] for drop in old if drop["dvc_hash"]], kept)
        with ledger.transaction() as db:  # last, so that an interrupted run is finished by the next
            db.executemany("UPDATE drops SET state = 'expired' WHERE key = ?", [(key,) for key in keys])
    return [drop["name"] for drop in old]
