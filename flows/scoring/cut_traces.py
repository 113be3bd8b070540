"""Traces that consecutive drops cut in two. The later drop scores the whole, and the earlier one's piece is not judged.

Ids alone prove nothing, as some tools count from 1 in every file: two pieces must also fit together.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lgkde.data.graphs import LABEL, Graphs, substituted
from lgkde.readers import read_graphs

from .trace_pieces import pieces, trace_ends

KEPT_SPANS = 100_000  # the latest of each shard

_TRACE, _SPAN, _PARENT, _START = "#trace", "#span", "#parent", "#start"


def mended_traces(
    graphs: Graphs, earlier: Iterable[Path], later: pd.DataFrame | None, normal: Graphs
) -> tuple[Graphs, pd.DataFrame]:
    """Join traces to their earlier pieces, and mark those that are still pieces. Also return the spans to keep.

    Args:
        earlier: the folders in which earlier drops' spans were kept, the latest first.
        later: the next drop's first spans, if it is waiting.
    """
    for folder in earlier:
        if kept := _kept_spans(folder, graphs.ids.tolist()):
            graphs = joined_traces(graphs, pd.concat(kept, ignore_index=True))
    cut = pieces(graphs, normal)
    if later is not None:
        cut |= pd.Series(graphs.ids).isin(_fitting(span_rows(graphs), later)).to_numpy()
    latest = np.lexsort((-np.nan_to_num(trace_ends(graphs)), ~cut))
    wanted = latest[np.cumsum(graphs.node_counts[latest]) - graphs.node_counts[latest] < KEPT_SPANS]
    return replace(graphs, cut=cut), span_rows(graphs[np.sort(wanted)])


def _kept_spans(folder: Path, traces: list[str]) -> list[pd.DataFrame]:
    frames = []
    for path in sorted(folder.glob("*.parquet")):
        with suppress(FileNotFoundError):
            frames.append(pd.read_parquet(path, filters=[(_TRACE, "in", traces)]))
    return [frame for frame in frames if len(frame)]


def span_rows(graphs: Graphs) -> pd.DataFrame:
    traces = pd.array(graphs.ids, "str").take(np.repeat(np.arange(len(graphs)), graphs.node_counts))
    starts = np.nan if graphs.starts is None else graphs.starts
    return graphs.nodes.assign(**{_TRACE: traces, _SPAN: graphs.node_ids, _PARENT: graphs.parents, _START: starts})


def _fitting(one: pd.DataFrame, other: pd.DataFrame) -> set[str]:
    """Return the traces whose pieces fit together: no span is in both, and one has the other's missing parent."""
    one, other = one[one[_TRACE].isin(other[_TRACE])], other[other[_TRACE].isin(one[_TRACE])]
    linked: set[str] = set()
    for children, parents in ((one, other), (other, one)):
        orphans = children[~_among(children, _PARENT, children)]
        linked.update(orphans.loc[_among(orphans, _PARENT, parents), _TRACE])
    same = one.loc[_keys(one, _SPAN, LABEL).isin(_keys(other, _SPAN, LABEL)), _TRACE]
    return linked - set(same)


def _among(spans: pd.DataFrame, column: str, others: pd.DataFrame) -> NDArray[np.bool_]:
    return _keys(spans, column).isin(_keys(others, _SPAN))


def _keys(spans: pd.DataFrame, *columns: str) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([spans[name].to_numpy(object) for name in (_TRACE, *columns)])


def joined_traces(graphs: Graphs, earlier: pd.DataFrame) -> Graphs:
    """Put the whole trace in the place of each that has an earlier piece."""
    own = span_rows(graphs[pd.Series(graphs.ids).isin(earlier[_TRACE]).to_numpy()])
    if not (traces := _fitting(own, earlier)):
        return graphs
    spans = pd.concat([frame[frame[_TRACE].isin(traces)] for frame in (earlier.reindex(columns=own.columns), own)])
    spans = spans.sort_values(_TRACE, kind="stable", ignore_index=True)
    roles = {_TRACE: "trace_id", _SPAN: "span_id", _PARENT: "parent_id", LABEL: "service", "kind": "kind"}
    whole = read_graphs(spans[[name for name in roles if name in spans]].rename(columns=roles))
    spans = spans[spans[_TRACE].isin(whole.ids[whole.sound])].reset_index(drop=True)
    fields = {
        name: pd.to_numeric(spans[name], errors="coerce").to_numpy(float)
        if column.dtype == float
        else _category(spans[name])
        for name, column in graphs.nodes.items()
    }
    whole = replace(whole[whole.sound], nodes=pd.DataFrame(fields), starts=spans[_START].to_numpy(float))
    return substituted(graphs, pd.Index(whole.ids).get_indexer(graphs.ids), replace(whole, directed=graphs.directed))


def _category(column: pd.Series) -> pd.Categorical:
    codes, words = pd.factorize(column.astype(object).fillna("").astype(str))
    return pd.Categorical.from_codes(codes, pd.Index(words, object))
