"""How many nodes of each kind a graph has."""

from torch import Tensor

from lgkde.model.features.details import Details
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Neighbours, Observation, commonest, sums_by_kind
from lgkde.settings import Settings

MOST_KINDS = 64


class Counts(Neighbours):
    """Nearest neighbours on log(1 + nodes) of each common label, or of each degree where there are no labels."""

    setting = "count_weight"
    means = "an unusual mix of labels"
    least: float | None = 0.2
    kinds: Tensor

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        self.kinds = commonest(seen.batch.subtrees(0), seen.batch.graph, seen.memory.copies, MOST_KINDS)
        return self.fit_points(seen)

    def features(self, details: Details) -> Tensor:
        batch = details.batch
        ones = batch.labels.new_ones(batch.nodes)
        return sums_by_kind(ones, batch.graph, len(batch), self.kinds, batch.subtrees(0)).log1p()
