"""Find the sessions that a log's first or last line cuts short. A session that stops early may also be a fault."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from lgkde.data.graphs import GAP, LABEL, Graphs

ODD_EVENT, ODD_COUNT = 0.05, 0.01  # the shares of normal sessions under which a way to begin or to end is odd
CHANCE = 0.05

Mask = NDArray[np.bool_]


class Edges(NamedTuple):
    """What the log's edges may have done to each session.

    Attributes:
        odd: [2, G] whether it begins, and ends, as few normal sessions do: with another event, or another count of it.
        reach: [2, G] the milliseconds within which an event would come before its first, and after its last; or NaN.
        near: [2, G] whether the log's edge is within that reach.
        cut: [G] those that are odd and near, if chance would not put so many of the log's odd sessions there.
    """

    odd: Mask
    reach: NDArray[np.float64]
    near: Mask
    cut: Mask


def session_edges(graphs: Graphs, normal: Graphs, copies: Tensor) -> Edges:
    """Compare conformed graphs with a model's references. Nothing is found unless both are sessions with times."""
    (odd, near, zone), reach = np.zeros((3, 2, len(graphs)), bool), np.full((2, len(graphs)), np.nan)
    timed = graphs.periods is not None and GAP in normal.edges and normal.steps is not None and LABEL in normal.nodes
    if not timed or not (rows := np.flatnonzero(graphs.sound & (graphs.step_counts > 0))).size:
        return Edges(odd, reach, near, near[0])
    from scipy.special import bdtrc  # which other graphs need not wait for

    assert graphs.periods is not None
    weights, labels = pd.Series((copies / copies.sum()).cpu()), normal.nodes[LABEL].array.codes
    first, last = graphs.periods[rows].T
    for side, distance in enumerate((first - first.min(), last.max() - last)):
        own, usual = _outer_events(graphs, rows, side), _outer_events(normal, np.arange(len(normal)), side)
        for keys, usual_keys, least in zip(own, usual, (ODD_EVENT, ODD_COUNT), strict=True):
            odd[side, rows] |= weights.groupby(usual_keys).sum().reindex(keys, fill_value=0).to_numpy() < least
        waits = normal.edges[GAP].groupby(labels[normal.edge_ends[1 - side]]).quantile(0.99)
        reach[side, rows] = 2 * np.expm1(waits.reindex(own[0]))
        close = distance <= np.minimum(reach[side, rows], (last.max() - first.min()) / 4)
        within = distance <= distance[close & odd[side, rows]].max(initial=-1)
        if (within | close).mean() <= 0.5:  # or else the times do not say where the log's edge is
            near[side, rows], zone[side, rows] = close, within
    elsewhere = ((odd & ~zone).sum() + 1) / (2 * len(rows) - zone.sum() + 2)
    evident = bool(zone.any() and bdtrc((odd & near).sum() - 1, zone.sum(), elsewhere) < CHANCE)
    return Edges(odd, reach, near, np.logical_and((odd & near).any(0), evident))


def _outer_events(graphs: Graphs, rows: NDArray[np.intp], side: int) -> NDArray[np.int64]:
    """Return [2, G] the label of each chosen session's first event, or its last; and a key of that with its count."""
    assert graphs.step_offsets is not None
    steps = graphs.step_nodes
    nodes = steps[(graphs.step_offsets[rows + side] - side).clip(0, len(steps) - 1)]
    labels = graphs.nodes[LABEL].array.codes[nodes].astype(np.int64)
    return np.stack([labels, labels << 32 | np.bincount(steps)[nodes]])
