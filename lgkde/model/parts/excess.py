"""The time that a graph lost, in all."""

from torch import Tensor

from lgkde.model.features.delays import Delays, Times, time_columns
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Observation, Part
from lgkde.model.piece import Constants
from lgkde.settings import Settings


class Excess(Part):
    """Σ max(0, time - its operation's 95th percentile), in units of the mean time.

    It adds times, not ratios: 100 ms becoming 1 s counts, and 0.1 ms becoming 1 ms does not. Nor does being faster.
    """

    setting = "excess_weight"
    means = "time lost"
    least: float | None = 0.2

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.delays = Delays.new()

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        if not time_columns(seen.details.schema):
            return None
        self.delays.fit(seen.details, seen.memory.copies, seen.trusted)
        return self(seen)

    def forward(self, seen: Observation) -> Tensor:
        times = self.delays(seen.details)
        return (
            times.taken.new_zeros(len(seen.batch))
            .index_add_(0, times.graph, self.by_time(times))
            .clamp(max=1e30)
            .float()
        )

    def by_time(self, times: Times) -> Tensor:
        return (times.taken - times.usual).clamp(min=0) / self.delays.mean
