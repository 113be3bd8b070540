"""What training learned from perturbed copies."""

from torch import Tensor

from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Observation, Part
from lgkde.model.scale import Scale
from lgkde.settings import Settings


class Contrast(Part):
    """log mean_v exp(logit_v): the log odds of one edit at an unknown node.

    It counts only where it is sure, and less in a graph that is far from all normal ones, where the network guesses.
    """

    setting = "contrast_weight"
    means = "signs of an edit"
    damping: float = 1.0

    def new_scale(self) -> Scale:
        return Scale.new(gate="slow", onset=2.0)

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        return self(seen) if settings.epochs else None

    def forward(self, seen: Observation) -> Tensor:
        return edit_odds(seen.batch, seen.logits)


def edit_odds(batch: Batch, logits: Tensor) -> Tensor:
    top = batch.graph_max(logits)
    return top + (batch.graph_sum((logits - top[batch.graph]).exp()) / batch.sizes).log()
