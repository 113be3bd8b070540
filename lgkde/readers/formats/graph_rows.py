"""Tell what a table holds from its columns, and read edge tables, event logs and span tables as graphs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NoReturn

import numpy as np
import pyarrow as pa

from lgkde.data import names, values
from lgkde.data.graphs import LABEL, Graphs
from lgkde.data.options import Options
from lgkde.errors import InputError, listing
from lgkde.readers.building.assembly import Assembly, encode_together
from lgkde.readers.building.grouping import Numbering, Rows, grouped
from lgkde.readers.formats.events import event_graphs
from lgkde.readers.formats.molecules import smiles_column
from lgkde.readers.formats.traces import trace_graphs
from lgkde.readers.sources.files import list_files
from lgkde.readers.sources.tables import Table, filled_rows, open_table

SIDE_KINDS = ("graphs", "nodes")  # tables that only add to another

_KIND_ROLES = {"spans": ("span", "parent"), "edges": ("source", "target"), "events": ("event",), "nodes": ("node",)}
_CLASS_WORDS = r"(?i)^(normal|abnormal|anomaly|anomalous|benign|malicious|)$"


def kind_of(table: Table, options: Options) -> str:
    """Return "spans", "edges", "events", "molecules", "nodes" or "graphs"."""
    kinds = [
        kind for kind, roles in _KIND_ROLES.items() if all(names.find(table.columns, role, options) for role in roles)
    ]
    for kind in kinds:
        if any(f"{role}_column" in options for role in _KIND_ROLES[kind]):
            return kind
    has_graph = names.find(table.columns, "graph", options)
    if PurePosixPath(table.name).name.lower().startswith("nodes.") and has_graph and "edges" not in kinds:
        return "nodes"
    if kinds and has_graph and not (kinds == ["events"] and names.find(table.columns, "smiles", options)):
        return kinds[0]
    if smiles_column(table, options):
        return "molecules"
    return kinds[0] if kinds else "graphs"


def is_side_table(table: Table, options: Options) -> bool:
    """Whether a table that holds no edges has what it takes to describe another table's nodes or graphs."""
    named = re.search(
        "graph|node|label|class", "/".join(PurePosixPath(table.name.lower()).parts[-1 - is_part(table.name) :])
    )
    described = named or names.find(table.columns, "node", options) or len(table.columns) <= 2
    return bool(described and names.find(table.columns, "graph", options, "id"))


def is_part(name: str) -> bool:
    """Whether a file is a piece of one table, as Spark, Dask and Arrow name them."""
    return PurePosixPath(name).name.startswith(("part-", "part.", "part_"))


def refuse(table: Table, options: Options) -> NoReturn:
    """Say which column a table lacks, or what it could have been."""
    for roles in (*list(_KIND_ROLES.values())[:3], ("smiles",)):
        if any(f"{role}_column" in options or names.find(table.columns, role, options) for role in roles):
            for role in roles:
                names.require(table.columns, role, options, table.name)
    raise InputError(
        f"{table.name} holds no graphs that can be recognised: its columns are {listing(table.columns, 12)}. "
        "Expected graph_id,source,target (edges), graph_id,event (an event log), trace_id,span_id,parent_id,service "
        "(spans) or SMILES. Name other columns with --graph-column, --source-column, --event-column and the like"
    )


def read_tables(tables: dict[str, Sequence[Table]], options: Options, shard_rows: int | None) -> Iterator[Graphs]:
    """Read one kind of main table, perhaps in parts, with any tables of graphs and nodes that go with it."""
    kind = next(kind for kind in tables if kind not in SIDE_KINDS)
    main, numbering = tables[kind][0], Numbering()

    def stream(parts: Sequence[Table], also: str) -> Iterator[Rows]:
        for part in parts:
            key = names.require(part.columns, "graph", options, part.name, also)
            others = [name for name in part.columns if name != key]
            yield Rows(np.empty(0, np.int32), pa.table({name: pa.nulls(0) for name in others}))
            for batch in filled_rows(part, key):
                yield Rows(numbering(batch[key]), batch.drop_columns(key))

    streams = {name: stream(tables[name], "id" * (name == "graphs")) for name in (*SIDE_KINDS, kind) if name in tables}
    for run, rows in grouped(streams, shard_rows, lambda graph: f"{main.name}: graph {numbering.ids[graph]}"):
        shard = Assembly(numbering.ids[run], main.name, options, main.decimal)
        for name in reversed(list(rows)):
            rows[name] = _take_classes(shard, rows[name], name)
        if "graphs" in rows:
            shard.ignored |= dict.fromkeys(rows["graphs"].table.column_names, "describes the whole graph")
        if kind == "edges":
            yield _edge_graphs(shard, rows["edges"], rows.get("nodes"))
        else:
            yield (event_graphs if kind == "events" else trace_graphs)(shard, rows[kind])


def read_classes(path: str | PathLike[str]) -> dict[str, str]:
    """Read a table of graph ids and classes."""
    classes: dict[str, str] = {}
    with ExitStack() as stack:
        for table in filter(None, (open_table(file, {}) for file in list_files(Path(path), "utf-8", stack))):
            key = names.find(table.columns, "graph", {}, "id")
            column = names.find(table.columns, "class", {}, "label y")
            if not key or not column:
                raise InputError(f"{table.name} needs the columns graph_id and label; it has {listing(table.columns)}")
            for batch in filled_rows(table, key):
                (id_codes, ids), (codes, texts) = values.encode(batch[key], exact=True), values.encode(batch[column])
                for graph, label in zip(ids.take(id_codes).to_pylist(), texts.take(codes).to_pylist(), strict=True):
                    if classes.setdefault(graph, label) != label:
                        raise InputError(f"{table.name}: graph {graph} is labelled both {classes[graph]} and {label}")
    if not classes:
        raise InputError(f"{path} holds no labels")
    return classes


def _take_classes(shard: Assembly, rows: Rows, kind: str) -> Rows:
    """Take the class column out of a table. Among edges and nodes, `label` is the class only if its words say so."""
    columns = rows.table.column_names
    also = {"graphs": "label y target", "events": "label", "spans": "label"}.get(kind, "")
    column = names.find(columns, "class", shard.options, also) if kind != "nodes" else None
    if not column and kind == "edges" and LABEL in set(columns) - names.named(shard.options):
        first = values.as_text(rows.table[LABEL][:1000])
        column = LABEL if values.matches(first, _CLASS_WORDS).all() and values.matches(first, "(?i)n|m").any() else None
    if column:
        shard.classify(rows.graph, rows.table[column])
    return Rows(rows.graph, rows.table.drop_columns(column or []))


def _edge_graphs(shard: Assembly, edges: Rows, nodes: Rows | None) -> Graphs:
    table, listed = edges.table, None
    source, target = (
        names.require(table.column_names, role, shard.options, shard.where) for role in ("source", "target")
    )
    if nodes:
        node = names.require(nodes.table.column_names, "node", shard.options, "the nodes table", "id name")
        listed, shard.nodes = (nodes.graph, nodes.table[node]), shard.fields(nodes.table.drop_columns(node))
    ends = shard.link(edges.graph, table[source], table[target], listed)
    table = table.drop_columns(list({source, target}))
    for field in (LABEL, "type", "kind"):
        pair = [
            names.among(table.column_names, [f"{end}_{field}", f"{usual}_{field}"])
            for end, usual in ((source, "source"), (target, "target"))
        ]
        if all(pair) and field not in shard.nodes:
            _label_nodes(shard, field, ends, table[pair[0]], table[pair[1]])
            table = table.drop_columns(pair)
    shard.edges = shard.fields(table)
    return shard.finish(ends)


def _label_nodes(shard: Assembly, field: str, ends: np.ndarray, source: pa.Array, target: pa.Array) -> None:
    """Give nodes the category that the edges give their ends, as in `source_label,target_label`."""
    codes, texts = encode_together(source, target, pa.array([""]))
    codes, blank = codes[:-1].reshape(2, -1), codes[-1]
    own = np.full(len(shard.node_graph) + 1, blank)  # the last place takes the ends that name no node
    own[ends[codes != blank]] = codes[codes != blank]
    clash = ((own[ends] != codes) & (codes != blank)).any(axis=0)
    shard.reject(shard.edge_graph, clash, lambda row: f"its edges give one node more than one {field}")
    shard.nodes[field] = values.categorical(own[:-1], texts)
