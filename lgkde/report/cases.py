"""Explained graphs, each drawn beside its nearest normal graph."""

from collections.abc import Iterator
from typing import Any

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.explain.explainer import Explainer
from lgkde.explain.findings import statements
from lgkde.model.parts import PARTS
from lgkde.report.drawing import draw_pair
from lgkde.report.sketch import compared

STATEMENTS = 4


def cases(detector: LGKDE, graphs: Graphs) -> Iterator[dict[str, Any]]:
    """Yield what the `case` macro shows of each sound, conformed graph."""
    explainer = Explainer.of(detector.learned_)
    for graph_id, why in zip(graphs.ids, explainer.explain(graphs, detector.threshold_), strict=True):
        nearest, distance = why.nearest[0]
        yield {
            "graph_id": graph_id,
            "statements": statements(why.findings)[:STATEMENTS],
            "suspects": why.suspects(),
            "views": [(name, share) for name, share in why.views.items() if share >= 0.1],
            "score_parts": {PARTS[name].means: value for name, value in why.score_parts.items() if abs(value) >= 0.05},
            "nearest": explainer.references.graphs.ids[nearest],
            "distance": distance,
            "drawings": draw_pair(*compared(why, explainer.references)),
        }
