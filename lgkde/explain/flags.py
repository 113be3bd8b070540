"""Finish a table's flagged rows: explain them, and tell faults of the data from faults of the graphs."""

import logging
from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lgkde.data.graphs import DURATION, LABEL, Graphs
from lgkde.explain.drivers import LONG_SPAN, OWN_TIME, STATED
from lgkde.explain.explainer import Explainer, kind_code, short_form
from lgkde.explain.findings import NOWHERE, Finding
from lgkde.explain.session_edges import session_edges
from lgkde.model.density import DensityModel
from lgkde.model.features.delays import time_columns
from lgkde.model.parts.excess import Excess
from lgkde.scores import HIGH, LOW, PIECE
from lgkde.storage.model_file import Learned

log = logging.getLogger(__name__)

UNIT, LOST = "unit", "lost spans"  # the kinds of bad data
UNITS = {-2: "a millionth", -1: "a thousandth", 1: "1,000 times", 2: "a million times"}
UNIT_NAMES = {-2: "a far larger unit", -1: "seconds", 1: "microseconds", 2: "nanoseconds"}  # against milliseconds
LEAST_TIMES, MOST_TIMES = 20, 10_000
LEAST_TRACES, LEAST_GAPS = 3, 4
JITTER = 3.0  # times an operation's 95th percentile
AT_EDGE = Finding(PIECE, "", f"probably {PIECE} session, cut by the log's first or last line", NOWHERE, "graph", 0.0)
NOT_FROM_LOSS = ("label rare", "node rare", "link rare", "call rare", "label high", "link high", LONG_SPAN)


def finish_flags(scores: pd.DataFrame, graphs: Graphs, learned: Learned, explain: bool) -> pd.DataFrame:
    """Lower the severity of flags that bad data accounts for. With `explain`, add `explanation` and `kind`."""
    columns = np.full((2, len(scores)), "", object)
    if (cut := graphs.pieces).any():
        columns[:, cut] = _judge_pieces(scores, cut, f"{PIECE} {'trace' if graphs.steps is None else 'session'}")
    judged = scores["is_anomaly"].to_numpy(bool, na_value=False) & ~cut
    at_edge = judged & session_edges(graphs, learned.references, learned.model.copies).cut
    if at_edge.any():
        at_edge &= (scores["unseen_labels"] == "").to_numpy()
        scores.loc[at_edge, "severity"] = LOW
    flagged = np.flatnonzero(judged)
    unit = _other_unit(graphs, learned)
    high = (scores["severity"] == HIGH).to_numpy()
    traces = bool(high.any() or (explain and len(flagged))) and are_traces(learned)
    rows = flagged if explain else np.flatnonzero(high & traces)
    if len(rows):
        findings = Explainer.of(learned).leading_findings(graphs[rows])
        causes = [AT_EDGE if own else unit for own in at_edge[rows]]
        if traces and not unit:
            causes = _lost_spans(graphs, rows, high[rows], findings)
        scores.loc[rows[[cause is not None for cause in causes]], "severity"] = LOW
        timed = rows[high[rows] & list(map(_only_about_time, findings))]
        if traces and len(timed):
            scores.loc[timed[_only_jitter(graphs[timed], learned.model)], "severity"] = LOW
        severe = (scores["severity"] == HIGH).to_numpy()
        for row, own, cause in zip(rows, findings, causes, strict=True):
            columns[:, row] = short_form([cause, *own] if cause else own, bool(severe[row]))
    if unit:
        scores.loc[flagged, "severity"] = LOW
    if not explain:
        return scores
    return scores.assign(explanation=pd.array(columns[0], "str"), kind=pd.array(columns[1], "str"))


def _judge_pieces(scores: pd.DataFrame, cut: NDArray[np.bool_], piece: str) -> NDArray[np.object_]:
    """Take back the flags of pieces, unless for a label that no cut can add. Return their explanations and kinds."""
    unseen = scores["unseen_labels"].where(scores["is_anomaly"].fillna(False), "").to_numpy(object)
    scores.loc[cut & (unseen == ""), ["p_value", "is_anomaly", "severity"]] = 1.0, False, ""
    scores.loc[cut & (unseen != ""), "severity"] = LOW  # the cut has raised its score
    words = [
        (f"{piece} has {labels}, which no learned graph has", kind_code(PIECE, labels))
        if labels
        else (f"not judged: this is {piece}, whose rest is in another drop or was lost", "")
        for labels in unseen[cut]
    ]
    return np.array(words, object).T


def _only_about_time(findings: list[Finding]) -> bool:
    rare = [findings[0], *(own for own in findings if own.rarity < STATED)]
    return all(own.kind in (OWN_TIME, LONG_SPAN, f"total {DURATION} high") for own in rare)


@torch.no_grad()
def _only_jitter(graphs: Graphs, model: DensityModel) -> NDArray[np.bool_]:
    """Which traces have no span that is several times too slow. Where times are steady, even those score high."""
    if not isinstance(part := model.parts.get("excess"), Excess):
        return np.zeros(len(graphs), bool)
    times = part.delays(model.details(graphs))
    return np.bincount(times.graph[times.taken > JITTER * times.usual].cpu(), minlength=len(graphs)) == 0


def _other_unit(graphs: Graphs, learned: Learned) -> Finding | None:
    """Notice a time column in which nearly all times are off by a power of 1,000 from those of their label."""
    for of, name in time_columns(learned.schema):
        now, usual = (getattr(own, f"{of}s")[:MOST_TIMES] for own in (graphs, learned.references))
        now, usual = now[now[name] > 0], usual[usual[name] > 0]
        kinds, usual_kinds = (own[LABEL].array.codes if LABEL in own else np.zeros(len(own)) for own in (now, usual))
        ratios = now[name].to_numpy() / usual[name].groupby(usual_kinds).median().reindex(kinds).to_numpy()
        if len(ratios := ratios[np.isfinite(ratios)]) >= LEAST_TIMES:
            powers = np.log10(np.quantile(ratios, [0.2, 0.5, 0.8])) / 3
            if (power := round(powers[1])) in UNITS and np.abs(powers - power).max() < 0.3:
                text = (
                    f"every {name} is about {UNITS[power]} what training had, so its unit has probably changed: "
                    f"if that was milliseconds, this is {UNIT_NAMES[power]}"
                )
                hint = f"; convert it, or name the column {name}_s, {name}_us or {name}_ns" * (name == DURATION)
                log.warning("In these graphs, %s%s", text, hint)
                return Finding(UNIT, name, text, NOWHERE, "graph", 0.0)
    return None


def are_traces(learned: Learned) -> bool:
    """Whether nearly all training graphs are single trees of calls."""
    if not learned.schema.directed or learned.schema.weighted:
        return False
    graphs = learned.references
    return bool(np.mean((roots(graphs) == 1) & (graphs.edge_counts == graphs.node_counts - 1)) >= 0.9)


def roots(graphs: Graphs) -> NDArray[np.int64]:
    called = np.bincount(graphs.edge_ends[1], minlength=len(graphs.nodes))
    return np.diff(np.append(0, np.cumsum(called == 0))[graphs.node_offsets])


def _lost_spans(
    graphs: Graphs, flagged: NDArray[np.intp], high: NDArray[np.bool_], findings: list[list[Finding]]
) -> list[Finding | None]:
    """Name the flagged traces that lost spans account for. Without evidence of loss, a gap is a missing call."""
    orphans = roots(graphs) - 1
    # A lost span leaves a usual call missing, or leaves its time with its parent.
    gaps = [next((own.subject for own in found if own.kind.endswith("absent")), None) for found in findings]
    places = Counter(gap for gap in compress(gaps, high) if gap is not None)
    spread = len(places) >= LEAST_GAPS or (orphans > 0).sum() >= max(LEAST_TRACES, 0.01 * len(graphs))
    places.update(own[0].subject for own in compress(findings, high) if own[0].kind == OWN_TIME)
    # A real fault strikes the same call each time, so it stands out from what random loss gives one place.
    others = sorted(places.values())[:-1] or [0]
    usual = 5 + 3 * max(np.median(others), (sum(others) + (orphans > 0).sum()) / graphs.node_counts.mean())
    causes: list[Finding | None] = []
    for row, gap, found in zip(flagged, gaps, findings, strict=True):
        text = ""
        if orphans[row] > 0:
            text = "spans were lost: a span's parent is not in the trace"
        elif spread and (gap is not None or found[0].kind == OWN_TIME) and places[gap or found[0].subject] <= usual:
            text = "spans were probably lost: many traces here have gaps, in different places"
        # Losing a span adds nothing, and makes no other span longer.
        added = any(own.kind in NOT_FROM_LOSS and own.rarity < STATED for own in found)
        causes.append(Finding(LOST, "", text, NOWHERE, "graph", 0.0) if text and not added else None)
    return causes
