"""A graph's one worst delay, which the ordinary jitter of 10,000 other spans would hide in a sum."""

from torch import Tensor

from lgkde.model.features.delays import Times
from lgkde.model.parts.base import Observation
from lgkde.model.parts.excess import Excess
from lgkde.model.piece import Constants


class Slowest(Excess):
    """max log(1 + (time - p) / (p + the mean time)), where p is the operation's 98th percentile."""

    setting = "slowest_weight"
    means = "one slow call"
    alarm: float | None = 3.3
    least: float | None = 0.15

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.delays.share = 0.98

    def forward(self, seen: Observation) -> Tensor:
        times = self.delays(seen.details)
        return (
            times.taken.new_zeros(len(seen.batch)).scatter_reduce_(0, times.graph, self.by_time(times), "amax").float()
        )

    def by_time(self, times: Times) -> Tensor:
        return ((times.taken - times.usual).clamp(min=0) / (times.usual + self.delays.mean)).log1p()
