"""The distance between graphs: a weighted mean of squared distances, one in each view."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from lgkde.model.features.gnn import Encoder
from lgkde.model.features.walks import ClosedWalks
from lgkde.model.mmd import Clouds, exact_mmd, fourier_pool
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random, squared_distances
from lgkde.model.piece import Constants, Piece
from lgkde.model.views.base import NodeValues, NodeView, View

LEARNED = "learned"


@dataclass(frozen=True, eq=False)
class Embedding:
    """G graphs, ready to be compared. Each view's weight is folded in.

    Attributes:
        vectors: [G, D] the views in which distance is Euclidean, side by side.
        clouds: the views that are compared by exact MMD.
    """

    vectors: Tensor
    clouds: dict[str, Clouds]

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, graphs: Tensor) -> "Embedding":
        return Embedding(self.vectors[graphs], {name: cloud[graphs] for name, cloud in self.clouds.items()})

    @cached_property
    def norms(self) -> Tensor:
        return self.vectors.square().sum(1)

    @classmethod
    def join(cls, parts: Sequence["Embedding"]) -> "Embedding":
        clouds = {name: Clouds.join([part.clouds[name] for part in parts]) for name in parts[0].clouds}
        return cls(torch.cat([part.vectors for part in parts]), clouds)

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        clouds = {
            f"{prefix}.{view}.{name}": t for view, cloud in self.clouds.items() for name, t in vars(cloud).items()
        }
        return {f"{prefix}.vectors": self.vectors} | clouds

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], prefix: str) -> "Embedding":
        views = [key.split(".")[1] for key in tensors if key.startswith(f"{prefix}.") and key.endswith(".points")]
        clouds = {view: Clouds(*(tensors[f"{prefix}.{view}.{part.name}"] for part in fields(Clouds))) for view in views}
        return cls(tensors[f"{prefix}.vectors"], clouds)


class Distance(Piece):
    """Describes nodes in each view, embeds graphs, and measures squared distances between them."""

    frequencies: int = 64  # random Fourier frequencies for each node view; 0 for exact MMD
    kernel_widths: Sequence[float] = (0.125,)
    pooling: str = "sqrt"

    def __init__(self, constants: Constants, walks: ClosedWalks, views: dict[str, View], encoder: Encoder) -> None:
        super().__init__(constants)
        self.walks, self.encoder, self.views = walks, encoder, nn.ModuleDict(views)
        self.node_views = {name: view for name, view in views.items() if isinstance(view, NodeView)}
        self.weighted = {name: view for name, view in views.items() if view.weight}

    def raw_views(self, batch: Batch) -> NodeValues:
        """Return each node view but the learned one, unscaled."""
        walks, values = self.walks(batch), cast(NodeValues, {})
        for name, view in self.node_views.items():
            if name != LEARNED:
                values[name] = view(batch, walks, values)
        return values

    def scale(self, raw: NodeValues) -> NodeValues:
        return {name: self.node_views[name].scaled(values) for name, values in raw.items()}

    def encode(self, batch: Batch, nodes: NodeValues) -> tuple[Tensor, Tensor]:
        """Run the encoder on scaled node views: the [N, d] learned view, unscaled, and [N] logits."""
        return self.encoder(batch, self.encoder.read(batch, nodes))

    def start(self, batch: Batch, nodes: NodeValues, random: Random) -> None:
        """Draw the encoder's weights and the Fourier frequencies, given any graphs' node views."""
        self.encoder.inputs = list(nodes)
        self.encoder.columns = self.encoder.read(batch, nodes).shape[1]
        self.encoder.start(random)
        deviation = (2 / self.kernel_widths[0]) ** 0.5  # the spectrum of exp(-|u - v|² / b) is N(0, 2 / b)
        for name, view in self.node_views.items():
            if view.weight:
                columns = self.encoder.embedding if name == LEARNED else nodes[name].shape[1]
                view.frequencies = deviation * random.normal(self.frequencies, columns)

    def pool(self, name: str, points: Tensor, sizes: Tensor) -> Embedding:
        """Embed graphs in one node view, before its weight."""
        masses = sizes.float().rsqrt() if self.pooling == "sqrt" else 1 / sizes
        if self.frequencies:
            return Embedding(fourier_pool(points, sizes, masses, self.node_views[name].frequencies), {})
        return Embedding(points.new_zeros(len(sizes), 0), {name: Clouds.of(points, sizes, masses, self.kernel_widths)})

    def by_view(self, batch: Batch, nodes: NodeValues) -> dict[str, Embedding]:
        """Embed graphs in each view that has a weight, before that weight."""
        return {
            name: self.pool(name, nodes[name], batch.sizes) if name in nodes else Embedding(view(batch, nodes), {})
            for name, view in self.weighted.items()
        }

    def fit_factors(self, parts: dict[str, Embedding], rescale: bool) -> None:
        """Divide each view's squared distances by their median among distinct graphs, then weigh the views."""
        total = sum(view.weight for view in self.weighted.values())
        for name, part in parts.items():
            view, median = self.weighted[name], 1.0
            view.fit_vectors(part.vectors)
            if rescale:
                chosen = torch.arange(min(len(part), 64 if part.clouds else 512), device=part.vectors.device)
                sample = self.weigh({name: part[chosen]})
                squared = self.squared(sample, sample).triu(1)
                apart = squared[squared > 1e-4]
                median = max(float(apart.median()), 0.01) if len(apart) else 1.0
            view.factor.fill_((view.weight / total / median) ** 0.5)

    def weigh(self, parts: dict[str, Embedding]) -> Embedding:
        """Join views into one embedding."""
        vectors = [self.weighted[name].weigh(part.vectors) for name, part in parts.items()]
        clouds = {name: p.clouds[name].scaled(self.weighted[name].factor) for name, p in parts.items() if p.clouds}
        return Embedding(torch.cat(vectors, 1), clouds)

    def squared_by_view(self, queries: Embedding, references: Embedding) -> dict[str, Tensor]:
        """Split the squared distance from each of Q queries to its own one of Q references into [Q] by view."""
        widths = [len(view.centre) for view in self.weighted.values()]
        gaps = (queries.vectors - references.vectors).square().split(widths, 1)
        return {
            name: exact_mmd(queries.clouds[name], references.clouds[name], self.kernel_widths).diagonal()
            if name in queries.clouds
            else gap.sum(1)
            for name, gap in zip(self.weighted, gaps, strict=True)
        }

    def squared(self, queries: Embedding, references: Embedding) -> Tensor:
        """Return [Q, R] squared distances."""
        terms = [exact_mmd(own, references.clouds[name], self.kernel_widths) for name, own in queries.clouds.items()]
        if queries.vectors.shape[1]:
            terms.append(squared_distances(queries.vectors, references.vectors, references.norms))
        return sum(terms[1:], terms[0])
