"""Keep the graphs that the user confirmed as normal, and those just like them, from being flagged again."""

from torch import Tensor

from lgkde.model.parts.base import Observation
from lgkde.model.piece import Piece


class Pardons(Piece):
    """A graph near a confirmed one loses what that one scores above the `usual` score:

        amount · min(1, 2 (1 - d² / reach)),

    where the reach is the confirmed graph's squared distance from the nearest other training graph.

    Attributes:
        places, reaches, amounts: [T] for each confirmed graph; its place is among the references.
    """

    usual: float = 0.0
    places: Tensor
    reaches: Tensor
    amounts: Tensor

    def fit(self, places: Tensor, squared: Tensor, scores: Tensor, usual: float) -> None:
        """Learn from the confirmed graphs' [T, R] squared distances to the references, and their [T] scores."""
        self.usual, self.places, self.amounts = usual, places, (scores - usual).clamp(min=0)
        self.reaches = squared.index_fill(1, places, 1e3).amin(1).clamp(min=0.01)

    def forward(self, seen: Observation, scores: Tensor) -> Tensor:
        if not len(self.places):
            return scores
        nearness = (2 - 2 * seen.squared[:, self.places] / self.reaches).clamp(0, 1)
        return (scores - (nearness * self.amounts).amax(1)).maximum(scores.clamp(max=self.usual))
