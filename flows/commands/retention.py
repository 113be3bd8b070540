"""`lgkde gc`: delete old drops, scores and reports. Records, model versions and training data stay, for lineage."""

from collections import defaultdict
from pathlib import Path

from ..scoring import publishing
from ..workspace import Workspace
from ..workspace.files import remove
from ..workspace.ledger import timestamp


def collect_garbage(workspace: Workspace, dry_run: bool) -> list[str]:
    """Expire the drops that were last scored or set aside before the retention period, and return their names."""
    ledger, cutoff = workspace.ledger, timestamp(days_ago=workspace.params.drops.retention_days)
    with workspace.lock("drops", wait_seconds=60), workspace.lock("backfill"):
        old = ledger.drops_untouched_since(cutoff)
        if dry_run or not old:
            return [drop.name for drop in old]
        from ..tools.dvc import forget
        from ..tools.tracking import forget_report

        for job in ("drops", "backfill"):
            publishing.recover(workspace, job)
        keys, data = {drop.key for drop in old}, workspace.data
        for partial in data.glob("scores/.*.part"):  # left by a process that was killed while publishing
            partial.unlink()
        written = defaultdict(list)
        for path in (data / "scores").iterdir():
            written[path.stem].append(path)
        for key in keys:
            records = ledger.records_of_drop(key)
            for record in records:
                if record.get("report"):
                    forget_report(workspace, record)
            stems = [Path(record["file"]).stem for record in records]
            scores = [path for stem in stems for path in written[stem] if path.suffix != ".json"]
            for path in (*scores, data / "archive" / key, data / "rejected" / key, data / "rejected" / f"{key}.txt"):
                remove(path)
        kept = {drop.dvc_hash for drop in ledger.scored_drops() if drop.key not in keys}
        forget(workspace, [drop.dvc_hash for drop in old if drop.dvc_hash], kept | ledger.training_data_hashes())
        ledger.mark_expired(keys)  # last, so that an interrupted run is finished by the next
    return [drop.name for drop in old]
