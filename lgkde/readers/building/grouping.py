"""Bring each graph's rows together, wherever they stand in the input, in bounded memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lgkde.data.values import Column, as_text, encode
from lgkde.readers import limits

_GRAPH = "#graph"  # no standard column name has a #


@dataclass(frozen=True)
class Rows:
    """Rows of a table, each with the number of its graph."""

    graph: NDArray[np.int32]
    table: pa.Table

    def sorted(self) -> "Rows":
        """Order the rows by graph, keeping each graph's own order."""
        if (self.graph[1:] >= self.graph[:-1]).all():
            return self
        keys = np.sort(self.graph.astype(np.int64) << 32 | np.arange(len(self.graph)))  # faster than a stable argsort
        return Rows((keys >> 32).astype(self.graph.dtype), self.table.take(keys & 0xFFFFFFFF))


class Numbering:
    """Numbers graph ids in order of first appearance.

    An id is known by its 64-bit hash, which two of a million ids share once in 37 million reads. Sorted hashes are
    searched in order, where a dict of so many would miss the processor's cache on every row of a shuffled table.
    """

    def __init__(self) -> None:
        self.ids: list[str] = []
        self._hashes = np.array([np.iinfo(np.int64).max])  # so that every search ends at some place
        self._numbers = np.array([-1], np.int32)

    def __call__(self, column: Column) -> NDArray[np.int32]:
        codes, distinct = encode(column, exact=True)
        texts = distinct.to_pylist()
        hashes = np.fromiter(map(hash, texts), np.int64, len(texts))
        order = np.argsort(hashes)
        hashes = hashes[order]
        places = np.searchsorted(self._hashes, hashes)
        unseen = self._hashes[places] != hashes
        numbers = np.empty(len(texts), np.int32)
        numbers[order] = np.where(unseen, -1, self._numbers[places])
        new = numbers < 0
        numbers[new] = len(self.ids) + np.arange(new.sum())
        self.ids += compress(texts, new.tolist())
        self._hashes = np.insert(self._hashes, places[unseen], hashes[unseen])
        self._numbers = np.insert(self._numbers, places[unseen], numbers[order[unseen]])
        return numbers[codes]


def grouped(
    streams: Mapping[str, Iterable[Rows]], shard_rows: int | None, describe: Callable[[int], str]
) -> Iterator[tuple[slice, dict[str, Rows]]]:
    """Yield runs of graphs, each with all its rows from every stream, sorted by graph and numbered from 0.

    Rows past `shard_rows` wait in temporary files, each sorted by graph, from which every shard takes its slice.

    Args:
        streams: batches of rows by what they are: "nodes", "edges", "events" and so on.
        shard_rows: about how many rows to yield at a time; None for all.
        describe: names a graph, given its number, for messages.
    """
    with ExitStack() as stack:
        stores: dict[str, list[Rows | _Spilled]] = {}
        sizes, seen, folder = np.zeros(0, np.int64), 0, None
        for kind, stream in streams.items():
            counts = np.zeros(len(sizes), np.int64)
            limit = limits.NODES if kind in ("nodes", "spans") else limits.EDGES
            for rows in stream:
                if len(rows.graph):
                    added = np.bincount(rows.graph, minlength=len(counts))
                    added[: len(counts)] += counts
                    counts = added
                    limits.check(counts.max(), limit, describe(int(counts.argmax())), kind)
                seen += len(rows.graph)
                if shard_rows and seen > shard_rows and len(rows.graph):
                    folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lgkde-")))
                    stores.setdefault(kind, []).append(_Spilled(rows.sorted(), folder / f"{seen}.arrow"))
                else:
                    stores.setdefault(kind, []).append(rows.sorted() if shard_rows else rows)
            sizes = counts + np.pad(sizes, (0, len(counts) - len(sizes)))
        if not len(sizes):
            return
        if folder is None or shard_rows is None:
            yield slice(0, len(sizes)), {kind: _join(stores.pop(kind)) for kind in list(stores)}  # type: ignore[arg-type]
            return
        starts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // shard_rows, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=True):
            yield (
                slice(start, stop),
                {kind: _join([_between(part, start, stop) for part in parts]) for kind, parts in stores.items()},
            )


class _Spilled:
    """Sorted rows in a file."""

    def __init__(self, rows: Rows, path: Path) -> None:
        self.path, self.low, self.high = str(path), rows.graph[0], rows.graph[-1]
        self.nothing = Rows(np.empty(0, np.int32), rows.table.schema.empty_table())
        table = rows.table.append_column(_GRAPH, pa.array(rows.graph)).combine_chunks()
        with pa.OSFile(self.path, "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)

    def load(self) -> Rows:
        with pa.memory_map(self.path) as mapped:
            table = pa.ipc.open_file(mapped).read_all()
        return Rows(table[_GRAPH].to_numpy(), table.drop_columns(_GRAPH))


def _between(part: Rows | _Spilled, start: int, stop: int) -> Rows:
    """Copy out the rows of some graphs, so that the file's pages leave memory at once."""
    if isinstance(part, _Spilled):
        part = part.load() if start <= part.high and part.low < stop else part.nothing
    first, last = np.searchsorted(part.graph, np.array([start, stop], np.int32))
    return Rows(part.graph[first:last] - np.int32(start), part.table[first:last].take(np.arange(last - first)))


def _join(parts: list[Rows]) -> Rows:
    tables = [part.table for part in parts]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:  # files that disagree on a column's type
        texts = [pa.table([as_text(column) for column in table.columns], table.column_names) for table in tables]
        table = pa.concat_tables(texts, promote_options="default")
    return Rows(np.concatenate([part.graph for part in parts]), table).sorted()
