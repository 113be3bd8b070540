"""Turn a scored job into a staged result: the scores in one file, their report, and the record that describes them."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lgkde.scores import write_scores

from .expectations import MALFORMED
from .ledger import FORMAT_VERSION, timestamp
from .registry import Version
from .reports import dispensable
from .results import Record
from .scoring import Job, findings, finished
from .workspace import Workspace, write_json

_LISTED = 20  # graphs that a record names


def stage_result(
    workspace: Workspace, job: Job, drop: dict[str, str], version: Version, target: Path, look_back: bool
) -> tuple[Record, bytes]:
    """Write the scores at `target`, and beside it the report and the record, which are published with them.

    Return the record, and the hashes of the graphs' ids.
    """
    shards = finished(job)
    shards.limit_flags(workspace.params.drops.fdr)
    write_scores(shards.scores(), target)
    columns = ["graph_id", "anomaly_score", "is_anomaly", "status"]
    graphs = pd.concat((frame[columns] for frame in shards.scores()), ignore_index=True)
    scored = graphs[graphs["status"] == "scored"]
    flagged = scored[scored["is_anomaly"].astype(bool)]
    calibration, found = shards.detector.calibration_, findings(job)
    id_hashes = pd.util.hash_pandas_object(graphs["graph_id"], index=False).to_numpy()
    with target.open("rb") as written:
        digest = hashlib.file_digest(written, "sha256").hexdigest()
    record = {
        "format": FORMAT_VERSION,
        "file": target.name,
        "report": None,
        "sha256": digest,
        "scored_at": timestamp(),
        "drop": drop,
        "model": {"name": workspace.params.registry.name, "version": version.number, "run_id": version.run_id},
        "gamma_th": calibration.gamma_th,
        "threshold": float(calibration.threshold),
        "fdr": shards.discoveries and asdict(shards.discoveries),
        "counts": {
            "graphs": len(graphs),
            "scored": len(scored),
            "flagged": len(flagged),
            "rejected": len(graphs) - len(scored),
        },
        "most_abnormal": flagged.nlargest(_LISTED, "anomaly_score")["graph_id"].tolist(),
        "validation": {"passed": all(finding["kind"] != MALFORMED for finding in found), "findings": found},
        "drift": shards.drift(**workspace.params.drift.model_dump()),
        "repeated_ids": _repeated_ids(workspace, graphs["graph_id"], id_hashes, look_back),
    }
    with dispensable(f"write the report of {drop['name']}"):
        shards.write_report(target.with_suffix(".html"), drop["name"], record)
        record["report"] = target.with_suffix(".html").name
    write_json(target.with_suffix(".json"), record)
    return record, id_hashes.tobytes()


def _repeated_ids(workspace: Workspace, ids: pd.Series, hashes: np.ndarray, look_back: bool) -> dict[str, Any]:
    """Find the ids that recent drops had too. Ids that merely count the graphs repeat in every drop."""
    repeated, drops = np.zeros(len(ids), bool), []
    numbers = pd.to_numeric(ids, errors="coerce").to_numpy() if ids.iloc[0] in ("0", "1") else None
    if look_back and (numbers is None or (np.diff(numbers) != 1).any()):
        for earlier in workspace.ledger.sql("SELECT name, hashes FROM recent_ids"):
            if (shared := np.isin(hashes, np.frombuffer(earlier["hashes"], np.uint64))).any():
                repeated |= shared
                drops.append(earlier["name"])
    return {"count": int(repeated.sum()), "graphs": ids[repeated].head(_LISTED).tolist(), "drops": drops}
