"""The report of a training run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.explain.explainer import Explainer
from lgkde.explain.parts import Parts
from lgkde.model.density import DensityModel
from lgkde.model.fit.perturb import EDITS, Edit, spectral, touched
from lgkde.model.ops.tensors import Random
from lgkde.report import plots
from lgkde.report.cases import cases
from lgkde.report.drawing import draw_pair
from lgkde.report.page import write_page
from lgkde.report.sketch import sketch

DRAWN, LISTED = 6, 500  # of the trimmed graphs
TRIES = 12  # graphs on which each perturbation is tried
VIEWS = {
    "labels": "a node's label and those around it",
    "shape": "a node's degree and its neighbours'",
    "walks": "how soon random walks return",
    "rings": "the rings through a node",
    "attributes": "a node's numbers",
    "edges": "what a node's edges carry",
    "learned": "the graph neural network's output",
    "subtrees": "the subtrees that a graph has",
    "profile": "the graph's mean node",
    "size": "the counts of nodes and edges",
}


def write_training_report(
    detector: LGKDE, path: str | Path, name: str, graphs: Graphs | None = None, record: Mapping[str, Any] | None = None
) -> None:
    """Write the report of a fitted detector.

    Args:
        graphs: the training graphs, of which a few that were trimmed are drawn.
        record: what the pipeline knows: `version`, `findings` of the validation, and the `gate`'s decision.
    """
    model, trimmed = detector.learned_.model, []
    if graphs is not None and detector.trimmed_:
        wanted = set(detector.trimmed_[:DRAWN])
        chosen = detector.conform(graphs[[graph_id in wanted for graph_id in graphs.ids]])
        trimmed = list(cases(detector, chosen[np.flatnonzero(chosen.sound)[:DRAWN]]))
    write_page(
        path,
        "training.html",
        name=name,
        record=record or {},
        detector=detector,
        learned=detector.learned_,
        calibration=detector.calibration_,
        losses=plots.losses(detector.history_) if detector.history_ else "",
        curve=plots.calibration_curve(detector.calibration_),
        bandwidths=plots.bandwidths(model.kde.bandwidths.tolist(), model.kde.logits.softmax(0).tolist()),
        views=list(_views(model)),
        trimmed=trimmed,
        listed=LISTED,
        perturbations=list(_perturbations(detector)),
    )


def _views(model: DensityModel) -> Iterator[dict[str, Any]]:
    """Yield each view's set weight, and its share of the squared distance between pairs of references."""
    some = torch.arange(min(len(model.references), 64), device=model.device)
    gaps = model.metric.view_distances(model.references[some], model.references[some.roll(1)])
    totals, weights = {name: float(gap.clamp(min=0).sum()) for name, gap in gaps.items()}, model.settings.views
    for name, total in totals.items():
        yield {
            "name": name,
            "sees": VIEWS.get(name, ""),
            "weight": weights[name] / sum(weights[view] for view in totals),
            "factor": float(getattr(model.metric, f"{name}_factor")) ** 2,
            "share": total / (sum(totals.values()) or 1),
        }


def _perturbations(detector: LGKDE) -> Iterator[dict[str, Any]]:
    """Yield one example of each perturbation that training used, on references of a size that is good to draw."""
    model, references = detector.learned_.model, Explainer.of(detector.learned_).references.graphs
    graphs = references[np.argsort(np.abs(references.node_counts - 14), kind="stable")[:TRIES]]
    parts, batch, random = Parts(graphs, detector.schema_), model.encoding(graphs), Random(0, model.device)
    for kind in model.settings.perturbations:
        for graph in range(len(graphs)):
            one = batch[torch.tensor([graph], device=model.device)]
            once, most = torch.ones_like(one.sizes), model.settings.spectral_nodes
            edit = spectral(one, once, random, most) if kind == "spectral" else EDITS[kind](one, once, random)
            changed = touched(one, edit.apply(one)).double().cpu().numpy()
            if changed.any():
                before = sketch(parts, graph, changed)
                after = _edited(before, edit, parts, graph)
                yield {"kind": kind, "graph_id": graphs.ids[graph], "drawings": draw_pair(before, after, True)}
                break


def _edited(before: nx.Graph, edit: Edit, parts: Parts, graph: int) -> nx.Graph:
    """Return a sketch as an edit leaves it, with what is new marked there, and what went marked in the original."""
    after, removed = before.copy(), set(edit.removed.tolist())
    for node, donor in enumerate(edit.donors.tolist()):
        if node != donor and node in before and donor in before:
            after.nodes[node].update({key: before.nodes[donor][key] for key in ("label", "fields")}, heat=1.0)
    for one, other, marks in before.edges(data=True):
        if marks["position"] in removed:
            marks["missing"] = True
            after.remove_edge(one, other)
    for one, other, like in zip(edit.source.tolist(), edit.target.tolist(), edit.like.tolist(), strict=True):
        if one in after and other in after:
            row = parts.edges_of(graph).start + like
            label = parts.edge_words[parts.edge_labels[row]]
            after.add_edge(one, other, label=label, weight=parts.weights[row], heat=1.0, missing=False)
    return after
