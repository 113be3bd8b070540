"""Choose the reference graphs: each distinct training graph once, with its count, up to a bounded number."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lgkde.data.graphs import Graphs
from lgkde.model.density import DensityModel
from lgkde.model.features.details import Details
from lgkde.model.ops.batch import Batch, concatenate
from lgkde.model.ops.devices import chunks
from lgkde.model.ops.tensors import distinct, hash_rows, scramble
from lgkde.model.views.base import NodeValues

MOST_COST = 3_000_000  # nodes plus an eighth of the edges and events, in all the references
LEAST_REFERENCES = 16


@dataclass(frozen=True)
class References:
    """R distinct graphs, in random order.

    Attributes:
        views: the raw node views of the batch's nodes.
        members: [M] for each of the first M graphs given, the reference that it equals.
    """

    batch: Batch
    views: NodeValues
    members: Tensor

    @property
    def copies(self) -> Tensor:
        return torch.bincount(self.members).float()

    @property
    def first(self) -> Tensor:
        """[R] each reference's position among the graphs given."""
        return distinct(self.members)[0]


def choose_references(graphs: Graphs, model: DensityModel, most: int) -> References:
    """Take shuffled graphs for as long as the distinct ones are at most `most`: a uniform sample of a large set."""
    device = model.device
    known: dict[int, int] = {}
    members: list[int] = []
    batches, views, cost = [], [], 0
    for cut in chunks(graphs, device):
        details = model.details(graphs[cut])
        batch, new = details.batch, []
        raw, costs = (
            model.distance.raw_views(batch),
            (batch.costs.cpu().numpy() + details.graphs.step_counts // 8).tolist(),
        )
        for position, key in enumerate(fingerprints(details, raw).tolist()):
            if key not in known:
                if len(known) >= most or (cost > MOST_COST and len(known) >= LEAST_REFERENCES):
                    break
                known[key] = len(known)
                new.append(position)
                cost += costs[position]
            members.append(known[key])
        if new:
            chosen = torch.tensor(new, device=device)
            batches.append(batch[chosen])
            views.append({name: values[batch.node_rows(chosen)] for name, values in raw.items()})
        if len(members) < cut.stop:
            break
    joined = {name: torch.cat([part.pop(name) for part in views]) for name in list(views[0])}
    return References(concatenate(batches), joined, torch.tensor(members, device=device))


def fingerprints(details: Details, views: NodeValues) -> Tensor:
    """Return [G] hashes that are equal only for graphs that no view or part can tell apart."""
    batch = details.batch
    colours = scramble(batch.colours + hash_rows(torch.cat([views["walks"], views["rings"], batch.attributes], 1)))
    multipliers = batch.multipliers(batch.edge_colours + hash_rows(batch.edge_features))
    for _ in range(4):
        colours = batch.refine(colours, *multipliers)
    graph, node = details.steps
    place = torch.arange(len(graph), device=batch.device) - torch.searchsorted(graph, graph)
    return batch.graph_sum(colours).index_add_(0, graph, scramble(scramble(place) + batch.colours[node]))
