"""Validate and score one drop, shard by shard. The same code runs in this process and on a cluster's workers."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import pandas as pd

from lgkde.detector import LGKDE
from lgkde.errors import InputError
from lgkde.files import whole_file
from lgkde.readers import read_shards

from .expectations import Finding, Validator, merge
from .workspace import read_json, write_json

SIZES = ["nodes", "edges"]  # columns that a shard's file holds beside its scores

# A Dask worker has several threads, while Great Expectations keeps global state and torch uses every core itself.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Job:
    """One drop to score with one model, and the folder for its shards' results."""

    source: Path
    model: Path
    device: str
    folder: Path


@lru_cache(maxsize=2)
def load_model(path: Path, device: str) -> LGKDE:
    """Load a version once per process. Its path names its MLflow run, so the file never changes."""
    return LGKDE.load(path, device=device)


def score_shards(job: Job, lane: int = 0, lanes: int = 1) -> None:
    """Score every `lanes`-th shard, from `lane` on. Run again after a crash, it skips those that are done."""
    with _one_at_a_time:
        detector = load_model(job.model, job.device)
        schema, validator = detector.schema_, Validator(detector.schema_)
        for number, shard in islice(enumerate(read_shards(job.source, **schema.options)), lane, None, lanes):
            target = job.folder / f"{number:08}.parquet"
            if target.exists():
                continue
            graphs = schema.conform(shard)
            write_json(target.with_suffix(".json"), validator.check(graphs))
            with whole_file(target) as partial:
                detector.score(graphs).assign(nodes=graphs.node_counts, edges=graphs.edge_counts).to_parquet(partial)


def shard_scores(job: Job) -> Iterator[pd.DataFrame]:
    """Yield a finished job's scores, in input order."""
    paths = sorted(job.folder.glob("*.parquet"))
    if not paths:
        raise InputError("it holds no graphs")
    if int(paths[-1].stem) != len(paths) - 1:
        raise OSError(f"shards are missing from {job.folder}: every worker must see the workspace at the same path")
    return map(pd.read_parquet, paths)


def findings(job: Job) -> list[Finding]:
    return merge(finding for path in sorted(job.folder.glob("*.json")) for finding in read_json(path))
