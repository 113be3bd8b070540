"""What a graph's amounts add up to: money moved, time taken, bytes sent."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

from lgkde.data.graphs import WEIGHT
from lgkde.model.features.details import Details
from lgkde.model.features.patterns import link_keys
from lgkde.model.ops.tensors import Random
from lgkde.model.parts.base import Neighbours, Observation, commonest, sums_by_kind
from lgkde.settings import Settings

MOST_KINDS, MOST_FEATURES = 32, 256
LEAST_DEVIATION = 0.05
WHOLE_WEIGHT = 2.0  # of an amount's total in all, beside its many totals by kind


class Totals(Neighbours):
    """Nearest neighbours on standardised asinh(total / unit) of each amount: in all, and by kind of node or link.

    Attributes:
        columns: the amounts, each as its owner ("node" or "edge"), its name, and the sign that is added up.
        node_kinds, edge_kinds: the commonest kinds, which each have a total of their own.
    """

    setting = "total_weight"
    means = "an unusual total"
    least: float | None = 0.2
    columns: Sequence[tuple[str, str, int]] = ()
    node_kinds: Tensor
    edge_kinds: Tensor
    units: Tensor
    centre: Tensor
    deviations: Tensor

    def fit(self, seen: Observation, settings: Settings, random: Random) -> Tensor | None:
        details, batch, copies = seen.details, seen.batch, seen.memory.copies
        graphs, schema = details.graphs, details.schema
        # A session's weights and gaps follow from its events, which other parts see.
        edge_fields = [*schema.edge_attributes, *[WEIGHT] * schema.weighted] * (graphs.steps is None)
        fields = (("node", graphs.nodes, schema.node_attributes), ("edge", graphs.edges, edge_fields))
        self.columns = [
            (of, name, sign) for of, table, names in fields for name in names for sign in _signs(name, table[name])
        ][:MOST_FEATURES]
        if not self.columns:
            return None
        most = min(MOST_KINDS, MOST_FEATURES // len(self.columns))
        self.node_kinds = commonest(batch.colours, batch.graph, copies, most)
        self.edge_kinds = commonest(link_keys(details, batch.colours), batch.graph[batch.source], copies, most)
        totals = self.totals(details)
        self.units = torch.cat([_unit(own[:, 0]).expand(own.shape[1]) for own in totals])
        compressed, weights = torch.asinh(torch.cat(totals, 1) / self.units), copies.double() / copies.sum()
        self.centre = weights @ compressed
        self.deviations = (weights @ (compressed - self.centre).square()).sqrt() + LEAST_DEVIATION
        whole = torch.cat([torch.arange(own.shape[1], device=batch.device) == 0 for own in totals])
        self.deviations[whole] /= WHOLE_WEIGHT
        return self.fit_points(seen)

    def totals(self, details: Details) -> list[Tensor]:
        """Return each amount's [G, 2 + K] total, then its totals by kind, then that of the other kinds."""
        batch, found = details.batch, []
        for of, name, sign in self.columns:
            if of == "node":
                rows = (
                    (sign * details.node_numbers(name)).clamp(min=0),
                    batch.graph,
                    len(batch),
                    self.node_kinds,
                    batch.colours,
                )
            else:
                keys = link_keys(details, batch.colours)
                rows = details.edge_totals(name, sign), batch.graph[batch.source], len(batch), self.edge_kinds, keys
            by_kind = sums_by_kind(*rows)
            found.append(torch.cat([by_kind.sum(1, keepdim=True), by_kind], 1))
        return found

    def features(self, details: Details) -> Tensor:
        return ((torch.asinh(torch.cat(self.totals(details), 1) / self.units) - self.centre) / self.deviations).float()


def _signs(name: str, column: pd.Series) -> list[int]:
    """An amount mostly has one sign, unlike a coordinate. Payments may have both, which are added up apart."""
    signs = [sign for sign in (1, -1) if (sign * column > 0).sum() > 0.05 * (column != 0).sum()]
    return signs if column.nunique() > 2 and (len(signs) == 1 or name in ("signed_weight", "amount")) else []


def _unit(totals: Tensor) -> Tensor:
    """Half of a small total: differences well below this do not matter."""
    positive = totals[totals > 0]
    return positive.quantile(0.05)[None] / 2 if len(positive) else totals.new_ones(1)
