"""Direction, weights, edge labels and attributes are each seen: a fault in that field alone is flagged."""

import networkx as nx
import numpy as np
import pytest

from lgkde import LGKDE
from tests.detector.samples import molecules

CALLS = [("web", "auth"), ("web", "cart"), ("cart", "db"), ("auth", "db"), ("cart", "cache"), ("web", "search")]
MILLISECONDS = {"web": 300, "auth": 20, "cart": 80, "db": 5, "cache": 0.5, "search": 100}


def services(count, seed):
    """Call graphs whose attributes span twelve orders of magnitude."""
    rng, graphs = np.random.default_rng(seed), []
    for _ in range(count):
        graph = nx.DiGraph()
        for caller, callee in CALLS[: rng.integers(4, 7)]:
            latency = MILLISECONDS[callee] * rng.lognormal(0, 0.25)
            graph.add_edge(caller, callee, weight=int(rng.integers(2, 5)), latency=latency)
        for node, fields in graph.nodes(data=True):
            fields.update(label=node, memory=4e8 * rng.lognormal(0, 0.1), skew=rng.normal(0, 1e-4))
        graphs.append(graph)
    return graphs


def reverse_a_call(graph):
    graph.add_edge("db", "cart", **graph.edges["cart", "db"])
    graph.remove_edge("cart", "db")


def tenfold_count(graph):
    graph.edges["cart", "db"]["weight"] *= 10


def tenfold_latency(graph):
    graph.edges["auth", "db"]["latency"] *= 10  # which would be usual for a call to `cart`


def shift_a_small_attribute(graph):
    graph.nodes["auth"]["skew"] += 1e-3


def double_a_large_attribute(graph):
    graph.nodes["db"]["memory"] *= 2.5


def call_itself(graph):
    graph.add_edge("db", "db", **graph.edges["cart", "db"])


@pytest.fixture(scope="module")
def on_services():
    return LGKDE().fit(services(400, 0))


def test_normal_call_graphs_pass(on_services):
    assert on_services.predict(services(200, 1)).mean() < 0.12


@pytest.mark.parametrize(
    "fault",
    [reverse_a_call, tenfold_count, tenfold_latency, shift_a_small_attribute, double_a_large_attribute, call_itself],
)
def test_a_fault_in_one_field_is_flagged(on_services, fault):
    graphs = services(40, 2)
    for graph in graphs:
        fault(graph)
    assert on_services.predict(graphs).mean() >= 0.9


def test_a_wild_value_gets_a_finite_score(on_services):
    graphs = services(2, 3)
    graphs[0].nodes["db"]["skew"], graphs[1].nodes["db"]["skew"] = 1.0, -1.7e308
    scores = on_services.decision_function(graphs)
    assert on_services.threshold_ < scores[0] < scores[1] < np.inf


def test_a_changed_bond_type_is_flagged():
    def bonded(count, seed):
        graphs = molecules(count, seed)
        for graph in graphs:
            for u, v, fields in graph.edges(data=True):
                fields["label"] = "double" if "O" in (graph.nodes[u]["label"], graph.nodes[v]["label"]) else "single"
        return graphs

    changed = bonded(40, 1)
    for graph in changed:
        graph.edges[0, 1]["label"] = "double"
    assert LGKDE(epochs=5).fit(bonded(300, 0)).predict(changed).mean() >= 0.9
