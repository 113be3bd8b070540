"""Likeness to the anomalies that the user has confirmed."""

from torch import Tensor

from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Observation, Part
from lgkde.settings import Settings


class Confirmed(Part):
    """log Σ_a (d²(G, a) + floor) ^ (-D / 2): a steep density of the confirmed anomalies."""

    setting = "anomaly_weight"
    means = "likeness to confirmed anomalies"
    least: float | None = 0.6
    floor: float = 0.1

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        return self(seen) if seen.memory.anomalies else None

    def forward(self, seen: Observation) -> Tensor:
        memory = seen.memory
        assert memory.anomalies
        squared = memory.distance.squared(seen.embedding, memory.anomalies)
        return (-memory.kde.dimension / 2 * (squared + self.floor).log()).logsumexp(1)
