"""Turn conformed `Graphs` into a `Batch`: categories become vectors and attributes become standard scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lgkde.data.graphs import WEIGHT, Graphs
from lgkde.data.schema import Schema
from lgkde.model.ops.batch import Batch, edge_weights, merge_edges, pair_keys, unpair
from lgkde.model.ops.tensors import Random, group_mean, places, scramble
from lgkde.model.piece import Constants, Piece

UNSEEN_LENGTH = 3.0  # an unseen label lies farther from every label than any two seen ones do
LONG_TAIL = 0.2  # the share of graphs with a value of their own from which such values count as unseen
MOST_GROUPS = 65536
MANY_VALUES = 12
SAMPLE_COST = 200_000  # nodes and edges from which the fields' statistics are taken


class Categories(Piece):
    """A vector for each value of each category column: one-hot for a small vocabulary, else a random direction."""

    vectors: Tensor

    def __init__(self, vocabularies: Mapping[str, Sequence[str]]) -> None:
        super().__init__({})
        self.sizes = {column: len(vocabulary) for column, vocabulary in vocabularies.items()}

    def fit(self, table: pd.DataFrame, rows: NDArray[np.int64], random: Random) -> None:
        """Learn from the nodes or edges of graphs that have [G] `rows` each."""
        tables = [torch.empty(0, 0, device=random.device)]
        for column, size in self.sizes.items():
            width = min(size, 15 if size <= 64 else 31) + 1
            seen = torch.eye(size, device=random.device) if size < width else random.normal(size, width - 1)
            vectors = torch.block_diag(nn.functional.normalize(seen), seen.new_full((1, 1), UNSEEN_LENGTH))
            vectors[_as_good_as_unseen(table[column].array.codes, rows, size).tolist()] = vectors[-1].clone()
            tables.append(vectors)
        self.vectors = torch.block_diag(*tables)

    def forward(self, table: pd.DataFrame) -> tuple[Tensor, Tensor]:
        """Return each row's [M] colour and [M, L] vector."""
        colours = torch.zeros(len(table), dtype=torch.int64, device=self.vectors.device)
        vectors, start = self.vectors.new_zeros(len(table), self.vectors.shape[1]), 0
        for column, size in self.sizes.items():
            codes = torch.from_numpy(table[column].array.codes.astype(np.int64)).to(colours.device).clamp_(max=size)
            colours = scramble(colours) + codes
            vectors += self.vectors.index_select(0, codes + start)
            start += size + 1
        return colours, vectors


def _as_good_as_unseen(codes: NDArray[np.integer], rows: NDArray[np.int64], size: int) -> NDArray[np.intp]:
    """Return the values that one graph alone has, where that is common: new graphs will then often bring their own."""
    graph, code = np.divmod(
        pd.unique(np.repeat(np.arange(len(rows)), rows) * (size + 1) + np.minimum(codes.astype(np.int64), size)),
        size + 1,
    )
    alone = np.bincount(code, minlength=size + 1) == 1
    return np.flatnonzero(alone & (len(np.unique(graph[alone[code]])) > LONG_TAIL * len(rows)))


class Standardiser(Piece):
    """Standard scores of numeric columns, given each row's group: a slow `db` call, not a slow call.

    Values first go through asinh(x / unit), which is a logarithm for counts and latencies, and close to linear
    for a column with both signs. The last row of `means` and `deviations` serves groups that training did not see.
    """

    softening: float = 8.0  # standard scores beyond about this grow as a logarithm, so that their squares stay finite
    units: Tensor
    groups: Tensor
    means: Tensor
    deviations: Tensor

    def fit(self, values: Tensor, groups: Tensor) -> None:
        """Learn from [M, A] float64 values and their [M] groups."""
        self.units = values.new_tensor([_unit(column) for column in values.T])
        values = self._compress(values)
        keys, group, counts = groups.unique(return_inverse=True, return_counts=True)
        means = group_mean(values, group, len(keys))
        variances = group_mean((values - means[group]).square(), group, len(keys))
        centre = values.sum(0) / max(len(values), 1)
        # A column with few values is taken to vary by 2% at least. Many in a narrow band, such as 5e9 ± 5, show that
        # the band is truly that narrow.
        floor = values.new_tensor([1e-26 if len(own.unique()) >= MANY_VALUES else 0.02**2 for own in values.T])
        overall = ((values - centre).square().sum(0) / max(len(values), 1)).maximum(floor)
        # A small group borrows from the variance within all groups; none is narrower than a quarter of its deviation.
        rows = counts[:, None]
        within = ((variances * rows).sum(0) / max(len(values) - len(keys), 1)).maximum(overall / 400).maximum(floor)
        # s² = (n v + 4 w) / (n + 3) shrinks a group's variance v towards the pooled w.
        shrunk = ((variances * rows + 4 * within) / (rows + 3)).maximum(within / 16)
        # A group with many values of its own needs little of that.
        different = [torch.bincount(_pairs(group, column)[0], minlength=len(keys)) for column in values.T]
        measured = torch.stack(different, 1) >= MANY_VALUES if different else shrunk > 0
        variances = shrunk.minimum((4 * variances + 1e-26).where(measured, torch.inf))
        kept = counts.argsort(descending=True, stable=True)[: min(MOST_GROUPS, int((counts >= 3).sum()))].sort().values
        self.groups = keys[kept]
        self.means = torch.cat([means[kept], centre[None]])
        self.deviations = torch.cat([variances[kept], overall[None]]).sqrt()

    def forward(self, values: Tensor, groups: Tensor) -> Tensor:
        if not values.shape[1]:
            return values.float()
        row = places(self.groups, groups)
        scores = (self._compress(values) - self.means[row]) / self.deviations[row]
        return (self.softening * torch.asinh(scores / self.softening)).float()

    def _compress(self, values: Tensor) -> Tensor:
        return torch.asinh((values / self.units).clamp(-1e300, 1e300))


def _pairs(group: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct pairs of a group and a value's rank."""
    return unpair(pair_keys(group, values.unique(return_inverse=True)[1]).unique())


def _unit(column: Tensor) -> float:
    sizes = column[column != 0].abs().sort().values
    if not len(sizes):
        return 1.0
    return float(10 * sizes[len(sizes) // 2] if (column < 0).any() else sizes[len(sizes) // 20] / 2)


class Encoding(nn.Module):
    """Everything learned about the fields of the training data."""

    def __init__(self, schema: Schema, numbers: Constants) -> None:
        super().__init__()
        self.schema = schema
        self.node_categories = Categories(schema.node_categories)
        self.edge_categories = Categories(schema.edge_categories)
        self.node_numbers = Standardiser(numbers)
        self.edge_numbers = Standardiser(numbers)

    def fit(self, graphs: Graphs, random: Random) -> None:
        """Learn from the first of these graphs, which should be in random order."""
        self.node_categories.fit(graphs.nodes, graphs.node_counts, random)
        self.edge_categories.fit(graphs.edges, graphs.edge_counts, random)
        sampled = np.searchsorted(graphs.node_offsets + graphs.edge_offsets, SAMPLE_COST)
        self._encode(graphs[: max(int(sampled), 8)], fitting=True)

    def forward(self, graphs: Graphs) -> Batch:
        """Encode sound graphs that conform to the schema."""
        return self._encode(graphs, fitting=False)

    def _encode(self, graphs: Graphs, fitting: bool) -> Batch:
        schema, device = self.schema, self.node_categories.vectors.device
        colours, labels = self.node_categories(graphs.nodes)
        node_values = numbers(graphs.nodes, list(schema.node_attributes), device)

        ends = torch.from_numpy(graphs.edge_ends).to(device)
        source, target, merged = merge_edges(ends[0], ends[1], schema.directed)
        edge_colours, edge_labels = torch.zeros_like(source), labels.new_zeros(len(source), 0)
        if schema.edge_categories:
            row_colours, row_labels = self.edge_categories(graphs.edges)
            edge_colours.scatter_reduce_(0, merged, row_colours, "amax", include_self=False)
            edge_labels = group_mean(row_labels, merged, len(source))
        edge_values = group_mean(numbers(graphs.edges, list(schema.edge_attributes), device), merged, len(source))
        if schema.weighted or schema.directed:
            weights = numbers(graphs.edges, [WEIGHT], device)[:, 0] if schema.weighted else None
            edge_values = torch.cat([edge_values, edge_weights(ends, merged, len(source), weights)[:, None]], 1)

        edge_groups = edge_colours
        if edge_values.shape[1]:
            edge_groups = edge_colours + scramble(colours[source]) + scramble(colours[target] + int(schema.directed))
        if fitting:
            self.node_numbers.fit(node_values, colours)
            self.edge_numbers.fit(edge_values, edge_groups)
        return Batch(
            torch.from_numpy(graphs.node_counts).to(device),
            colours,
            labels,
            self.node_numbers(node_values, colours),
            source,
            target,
            edge_colours,
            torch.cat([edge_labels, self.edge_numbers(edge_values, edge_groups)], 1),
            schema.directed,
        )


def numbers(table: pd.DataFrame, columns: list[str], device: torch.device) -> Tensor:
    """Return [M, A] the named columns, as float64."""
    values = np.stack([table[name].to_numpy() for name in columns], 1) if columns else np.empty((len(table), 0))
    return torch.from_numpy(values).to(device)
