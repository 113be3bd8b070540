"""Validate and score one drop, shard by shard. The same code runs in this process and on a cluster's workers."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from lgkde.detector import LGKDE
from lgkde.drops import ScoredDrop
from lgkde.errors import InputError
from lgkde.readers import read_shards

from .expectations import Finding, Validator, merge
from .workspace import read_json, write_json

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
        drop = ScoredDrop(detector, job.folder)
        for number, shard in islice(enumerate(read_shards(job.source, **schema.options)), lane, None, lanes):
            if not drop.path(number).exists():
                graphs = schema.conform(shard)
                write_json(drop.path(number).with_suffix(".json"), validator.check(graphs))
                drop.add(number, graphs)


def finished(job: Job) -> ScoredDrop:
    """Return a job's shards, once every lane has ended."""
    drop = ScoredDrop(load_model(job.model, job.device), job.folder)
    if not (paths := drop.paths()):
        raise InputError("it holds no graphs")
    if paths[-1] != drop.path(len(paths) - 1):
        raise OSError(f"shards are missing from {job.folder}: every worker must see the workspace at the same path")
    return drop


def findings(job: Job) -> list[Finding]:
    return merge(finding for path in sorted(job.folder.glob("*.json")) for finding in read_json(path))
