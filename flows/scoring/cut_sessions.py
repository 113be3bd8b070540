"""Sessions that consecutive drops cut in two, as a rotated log does. The later drop scores the whole."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from lgkde.data.graphs import GAP, WEIGHT, Graphs, concatenate, substituted
from lgkde.data.relabelling import without_twins
from lgkde.detector import LGKDE
from lgkde.explain.session_edges import Edges, Mask, session_edges

LEAST_PIECES = 2  # one alone may be a fault, and so keeps its flag


def mended_sessions(graphs: Graphs, earlier: Iterable[Graphs], detector: LGKDE) -> tuple[Graphs, Graphs]:
    """Join sessions to their earlier pieces, and mark those that are still pieces. Also return those that may go on."""
    edges = _edges(graphs, detector)
    whole = joined_sessions(graphs, earlier, detector)
    unjoined = whole.step_counts == graphs.step_counts
    cut = edges.cut & ((edges.odd & edges.near)[1] | unjoined) & (edges.cut.sum() >= LEAST_PIECES)
    return replace(whole, cut=cut), whole[edges.near[1]]


def unfinished(graphs: Graphs, detector: LGKDE) -> Graphs:
    """Return a shard's sessions that may go on in the next drop."""
    return graphs[_edges(graphs, detector).near[1]]


def joined_sessions(graphs: Graphs, earlier: Iterable[Graphs], detector: LGKDE) -> Graphs:
    """Put the whole in the place of each session that has an earlier piece.

    Args:
        earlier: unfinished sessions, those of the latest drop first.
    """
    for pieces in earlier:
        if pieces.periods is None or graphs.periods is None or not _same_fields(graphs, pieces):
            continue
        once = np.flatnonzero(~pd.Index(pieces.ids).duplicated(keep="last"))
        places = pd.Index(pieces.ids[once]).get_indexer(graphs.ids)
        rows = np.flatnonzero((places >= 0) & graphs.sound)
        if len(rows) and len(rows := rows[_fit(pieces[once[places[rows]]], graphs[rows], detector)]):
            whole = _end_to_end(pieces[once[places[rows]]], graphs[rows])
            graphs = substituted(graphs, pd.Index(rows).get_indexer(np.arange(len(graphs))), whole)
    return graphs


def _edges(graphs: Graphs, detector: LGKDE) -> Edges:
    return session_edges(detector.schema_.conform(graphs), detector.learned_.references, detector.learned_.model.copies)


def _fit(first: Graphs, second: Graphs, detector: LGKDE) -> Mask:
    """Return which pairs are one session. An id alone proves nothing, as a user's or a counter's comes again."""
    assert first.periods is not None and second.periods is not None
    wait, one, other = second.periods[:, 0] - first.periods[:, 1], _edges(first, detector), _edges(second, detector)
    follows = wait > 0 if (wait < 0).any() else wait >= 0  # where exports overlap, one moment may be one event twice
    return follows & (other.odd[0] | (one.odd[1] & (wait <= one.reach[1])))


def _same_fields(one: Graphs, other: Graphs) -> bool:
    return one.messages == other.messages and set(one.nodes) == set(other.nodes)


def _end_to_end(first: Graphs, second: Graphs) -> Graphs:
    """Return each session of `first` followed by its like of `second`, as the reader would have built them."""
    count = len(first)
    both = concatenate([first, second])[np.arange(2 * count).reshape(2, -1).T.ravel()]
    assert both.steps is not None and both.step_offsets is not None and both.periods is not None
    shifts = np.stack([np.zeros(count, np.int32), first.node_counts.astype(np.int32)], 1).ravel()
    steps, seams = both.steps + np.repeat(shifts, both.step_counts), both.step_offsets[1::2]
    waits = np.log1p(both.periods[1::2, 0] - both.periods[::2, 1])
    edges = pd.concat([both.edges, pd.DataFrame({WEIGHT: 1.0, GAP: waits})], ignore_index=True)
    ends = np.hstack([both.edge_index + np.repeat(shifts, both.edge_counts), [steps[seams - 1], steps[seams]]])
    order = np.insert(np.arange(len(both.edges)), both.edge_offsets[1::2], len(both.edges) + np.arange(count))
    joined = replace(
        second,
        nodes=both.nodes,
        node_offsets=both.node_offsets[::2],
        edges=edges.iloc[order].reset_index(drop=True),
        edge_offsets=both.edge_offsets[::2] + np.arange(count + 1),
        edge_index=ends[:, order],
        steps=steps,
        step_offsets=both.step_offsets[::2],
        periods=np.stack([both.periods[::2, 0], both.periods[1::2, 1]], 1),
    )
    return without_twins(joined)
