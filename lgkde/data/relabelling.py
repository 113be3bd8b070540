"""Rename the events of sessions, giving the graphs that a log with the new names would have given."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lgkde.data.graphs import LABEL, WEIGHT, Graphs, offsets_of


def relabelled(graphs: Graphs, rename: Callable[[str], str]) -> Graphs:
    """Rename each label. Nodes that then agree become one."""
    old = graphs.nodes[LABEL].array
    renamed = [rename(word) for word in old.categories]
    if renamed == old.categories.tolist() or graphs.steps is None:
        return graphs
    codes, words = pd.factorize(np.array(renamed, object))
    nodes = graphs.nodes.assign(**{LABEL: pd.Categorical.from_codes(codes[old.codes], pd.Index(words, object))})
    return without_twins(replace(graphs, nodes=nodes))


def without_twins(graphs: Graphs) -> Graphs:
    """Make one of a session's nodes that agree in every category, and likewise of their edges."""
    nodes, node_graph = graphs.nodes, np.repeat(np.arange(len(graphs)), graphs.node_counts)
    steps = graphs.step_nodes
    categories = [nodes[name].array.codes for name in nodes.select_dtypes("category")]
    node, firsts = _groups(node_graph, *categories)
    nodes = _merged(nodes, node, firsts, np.bincount(steps, minlength=len(node)))
    node_offsets = offsets_of(np.bincount(node_graph[firsts], minlength=len(graphs)))
    position = (node - node_offsets[node_graph]).astype(np.int32)

    source, target = graphs.edge_ends
    edge, first_edges = _groups(node[source], node[target])
    counts, words = graphs.edges[WEIGHT].to_numpy(), nodes.select_dtypes("category").astype("str")
    return replace(
        graphs,
        nodes=nodes,
        node_offsets=node_offsets,
        node_ids=words[LABEL].str.cat(words.drop(columns=LABEL), " / ").array,
        edges=_merged(graphs.edges, edge, first_edges, counts).assign(**{WEIGHT: np.bincount(edge, counts) * 1.0}),
        edge_offsets=offsets_of(np.bincount(node_graph[source[first_edges]], minlength=len(graphs))),
        edge_index=position[np.stack([source[first_edges], target[first_edges]])],
        steps=position[steps],
    )


def _groups(first: NDArray[np.integer], *others: NDArray[np.integer]) -> tuple[NDArray[np.integer], NDArray[np.intp]]:
    """Number the distinct rows of some columns in order of appearance, and find the first row of each."""
    group = first
    for other in others:
        group = pd.factorize(group.astype(np.int64) * (int(other.max(initial=0)) + 2) + other + 1)[0]
    return group, np.unique(group, return_index=True)[1]


def _merged(
    table: pd.DataFrame, group: NDArray[np.integer], firsts: NDArray[np.intp], weights: NDArray[np.number]
) -> pd.DataFrame:
    """Give each group its first row's categories, and the weighted mean of its numbers."""
    totals = np.bincount(group, weights)
    means = {name: np.bincount(group, table[name] * weights) / totals for name in table.select_dtypes("number")}
    return table.iloc[firsts].reset_index(drop=True).assign(**means)
