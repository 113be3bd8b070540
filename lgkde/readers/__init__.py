"""Read users' graphs from files and Python objects. The table libraries load on the first read."""

from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lgkde.data.graphs import Graphs

SHARD_ROWS = 1_000_000


def read_graphs(source: Any, **options: Any) -> "Graphs":
    """Read every graph of a source, in input order. A malformed graph keeps its place, with its reason.

    Args:
        source: a file, folder or archive; "tu:NAME"; a DataFrame; networkx graphs; PyG `Data` or a PyG dataset.
        options: see `lgkde.data.options.OPTIONS`.

    Raises:
        InputError: the source is broken, past a limit, or holds no graphs.
    """
    from lgkde.data.graphs import concatenate
    from lgkde.readers.routing import read

    return concatenate(list(read(source, options, None)))


def read_shards(source: Any, **options: Any) -> Iterator["Graphs"]:
    """Yield the graphs of `read_graphs`, in the same order, about `SHARD_ROWS` nodes and edges at a time."""
    from lgkde.readers.routing import read

    return read(source, options, SHARD_ROWS)


def read_labels(path: str | PathLike[str]) -> dict[str, str]:
    """Read a `graph_id,label` table as each graph's class."""
    from lgkde.readers.formats.labels import read_classes

    return read_classes(path)
