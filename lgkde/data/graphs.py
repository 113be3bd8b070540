"""A collection of graphs as flat arrays with offsets: the one form between reader and score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.types import union_categoricals

from lgkde.errors import InputError

LABEL = "label"  # the main category of a node or an edge
WEIGHT = "weight"  # an edge's weight or count
GAP = "gap"  # the mean of log(1 + milliseconds) between two events of a session
DURATION = "duration"  # how long a span took, with all that it called


@dataclass(frozen=True, eq=False, repr=False)
class Graphs:
    """G graphs with N nodes and E edges in all, in input order. Graph g owns rows offsets[g] to offsets[g + 1].

    Readers keep what the input holds: edges stay as listed (once, both ways or repeated), and every usable
    field is a column. A `Schema` decides what a model makes of them.

    Attributes:
        ids: [G] text, as the user spelled it.
        node_offsets: [G + 1] int64.
        edge_offsets: [G + 1] int64.
        edge_index: [2, E] int32 source and target, as positions within the edge's own graph.
        nodes: N rows, with a default index; each column is categorical (of text) or float64.
        edges: E rows, likewise.
        reasons: [G] why a graph cannot be scored; "" for a sound graph. A rejected graph may have no rows.
        node_ids: [N] the user's ids, as a pandas array of text; None where nodes are known by their position.
        starts: [N] when each span of a trace began, in milliseconds from any origin within its trace; NaN or None
            where that is not known.
        parents: [N] the id that each span gives for its parent, present or not ("" for none); None if not traces.
        periods: [G, 2] the times of each session's first and last events, in milliseconds; None if not known.
        cut: [G] which traces or sessions are only a piece, with the rest in another drop; None if nobody has looked.
        messages: whether the nodes' labels are log messages, of which a `Schema` makes templates.
        steps: [S] each session's events in order, as positions of nodes within its graph; None if not an event log.
        step_offsets: [G + 1] int64, with `steps`.
        classes: [G] each graph's class as text ("" where it has none); None where the data has no classes.
        directed: None where neither the format nor the user says.
        options: the `read_graphs` options that read it, which a model remembers for later drops.
        ignored: the columns that were left out, each with the reason.
    """

    ids: NDArray[np.object_]
    node_offsets: NDArray[np.int64]
    edge_offsets: NDArray[np.int64]
    edge_index: NDArray[np.int32]
    nodes: pd.DataFrame
    edges: pd.DataFrame
    reasons: NDArray[np.object_]
    node_ids: ExtensionArray | None = None
    starts: NDArray[np.float64] | None = None
    steps: NDArray[np.int32] | None = None
    step_offsets: NDArray[np.int64] | None = None
    classes: NDArray[np.object_] | None = None
    directed: bool | None = None
    options: dict[str, Any] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    parents: ExtensionArray | None = None
    periods: NDArray[np.float64] | None = None
    cut: NDArray[np.bool_] | None = None
    messages: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Graphs({len(self):,} graphs, {len(self.nodes):,} nodes, {len(self.edges):,} edge rows)"

    @property
    def node_counts(self) -> NDArray[np.int64]:
        """[G] nodes in each graph."""
        return np.diff(self.node_offsets)

    @property
    def edge_counts(self) -> NDArray[np.int64]:
        """[G] edge rows in each graph, as listed."""
        return np.diff(self.edge_offsets)

    @property
    def step_counts(self) -> NDArray[np.int64]:
        """[G] events in each session; 0 for a graph that is not one."""
        return np.zeros(len(self), np.int64) if self.step_offsets is None else np.diff(self.step_offsets)

    @property
    def edge_ends(self) -> NDArray[np.int64]:
        """[2, E] each edge row's source and target, as rows of `nodes`."""
        return np.repeat(self.node_offsets[:-1], self.edge_counts) + self.edge_index

    @property
    def step_nodes(self) -> NDArray[np.int64]:
        """[S] each event of the sessions, as a row of `nodes`."""
        assert self.steps is not None
        return np.repeat(self.node_offsets[:-1], self.step_counts) + self.steps

    @property
    def sound(self) -> NDArray[np.bool_]:
        """[G] whether each graph can be scored."""
        return self.reasons == ""

    @property
    def pieces(self) -> NDArray[np.bool_]:
        """[G] whether each graph is sound, and known to be only a piece of a trace or a session."""
        return np.zeros(len(self), bool) if self.cut is None else self.cut & self.sound

    def __getitem__(self, which: int | slice | ArrayLike) -> "Graphs":
        """Select graphs by position, slice, mask or list of positions."""
        chosen = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        node_offsets, node_rows = _select(self.node_offsets, chosen)
        edge_offsets, edge_rows = _select(self.edge_offsets, chosen)
        ends = self.edge_index
        steps = step_offsets = None
        if self.steps is not None and self.step_offsets is not None:
            step_offsets, step_rows = _select(self.step_offsets, chosen)
            steps = self.steps[step_rows]
        return replace(
            self,
            ids=self.ids[chosen],
            node_offsets=node_offsets,
            edge_offsets=edge_offsets,
            edge_index=ends[:, edge_rows] if isinstance(edge_rows, slice) else ends.take(edge_rows, 1),
            nodes=_rows(self.nodes, node_rows, node_offsets[-1]),
            edges=_rows(self.edges, edge_rows, edge_offsets[-1]),
            reasons=self.reasons[chosen],
            node_ids=None if self.node_ids is None else self.node_ids[node_rows],
            starts=None if self.starts is None else self.starts[node_rows],
            steps=steps,
            step_offsets=step_offsets,
            classes=None if self.classes is None else self.classes[chosen],
            parents=None if self.parents is None else self.parents[node_rows],
            periods=None if self.periods is None else self.periods[chosen],
            cut=None if self.cut is None else self.cut[chosen],
        )


def concatenate(parts: Sequence[Graphs]) -> Graphs:
    """Join collections end to end. A column that a part lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    node_ids = parents = classes = starts = steps = step_offsets = periods = None
    if any(part.starts is not None for part in parts):
        starts = np.concatenate([np.full(len(p.nodes), np.nan) if p.starts is None else p.starts for p in parts])
    if any(part.steps is not None for part in parts):
        steps = np.concatenate([part.steps for part in parts if part.steps is not None])
        step_offsets = offsets_of(np.concatenate([part.step_counts for part in parts]))
    if any(part.node_ids is not None for part in parts):
        node_ids = pd.concat([pd.Series(_node_ids(part), dtype="str") for part in parts]).array
    if all(part.parents is not None for part in parts):
        parents = pd.concat([pd.Series(part.parents, dtype="str") for part in parts]).array
    if all(part.periods is not None for part in parts):
        periods = np.concatenate([part.periods for part in parts if part.periods is not None])
    if any(part.classes is not None for part in parts):
        classes = np.concatenate([np.full(len(p), "", object) if p.classes is None else p.classes for p in parts])
    directions = {part.directed for part in parts if len(part.edges)} - {None}
    if len(directions) > 1:
        raise InputError("the data mixes directed and undirected files: give --directed or --no-directed")
    return Graphs(
        ids=np.concatenate([part.ids for part in parts]),
        node_offsets=offsets_of(np.concatenate([part.node_counts for part in parts])),
        edge_offsets=offsets_of(np.concatenate([part.edge_counts for part in parts])),
        edge_index=np.concatenate([part.edge_index for part in parts], axis=1),
        nodes=_stack([part.nodes for part in parts]),
        edges=_stack([part.edges for part in parts]),
        reasons=np.concatenate([part.reasons for part in parts]),
        node_ids=node_ids,
        starts=starts,
        steps=steps,
        step_offsets=step_offsets,
        classes=classes,
        directed=any(directions) if directions else parts[0].directed,
        options=parts[0].options,
        ignored={name: reason for part in parts for name, reason in part.ignored.items()},
        parents=parents,
        periods=periods,
        messages=any(part.messages for part in parts),
    )


def substituted(graphs: Graphs, places: NDArray[np.intp], others: Graphs) -> Graphs:
    """Put in each graph's place the one of `others` that [G] `places` names, or none for -1. Classes stay."""
    order = np.where(places < 0, np.arange(len(graphs)), len(graphs) + places)
    return replace(concatenate([graphs, others])[order], classes=graphs.classes)


def as_category(column: Any) -> pd.Categorical:
    """Return a column as a category: 1.0 becomes "1", and NaN becomes ""."""
    if isinstance(column, pd.Categorical):
        return column
    codes, distinct = pd.factorize(np.asarray(column), use_na_sentinel=False)
    texts = ["" if pd.isna(value) else str(value).removesuffix(".0") for value in distinct.tolist()]
    return pd.Categorical.from_codes(codes, pd.Index(texts, object))


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    """Turn [G] counts into [G + 1] offsets."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def _select(offsets: NDArray[np.int64], chosen: NDArray[np.int64]) -> tuple[NDArray[np.int64], Any]:
    """Return the chosen graphs' new offsets and their rows: a slice, which copies nothing, where they are adjacent."""
    counts = offsets[chosen + 1] - offsets[chosen]
    new = offsets_of(counts)
    if len(chosen) and (np.diff(chosen) == 1).all():
        return new, slice(offsets[chosen[0]], offsets[chosen[-1] + 1])
    return new, np.repeat(offsets[chosen] - new[:-1], counts) + np.arange(new[-1])


def _rows(table: pd.DataFrame, rows: Any, count: int) -> pd.DataFrame:
    return pd.DataFrame({name: table[name].array[rows] for name in table}, index=pd.RangeIndex(count), copy=False)


def _node_ids(graphs: Graphs) -> Any:
    if graphs.node_ids is not None:
        return graphs.node_ids
    return np.arange(len(graphs.nodes)) - np.repeat(graphs.node_offsets[:-1], graphs.node_counts)


def _stack(tables: list[pd.DataFrame]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        pieces = [table[name].array if name in table else np.full(len(table), np.nan) for table in tables]
        if any(isinstance(piece, pd.Categorical) for piece in pieces):
            texts = map(as_category, pieces)
            columns[name] = union_categoricals([c.rename_categories(c.categories.astype(object)) for c in texts])
        else:
            columns[name] = np.concatenate(pieces)
    return pd.DataFrame(columns, index=pd.RangeIndex(sum(map(len, tables))), copy=False)
