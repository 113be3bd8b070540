"""Validate and score one drop, shard by shard. The same code runs in this process and on a cluster's workers."""

import gc
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.drops import ScoredDrop
from lgkde.errors import InputError
from lgkde.readers import read_shards

from ..tools.expectations import DropValidator, Finding, merge
from ..workspace.files import read_json, write_json
from .neighbours import mended
from .shard_files import load_shard, save_shard

_DEALT = ".shard"

# A Dask worker has several threads, while Great Expectations keeps global state and torch uses every core itself.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Assignment:
    """One drop to score with one model, and the folder for its shards' results."""

    source: Path
    model: Path
    device: str
    folder: Path


@lru_cache(maxsize=2)
def load_model(path: Path, device: str) -> LGKDE:
    """Load a version once per process. Its path names its MLflow run, so the file never changes."""
    return LGKDE.load(path, device=device)


def score_shards(work: Assignment) -> None:
    """Read and score a whole drop. Run again after a crash, it skips the shards that are done."""
    with _one_at_a_time:
        _score(work, enumerate(_read(work)))


def deal_shards(work: Assignment) -> None:
    """Read a drop into a file for each shard, so that no worker has to parse the others' shares."""
    with _one_at_a_time:
        for number, shard in enumerate(_read(work)):
            save_shard(shard, work.folder / f"{number:08}{_DEALT}")


def score_dealt(work: Assignment, share: int, shares: int) -> None:
    """Score every `shares`-th shard that `deal_shards` left, from `share` on."""
    paths = sorted(work.folder.glob(f"*{_DEALT}"))[share::shares]
    with _one_at_a_time:
        _score(work, ((int(path.stem), load_shard(path)) for path in paths))


def _read(work: Assignment) -> Iterator[Graphs]:
    return read_shards(work.source, **load_model(work.model, work.device).schema_.options)


def _score(work: Assignment, shards: Iterable[tuple[int, Graphs]]) -> None:
    detector = load_model(work.model, work.device)
    validator, drop = DropValidator(detector.schema_), ScoredDrop(detector, work.folder)
    for number, shard in shards:
        if not drop.path(number).exists():
            graphs = detector.schema_.conform(mended(shard, number, work.folder, detector))
            write_json(drop.path(number).with_suffix(".json"), validator.check(graphs))
            drop.add(number, graphs)
            gc.collect(1)  # a shard is few objects and many bytes, so the collector would not come by itself


def finished(work: Assignment) -> ScoredDrop:
    """Return the scored shards, once every worker's share is done."""
    drop = ScoredDrop(load_model(work.model, work.device), work.folder)
    if not (paths := drop.paths()):
        raise InputError("it holds no graphs")
    if paths[-1] != drop.path(len(paths) - 1) or len(list(work.folder.glob(f"*{_DEALT}"))) > len(paths):
        raise OSError(f"shards are missing from {work.folder}: every worker must see the workspace at the same path")
    return drop


def findings(work: Assignment) -> list[Finding]:
    return merge(finding for path in sorted(work.folder.glob("*.json")) for finding in read_json(path))
