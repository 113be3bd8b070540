"""The fitted model: from graphs to anomaly scores and log densities.

The score is a sum of parts: how sparse the training graphs are around the graph, how far its nodes are from
training nodes, the learned odds that it was edited, its most extreme value, and its likeness to confirmed anomalies.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import softplus
from tqdm import tqdm

from lgkde.data.graphs import Graphs
from lgkde.data.schema import Schema
from lgkde.model.distance import Embedding, Metric
from lgkde.model.features.encoding import Encoding
from lgkde.model.features.walks import EXACT_NODES
from lgkde.model.kde import STEEP, MultiScaleKDE, log_mixture, without_self
from lgkde.model.node_density import NodeDensity
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.devices import on_all_cores, room
from lgkde.model.ops.tensors import Random, declare, runs
from lgkde.model.trimming import Trimming
from lgkde.model.views import Views, joined, node_views
from lgkde.settings import Settings

CHUNK_COST = 2**15  # nodes, roughly, that are worked on at a time
LEAST_CHUNK_COST = 2**11  # below this, a core is not worth starting
CLOSE = 0.05  # squared distances below this are recomputed directly
EDIT_PRIOR = 2.0  # log odds against an edit: the contrast adds to a score only where it is sure
USUAL_VALUES = 3.0  # likewise for a graph's most extreme value, once standardised among graphs
RESEMBLANCE_FLOOR = 0.1
PLAIN_BANDWIDTHS = (0.5, 1.0, 2.0)


def chunks(graphs: Graphs, device: torch.device, order: NDArray[np.intp] | slice = slice(None)) -> Iterator[slice]:
    """Cut graphs, taken in this order, into runs that each take about the same work and memory."""
    nodes = graphs.node_counts
    costs = torch.from_numpy((nodes + graphs.edge_counts // 8 + nodes.clip(max=EXACT_NODES) ** 2 // 256 + 8)[order])
    total = int(costs.sum())
    count = math.ceil(total / (CHUNK_COST * room(device)))
    if device.type == "cpu" and total >= 2 * LEAST_CHUNK_COST:
        count += count % 2  # to share out evenly; following the number of cores would let it change the rounding
    return runs(costs, total / max(count, 1))


@dataclass(frozen=True)
class Assessment:
    """What the model finds in a batch of G graphs and N nodes.

    Attributes:
        parts: [G] each part of the score, standardised and weighted, by name.
        node_distances: [N] each node's distance to the nearest training node.
        node_logits: [N] the learned log odds that each node was edited.
        squared: [G, R] squared distances to the references.
    """

    parts: dict[str, Tensor]
    log_density: Tensor
    node_distances: Tensor
    node_logits: Tensor
    embedding: Embedding
    squared: Tensor

    @property
    def score(self) -> Tensor:
        return torch.stack(list(self.parts.values())).sum(0)


class DensityModel(nn.Module):
    """Everything that scoring needs. `lgkde.model.fit.fitting` fills it in.

    Attributes:
        references: the R distinct training graphs, embedded.
        copies: [R] how many training graphs each reference stands for.
        stretch: [R] what the steep density multiplies each reference's squared distances by.
        standards: [4, 2] the centre and the scale of the sparseness, the node part, the extreme and the resemblance.
        fills: [R] each reference's share of its possible edges.
        anomalies: the confirmed anomalies, embedded, if the user gave any.
    """

    references: Embedding
    copies: Tensor
    stretch: Tensor
    standards: Tensor
    fills: Tensor
    anomalies: Embedding | None = None

    def __init__(self, encoding: Encoding, metric: Metric, device: torch.device) -> None:
        super().__init__()
        self.settings, self.device = metric.settings, device
        self.encoding, self.metric = encoding, metric
        self.kde, self.nodes, self.trimming = MultiScaleKDE(self.settings, device), NodeDensity(), Trimming()
        declare(self, "copies", "stretch", "standards", "fills")
        self.eval()

    def tensors(self) -> dict[str, Tensor]:
        """Return all learned state by name, for `restore`."""
        anomalies = self.anomalies.tensors("anomalies") if self.anomalies else {}
        return dict(self.state_dict()) | self.references.tensors("references") | anomalies

    @classmethod
    def restore(
        cls,
        settings: Settings,
        schema: Schema,
        widths: dict[str, int],
        tensors: dict[str, Tensor],
        device: torch.device,
    ) -> "DensityModel":
        model = cls(Encoding(schema), Metric(settings, widths, Random(0, device)), device)
        tensors = {name: tensor.to(device) for name, tensor in tensors.items()}
        for name, tensor in model.state_dict(keep_vars=True).items():
            owner, _, attribute = name.rpartition(".")  # load_state_dict would need each buffer's shape beforehand
            value = nn.Parameter(tensors[name]) if isinstance(tensor, nn.Parameter) else tensors[name]
            setattr(model.get_submodule(owner), attribute, value)
        model.references = Embedding.restore(tensors, "references")
        model.anomalies = Embedding.restore(tensors, "anomalies") if "anomalies.vectors" in tensors else None
        return model

    def score(self, graphs: Graphs) -> NDArray[np.float64]:
        """Return [2, G] anomaly scores and log densities of sound, conformed graphs."""
        order = graphs.node_counts.argsort(kind="stable")  # a run of like sizes needs few padded shapes

        @torch.inference_mode()
        def score_run(cut: slice) -> Tensor:
            found = self.assess(graphs if len(graphs) == 1 else graphs[order[cut]])
            return torch.stack([found.score, found.log_density])

        results = [torch.empty(2, 0, device=self.device)]
        with tqdm(None, "Scoring", len(graphs), unit="graph", delay=1, leave=False, disable=None) as bar:
            for result in on_all_cores(score_run, list(chunks(graphs, self.device, order)), self.device):
                results.append(result)
                bar.update(result.shape[1])
        return torch.cat(results, 1).double().cpu().numpy()[:, order.argsort()]

    @torch.no_grad()
    def assess(self, graphs: Graphs) -> Assessment:
        """Score sound, conformed graphs in one piece; `chunks` says how many to give at a time."""
        batch, views, embedding, logits = self.embed(graphs)
        squared = self.metric.distances(embedding, self.references)
        sparseness = self.sparseness(embedding, squared, self.copies)
        distances = self.nodes(joined(views)) if self.settings.node_weight else torch.zeros_like(logits)
        raw = torch.stack([sparseness, node_part(batch, distances), extreme(batch), self.resemblance(embedding)])
        graph, nodes, values, resemblance = (raw - self.standards[:, :1]) / self.standards[:, 1:]
        parts = {
            "graph": graph,
            "nodes": self.settings.node_weight * nodes,
            "contrast": self.settings.contrast_weight * softplus(edit_odds(batch, logits) - EDIT_PRIOR).log1p(),
        }
        if self.settings.value_weight and self.encoding.has_numbers:
            parts["values"] = self.settings.value_weight * softplus(2 * (values - USUAL_VALUES)).log1p()
        if self.anomalies:  # it can only raise a score, so that new kinds of anomaly lose nothing
            parts["confirmed"] = self.settings.anomaly_weight * softplus(resemblance)
        log_density = self._plain_density(batch, squared) if self.settings.dimension >= STEEP else -sparseness
        return Assessment(parts, log_density, distances, logits, embedding, squared)

    def outlyingness(self, graphs: Graphs) -> NDArray[np.float64]:
        """Return how far each graph lies outside the bulk of the training graphs, as `Trimming` measures it."""
        batches = (self.encoding(graphs[cut]) for cut in chunks(graphs, self.device))
        return torch.cat([self.trimming(b, self.metric.scale(node_views(b))) for b in batches]).cpu().numpy()

    def embed(self, graphs: Graphs) -> tuple[Batch, Views, Embedding, Tensor]:
        """Return the graphs as a batch, their nodes' fixed views, their embedding, and their nodes' logits."""
        batch = self.encoding(graphs)
        views = self.metric.scale(node_views(batch))
        learned, logits = self.metric.encode(batch, views)
        parts = self.metric.by_view(batch, views | self.metric.scale({"learned": learned}))
        return batch, views, self.metric.weigh(parts), logits

    def resemblance(self, queries: Embedding) -> Tensor:
        """Return [Q] the log of a steep density of the confirmed anomalies; 0 where there are none."""
        if not self.anomalies:
            return self.copies.new_zeros(len(queries))
        squared = self.metric.distances(queries, self.anomalies)
        return (-self.settings.dimension / 2 * (squared + RESEMBLANCE_FLOOR).log()).logsumexp(1)

    def sparseness(self, queries: Embedding, squared: Tensor, copies: Tensor) -> Tensor:
        """Return [Q] -log f under the learned mixture, with each reference's kernel widened by its spread."""
        near, counted, positions = self.kde.nearest(squared * self.stretch, copies)
        if not queries.clouds:
            # The product form's rounding would show through so steep a kernel, and part graphs that tie.
            for row, column in (part.T for part in (near < CLOSE).logical_and_(counted > 0).nonzero().split(256)):
                reference = positions[row, column]
                gaps = self.references.vectors.index_select(0, reference).sub_(queries.vectors.index_select(0, row))
                near[row, column] = torch.linalg.vector_norm(gaps, dim=1).square_() * self.stretch[reference]
        return copies.sum(-1).log() - self.kde(near, counted)

    def own_sparseness(self, own: Tensor) -> Tensor:
        """Return the sparseness of the references at these positions, each with one copy of itself left out."""
        queries = self.references[own]
        return self.sparseness(queries, self.metric.distances(queries, self.references), without_self(self.copies, own))

    def _plain_density(self, batch: Batch, squared: Tensor) -> Tensor:
        """Return [Q] log f under broad, equal kernels with D = 1, over all references.

        Half of its distance is the gap in the share of possible edges, which the views mix up with size.
        """
        gaps = (fill(batch)[:, None] - self.fills).square_() / self.fills.var(correction=0).clamp(min=1e-4)
        squared = gaps.add_(squared).mul_(0.5)
        bandwidths = squared.new_tensor(PLAIN_BANDWIDTHS)
        weights = torch.zeros_like(bandwidths).log_softmax(0) - self.copies.sum().log()
        height = max(1, 2**16 * room(self.device) // squared.shape[1])
        return torch.cat([log_mixture(rows, self.copies, bandwidths, weights, 1) for rows in squared.split(height)])


def fill(batch: Batch) -> Tensor:
    """Return [G] each graph's share of its possible links."""
    return batch.graph_sum(batch.degree) / (batch.sizes * (batch.sizes - 1)).clamp(min=1)


def node_part(batch: Batch, distances: Tensor) -> Tensor:
    return (batch.graph_sum(distances.square()) / batch.sizes**0.75).sqrt()


def extreme(batch: Batch) -> Tensor:
    """Return [G] each graph's largest standard score, which no number of usual values waters down."""
    by_node = torch.cat([batch.attributes.abs(), batch.attributes.new_zeros(batch.nodes, 1)], 1).amax(1)
    if batch.edge_features.shape[1]:
        by_node.scatter_reduce_(0, batch.source, batch.edge_features.abs().amax(1), "amax")
    return batch.graph_max(by_node)


def edit_odds(batch: Batch, logits: Tensor) -> Tensor:
    """The log odds of one edit at an unknown node: the log of the mean of exp(logit)."""
    top = batch.graph_max(logits)
    return top + (batch.graph_sum((logits - top[batch.graph]).exp()) / batch.sizes).log()
