"""Small generated data sets, each with faults whose cause is known."""

import random

import networkx as nx
import pandas as pd

FAULTS = {
    "crash": ["open", "read", "crash"],
    "truncated": ["open"],
    "retries": ["open", *["read"] * 30, "close"],
}


def session(rng):
    return ["open", *["read"] * rng.randint(2, 5), *["write"] * rng.randint(0, 2), "close"]


def events(sessions):
    return pd.DataFrame([(name, e) for name, own in sessions.items() for e in own], columns=["graph_id", "event"])


def normal_sessions(count, seed=0, prefix="n"):
    rng = random.Random(seed)
    return {f"{prefix}{number}": session(rng) for number in range(count)}


def faulty_sessions(each):
    return {f"{name}-{number}": own for name, own in FAULTS.items() for number in range(each)}


def ring(size, name, rng=None):
    """A ring whose labels alternate, with a node id that is no position."""
    graph = nx.relabel_nodes(nx.cycle_graph(size), lambda node: f"v{node}")
    for position, node in enumerate(graph):
        graph.nodes[node].update(label="ab"[position % 2], load=rng.uniform(1, 2) if rng else 1.5)
    graph.graph["id"] = name
    return graph


def rings(count, seed=0):
    rng = random.Random(seed)
    return [ring(2 * rng.randint(4, 10), f"r{number}", rng) for number in range(count)]
