"""Plant one small fault in each of some normal graphs, to measure a detector's power without labelled anomalies."""

from dataclasses import replace

import numpy as np
import torch

from lgkde.data.graphs import Graphs, offsets_of
from lgkde.data.schema import Schema
from lgkde.errors import InputError
from lgkde.model.features.encoding import Encoding, Standardiser
from lgkde.model.fit.perturb import EDITS
from lgkde.model.ops.batch import merge_edges
from lgkde.model.ops.tensors import Random, distinct
from lgkde.settings import PERTURBATIONS

KINDS = tuple(EDITS)
UNTRAINED_KINDS = tuple(kind for kind in KINDS if kind not in PERTURBATIONS)


def plant(graphs: Graphs, kind: str, seed: int = 0) -> Graphs:
    """Return an edited copy of each sound graph that allows this kind of edit, under the same id and node ids."""
    if kind not in EDITS:
        raise InputError(f"the kinds of edit are {', '.join(KINDS)}, not {kind!r}")
    if not graphs.sound.any():
        return graphs[graphs.sound]
    schema = Schema.infer(graphs)
    conformed = schema.conform(graphs)
    graphs, conformed = graphs[conformed.sound], conformed[conformed.sound]
    random, encoding = Random(seed, torch.device("cpu")), Encoding(schema, Standardiser.defaults())
    encoding.fit(conformed, random)
    batch = encoding(conformed)
    edit = EDITS[kind](batch, torch.ones_like(batch.sizes), random)

    # The edit speaks of merged edges, each of which is one or more of the user's rows.
    source, target = torch.from_numpy(graphs.edge_ends)
    merged = merge_edges(source, target, schema.directed)[2]
    kept = (~torch.isin(merged, edit.removed)).nonzero()[:, 0]
    ends = torch.stack([torch.cat([source[kept], edit.source]), torch.cat([target[kept], edit.target])])
    owners, order = batch.graph[ends[0]].sort(stable=True)
    rows = torch.cat([kept, distinct(merged)[0][edit.like]])[order]
    edited = replace(
        graphs,
        edge_offsets=offsets_of(np.bincount(owners.numpy(), minlength=len(graphs))),
        edge_index=(ends[:, order] - batch.starts[owners]).int().numpy(),
        nodes=graphs.nodes.iloc[edit.donors.numpy()].reset_index(drop=True),
        edges=graphs.edges.iloc[rows.numpy()].reset_index(drop=True),
    )
    return edited[batch.graph_sum(edit.apply(batch)[1].long()).numpy() > 0]
