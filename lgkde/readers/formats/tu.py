"""The TUDataset format: `NAME_A.txt`, `NAME_graph_indicator.txt`, and optional label and attribute files."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from lgkde.data.graphs import LABEL, Graphs, offsets_of
from lgkde.data.options import Options
from lgkde.errors import InputError
from lgkde.readers import limits
from lgkde.readers.building.assembly import Assembly
from lgkde.readers.building.grouping import Rows, grouped
from lgkde.readers.sources.files import File

PART = re.compile(r"(.+)_(A|graph_indicator|(?:graph|node|edge)_(?:labels|attributes))\.txt", re.IGNORECASE)

_NODE_BATCH = 500_000


def read_tu(name: str, files: dict[str, File], options: Options, shard_rows: int | None) -> Iterator[Graphs]:
    """Read one set, given its files by part: "a", "graph_indicator", "node_labels" and so on."""
    for part, spelling in (("a", "A"), ("graph_indicator", "graph_indicator")):
        if part not in files:
            raise InputError(f"{name}_{spelling}.txt is missing: give the folder or archive of the whole TU set")
    classes = None
    if "graph_labels" in files and (batches := list(_batches(files["graph_labels"], pa.string()))):
        classes = pa.concat_tables(batches)[0]
    numbers, node_graph = _graphs_of_nodes(files, classes)
    if not len(numbers):
        return
    ids = pa.array(numbers).cast(pa.string()).to_pylist()
    counts = np.zeros(len(ids), np.int64)
    np.add.at(counts, node_graph, 1)
    limits.check(counts.max(), limits.NODES, f"{name}: graph {ids[counts.argmax()]}", "nodes")
    streams = {
        "graphs": [
            Rows(np.arange(len(ids), dtype=np.int32), pa.table([numbers if classes is None else classes], ["y"]))
        ],
        "nodes": _with_fields(_nodes(node_graph), files, "node", files["graph_indicator"]),
        "edges": _with_fields(_edges(files["a"], node_graph, counts, ids), files, "edge", files["a"]),
    }
    for run, rows in grouped(streams, shard_rows, lambda graph: f"{name}: graph {ids[graph]}"):
        shard = Assembly(ids[run], name, options)
        if classes is not None:
            shard.classify(rows["graphs"].graph, rows["graphs"].table[0])
        if "graph_attributes" in files:
            shard.ignored["graph_attributes"] = "describes the whole graph"
        nodes, ends = rows["nodes"], np.empty((2, 0), np.int32)
        shard.node_graph, shard.node_ids = nodes.graph, nodes.table["id"].cast(pa.large_string())
        shard.nodes = shard.fields(nodes.table.drop_columns("id"))
        if edges := rows.pop("edges", None):
            ends = np.stack([edges.table["source"].to_numpy(), edges.table["target"].to_numpy()])
            shard.edge_graph, shard.edges = edges.graph, shard.fields(edges.table.drop_columns(["source", "target"]))
        yield shard.finish(ends, local=True)


def _graphs_of_nodes(files: dict[str, File], classes: pa.ChunkedArray | None) -> tuple[NDArray, NDArray[np.int32]]:
    """Return the graphs' numbers, and each node's graph as a position among them."""
    batches = [batch[0].to_numpy() for batch in _batches(files["graph_indicator"], pa.int32(), 1)]
    if not batches:
        return np.empty(0), np.empty(0, np.int32)
    numbers = np.unique(np.concatenate([pd.unique(batch) for batch in batches]))
    if classes is not None and len(classes) != len(numbers):
        if numbers[0] < 1 or numbers[-1] > len(classes):
            raise InputError(
                f"{files['graph_labels'].name} has {len(classes):,} lines, "
                f"but {files['graph_indicator'].name} has {len(numbers):,} graphs"
            )
        numbers = np.arange(1, len(classes) + 1, dtype=np.int32)  # some graphs have no nodes
    for index, batch in enumerate(batches):
        batches[index] = np.searchsorted(numbers, batch).astype(np.int32)
    return numbers, np.concatenate(batches)


def _nodes(node_graph: NDArray[np.int32]) -> Iterator[Rows]:
    for start in range(0, len(node_graph), _NODE_BATCH):
        graph = node_graph[start : start + _NODE_BATCH]
        yield Rows(graph, pa.table({"id": np.arange(start + 1, start + 1 + len(graph), dtype=np.int32)}))


def _edges(file: File, node_graph: NDArray[np.int32], counts: NDArray[np.int64], ids: list[str]) -> Iterator[Rows]:
    """Yield the edges, with their ends as positions within their graph."""
    starts = offsets_of(counts).astype(np.int32)
    rank = None  # each node's place once nodes are sorted by graph, unless they already are
    if (node_graph[1:] < node_graph[:-1]).any():
        rank = np.empty(len(node_graph), np.int32)
        rank[np.argsort(node_graph, kind="stable")] = np.arange(len(node_graph), dtype=np.int32)
    done = 0
    for batch in _batches(file, pa.int32(), 2):
        ends = np.stack([batch[0].to_numpy(), batch[1].to_numpy()]) - np.int32(1)
        if ends.min() < 0 or ends.max() >= len(node_graph):
            row, side = np.argwhere(((ends < 0) | (ends >= len(node_graph))).T)[0]
            raise InputError(
                f"{_place(file, done + row)}: there is no node {ends[side, row] + 1}: "
                f"the graph indicator numbers them from 1 to {len(node_graph)}"
            )
        graph, other = node_graph[ends[0]], node_graph[ends[1]]
        if (graph != other).any():
            row = (graph != other).argmax()
            raise InputError(
                f"{_place(file, done + row)}: the edge {ends[0, row] + 1}, {ends[1, row] + 1} "
                f"joins two graphs, {ids[graph[row]]} and {ids[other[row]]}"
            )
        ends = (ends if rank is None else rank[ends]) - starts[graph]
        yield Rows(graph, pa.table({"source": ends[0], "target": ends[1]}))
        done += len(batch)


def _with_fields(stream: Iterator[Rows], files: dict[str, File], kind: str, main: File) -> Iterator[Rows]:
    """Add the columns of the label and attribute files, which have one line for each of the main file's."""
    for part, dtype in (("labels", pa.string()), ("attributes", pa.float64())):
        if file := files.get(f"{kind}_{part}"):
            stream = _beside(stream, file, dtype, main)
    return stream


def _beside(stream: Iterator[Rows], file: File, dtype: pa.DataType, main: File) -> Iterator[Rows]:
    batches, waiting, done = _batches(file, dtype), pa.table({}), 0
    for rows in stream:
        while len(waiting) < len(rows.graph):
            batch = next(batches, None)
            if batch is None:
                raise InputError(f"{file.name} ends after line {done + len(waiting):,}, before {main.name} does")
            waiting = pa.concat_tables([waiting, batch]) if len(waiting) else batch
        table = rows.table
        for index, column in enumerate(waiting[: len(table)].columns, 1):
            name = f"attribute_{index}" if dtype == pa.float64() else LABEL if index == 1 else f"{LABEL}_{index}"
            table = table.append_column(name, column)
        waiting, done = waiting[len(table) :], done + len(table)
        yield Rows(rows.graph, table)
    if len(waiting) or next(batches, None):
        raise InputError(f"{_place(file, done)}: it has more lines than the {done:,} of {main.name}")


def _batches(file: File, dtype: pa.DataType, width: int = 0) -> Iterator[pa.Table]:
    """Yield a file's comma-separated values; `width` is that of its first line unless given."""
    for first, block in file.blocks():
        if block.isspace() or not block:
            continue
        width = width or block.lstrip().partition("\n")[0].count(",") + 1
        limits.check(width, limits.FIELDS, file.name, "columns")
        try:
            yield _parse(block.rstrip(), dtype, width)
        except pa.ArrowInvalid:
            yield _parse_untidy(file, first, block, dtype, width)


def _parse(text: str, dtype: pa.DataType, width: int) -> pa.Table:
    columns = [str(index) for index in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, dtype), null_values=None if dtype == pa.float64() else []
        ),
    )


def _parse_untidy(file: File, first: int, block: str, dtype: pa.DataType, width: int) -> pa.Table:
    """Parse a block with lines of spaces or other separators, or find its first bad line by halving."""
    lines = [(number, line.strip()) for number, line in enumerate(block.split("\n"), first) if line.strip()]

    def attempt(some: list[tuple[int, str]]) -> pa.Table | None:
        try:
            return _parse(re.sub(r"[ \t]*[,;][ \t]*|[ \t]+", ",", "\n".join(line for _, line in some)), dtype, width)
        except pa.ArrowInvalid:
            return None

    if table := attempt(lines):
        return table
    while len(lines) > 1:
        half = len(lines) // 2
        lines = lines[half:] if attempt(lines[:half]) else lines[:half]
    kind = {pa.int32(): "whole number", pa.float64(): "number"}.get(dtype, "label")
    raise InputError(
        f"{file.name}, line {lines[0][0]}: expected {width} {kind}{'s' * (width > 1)}, got {lines[0][1][:60]!r}"
    )


def _place(file: File, row: int) -> str:
    """Name the line that holds a row, counting blank lines."""
    return f"{file.name}, line {next(islice((n for n, line in file.lines() if line.strip()), row, None))}"
