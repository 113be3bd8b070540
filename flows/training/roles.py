"""Each training graph's role, fixed by a hash so that it stays the same from one version to the next.

The hash is of a graph's content, since ids change when data is exported again, and of which copy of that content it
is, since log sessions repeat a few graphs thousands of times and every role needs its share of them.
"""

import zlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array, hash_pandas_object

from lgkde.data.graphs import Graphs
from lgkde.errors import InputError
from lgkde.stats.calibration import held_out_count

FIT, CALIBRATE, GATE = "fit", "calibrate", "gate"
GATE_SHARE = 0.15  # of normal graphs
GATE_SHARE_OF_ANOMALIES = 0.5

Keys = NDArray[np.uint64]


def graph_keys(graphs: Graphs) -> Keys:
    """Return [G] evenly spread keys, which ignore ids and the order of graphs' nodes, edges and columns."""
    source, target = graphs.edge_index + np.repeat(graphs.node_offsets[:-1], graphs.edge_counts)
    colours, edges = _row_hashes(graphs.nodes), _row_hashes(graphs.edges)
    incoming = edges + np.uint64(bool(graphs.directed))
    for _ in range(3):  # Weisfeiler-Leman refinement; the sums wrap around
        refined = hash_array(colours)
        np.add.at(refined, source, hash_array(hash_array(colours[target] + np.uint64(1)) ^ edges))
        np.add.at(refined, target, hash_array(hash_array(colours[source] + np.uint64(1)) ^ incoming))
        colours = refined
    content = np.zeros(len(graphs), np.uint64)
    np.add.at(content, np.repeat(np.arange(len(graphs)), graphs.node_counts), hash_array(colours))
    copy = pd.Series(content).groupby(content).cumcount().to_numpy(np.uint64)
    return hash_array(hash_array(content) + copy)


def in_gate(keys: Keys, share: float) -> NDArray[np.bool_]:
    return keys < np.uint64(share * 2**64)


def assign_roles(graphs: Graphs, gamma_th: float) -> pd.DataFrame:
    """Return each normal graph's key and role. The lowest keys are the gate's, and the highest calibrate."""
    keys = graph_keys(graphs)
    gate = in_gate(keys, GATE_SHARE)
    try:
        calibrating = held_out_count(int((~gate).sum()), gamma_th)
    except InputError:  # too few to spare any: the model matters more than its gate
        gate[:], calibrating = False, held_out_count(len(keys), gamma_th)
    roles = np.where(gate, GATE, FIT).astype(object)
    roles[np.argsort(keys)[-calibrating:]] = CALIBRATE
    return pd.DataFrame({"graph_id": graphs.ids, "key": keys, "role": roles})


def _row_hashes(table: pd.DataFrame) -> Keys:
    total = np.ones(len(table), np.uint64)
    for name in table:
        values = hash_pandas_object(table[name], index=False).to_numpy()
        total += hash_array(values + np.uint64(zlib.crc32(name.encode())))
    return total
