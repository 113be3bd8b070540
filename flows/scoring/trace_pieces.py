"""Tell from one drop which of its traces are only pieces. A missing call is a fault, so each rule needs evidence."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lgkde.data.content import row_hashes
from lgkde.data.graphs import DURATION, LABEL, Graphs

EDGE_MILLISECONDS = 15_000  # exporters send a span within seconds of its end
USUAL_SPANS = 100_000  # of the drop, which add to what the references show of each operation

_NO_PARENT = r"(?i)|0+|-1|root|null|none|nan|n/a"

Mask = NDArray[np.bool_]


def pieces(graphs: Graphs, normal: Graphs) -> Mask:
    """Return which traces seem to go on in the next drop, given the model's reference traces."""
    fields = [name for name in (LABEL, "operation") if name in normal.nodes and name in graphs.nodes]
    if not fields or not len(graphs.nodes):
        return np.zeros(len(graphs), bool)
    ends = trace_ends(graphs)
    first, last = np.nanmin(ends), np.nanmax(ends)
    at_edge = ends > last - min(EDGE_MILLISECONDS, (last - first) / 4)
    orphans = _orphans(graphs, normal, fields)
    found = _any(graphs, orphans) & (at_edge | ~_any(graphs, _tops(graphs) & ~orphans))
    return found | _await_their_calls(graphs, normal, fields, at_edge) if _dated(graphs) else found


def trace_ends(graphs: Graphs) -> NDArray[np.float64]:
    """Return when each trace's last span ended; its position where the spans have no dates."""
    if not _dated(graphs):
        return np.arange(len(graphs), dtype=float)
    ends = np.full(len(graphs), np.nan)
    np.fmax.at(ends, _owners(graphs), graphs.starts + graphs.nodes[DURATION].to_numpy())
    return ends


def _orphans(graphs: Graphs, normal: Graphs, fields: list[str]) -> Mask:
    """Find the spans whose parent has not come. A parent ends last, and so is sent last."""
    orphans = _tops(graphs)
    orphans[orphans] = ~pd.Series(graphs.parents)[orphans].str.fullmatch(_NO_PARENT).to_numpy(bool)
    if orphans.any():
        # A request from outside has an absent parent too. So count only what is called in training, and never leads.
        own, usual = (pd.MultiIndex.from_frame(t[fields].astype(str)) for t in (graphs.nodes[orphans], normal.nodes))
        orphans[orphans] = own.isin(usual[~_tops(normal)]) & ~own.isin(usual[_tops(normal)])
    return orphans


def _await_their_calls(graphs: Graphs, normal: Graphs, fields: list[str], at_edge: Mask) -> Mask:
    """Find the traces with a span of a usual length whose last calls seem to come after the drop's end.

    Either it was still running when the drop's last span began, as in an export of a range of start times; or it
    is a client's, and its server's exporter has yet to send.
    """
    spans, starts = _spans(graphs, fields), np.asarray(graphs.starts)
    spans["trace"], spans["shown"] = _owners(graphs), (np.nanmax(starts) - starts) / spans["length"]
    running = spans["shown"].to_numpy() < 1
    if _any(graphs, running).sum() > max(4, len(graphs) / 2):  # the times do not say where the drop ends
        running[:] = False
    clients = graphs.nodes["kind"].isin(["client"]).to_numpy() if "kind" in graphs.nodes else False
    suspects = running | (clients & (spans["calls"].to_numpy() == 0) & at_edge[spans["trace"]])
    usual = [spans[~running][-USUAL_SPANS:], *([_spans(normal, fields)] if _timed(normal) else [])]
    own = pd.merge_asof(
        spans.assign(running=running)[suspects].sort_values("calls"),
        _with_at_least(pd.concat(usual)),
        on="calls",
        by="operation",
        direction="forward",
        allow_exact_matches=False,
        suffixes=("", "_usual"),
    )
    silent = own["silence"] > own["silence_usual"] + 0.02
    # Calls that run side by side leave no silence, so ask whether the drop ends before the last of them would begin.
    early = (own["share"] == 1) & (own["load_usual"] > 1) & (own["shown"] < 2 * own["last_call_usual"])
    waiting = np.where(own["running"], silent | early, silent & (own["share"] >= 0.9))
    return np.isin(np.arange(len(graphs)), own["trace"][waiting & (own["length"] <= 1.5 * own["longest"])])


def _spans(graphs: Graphs, fields: list[str]) -> pd.DataFrame:
    """Describe each span. Its calls' `load`, its `last_call`'s start and its final `silence` are shares of it."""
    starts, lengths = np.asarray(graphs.starts), np.maximum(graphs.nodes[DURATION].to_numpy(), 1e-9)
    parents, children = graphs.edge_ends
    busy_until, last_call = starts.copy(), starts.copy()
    np.fmax.at(busy_until, parents, (starts + lengths)[children])
    np.fmax.at(last_call, parents, starts[children])
    return pd.DataFrame(
        {
            "operation": row_hashes(graphs.nodes[fields]),
            "calls": np.bincount(parents, minlength=len(starts)),
            "length": lengths,
            "load": np.bincount(parents, lengths[children], len(starts)) / lengths,
            "last_call": (last_call - starts) / lengths,
            "silence": 1 - (busy_until - starts) / lengths,
        }
    )


def _with_at_least(spans: pd.DataFrame) -> pd.DataFrame:
    """For each operation and number of calls, give the share and the habits of the spans that made as many or more."""
    groups = spans.groupby(["operation", "calls"])
    habits = groups[["silence", "last_call"]].quantile(0.9).assign(load=groups["load"].median(), count=1).fillna(0)
    sums = habits.mul(groups.size(), axis=0)[::-1].groupby("operation").cumsum()
    whole = sums["count"].groupby("operation").transform("max")
    longest = groups["length"].max().groupby("operation").transform("max")
    found = sums.div(sums["count"], axis=0).assign(share=sums["count"] / whole, longest=longest)
    return found.reset_index().sort_values("calls")


def _timed(graphs: Graphs) -> bool:
    return graphs.starts is not None and DURATION in graphs.nodes and graphs.nodes[DURATION].dtype == float


def _dated(graphs: Graphs) -> bool:
    return _timed(graphs) and bool((graphs.starts + graphs.nodes[DURATION].to_numpy() > 1e11).any())


def _tops(graphs: Graphs) -> Mask:
    return np.bincount(graphs.edge_ends[1], minlength=len(graphs.nodes)) == 0


def _owners(graphs: Graphs) -> NDArray[np.intp]:
    return np.repeat(np.arange(len(graphs)), graphs.node_counts)


def _any(graphs: Graphs, spans: Mask) -> Mask:
    return np.bincount(_owners(graphs), spans, len(graphs)) > 0
