"""Hashes of what graphs hold, whatever their ids and the order of their nodes, edges and columns."""

import zlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array, hash_pandas_object

from lgkde.data.graphs import Graphs

Keys = NDArray[np.uint64]


def contents(graphs: Graphs) -> Keys:
    """Return [G] hashes of the graphs' fields and links."""
    source, target = graphs.edge_ends
    colours, edges = row_hashes(graphs.nodes), row_hashes(graphs.edges)
    alike = not graphs.edges.shape[1]  # so that a neighbour is hashed once, and not once for each edge
    edges = edges[:1] if alike else edges
    for _ in range(3):  # Weisfeiler-Leman refinement; the sums wrap around
        refined, far = hash_array(colours), hash_array(colours + np.uint64(1))
        for near, other, own in ((source, target, edges), (target, source, edges + np.uint64(bool(graphs.directed)))):
            if len(own):
                np.add.at(refined, near, hash_array(far ^ own)[other] if alike else hash_array(far[other] ^ own))
        colours = refined
    content = np.zeros(len(graphs), np.uint64)
    np.add.at(content, np.repeat(np.arange(len(graphs)), graphs.node_counts), hash_array(colours))
    return content


def copy_numbers(content: Keys) -> NDArray[np.int64]:
    """Return [G] which copy of its content each graph is, from 0."""
    return pd.Series(content).groupby(content).cumcount().to_numpy()


def keys_of(content: Keys) -> Keys:
    """Return [G] evenly spread keys, one for each copy of each content."""
    return hash_array(hash_array(content) + copy_numbers(content).astype(np.uint64))


def graph_keys(graphs: Graphs) -> Keys:
    return keys_of(contents(graphs))


def row_hashes(table: pd.DataFrame) -> Keys:
    total = np.ones(len(table), np.uint64)
    for name in table:
        values = hash_pandas_object(table[name], index=False).to_numpy()
        total += hash_array(values + np.uint64(zlib.crc32(name.encode())))
    return total
