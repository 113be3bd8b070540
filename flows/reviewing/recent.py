"""Fill data/recent with a sample of what recent drops show to be normal, which stands in for data/train.

Flagged graphs of low severity are in it. Most are the tail of normal, and without them each model would call less
normal than the one before.
"""

import logging
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lgkde.data import names
from lgkde.data.graphs import LABEL, Graphs, concatenate
from lgkde.data.schema import Schema
from lgkde.diagnosis.verdict import DRIFT, NORMAL
from lgkde.errors import InputError
from lgkde.scores import HIGH, PIECE

from ..tools import registry
from ..workspace import Workspace
from ..workspace.files import read_json, write_json
from ..workspace.layout import SUMMARY
from ..workspace.ledger import DropRecord, timestamp
from ..workspace.params import days_in
from . import graph_files, sample, verdicts
from .archive import chosen_graphs, schema_of
from .results import scores_of

MOST_GRAPHS = 20_000
FEW_DROPS, MOST_DROPS, MOST_READ = 24, 500, 2_000_000  # past a few drops, no more are read than hold so many graphs
LASTING_DROPS = 2

log = logging.getLogger("lgkde")


@dataclass(frozen=True)
class Change:
    """What the latest drops' drift looks like in their scores."""

    labels: frozenset[str] = frozenset()
    kinds: frozenset[str] = frozenset()

    def explains(self, scores: pd.DataFrame) -> pd.Series:
        unseen = scores["unseen_labels"]
        known = [text for text in unseen.unique() if text and _labels(text) <= self.labels]
        return unseen.isin(known) | ((unseen == "") & scores["kind"].isin(self.kinds))


def usable_drops(workspace: Workspace, since: str) -> tuple[list[DropRecord], Counter[str]]:
    """Return the period's drops that were normal or drift, oldest first, and count the others by their diagnosis."""
    usable, others = [], Counter[str]()
    for record in workspace.ledger.records_since(timestamp(days_in(since))):
        if (verdict := _diagnosis(record)) in (NORMAL, DRIFT):
            usable.append(record)
        else:
            others[verdict] += 1
    if not usable:
        left_out = ", ".join(f"{verdict}: {count:,}" for verdict, count in others.items())
        raise InputError(f"the last {since} had no drop to train on" + f" ({left_out})" * bool(others))
    return usable, others


def write(workspace: Workspace, folder: Path, since: str, replaces: str) -> None:
    """Write each drop's share of the sample as KEY.graphs, and a summary.

    Args:
        replaces: the hash of data/train, a change to which ends this sample's time.
    """
    usable, left_out = usable_drops(workspace, since)
    schema, drops = schema_of(workspace, registry.CHAMPION), []
    change = _lasting_change(workspace, usable, schema)
    if earlier := _drops_before(workspace, usable, change):
        left_out["before a lasting change"] = earlier
    records = _spread(usable[earlier:])
    share = MOST_GRAPHS / max(sum(record["counts"]["scored"] for record in records), 1)
    for record in records:
        drop = record["drop"]
        try:
            ids = _chosen_ids(workspace, record, change, share)
            shards = [_fields_of(schema, graphs) for graphs in chosen_graphs(workspace, record, ids)]
        except InputError as error:
            log.warning("Not training on %s: %s", drop["name"], error)
            left_out["unreadable"] += 1
            continue
        if shards:
            graph_files.save(concatenate(shards), sample.file_of(folder, drop["key"]))
            drops.append({name: drop[name] for name in ("name", "key", "dvc_hash")} | {"graphs": sum(map(len, shards))})
    if not drops:
        raise InputError(f"the drops of the last {since} have no graph to train on")
    write_json(folder / SUMMARY, {"since": since, "replaces": replaces, "drops": drops, "left_out": dict(left_out)})


def without_faults(workspace: Workspace, old: Path, folder: Path) -> None:
    """Write an earlier sample again, less the graphs that have since been marked as faults."""
    summary = read_json(old / SUMMARY)
    for drop in summary["drops"]:
        graphs = graph_files.load(sample.file_of(old, drop["key"]))
        if (faults := pd.Index(graphs.ids).isin(_faults(workspace, drop["key"]))).any():
            graph_files.save(graphs[~faults], sample.file_of(folder, drop["key"]))
            drop["graphs"] = int((~faults).sum())
        else:
            shutil.copy(sample.file_of(old, drop["key"]), folder)
    write_json(folder / SUMMARY, summary)


def _diagnosis(record: DropRecord) -> str:
    return record["diagnosis"]["verdict"] if record.get("diagnosis") else "not diagnosed"


def _spread(records: list[DropRecord]) -> list[DropRecord]:
    """Choose drops evenly, from the first to the latest, so that reading them takes a bounded time."""
    affordable = MOST_READ * len(records) // max(sum(record["counts"]["graphs"] for record in records), 1)
    count = min(len(records), MOST_DROPS, max(affordable, FEW_DROPS))
    return [records[place] for place in np.linspace(len(records) - 1, 0, count).round().astype(int)[::-1]]


def _lasting_change(workspace: Workspace, usable: list[DropRecord], champion: Schema) -> Change:
    """Find what each of the latest drops has as drift. A change that came and went is not the new normal.

    A model that has learned a change no longer sees it, and the period may still hold drops from before that model.
    So a label that the champion knows is no sign of a fault either.
    """
    latest = [_drift_of(workspace, record) for record in usable[-LASTING_DROPS:]]
    known = champion.node_categories
    learned = {word if name == LABEL else f"{name}={word}" for name, words in known.items() for word in words}
    return Change(
        frozenset.intersection(*(one.labels for one in latest)) | learned,
        frozenset.intersection(*(one.kinds for one in latest)),
    )


def _drops_before(workspace: Workspace, usable: list[DropRecord], change: Change) -> int:
    """Count the drops before the latest lasting label came. A model of both names would expect both in every drop."""
    first: dict[str, DropRecord] = {}
    for record in _spread([record for record in usable if _diagnosis(record) == DRIFT]):
        for label in _drift_of(workspace, record).labels & change.labels:
            first.setdefault(label, record)
    return max(map(usable.index, first.values()), default=0)


def _drift_of(workspace: Workspace, record: DropRecord) -> Change:
    scores = scores_of(workspace, record, ["unseen_labels", "kind"]) if _diagnosis(record) == DRIFT else None
    labels, kinds = set[str](), set[str]()
    for suspect in record["diagnosis"]["suspects"]:
        if scores is not None and suspect["significant"]:
            shown = scores[scores["graph_id"].isin(suspect["graphs"])]
            labels |= set.intersection(*map(_labels, shown["unseen_labels"])) if len(shown) else set()
            kinds |= {kind for kind, count in shown["kind"].value_counts().items() if kind and count > 1}
    return Change(frozenset(labels), frozenset(kinds))


def _labels(unseen: str) -> set[str]:
    return set(unseen.split("; ")) - {""}


def _chosen_ids(workspace: Workspace, record: DropRecord, change: Change, share: float) -> pd.Series:
    """Return the ids of a share of a drop's graphs, less those that are or may be faults, and pieces of traces."""
    columns = ["status", "severity", "is_anomaly", "unseen_labels", "kind", "explanation"]
    if (scores := scores_of(workspace, record, columns)) is None:
        raise InputError("its scores have been deleted")
    ids, key = scores["graph_id"], record["drop"]["key"]
    unjudged = (scores["status"] != "scored") | scores["explanation"].str.contains(PIECE)
    grave = (scores["severity"] == HIGH) & ~change.explains(scores)
    chance = pd.util.hash_pandas_object(key + ids, index=False) / 2.0**64
    return ids[(chance < share) & ~ids.isin(ids[unjudged | grave]) & ~ids.isin(_faults(workspace, key))]


def _faults(workspace: Workspace, key: str) -> pd.Series:
    rows = verdicts.standing(workspace, key, ["graph_id", "verdict"])
    return rows["graph_id"][rows["verdict"] == verdicts.FAULT]


def _fields_of(schema: Schema, graphs: Graphs) -> Graphs:
    """Keep the columns that the champion reads. Drops of several formats then agree, and the gate can compare."""
    conformed = schema.conform(graphs)
    sources = (name for moves in schema.sources.values() for source in moves.values() for name in source)
    used = set(map(names.letters, [*conformed.nodes, *conformed.edges, *sources]))
    nodes, edges = (own[[name for name in own if names.letters(name) in used]] for own in (graphs.nodes, graphs.edges))
    ignored = {name: why for name, why in conformed.ignored.items() if name not in (*nodes, *edges)}
    kept = replace(graphs, nodes=nodes, edges=edges, directed=schema.directed, options=schema.options, ignored=ignored)
    return kept[conformed.sound]
