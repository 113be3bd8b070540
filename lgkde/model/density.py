"""The fitted model: from graphs to anomaly scores and log densities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from lgkde.data.graphs import Graphs
from lgkde.model.distance import LEARNED, Distance, Embedding
from lgkde.model.features.details import Details
from lgkde.model.features.encoding import Encoding
from lgkde.model.join import Join
from lgkde.model.kde import MultiScaleKDE
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.devices import chunks, on_all_cores
from lgkde.model.parts.base import Memory, Observation, Part
from lgkde.model.plain_density import PlainDensity
from lgkde.model.trimming import Trimming
from lgkde.model.views.base import NodeValues


@dataclass(frozen=True, eq=False)
class Assessment:
    """What the model finds in G graphs.

    Attributes:
        raw: [G] each part's own measure, by name.
        terms: [G] what each part adds to the score.
    """

    seen: Observation
    raw: dict[str, Tensor]
    terms: dict[str, Tensor]

    @property
    def score(self) -> Tensor:
        return torch.stack(list(self.terms.values())).sum(0)


class DensityModel(nn.Module):
    """Everything that scoring needs. `lgkde.model.method` builds it, and `lgkde.model.fit` fills it in.

    Attributes:
        references: the R distinct training graphs, embedded.
        copies: [R] how many training graphs each reference stands for.
        anomalies: the confirmed anomalies, embedded, if the user gave any.
    """

    references: Embedding
    copies: Tensor
    anomalies: Embedding | None = None

    def __init__(
        self,
        encoding: Encoding,
        distance: Distance,
        kde: MultiScaleKDE,
        parts: dict[str, Part],
        join: Join,
        density: PlainDensity,
        trimming: Trimming | None,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.encoding, self.distance, self.kde, self.join = encoding, distance, kde, join
        self.density, self.trimming, self.device = density, trimming, device
        self.register_buffer("copies", torch.empty(0, device="cpu"))
        self.set_parts(parts)

    def set_parts(self, parts: dict[str, Part]) -> None:
        self.parts, self.part = parts, nn.Module()  # a ModuleDict cannot hold one named "values"
        for name, part in parts.items():
            self.part.add_module(name, part)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.distance, self.kde, self.references, self.copies, self.anomalies)

    def score(self, graphs: Graphs, outliers: bool = False) -> NDArray[np.float64]:
        """Return [2, G] anomaly scores and log densities of sound, conformed graphs.

        With `outliers`, a third row is 1 for each graph that the training data's rule would trim.
        """
        order = graphs.node_counts.argsort(kind="stable")  # a run of like sizes needs few padded shapes

        @torch.inference_mode()
        def score_run(cut: slice) -> Tensor:
            found = self.assess(graphs if len(graphs) == 1 else graphs[order[cut]])
            log_density = self.density(found.seen) if len(self.density.bandwidths) else -found.raw["graph"]
            rows, seen = [found.score, log_density], found.seen
            if outliers:
                rows.append(self.trimming(seen.details, seen.nodes) if self.trimming else torch.zeros_like(log_density))
            return torch.stack(rows)

        results = [torch.empty(2 + outliers, 0, device=self.device)]
        with tqdm(None, "Scoring", len(graphs), unit="graph", delay=1, leave=False, disable=None) as bar:
            for result in on_all_cores(score_run, list(chunks(graphs, self.device, order)), self.device):
                results.append(result)
                bar.update(result.shape[1])
        return torch.cat(results, 1).double().cpu().numpy()[:, order.argsort()]

    @torch.no_grad()
    def assess(self, graphs: Graphs) -> Assessment:
        """Score sound, conformed graphs in one piece; `chunks` says how many to give at a time."""
        details = self.details(graphs)
        seen = Observation(details, *self.embed(details.batch), self.memory)
        raw = {name: part(seen) for name, part in self.parts.items()}
        return Assessment(seen, raw, self.join(self.parts, self.evidence(raw), seen))

    def evidence(self, raw: dict[str, Tensor]) -> dict[str, Tensor]:
        """Put the parts' own measures on one scale."""
        found = {name: part.scale(raw[name]) for name, part in self.parts.items()}
        damped = {name: part.damping for name, part in self.parts.items() if part.damping}
        return found | {name: found[name] * (1 + d) / (1 + d * found["graph"]) for name, d in damped.items()}

    def details(self, graphs: Graphs) -> Details:
        return Details(graphs, self.encoding.schema, self.encoding(graphs))

    def embed(self, batch: Batch) -> tuple[NodeValues, Tensor, Embedding]:
        """Return the nodes' scaled views, their logits, and the graphs' embedding."""
        distance = self.distance
        nodes = distance.scale(distance.raw_views(batch))
        learned, logits = distance.encode(batch, nodes)
        return nodes, logits, distance.weigh(distance.by_view(batch, nodes | distance.scale({LEARNED: learned})))
