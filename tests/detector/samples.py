"""Seeded graphs for the detector's tests."""

import networkx as nx
import numpy as np
import torch

from lgkde import read_graphs
from lgkde.data.schema import Schema
from lgkde.model.features.details import Details
from lgkde.model.features.encoding import Encoding, Standardiser
from lgkde.model.ops.tensors import Random

CPU = torch.device("cpu")


def rings(count, seed=0):
    return [nx.cycle_graph(int(n)) for n in np.random.default_rng(seed).integers(8, 16, count)]


def molecules(count, seed=0):
    """Chains of carbon rings with side groups: oxygen ends a branch, and nitrogen joins two rings."""
    rng, graphs = np.random.default_rng(seed), []
    for _ in range(count):
        graph = nx.Graph()

        def atom(label, *neighbours, graph=graph):
            node = len(graph)
            graph.add_node(node, label=label)
            graph.add_edges_from((node, other) for other in neighbours)
            return node

        link = ()
        for _ in range(rng.integers(1, 4)):
            ring = [atom("C", *link)]
            for _ in range(rng.choice([4, 5])):
                ring.append(atom("C", ring[-1]))
            graph.add_edge(ring[0], ring[-1])
            for node in (ring[1], ring[3], ring[4]):
                if rng.random() < 0.4:
                    atom("O", node if rng.random() < 0.5 else atom("C", node))
            link = (atom("N", ring[2]),)
        graphs.append(graph)
    return graphs


def renumbered(graph, seed=0):
    rng, copy = np.random.default_rng(seed), type(graph)()
    names = dict(zip(graph, rng.permutation(len(graph)).tolist(), strict=True))
    copy.add_nodes_from(sorted(((names[node], fields) for node, fields in graph.nodes(data=True)), key=lambda n: n[0]))
    edges = [(names[u], names[v], fields) for u, v, fields in graph.edges(data=True)]
    copy.add_edges_from(edges[i] for i in rng.permutation(len(edges)))
    return copy


def batch_of(graphs):
    return details_of(graphs).batch


def details_of(graphs):
    graphs = read_graphs(graphs)
    schema = Schema.infer(graphs)
    encoding = Encoding(schema, Standardiser.defaults())
    encoding.fit(schema.conform(graphs), Random(0, CPU))
    return Details(schema.conform(graphs), schema, encoding(schema.conform(graphs)))
