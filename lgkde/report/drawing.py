"""Draw sketches as SVG: trees from left to right, molecules as molecules, and other graphs by their distances."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from markupsafe import Markup
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist

from lgkde.explain.findings import Floats
from lgkde.explain.measures import number
from lgkde.report.molecules import draw_molecule
from lgkde.report.page import render
from lgkde.report.sketch import HOT, shown_node, style

Places = dict[Any, Floats]

LETTERS, LETTER_WIDTH, HALF_HEIGHT = 18, 7.6, 11.0  # of a node's box, in pixels
ROUNDS = 100  # of relaxing a layout


@dataclass(frozen=True)
class Drawing:
    """An SVG element that shows `shown` of a graph's `size` nodes, and lacks `hidden` of the hot marks."""

    svg: Markup
    shown: int
    size: int
    hidden: int
    smiles: str


def draw_pair(one: nx.Graph, other: nx.Graph, same_nodes: bool = False) -> tuple[Drawing, Drawing]:
    """Draw two graphs for comparison. Where their nodes can be matched, by number or by label, they match in place."""
    graphs = (one, other)
    pictures = [picture for graph in graphs if (picture := draw_molecule(graph))]
    if len(pictures) < len(graphs):
        names = [{node: node if same_nodes else label for node, label in g.nodes(data="label")} for g in graphs]
        matched = all(len(set(name.values())) == len(name) for name in names)
        if matched and (same_nodes or not all(map(_is_tree, graphs))):
            union = nx.compose(*map(nx.relabel_nodes, graphs, names))
            shared, trees = _layout(union), [_is_tree(union)] * 2
            places = [{node: shared[key] for node, key in name.items()} for name in names]
            frames = [np.array(list(shared.values()))] * 2
        else:
            places, trees = list(map(_layout, graphs)), list(map(_is_tree, graphs))
            frames = [np.array(list(place.values())) for place in places]
        margin = max(_half_width(marks) for graph in graphs for marks in graph.nodes.values())
        pictures = [(_svg(*own, margin), "") for own in zip(graphs, places, frames, trees, strict=True)]
    return _drawing(one, *pictures[0]), _drawing(other, *pictures[1])


def _drawing(graph: nx.Graph, svg: str, smiles: str) -> Drawing:
    hot = [marks["heat"] for marks in (*graph.nodes.values(), *graph.edges.values())].count(HOT)
    return Drawing(Markup(svg), len(graph), graph.graph["size"], max(graph.graph["marked"] - hot, 0), smiles)


def _is_tree(graph: nx.Graph) -> bool:
    return graph.is_directed() and nx.is_branching(graph)


def _layout(graph: nx.Graph) -> Places:
    """Place nodes, in pixels."""
    half_width = max(map(_half_width, graph.nodes.values()))
    if _is_tree(graph):
        return _tree_layout(graph, 2 * half_width + 26)
    if len(graph) == 1:
        return dict.fromkeys(graph, np.zeros(2))
    hops = shortest_path(nx.to_numpy_array(graph, weight=None), directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 1.5
    # Classical scaling is near the best layout already, and the noise parts nodes that coincide.
    squared = hops**2 - (hops**2).mean(0)
    values, vectors = np.linalg.eigh((squared.mean(1, keepdims=True) - squared) / 2)
    start = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0))
    start += np.random.default_rng(0).normal(0, 0.1, start.shape)
    points = nx.rescale_layout(_relaxed(start, hops))
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T  # the long side lies across
    closest = np.sort(pdist(points))[len(points) // 4]
    gap = 2 * half_width + (38 if graph.is_directed() else 14)
    return dict(zip(graph, points * min(gap / max(closest, 1e-6), 20 * gap), strict=True))


def _relaxed(points: Floats, hops: Floats) -> Floats:
    """Lower Kamada and Kawai's stress, Σ (distance / hops - 1)², by majorisation: ten times as fast as networkx."""

    def laplacian(weights: Floats) -> Floats:
        return np.diag(weights.sum(1)) - weights

    closeness = np.divide(1, hops, np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(laplacian(closeness**2) + 1)  # adding 1 centres the points
    for _ in range(ROUNDS):
        points = inverse @ (laplacian(closeness / cdist(points, points).clip(1e-9)) @ points)
    return points


def _tree_layout(tree: nx.DiGraph, step: float) -> Places:
    """Give each leaf a row, and put each parent amid its children, which are in the order of their labels."""
    places: Places = {}
    rows = 0

    def place(nodes: list[Hashable], depth: int) -> None:
        nonlocal rows
        for node in sorted(nodes, key=lambda node: tree.nodes[node]["label"]):
            first = rows
            place(list(tree[node]), depth + 1)
            rows += rows == first
            places[node] = np.array([depth * step, (first + rows - 1) * (HALF_HEIGHT + 3)])

    place([node for node, parents in tree.in_degree if not parents], 0)
    return places


def _svg(graph: nx.Graph, places: Places, frame: Floats, tree: bool, margin: float) -> str:
    def on_box(node: Hashable, towards: Floats) -> Floats:
        """Return where a line towards a point leaves the node's box."""
        way = towards - places[node]
        box = np.array([_half_width(graph.nodes[node]), HALF_HEIGHT]) + 1
        return places[node] + way / max(np.abs(way / box).max(), 1)

    edges = []
    for one, other, marks in sorted(graph.edges(data=True), key=lambda edge: edge[2]["heat"]):
        start, end = places[one], places[other]
        if one == other:
            points = start + np.array([[-6, 0], [-20, -28], [20, -28], [6, -1]]) - [0, HALF_HEIGHT]
        elif not graph.is_directed():
            points = np.array([start, start, end, end])
        elif tree:
            start, end = on_box(one, start + np.array([999, 0])), on_box(other, end - np.array([999, 0]))
            middle = (start[0] + end[0]) / 2 - 4
            points = np.array([start, [middle, start[1]], [middle - 4, end[1]], end])
        else:
            bend = 0.14 * graph.has_edge(other, one)
            middle = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
            points = np.array([on_box(one, middle), middle, middle, on_box(other, middle)])
        tip = points[3] - points[2]
        ends = (" → " if graph.is_directed() else " – ").join(graph.nodes[node]["id"] for node in (one, other))
        weight = "" if marks["weight"] == 1 else f"×{number(marks['weight'])}"
        edges.append(
            {
                "path": "M{:.0f} {:.0f}C{:.0f} {:.0f} {:.0f} {:.0f} {:.0f} {:.0f}".format(*points.ravel()),
                "head": "translate({:.0f} {:.0f})rotate({:.0f})".format(*points[3], np.degrees(np.arctan2(*tip[::-1]))),
                "middle": np.array([1, 3, 3, 1]) @ points / 8,
                "text": weight if graph.number_of_edges() <= 40 else "",
                "title": f"{ends} {marks['label']} {weight}".strip(),
                "style": style(marks),
            }
        )
    nodes = [
        shown_node(graph, node, places[node]) | {"half": _half_width(marks), "text": _text(marks)}
        for node, marks in sorted(graph.nodes(data=True), key=lambda node: node[1]["heat"])
    ]
    border, headroom = np.array([margin + 6, HALF_HEIGHT + 8]), 0 if tree else 24  # for loops
    corner = frame.min(0) - border - np.array([0, headroom])
    size = frame.max(0) + border - corner
    return render("graph.svg", nodes=nodes, edges=edges, corner=corner, size=size, arrows=graph.is_directed())


def _text(node: dict[str, Any]) -> str:
    text = node["label"] or (node["id"] if len(node["id"]) <= 3 or node["heat"] else "")
    return text if len(text) <= LETTERS else text[: LETTERS - 1] + "…"


def _half_width(node: dict[str, Any]) -> float:
    return max(HALF_HEIGHT, len(_text(node)) * LETTER_WIDTH / 2 + 3 + 4 * (len(_text(node)) > 2))
