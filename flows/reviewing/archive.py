"""Read chosen graphs of a scored drop again, as they were when they were scored."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

from lgkde.data.graphs import Graphs, concatenate
from lgkde.data.schema import Schema
from lgkde.detector import LGKDE
from lgkde.errors import InputError
from lgkde.readers import read_shards

from ..scoring.cut_sessions import joined_sessions, unfinished
from ..scoring.cut_traces import joined_traces, span_rows
from ..scoring.inbox import look_at
from ..scoring.neighbours import LOOK_BACK
from ..tools import dvc, registry
from ..workspace import Workspace
from ..workspace.ledger import DropRecord


def schema_of(workspace: Workspace, reference: str) -> Schema:
    """Return the schema of `champion` or a numbered version."""
    return _detector(workspace, reference).schema_


def chosen_graphs(workspace: Workspace, record: DropRecord, ids: pd.Series) -> Iterator[Graphs]:
    """Yield the sound graphs with these ids, a shard at a time. One that began in an earlier drop comes whole."""
    try:
        detector = _detector(workspace, str(record["model"]["version"]))
    except InputError:  # that version is lost
        detector = _detector(workspace, registry.CHAMPION)

    @cache
    def beginnings() -> list[Graphs]:
        found = (
            list(_read(workspace, other, ids, detector, earlier=True)) for other in _sharing_ids(workspace, record)
        )
        return [concatenate(shards) for shards in found if shards]

    for graphs in _read(workspace, record, ids, detector):
        if graphs.parents is not None:
            for pieces in beginnings():
                graphs = graphs if pieces.parents is None else joined_traces(graphs, span_rows(pieces))
        elif graphs.periods is not None:
            graphs = joined_sessions(graphs, beginnings(), detector)
        if graphs.sound.any():
            yield graphs[graphs.sound]


def _detector(workspace: Workspace, reference: str) -> LGKDE:
    return _loaded(registry.artifact(workspace, registry.find(workspace, reference, quickly=True), "model.lgkde"))


@lru_cache(maxsize=2)
def _loaded(model: Path) -> LGKDE:
    return LGKDE.load(model, device="cpu")


def _sharing_ids(workspace: Workspace, record: DropRecord) -> list[DropRecord]:
    """Return the drops just before this one that had some of its ids and are still kept, the latest first."""
    ledger, names = workspace.ledger, record["repeated_ids"]["drops"]
    before = ledger.records_before(record["file"], LOOK_BACK) if names else []
    return [one for one in before if one["drop"]["name"] in names and ledger.drop(one["drop"]["key"]).state == "scored"]


def _read(
    workspace: Workspace, record: DropRecord, ids: pd.Series, detector: LGKDE, earlier: bool = False
) -> Iterator[Graphs]:
    """Yield a drop's graphs with these ids. Of an `earlier` drop's sessions, only those that it left unfinished."""
    with _source(workspace, record["drop"]) as path:
        for shard in read_shards(path, **detector.schema_.options):
            shard = unfinished(shard, detector) if earlier and shard.periods is not None else shard
            if (wanted := pd.Series(shard.ids, dtype="str").isin(ids).to_numpy()).any():
                yield shard[wanted]


@contextmanager
def _source(workspace: Workspace, drop: dict[str, str]) -> Iterator[Path]:
    """Yield a drop's place in the archive, or a copy from DVC if the user has tidied or changed the archive."""
    path = workspace.data / "archive" / drop["key"] / drop["name"]
    if (found := look_at(path)) and found.identify()[1] == drop["sha256"]:
        yield path
        return
    with tempfile.TemporaryDirectory(dir=workspace.state) as folder:
        dvc.restore(workspace, drop["dvc_hash"], Path(folder, drop["name"]))
        yield Path(folder, drop["name"])
