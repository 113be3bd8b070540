"""The distance between graphs: a weighted mean of squared distances, one in each view."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from lgkde.model import views as fixed
from lgkde.model.features.gnn import EMBEDDING, ENCODERS
from lgkde.model.mmd import Clouds, exact_mmd, fourier_pool
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random, declare, squared_distances
from lgkde.model.views import Views
from lgkde.settings import NODE_VIEWS, Settings

GRAPH_VIEWS = {"subtrees": fixed.subtrees, "profile": fixed.profile, "size": fixed.size}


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
        views = [view for view in NODE_VIEWS if f"{prefix}.{view}.points" in tensors]
        clouds = {view: Clouds(*(tensors[f"{prefix}.{view}.{part.name}"] for part in fields(Clouds))) for view in views}
        return cls(tensors[f"{prefix}.vectors"], clouds)


class Metric(nn.Module):
    """Describes nodes in each view, embeds graphs, and measures squared distances between them."""

    whitening: Tensor

    def __init__(self, settings: Settings, widths: dict[str, int], random: Random) -> None:
        """`widths` gives the columns of each fixed node view that the data has, and of the encoder's input."""
        super().__init__()
        self.settings, self.widths = settings, widths
        self.scalings = nn.ModuleDict({name: fixed.Scaling() for name in [*widths, "learned"] if name != "encoder"})
        self.encoder = ENCODERS[settings.encoder](widths["encoder"], random)
        columns = widths | {"learned": EMBEDDING}
        # In a fixed order, whatever the order of the setting.
        self.view_names = [name for name in [*columns, *GRAPH_VIEWS] if name in settings.views]
        declare(self, "whitening")
        deviation = (2 / settings.kernel_widths[0]) ** 0.5  # the spectrum of exp(-|u - v|² / b) is N(0, 2 / b)
        for name in self.view_names:
            if name in columns:
                self.register_buffer(
                    f"{name}_frequencies", deviation * random.normal(settings.frequencies, columns[name])
                )
            self.register_buffer(f"{name}_centre", torch.zeros(1, device=random.device))
            self.register_buffer(f"{name}_factor", torch.ones((), device=random.device))

    def scaling(self, name: str) -> fixed.Scaling:
        return cast(fixed.Scaling, self.scalings[name])

    def scale(self, raw: Views) -> Views:
        return {name: self.scaling(name)(values) for name, values in raw.items()}

    def encode(self, batch: Batch, views: Views) -> tuple[Tensor, Tensor]:
        """Run the encoder on scaled fixed views: the [N, EMBEDDING] learned view, unscaled, and [N] logits."""
        return self.encoder(batch, self.encoder.inputs(batch, views))

    def pool(self, name: str, points: Tensor, sizes: Tensor) -> Embedding:
        """Embed graphs in one node view, before its weight."""
        settings = self.settings
        masses = sizes.float().rsqrt() if settings.pooling == "sqrt" else 1 / sizes
        if settings.frequencies:
            return Embedding(fourier_pool(points, sizes, masses, getattr(self, f"{name}_frequencies")), {})
        return Embedding(
            points.new_zeros(len(sizes), 0), {name: Clouds.of(points, sizes, masses, settings.kernel_widths)}
        )

    def by_view(self, batch: Batch, views: Views) -> dict[str, Embedding]:
        """Embed graphs in each view that is in use and at hand, before its weight."""
        return {
            name: Embedding(GRAPH_VIEWS[name](batch, views), {})
            if name in GRAPH_VIEWS
            else self.pool(name, views[name], batch.sizes)
            for name in self.view_names
            if name in views or name in GRAPH_VIEWS
        }

    def fit_weights(self, parts: dict[str, Embedding]) -> None:
        """Divide each view's squared distances by their median among distinct graphs, then weigh the views."""
        total = sum(self.settings.views[name] for name in parts)
        for name, part in parts.items():
            if name == "profile":
                self.whitening = fixed.whitening(part.vectors)
            setattr(self, f"{name}_centre", part.vectors.mean(0))
            setattr(self, f"{name}_factor", part.vectors.new_ones(()))
            median = 1.0
            if self.settings.rescale:
                chosen = torch.arange(min(len(part), 64 if part.clouds else 512), device=part.vectors.device)
                sample = self.weigh({name: part[chosen]})
                squared = self.distances(sample, sample).triu(1)
                apart = squared[squared > 1e-4]
                median = max(float(apart.median()), 0.01) if len(apart) else 1.0
            getattr(self, f"{name}_factor").fill_((self.settings.views[name] / total / median) ** 0.5)

    def weigh(self, parts: dict[str, Embedding]) -> Embedding:
        """Join views into one embedding. Centring changes no distance, and makes the product form more exact."""
        vectors, clouds = [], {}
        for name, part in parts.items():
            factor, centred = getattr(self, f"{name}_factor"), part.vectors - getattr(self, f"{name}_centre")
            vectors.append((centred @ self.whitening if name == "profile" else centred).mul_(factor))
            if part.clouds:
                clouds[name] = part.clouds[name].scaled(factor)
        return Embedding(torch.cat(vectors, 1), clouds)

    def view_distances(self, queries: Embedding, references: Embedding) -> dict[str, Tensor]:
        """Split the squared distance from each of Q queries to its own one of Q references into [Q] by view."""
        widths = [len(getattr(self, f"{name}_centre")) for name in self.view_names]
        gaps = (queries.vectors - references.vectors).square().split(widths, 1)
        return {
            name: exact_mmd(queries.clouds[name], references.clouds[name], self.settings.kernel_widths).diagonal()
            if name in queries.clouds
            else gap.sum(1)
            for name, gap in zip(self.view_names, gaps, strict=True)
        }

    def distances(self, queries: Embedding, references: Embedding) -> Tensor:
        """Return [Q, R] squared distances."""
        terms = [
            exact_mmd(cloud, references.clouds[name], self.settings.kernel_widths)
            for name, cloud in queries.clouds.items()
        ]
        if queries.vectors.shape[1]:
            terms.append(squared_distances(queries.vectors, references.vectors, references.norms))
        return sum(terms[1:], terms[0])
