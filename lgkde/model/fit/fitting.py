"""Fit a `DensityModel` to normal graphs: scale the views, trim, train, then store the references."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lgkde.data.graphs import Graphs
from lgkde.data.schema import Schema
from lgkde.errors import InputError
from lgkde.model.density import CHUNK_COST, DensityModel, chunks, extreme, fill, node_part
from lgkde.model.distance import Embedding, Metric
from lgkde.model.features.encoding import Encoding
from lgkde.model.features.gnn import ENCODERS
from lgkde.model.fit.references import References, choose_references
from lgkde.model.fit.training import Trainer
from lgkde.model.kde import NEAREST, spreads, without_self
from lgkde.model.node_density import SHARED
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.devices import room
from lgkde.model.ops.tensors import Random, quantile, runs
from lgkde.model.trimming import CLEAR
from lgkde.model.views import Views, joined
from lgkde.settings import Settings

SAMPLE_COST = 200_000  # nodes and edges from which the fields' statistics are taken
STANDARD_NODES = 20_000  # nodes of the graphs on which the node parts are standardised
LEAST_SCALES = (1.0, 0.1, 0.5, 1.0)  # of each part, for training graphs that are mostly alike


@dataclass(frozen=True)
class Fit:
    """A fitted model, with positions among the training graphs of its references and of those that were trimmed."""

    model: DensityModel
    references: NDArray[np.int64]
    trimmed: NDArray[np.int64]
    history: list[dict[str, float]]


@torch.no_grad()
def fit_model(
    graphs: Graphs, trusted: int, anomalies: Graphs | None, schema: Schema, settings: Settings, device: torch.device
) -> Fit:
    """Fit to sound, conformed graphs, of which the first `trusted` are always references."""
    random = Random(settings.seed, device)
    order = np.r_[:trusted, trusted + np.random.default_rng(settings.seed).permutation(len(graphs) - trusted)]
    graphs = graphs[order]
    encoding = Encoding(schema)
    sampled = np.searchsorted(graphs.node_offsets + graphs.edge_offsets, SAMPLE_COST)
    encoding.fit(graphs[: max(int(sampled), 8)], random)
    found = choose_references(graphs, encoding, settings.max_references, device)
    model = DensityModel(encoding, _scaled_metric(found, settings, random), device)
    metric, batch, copies = model.metric, found.batch, found.copies
    views = metric.scale(found.views)

    kept = torch.arange(len(batch), device=device)
    if settings.trim:
        inside = model.trimming.fit(batch, views, copies) <= CLEAR
        kept = kept[inside.index_fill_(0, found.members[:trusted], True)]
    if trusted:
        # A false alarm counts as often as a typical training graph, or it would stay rare where those repeat. It goes
        # last, as the first references are set aside to stop training and to standardise.
        count = int(found.members[:trusted].max()) + 1
        copies[:count].clamp_(min=min(NEAREST, float(quantile(copies, copies, 0.5))))
        kept = kept.roll(-count)
    if trusted or len(kept) < len(batch):
        views = {name: values[batch.node_rows(kept)] for name, values in views.items()}
        batch, copies = batch[kept], copies[kept]

    history = Trainer(metric, model.kde, random).run(batch, copies)

    learned = torch.cat([metric.encode(*piece)[0] for piece in _pieces(batch, views)])
    metric.scaling("learned").fit(learned, by_column=False, least=1e-6 if settings.rescale else None)
    parts = _join([metric.by_view(*piece) for piece in _pieces(batch, views | metric.scale({"learned": learned}))])
    metric.fit_weights(parts)
    model.references, model.copies = metric.weigh(parts), copies
    model.fills = fill(batch)
    if anomalies is not None:
        model.anomalies = Embedding.join([model.embed(anomalies[cut])[2] for cut in chunks(anomalies, device)])
    _fit_stretch(model)
    _fit_standards(model, batch, joined(views), random)

    trimmed = (~torch.isin(found.members, kept)).nonzero()[:, 0]
    return Fit(model, order[found.first[kept].cpu().numpy()], np.sort(order[trimmed.cpu().numpy()]), history)


def _scaled_metric(found: References, settings: Settings, random: Random) -> Metric:
    batch, raw = found.batch, found.views
    widths = {name: values.shape[1] for name, values in raw.items()}
    inputs = ENCODERS[settings.encoder].inputs(
        batch[found.members[:1]], {n: v[: batch.sizes[0]] for n, v in raw.items()}
    )
    metric = Metric(settings, widths | {"encoder": inputs.shape[1]}, random)
    if not metric.view_names:
        raise InputError(f"the data has none of the views that were asked for: {', '.join(settings.views)}")
    # Nodes of the training graphs as they came, so that a repeated graph counts each time.
    rows = batch.node_rows(found.members[: max(8, int((batch.sizes[found.members].cumsum(0) <= SAMPLE_COST).sum()))])
    for name, values in raw.items():
        by_column = name in ("shape", "walks") or (name == "labels" and not batch.labels.shape[1])
        metric.scaling(name).fit(values[rows], by_column, least=0.25)
    return metric


def _pieces(batch: Batch, views: Views) -> Iterator[tuple[Batch, Views]]:
    """Yield the batch with its views, a bounded run of graphs at a time."""
    for cut in runs(batch.sizes + batch.edge_counts // 8, CHUNK_COST * room(batch.device)):
        piece, start = batch[torch.arange(cut.start, cut.stop, device=batch.device)], int(batch.starts[cut.start])
        yield piece, {name: values[start : start + piece.nodes] for name, values in views.items()}


def _join(pieces: list[dict[str, Embedding]]) -> dict[str, Embedding]:
    return {name: Embedding.join([piece[name] for piece in pieces]) for name in pieces[0]}


def _fit_stretch(model: DensityModel) -> None:
    """Widen the kernels of references that lie far from the others, by the square root of their relative spread."""
    references, copies, neighbours = model.references, model.copies, model.settings.neighbours
    model.stretch = torch.ones_like(copies)
    if neighbours:
        blocks = torch.arange(len(copies), device=model.device).split(1024)
        spread = torch.cat(
            [
                spreads(model.metric.distances(references[own], references), without_self(copies, own), neighbours)
                for own in blocks
            ]
        )
        model.stretch = (quantile(spread, copies, 0.5) / spread).sqrt()


def _fit_standards(model: DensityModel, batch: Batch, points: Tensor, random: Random) -> None:
    """Sample the training nodes, and find each part's median and 90th percentile with each graph left out."""
    settings, copies = model.settings, model.copies
    model.standards = copies.new_tensor([[0, 1]] * len(LEAST_SCALES))
    if not (settings.node_weight or settings.contrast_weight or settings.value_weight or model.anomalies):
        return  # a score of one part stays as it is: -log f
    own = torch.arange(max(16, int((batch.sizes.cumsum(0) <= STANDARD_NODES).sum())), device=model.device)[: len(batch)]
    sample = batch[own]
    distances = points.new_zeros(sample.nodes)
    if settings.node_weight:
        rows = random.order(batch.nodes)[: 32 * settings.reference_nodes]
        graphs = batch.graph.where(copies[batch.graph] == 1, SHARED)
        owners = model.nodes.fit(points[rows], graphs[rows], settings.reference_nodes, random)
        distances = model.nodes(points[: sample.nodes], (sample.graph, owners))
    parts = [
        model.own_sparseness(own),
        node_part(sample, distances),
        extreme(sample),
        model.resemblance(model.references[own]),
    ]
    for row, (part, least) in enumerate(zip(parts, LEAST_SCALES, strict=True)):
        median, high = (quantile(part, copies[own], share) for share in (0.5, 0.9))
        model.standards[row] = torch.stack([median, (high - median).clamp(min=least)])
