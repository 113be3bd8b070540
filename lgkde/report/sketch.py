"""Choose what to draw of a graph, as a small networkx graph whose nodes and edges say how to show them.

Nodes have `id`, `label`, `fields`, `heat` (0 to 1) and `missing`; edges have `label`, `weight`, `heat` and `missing`.
What is `missing` belongs to a normal graph, and has no counterpart in the abnormal one beside it.
"""

import networkx as nx
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from lgkde.explain.explainer import Explanation
from lgkde.explain.findings import Floats
from lgkde.explain.measures import number
from lgkde.explain.parts import Integers, Parts

WHOLE_NODES, REGION_NODES, MOST_EDGES = 70, 40, 200
MOST_FIELDS = 6


def sketch(parts: Parts, graph: int, interest: Floats | None = None) -> nx.Graph:
    """Return a graph, or of a large one the region around its nodes of most interest. Nodes keep their positions."""
    own, edges = parts.nodes_of(graph), parts.edges_of(graph)
    source, target, size = parts.source[edges] - own.start, parts.target[edges] - own.start, own.stop - own.start
    nodes = np.arange(size)
    if size > WHOLE_NODES or len(source) > MOST_EDGES:
        nodes = _region(source, target, -nodes.astype(float) if interest is None else interest)

    drawn = nx.DiGraph(size=size) if parts.schema.directed else nx.Graph(size=size)
    table = parts.graphs.nodes
    fields = {name: table[name].array[own.start + nodes].tolist() for name in table.columns[:MOST_FIELDS]}
    for row, (node, node_id) in enumerate(zip(nodes.tolist(), parts.node_ids(own.start + nodes), strict=True)):
        label = parts.node_words[parts.node_labels[own.start + node]]
        texts = {name: v[row] if isinstance(v[row], str) else number(v[row]) for name, v in fields.items()}
        drawn.add_node(node, id=node_id, label=label, fields=texts, heat=0.0, missing=False)
    for edge in np.flatnonzero(np.isin(source, nodes) & np.isin(target, nodes)).tolist():
        label, weight = parts.edge_words[parts.edge_labels[edges.start + edge]], parts.weights[edges.start + edge]
        ends = int(source[edge]), int(target[edge])
        drawn.add_edge(*ends, position=edge, label=label, weight=weight, heat=0.0, missing=False)
    return drawn


def compared(why: Explanation, references: Parts) -> tuple[nx.Graph, nx.Graph]:
    """Sketch an explained graph with its suspects marked, and the like part of its nearest normal graph."""
    parts, nearest = why.parts, why.nearest[0][0]
    odd, most = sketch(parts, why.graph, why.nodes), why.nodes.max() or 1
    new = [found.rows for found in why.findings if found.of == "edge" and found.kind.endswith("rare")]
    stated = {row - parts.edges_of(why.graph).start for rows in new for row in rows.tolist()}
    for node, marks in odd.nodes(data=True):
        marks["heat"], marks["share"] = why.nodes[node] / most, why.nodes[node] / (why.nodes.sum() or 1)
    for one, other, marks in odd.edges(data=True):
        heat = min(why.edges[marks["position"]], why.nodes[one], why.nodes[other]) / most
        marks["heat"] = max(heat, 0.5) if marks["position"] in stated else heat

    suspect = int(why.nodes.argmax())
    label, degree = (values[suspect] for values in _labels_and_degrees(parts, why.graph))
    labels, degrees = _labels_and_degrees(references, nearest)
    likeness = (labels == label) - np.abs(np.log1p(degrees) - np.log1p(degree)) / 10
    normal = sketch(references, nearest, (np.arange(len(labels)) == likeness.argmax()).astype(float))
    if parts.schema.node_categories and len(odd) == odd.graph["size"]:
        _mark_missing(normal, odd)
    return odd, normal


def _region(source: Integers, target: Integers, interest: Floats) -> Integers:
    """Take nodes by their hops from the most interesting few, for as long as the drawing stays legible."""
    top = np.argsort(-interest, kind="stable")[:3]
    seeds = top[(interest[top] >= interest.max() / 2) | (top == top[0])]
    adjacency = coo_array((np.ones(len(source)), (source, target)), (len(interest), len(interest))).tocsr()
    hops = dijkstra(adjacency, directed=False, indices=seeds, unweighted=True, min_only=True)
    order = np.lexsort((-interest, hops))
    rank = order.argsort()
    edges = np.bincount(np.maximum(rank[source], rank[target]), minlength=len(order)).cumsum()
    return np.sort(order[: min(REGION_NODES, np.searchsorted(edges, MOST_EDGES, "right"))])


def _labels_and_degrees(parts: Parts, graph: int) -> tuple[Integers, Integers]:
    own, edges = parts.nodes_of(graph), parts.edges_of(graph)
    ends = np.concatenate([parts.source[edges], parts.target[edges]]) - own.start
    return parts.node_labels[own], np.bincount(ends, minlength=own.stop - own.start)


def _mark_missing(normal: nx.Graph, odd: nx.Graph) -> None:
    def kind(graph: nx.Graph, one: int, other: int) -> tuple:
        ends = [graph.nodes[one]["label"], graph.nodes[other]["label"]]
        return *(ends if graph.is_directed() else sorted(ends)), graph.edges[one, other]["label"]

    labels, links = {label for _, label in odd.nodes(data="label")}, {kind(odd, *edge) for edge in odd.edges}
    for _, marks in normal.nodes(data=True):
        marks["missing"] = marks["label"] not in labels
    for one, other, marks in normal.edges(data=True):
        marks["missing"] = kind(normal, one, other) not in links
