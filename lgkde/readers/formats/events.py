"""Event logs: each event type is a node, and each succession of two events a directed, counted edge."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from lgkde.data import names, values
from lgkde.data.graphs import GAP, LABEL, WEIGHT, Graphs
from lgkde.readers.building.assembly import Assembly, distinct_within
from lgkde.readers.building.grouping import Rows
from lgkde.readers.building.time_columns import time_column
from lgkde.readers.building.times import microseconds, time_order

PER_EVENT = "describes single events; name it as a category or an attribute to use it"


def event_graphs(shard: Assembly, rows: Rows) -> Graphs:
    """Build each session's graph. An edge's `gap` is the mean of log(1 + milliseconds) between its two events.

    A category column that the options name, such as the resource, gives an event one node for each of its values.
    An attribute column that they name is averaged over each node's events.
    """
    graph, table, options = rows.graph, rows.table, shard.options
    event = names.require(table.column_names, "event", options, shard.where)
    codes, kinds = values.encode(table[event])
    shard.reject(graph, codes == pc.index(kinds, "").as_py(), lambda row: f"a row has no {event}")
    times, used = None, {event}
    order: NDArray[np.intp] | slice = slice(None)
    if found := time_column(table.drop_columns(event), graph, options, shard.where):
        time, column = found.name, found.column
        used |= found.parts
        times = microseconds(column, graph, f"{shard.where}, column {time}", shard.decimal, options)
        shard.reject(graph, np.isnan(times), lambda row: f"the {time} {column[row].as_py() or ''!r} is not a time")
        order = time_order(column, times, graph)
        codes, times = codes[order], times[order]
    others = [name for name in table.column_names if name not in used]
    categories, attributes = (
        [name for name in others if names.among(options.get(option, []), [name])]
        for option in ("category_columns", "attribute_columns")
    )
    shard.ignored |= {name: PER_EVENT for name in others if name not in categories + attributes}

    node, shard.node_graph, kind = distinct_within(graph, codes, max(len(kinds), 1))
    details = {name: values.encode(table[name]) for name in categories}
    for own, words in details.values():
        node = pd.factorize(node.astype(np.int64) * len(words) + own[order])[0]
    if details:
        firsts = np.unique(node, return_index=True)[1]
        shard.node_graph, kind = graph[firsts], codes[firsts]
        details = {name: (own[order][firsts], words) for name, (own, words) in details.items()}
    shard.node_ids, shard.nodes = kinds.take(kind), {LABEL: values.categorical(kind, kinds)}
    for name, (own, words) in details.items():
        shard.nodes[name] = values.categorical(own, words)
        shard.node_ids = pc.binary_join_element_wise(shard.node_ids, words.take(own), " / ")
    for name in attributes:
        numbers = values.numbers(table[name], f"{shard.where}, column {name}", shard.decimal)[order]
        # Many columns apply to some kinds of event only, so a node with no value has 0.
        shard.nodes[name] = np.bincount(node, np.nan_to_num(numbers)) / np.bincount(node, ~np.isnan(numbers)).clip(1)
    first_nodes = np.searchsorted(shard.node_graph, np.arange(len(shard.ids)))
    shard.steps = graph, node - first_nodes[graph]
    steps = np.flatnonzero(graph[1:] == graph[:-1])
    first = first_nodes[graph[steps]]
    width = int((node[steps + 1] - first).max(initial=0)) + 1
    pairs = (node[steps] - first) * width + (node[steps + 1] - first)
    edge, shard.edge_graph, pair = distinct_within(graph[steps], pairs, width * width)
    counts = np.bincount(edge).astype(np.float64)
    shard.edges = {WEIGHT: counts}
    if times is not None:
        shard.edges[GAP] = np.bincount(edge, np.log1p(np.diff(times)[steps] / 1000)) / counts
        bounds = np.searchsorted(graph, np.arange(len(shard.ids) + 1))
        shard.periods = np.append(times, np.nan)[np.stack([bounds[:-1], bounds[1:] - 1], 1)] / 1000
    return shard.finish(np.stack(np.divmod(pair, width)), directed=True, local=True)
