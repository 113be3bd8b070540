"""Build `Graphs` from rows that are sorted by graph, setting malformed graphs aside with their reasons."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lgkde.data import names, values
from lgkde.data.graphs import LABEL, Graphs, offsets_of
from lgkde.data.options import Options
from lgkde.data.values import Column, Field
from lgkde.readers import limits

Numbers = NDArray[np.integer]

_RUN = 2**15  # rows hashed at a time, in whole graphs, so that the hash table stays in the processor's cache


class Assembly:
    """One shard of graphs under construction."""

    def __init__(self, ids: Sequence[str], where: str, options: Options, decimal: str | None = None) -> None:
        self.ids = np.array(ids, object)
        self.where, self.options, self.decimal = where, options, decimal
        self.reasons = np.full(len(ids), "", object)
        self.classes: NDArray[np.object_] | None = None
        self.ignored: dict[str, str] = {}
        self.nodes: dict[str, Field] = {}
        self.edges: dict[str, Field] = {}
        self.node_ids: Column | None = None
        self.starts: NDArray[np.float64] | None = None  # [N] as in `Graphs`
        self.parents: Column | None = None  # [N] as in `Graphs`
        self.periods: NDArray[np.float64] | None = None  # [G, 2] as in `Graphs`
        self.messages = False
        self.steps: tuple[Numbers, Numbers] | None = None  # [S] each event's graph, and its node's position there
        self.node_graph: Numbers = np.empty(0, np.int32)  # [N] each node's graph
        self.edge_graph: Numbers = np.empty(0, np.int32)  # [E]

    def reject(self, graph: Numbers, bad: NDArray[np.bool_], reason: Callable[[int], str]) -> None:
        """Reject the graphs that own bad rows; `reason` describes a graph's first one."""
        rows = np.flatnonzero(bad)
        if len(rows):
            graphs, firsts = np.unique(graph[rows], return_index=True)
            for number, row in zip(graphs.tolist(), rows[firsts].tolist(), strict=True):
                self.reasons[number] = self.reasons[number] or reason(row)

    def fields(self, table: pa.Table) -> dict[str, Field]:
        """Convert columns to categories and numbers. A column of vectors gives `NAME_1`, `NAME_2` and so on."""
        chosen = [self.options.get(option, "") for option in ("node_label_column", "edge_label_column")]
        categories = {LABEL, *map(names.standard, [*chosen, *self.options.get("category_columns", [])])}
        unwanted = set(map(names.standard, self.options.get("ignore_columns", [])))
        fields: dict[str, Field] = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name.startswith("unnamed_") and not values.matches(values.as_text(column), r"\S").any():
                continue  # a separator at the end of each line
            if name in unwanted:
                self.ignored[name] = "as asked"
            elif name in categories:
                fields[name] = values.category(column)
            elif name not in names.named(self.options) and values.holds_times(column):
                self.ignored[name] = "a time"
            elif pa.types.is_struct(column.type):
                inner = [f"{name}_{names.standard(child.name)}" for child in column.type]
                fields |= self.fields(pa.table(column.flatten(), inner))
            elif _is_vector(column.type):
                fields |= numbered(name, self._matrix(name, column))
            else:
                fields[name] = values.field(column, f"{self.where}, column {name}", self.decimal)
        return fields

    def classify(self, graph: Numbers, column: Column) -> None:
        """Take classes from rows. A graph whose rows disagree has them all as its class: `anomaly+normal`."""
        codes, texts = values.encode(column)
        words = np.array(texts.to_pylist(), object)
        pairs = pd.unique((graph.astype(np.int64) * len(words) + codes)[(words != "")[codes]])
        owners, classes = pairs // max(len(words), 1), words[pairs % max(len(words), 1)]
        self.classes = np.full(len(self.ids), "", object)
        self.classes[owners] = classes
        mixed = np.bincount(owners, minlength=len(self.ids))[owners] > 1
        if mixed.any():
            joined = pd.Series(classes[mixed]).groupby(owners[mixed]).agg(lambda own: "+".join(sorted(own)))
            self.classes[joined.index] = joined.to_numpy(object)

    def link(
        self, edge_graph: Numbers, source: Column, target: Column, listed: tuple[Numbers, Column] | None = None
    ) -> Numbers:
        """Set the nodes and edges from their names, and return each edge's ends as [2, E] node rows.

        Args:
            listed: each node's graph and name; without it, the nodes are those that the edges name.
        """
        node_graph, node_names = listed or (edge_graph[:0], source[:0])
        cuts = np.unique(np.r_[0, edge_graph[::_RUN], len(self.ids)]).astype(edge_graph.dtype)
        edge_runs, node_runs = (pairwise(np.searchsorted(graph, cuts)) for graph in (edge_graph, node_graph))
        rows, owners, ids, total = np.empty((2, len(edge_graph)), np.int32), [], [], 0
        for (start, stop), (first, last) in zip(edge_runs, node_runs, strict=True):
            codes, texts = encode_together(node_names[first:last], source[start:stop], target[start:stop])
            graph, ends = edge_graph[start:stop], codes[last - first :].reshape(2, -1)
            blank = pc.index(texts, "").as_py()
            self.reject(graph, ends[0] == blank, lambda row: "an edge has no source")
            self.reject(graph, ends[1] == blank, lambda row: "an edge has no target")
            name: Numbers
            if listed:
                owner, name = node_graph[first:last], codes[: last - first]
                self.reject(owner, name == blank, lambda row: "a node has no id")
                found = self._find_ends(owner, name, graph, ends, texts)
            else:
                found, owner, name = distinct_within(np.repeat(graph, 2), ends.T.ravel(), max(len(texts), 1))
                found = found.reshape(-1, 2).T
            rows[:, start:stop] = np.where(found < 0, -1, found + total)
            owners.append(owner)
            ids.append(texts.take(name))
            total += len(owner)
        self.edge_graph, self.node_graph, self.node_ids = edge_graph, np.concatenate(owners), pa.chunked_array(ids)
        return rows

    def _find_ends(self, owner: Numbers, name: Numbers, graph: Numbers, ends: Numbers, texts: pa.Array) -> Numbers:
        rows, repeated = look_up(owner, name, graph, ends, max(len(texts), 1))
        self.reject(owner, repeated, lambda row: f"node {texts[name[row]]} is listed twice")
        self.reject(
            graph,
            (rows[0] < 0) | (rows[1] < 0),
            lambda row: f"an edge names the missing node {texts[ends[rows[:, row].argmin(), row]]}",
        )
        return rows

    def finish(self, ends: Numbers, directed: bool | None = None, local: bool = False) -> Graphs:
        """Return the graphs, given each edge's ends as [2, E] node rows, or as positions in the graph if `local`."""
        bounds = np.arange(len(self.ids) + 1, dtype=np.int32)
        node_offsets, edge_offsets = (np.searchsorted(graph, bounds) for graph in (self.node_graph, self.edge_graph))
        node_counts, edge_counts = np.diff(node_offsets), np.diff(edge_offsets)
        for counts, limit, unit in ((node_counts, limits.NODES, "nodes"), (edge_counts, limits.EDGES, "edges")):
            limits.check(counts.max(), limit, f"{self.where}: graph {self.ids[counts.argmax()]}", unit)
        self.reasons[(node_counts == 0) & (self.reasons == "")] = "it has no nodes"
        if not local:
            ends = ends - np.repeat(node_offsets[:-1].astype(ends.dtype), edge_counts)
        sound = self.reasons == ""
        nodes: Any = slice(None) if sound.all() else sound[self.node_graph]
        edges: Any = slice(None) if sound.all() else sound[self.edge_graph]
        node_offsets, edge_offsets = offsets_of(node_counts * sound), offsets_of(edge_counts * sound)
        steps = step_offsets = None
        if self.steps:
            owners, positions = (column[sound[self.steps[0]]] for column in self.steps)
            steps, step_offsets = positions.astype(np.int32), np.searchsorted(owners, bounds)
        return Graphs(
            ids=self.ids,
            node_offsets=node_offsets,
            edge_offsets=edge_offsets,
            edge_index=np.ascontiguousarray(ends[:, edges], np.int32),
            nodes=_frame(self.nodes, nodes, node_offsets[-1]),
            edges=_frame(self.edges, edges, edge_offsets[-1]),
            reasons=self.reasons,
            node_ids=None if self.node_ids is None else _strings(self.node_ids)[nodes],
            starts=None if self.starts is None else self.starts[nodes],
            steps=steps,
            step_offsets=step_offsets,
            classes=self.classes,
            directed=self.options.get("directed", directed),
            options=self.options,
            ignored=self.ignored,
            parents=None if self.parents is None else _strings(self.parents)[nodes],
            periods=self.periods,
            messages=self.messages,
        )

    def _matrix(self, name: str, column: Column) -> NDArray[np.float64]:
        """Lay vectors out as rows, padded with NaN."""
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        width = int(lengths.max(initial=0))
        limits.check(width, limits.FIELDS, f"{self.where}: {name}", "numbers in a vector")
        limits.check(width * len(lengths) - lengths.sum(), limits.GAPS, f"{self.where}: {name}", "absent values")
        matrix = np.full((len(lengths), width), np.nan)
        matrix[np.arange(width) < lengths[:, None]] = values.numbers(pc.list_flatten(column))
        return matrix


def numbered(name: str, matrix: NDArray[Any]) -> dict[str, Field]:
    """Name a matrix's columns `NAME_1`, `NAME_2` and so on."""
    return {f"{name}_{index}": column for index, column in enumerate(np.array(matrix.T, np.float64, order="C"), 1)}


def encode_together(*columns: Column) -> tuple[NDArray[np.int32], pa.Array]:
    """Encode several columns of names with one set of codes, end to end."""
    if len({column.type for column in columns}) > 1:
        columns = tuple(texts.take(codes) for codes, texts in map(values.encode, columns))
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    return values.encode(pa.chunked_array(chunks, columns[0].type))


def runs_of_graphs(graph: Numbers) -> Iterator[tuple[int, int]]:
    """Cut sorted rows into runs of whole graphs that are small enough to hash quickly."""
    return pairwise([*np.unique(np.searchsorted(graph, graph[::_RUN])).tolist(), len(graph)])


def distinct_within(graph: Numbers, codes: Numbers, width: int) -> tuple[Numbers, Numbers, Numbers]:
    """Number the distinct (graph, code) pairs in order of appearance: each row's number, each pair's graph and code."""
    numbers, pairs, total = np.empty(len(graph), np.int32), [np.empty(0, np.int64)], 0
    for start, stop in runs_of_graphs(graph):
        found, distinct = pd.factorize(graph[start:stop].astype(np.int64) * width + codes[start:stop])
        numbers[start:stop] = found + total
        pairs.append(distinct)
        total += len(distinct)
    owners, own_codes = np.divmod(np.concatenate(pairs), width)
    return numbers, owners.astype(np.int32), own_codes


def look_up(
    node_graph: Numbers, node_codes: Numbers, graph: Numbers, codes: Numbers, width: int
) -> tuple[Numbers, NDArray[np.bool_]]:
    """Return the node row that each (graph, code) names, or -1; and which nodes repeat an earlier one."""
    keys = node_graph.astype(np.int64) * width + node_codes
    order = np.argsort(keys, kind="stable")
    keys = np.append(keys[order], np.iinfo(np.int64).max)
    wanted = graph.astype(np.int64) * width + codes
    places = np.searchsorted(keys, wanted)
    repeated = np.zeros(len(order), bool)
    repeated[order[1:][keys[1:-1] == keys[:-2]]] = True
    return np.where(keys[places] == wanted, np.append(order, -1)[places], -1), repeated


def _strings(column: Column) -> pd.arrays.ArrowStringArray:
    """Wrap text in one piece: taking rows from several is slow."""
    return pd.arrays.ArrowStringArray(pa.table([column.cast(pa.large_string())], [""]).combine_chunks()[0])


def _is_vector(kind: pa.DataType) -> bool:
    listed = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return listed and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def _frame(fields: dict[str, Field], rows: Any, count: int) -> pd.DataFrame:
    return pd.DataFrame({name: field[rows] for name, field in fields.items()}, pd.RangeIndex(count), copy=False)
