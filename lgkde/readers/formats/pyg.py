"""PyTorch Geometric's `Data`. The schema later makes labels of the one-hot columns of `x` and `edge_attr`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lgkde.data.graphs import LABEL, WEIGHT, Graphs
from lgkde.data.options import Options
from lgkde.data.values import Field, to_arrow
from lgkde.readers.building.assembly import Assembly
from lgkde.readers.building.raw_graphs import describe

_NAMES = {
    "x": "attribute",
    "edge_attr": "attribute",
    "edge_weight": WEIGHT,
    "edge_type": LABEL,
    "edge_label": LABEL,
    "node_type": LABEL,
    "node_label": LABEL,
    "z": LABEL,
}
_ABOUT = ("y", "id", "graph_id", "name")
_SPLITS = {"train_mask", "val_mask", "test_mask"}
_BATCH = 5_000


def read_pyg(items: Iterable[Any], options: Options) -> Iterator[Graphs]:
    items = iter(items)
    while batch := list(islice(items, _BATCH)):
        yield _assemble(batch, options)


def _assemble(batch: list[Any], options: Options) -> Graphs:
    shard = Assembly([""] * len(batch), "the PyG data", options)
    abouts, edge_lists, node_counts = [], [], []
    nodes: list[dict[str, np.ndarray]] = []
    edges: list[dict[str, np.ndarray]] = []
    for index, data in enumerate(batch):
        own = {key: _plain(value) for key, value in data.to_dict().items()}
        ends = np.asarray(own.pop("edge_index", np.empty((2, 0))), np.int64)
        count = _node_count(own, ends)
        own.pop("num_nodes", None)
        for key in {"adj", "adj_t"} & own.keys():
            del own[key]
            if "edge_index" not in data:
                shard.reasons[index] = f"it has {key} in place of edge_index"
        for key in sorted(_SPLITS & own.keys()):
            del own[key]
            shard.ignored[key] = "marks a split"
        if not ends.size:
            ends = ends.reshape(2, 0)
        elif ends.ndim != 2 or len(ends) != 2:
            shard.reasons[index], ends = (
                f"edge_index has shape {list(ends.shape)}, not [2, E]",
                np.empty((2, 0), np.int64),
            )
        elif ends.min() < 0 or ends.max() >= count:
            shard.reasons[index] = f"an edge names the missing node {ends.min() if ends.min() < 0 else ends.max()}"
        about, node_fields, edge_fields = {}, {}, {}
        for key, value in own.items():
            rows = len(value) if np.ndim(value) and key not in _ABOUT else None
            if key.startswith("edge_") or (rows == ends.shape[1] and (rows != count or key == WEIGHT)):
                edge_fields[key] = value
                if rows != ends.shape[1]:
                    shard.reasons[index] = f"{key} has {rows} rows for {ends.shape[1]} edges"
            elif rows == count:
                node_fields[key] = value
            elif key == "x":
                shard.reasons[index] = f"x has {rows} rows for {count} nodes"
            else:
                about[key] = np.asarray(value).item() if np.size(value) == 1 else None
        sound = not shard.reasons[index]
        abouts.append(about)
        nodes.append(node_fields if sound else {})
        edges.append(edge_fields if sound and ends.size else {})
        node_counts.append(count * sound)
        edge_lists.append(ends if sound else ends[:, :0])
    describe(shard, abouts)
    edge_counts = [ends.shape[1] for ends in edge_lists]
    numbers = np.arange(len(batch), dtype=np.int32)
    shard.node_graph, shard.edge_graph = np.repeat(numbers, node_counts), np.repeat(numbers, edge_counts)
    shard.nodes, shard.edges = _fields(shard, nodes, node_counts), _fields(shard, edges, edge_counts)
    return shard.finish(np.concatenate(edge_lists, axis=1), local=True)


def _node_count(own: dict[str, Any], ends: np.ndarray) -> int:
    if "num_nodes" in own:
        return int(own["num_nodes"])
    per_node = (own[key] for key in ("x", "pos", "z", "node_type", "node_label") if np.ndim(own.get(key, 0)))
    return next(map(len, per_node), int(ends.max(initial=-1)) + 1)


def _plain(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu().to_dense()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def _fields(shard: Assembly, graphs: list[dict[str, Any]], counts: list[int]) -> dict[str, Field]:
    """Join each field over the graphs, with no value where a graph lacks it. One column of whole numbers is a label."""
    columns: dict[str, Any] = {}
    for key in dict.fromkeys(key for fields in graphs for key in fields):
        given = {
            i: np.asarray(own[key]).reshape(counts[i], -1) for i, own in enumerate(graphs) if key in own and counts[i]
        }
        if not given:
            continue
        width = max(part.shape[1] for part in given.values())
        numeric = all(part.dtype.kind in "biuf" for part in given.values())
        matrix = np.full((width, sum(counts)), np.nan if numeric else None)
        starts = np.cumsum([0, *counts])
        for index, part in given.items():
            matrix[: part.shape[1], starts[index] : starts[index + 1]] = part.T
        name = _NAMES.get(key, key.removeprefix("edge_"))
        if name == "attribute" and width == 1 and all(part.dtype.kind in "iu" for part in given.values()):
            name = LABEL
        if name in columns:
            name = key
        single = width == 1 and name != "attribute"
        columns |= {name if single else f"{name}_{n}": to_arrow(row) for n, row in enumerate(matrix, 1)}
    return shard.fields(pa.table(columns))
