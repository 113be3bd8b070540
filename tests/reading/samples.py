"""Small graphs, a writer for each format, and a plain view of what was read."""

import json
import random

import networkx as nx
import numpy as np
import pandas as pd

from lgkde import read_graphs
from lgkde.data.schema import Schema


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def conformed(source, **options):
    graphs = read_graphs(source, **options)
    return Schema.infer(graphs).conform(graphs)


def contents(graphs):
    """Each graph's id, class, reason, nodes and edges, as plain values in the order read."""
    plain = []
    for index in range(len(graphs)):
        one = graphs[index]
        names = list(range(len(one.nodes)) if one.node_ids is None else one.node_ids)
        nodes = [(name, {key: one.nodes[key][row] for key in one.nodes}) for row, name in enumerate(names)]
        edges = [
            (names[u], names[v], {key: one.edges[key][row] for key in one.edges})
            for row, (u, v) in enumerate(one.edge_index.T)
        ]
        plain.append((one.ids[0], None if one.classes is None else one.classes[0], one.reasons[0], nodes, edges))
    return plain


def random_graphs(count, seed):
    """Connected graphs with node labels, a node attribute, edge labels and weights."""
    rng = random.Random(seed)
    graphs = []
    for index in range(count):
        graph = nx.random_labeled_tree(rng.randint(3, 9), seed=rng.randrange(10**6))
        graph.add_edge(*rng.sample(list(graph), 2))
        graph.graph["id"] = f"g{index}"
        for node in graph:
            graph.nodes[node].update(label=rng.randrange(3), attribute_1=round(rng.gauss(0, 1), 2))
        for edge in graph.edges:
            graph.edges[edge].update(label=rng.randrange(2), attribute_1=round(rng.random(), 2))
        graphs.append(graph)
    return graphs


def scrambled(graph, rng):
    """The same graph with its nodes renumbered from 0, and its edges in another order and direction."""
    number = dict(zip(rng.sample(list(graph), len(graph)), range(len(graph)), strict=True))
    copy = nx.Graph(**graph.graph)
    copy.add_nodes_from((new, graph.nodes[old]) for old, new in number.items())
    edges = rng.sample(list(graph.edges(data=True)), graph.number_of_edges())
    copy.add_edges_from((number[u], number[v], fields) for u, v, fields in edges)
    return copy


def as_tu(graphs, folder, rng=None):
    files = {name: [] for name in ("A", "graph_indicator")}
    first = 1
    for number, graph in enumerate(graphs, 1):
        for _, fields in graph.nodes(data=True):
            files["graph_indicator"].append(number)
            files.setdefault("node_labels", []).append(fields["label"])
            files.setdefault("node_attributes", []).append(fields["attribute_1"])
        for u, v, fields in graph.to_directed().edges(data=True):
            files["A"].append(f"{first + u}, {first + v}")
            files.setdefault("edge_labels", []).append(fields["label"])
            files.setdefault("edge_attributes", []).append(fields["attribute_1"])
        first += len(graph)
    for name, lines in files.items():
        write(folder / "tu" / f"SET_{name}.txt", "".join(f"{line}\n" for line in lines))
    return folder / "tu"


def as_tables(graphs, folder, rng, suffix="csv"):
    ids = [graph.graph["id"] for graph in graphs]
    nodes = [{"graph_id": g.graph["id"], "node_id": n, **own} for g in graphs for n, own in g.nodes(data=True)]
    edges = [
        {"graph_id": g.graph["id"], "source": u, "target": v, **own} for g in graphs for u, v, own in g.edges(data=True)
    ]
    rng.shuffle(nodes)
    rng.shuffle(edges)
    (folder / "tables").mkdir(parents=True)
    for name, rows in (("graphs", {"graph_id": ids}), ("nodes", nodes), ("edges", edges)):
        frame = pd.DataFrame(rows)
        (frame.to_parquet if suffix == "parquet" else frame.to_csv)(folder / "tables" / f"{name}.{suffix}", index=False)
    return folder / "tables"


def as_parquet(graphs, folder, rng):
    return as_tables(graphs, folder, rng, "parquet")


def as_json(graphs, folder, rng=None):
    return write(folder / "graphs.json", json.dumps([nx.node_link_data(g, edges="links") for g in graphs], indent=1))


def as_json_lines(graphs, folder, rng=None):
    return write(folder / "graphs.jsonl", "".join(json.dumps(nx.node_link_data(g)) + "\n" for g in graphs))


def as_graphml(graphs, folder, rng=None):
    writer = nx.readwrite.graphml.GraphMLWriter()
    writer.add_graphs([graph.copy() for graph in graphs])
    return write(folder / "graphs.graphml", str(writer))


def as_networkx(graphs, folder=None, rng=None):
    return graphs


def as_pyg(graphs, folder=None, rng=None):
    import torch
    from torch_geometric.data import Data

    items = []
    for graph in graphs:
        edges = list(graph.to_directed().edges(data=True))
        nodes = [fields for _, fields in graph.nodes(data=True)]
        items.append(
            Data(
                node_label=torch.tensor([own["label"] for own in nodes]),
                x=torch.tensor([[own["attribute_1"]] for own in nodes], dtype=torch.float64),
                edge_index=torch.tensor(np.array([(u, v) for u, v, _ in edges]).T),
                edge_type=torch.tensor([own["label"] for *_, own in edges]),
                edge_attr=torch.tensor([[own["attribute_1"]] for *_, own in edges], dtype=torch.float64),
            )
        )
    return items


WRITERS = [as_tu, as_tables, as_parquet, as_json, as_json_lines, as_graphml, as_networkx, as_pyg]
