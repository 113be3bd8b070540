"""Choose the reference graphs: each distinct training graph once, with its count, up to a bounded number."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lgkde.data.graphs import Graphs
from lgkde.model.density import chunks
from lgkde.model.features.encoding import Encoding
from lgkde.model.ops.batch import Batch, concatenate
from lgkde.model.ops.tensors import distinct
from lgkde.model.views import Views, fingerprints, node_views

MOST_COST = 3_000_000  # nodes plus an eighth of the edges, in all the references
LEAST_REFERENCES = 16


@dataclass(frozen=True)
class References:
    """R distinct graphs, in random order.

    Attributes:
        views: the fixed views of the batch's nodes.
        members: [M] for each of the first M graphs given, the reference that it equals.
    """

    batch: Batch
    views: Views
    members: Tensor

    @property
    def copies(self) -> Tensor:
        return torch.bincount(self.members).float()

    @property
    def first(self) -> Tensor:
        """[R] each reference's position among the graphs given."""
        return distinct(self.members)[0]


def choose_references(graphs: Graphs, encoding: Encoding, most: int, device: torch.device) -> References:
    """Take shuffled graphs for as long as the distinct ones are at most `most`: a uniform sample of a large set."""
    known: dict[int, int] = {}
    members: list[int] = []
    batches, views, cost = [], [], 0
    for cut in chunks(graphs, device):
        batch = encoding(graphs[cut])
        raw, new = node_views(batch), []
        costs = (batch.sizes + batch.edge_counts // 8).tolist()
        for position, key in enumerate(fingerprints(batch, raw).tolist()):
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
