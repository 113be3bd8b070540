"""A scored drop, stored so that any graph or kind is found without reading the drop again.

Reports and the console both read it. It is a folder:

    rows.parquet    each graph's scores, in input order; a graph's `row` is its position there
    kinds.parquet   each kind's most abnormal graph, with the kind's count; the gravest kind first
    *.graphs        the graphs, in blocks
    summary.json    what a drop's page says of the whole; written last
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lgkde.scores import HIGH

Rows = NDArray[np.int64]

FORMAT = 1  # an index of any other is made again
SCORE = "anomaly_score"
GROUP = 4096  # rows that are read together
_COLUMNS = pa.schema(
    dict.fromkeys(("graph_id", "status", "severity", "kind", "why"), pa.string())
    | dict.fromkeys((SCORE, "p_value"), pa.float64())
)
# A word is whole unless a letter or a digit adjoins it, or it is part of a number such as 0.581. page.js has the same.
_WHOLE = r"(?:^|[^\pL\pN.,]|(?:^|\D)[.,]){}(?:$|[^\pL\pN.,]|[.,](?:\D|$))"


class DropIndex:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def write(cls, folder: Path, shards: Iterable[pd.DataFrame], threshold: float) -> "DropIndex":
        """Write the rows and the kinds of explained scores, which have their final flags."""
        with pq.ParquetWriter(folder / "rows.parquet", _COLUMNS, compression="zstd") as writer:
            for scores in shards:
                unseen = scores["unseen_labels"].mask(
                    scores["unseen_labels"] != "", "unseen labels: " + scores["unseen_labels"]
                )
                why = scores["explanation"].mask(scores["explanation"] == "", unseen + scores["reason"])
                rows = scores.assign(why=why, kind=scores["kind"].where(scores["severity"] != "", ""))
                writer.write_table(pa.Table.from_pandas(rows, _COLUMNS, preserve_index=False), GROUP)
        index = cls(folder)
        index._rank_kinds(threshold).to_parquet(folder / "kinds.parquet", index=False)
        return index

    def finish(self, summary: dict[str, Any]) -> None:
        (self.folder / "summary.json").write_text(json.dumps(summary | {"format": FORMAT}))

    def summary(self) -> dict[str, Any] | None:
        """Return what `finish` was given; None if the index is absent, unfinished or of another format."""
        try:
            summary = json.loads((self.folder / "summary.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return summary if summary["format"] == FORMAT else None

    def kinds(self) -> pd.DataFrame:
        """Return each `kind`, how many `graphs` it has, and the `row` and score of the most abnormal one."""
        return pd.read_parquet(self.folder / "kinds.parquet")

    def column(self, name: str) -> pa.ChunkedArray:
        with self._file() as file:
            return file.read([name])[0]

    def rows(self, rows: Iterable[int]) -> list[dict[str, Any]]:
        """Return these graphs' scores, each with its `row`."""
        wanted, found = np.fromiter(rows, np.int64), dict[int, dict[str, Any]]()
        with self._file() as file:
            starts = np.cumsum([0, *(file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))])
            groups = np.searchsorted(starts, wanted, "right") - 1
            for group in np.unique(groups).tolist():
                own = wanted[groups == group]
                table = file.read_row_group(group, use_threads=False).take(own - starts[group])
                found |= dict(zip(own.tolist(), table.to_pylist(), strict=True))
        return [found[row] | {"row": row} for row in wanted.tolist()]

    def frame(self, names: list[str], rows: Rows) -> pd.DataFrame:
        """Return some columns of many rows, in input order."""
        with self._file() as file:
            table = file.read(names)
        wanted = np.zeros(len(table), bool)  # `take` would first copy each column into one piece
        wanted[rows] = True
        return table.filter(wanted).to_pandas()

    def kinds_of(self, ids: Iterable[str]) -> pd.DataFrame:
        """Return the `graph_id` and `kind` of the flagged graphs that have these ids."""
        with self._file() as file:
            table = file.read(["graph_id", "kind"])
        table = table.filter(pc.not_equal(table["kind"], ""))
        return table.filter(pc.is_in(table["graph_id"], pa.array(ids, pa.string()))).to_pandas()

    def examples(self, kinds: pd.DataFrame) -> list[dict[str, Any]]:
        """Return the row of each of these kinds' most abnormal graph, with how many `graphs` the kind has."""
        return [row | {"graphs": n} for row, n in zip(self.rows(kinds["row"]), kinds["graphs"].tolist(), strict=True)]

    def where(self, name: str, values: Iterable[str]) -> Rows:
        """Return the rows whose column holds one of these values."""
        return _true(pc.is_in(self.column(name), pa.array(values, pa.string())))

    def search(self, text: str, field: str = "") -> tuple[Rows, str]:
        """Return the rows that match, and the field that they match in.

        Without a field, the first of these that finds any is meant: a whole id, a kind, whole words of the
        explanation, and part of an id. Scores are never searched.
        """
        if field in ("", "id"):
            ids = self.column("graph_id")
        if not field and len(rows := _true(pc.equal(ids, text))):
            return rows, "id"
        if field in ("", "kind") and (len(rows := self.where("kind", [text.lower()])) or field):
            return rows, "kind"
        if field in ("", "why") and (len(rows := self._with_words(text.split())) or field):
            return rows, "why"
        return _true(pc.match_substring(pc.utf8_lower(ids), text.lower())), "id"

    def highest(self, most: int, among: Rows | None = None) -> Rows:
        """Return the rows of the highest scores, in order. Rejected graphs come last."""
        scores = -np.nan_to_num(self.column(SCORE).to_numpy(), nan=-np.inf)
        among = np.arange(len(scores)) if among is None else among
        if len(among) > most:
            among = among[scores[among] <= np.partition(scores[among], most - 1)[most - 1]]
        return among[scores[among].argsort(kind="stable")[:most]]

    def _with_words(self, words: list[str]) -> Rows:
        with self._file(read_dictionary=["why"]) as file:  # each distinct explanation is searched once
            why = file.read(["why"])[0].combine_chunks()  # a pattern is slow to compile, and would be for each chunk
        patterns = (_WHOLE.format(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", word)) for word in words)
        hits = [np.asarray(pc.match_substring_regex(why.dictionary, own, ignore_case=True)) for own in patterns]
        return np.flatnonzero(np.all(hits, axis=0)[why.indices.to_numpy()])

    def _rank_kinds(self, threshold: float) -> pd.DataFrame:
        """One gross anomaly outweighs the many false alarms that only just pass the threshold."""
        flagged = _true(pc.not_equal(self.column("kind"), ""))
        rows = self.frame(["kind", SCORE, "severity"], flagged)
        rows = rows.assign(row=flagged, graphs=1, gravity=(rows[SCORE] - threshold) ** 2, high=rows["severity"] == HIGH)
        rows = rows.sort_values(SCORE, ascending=False, kind="stable")
        totals = rows.groupby("kind")[["graphs", "gravity"]].transform("sum")
        kinds = rows.assign(**totals).drop_duplicates("kind")
        return kinds.sort_values(["high", "gravity"], ascending=False)[["kind", "graphs", "row", SCORE]]

    def _file(self, **options: Any) -> pq.ParquetFile:
        return pq.ParquetFile(self.folder / "rows.parquet", **options)


def _true(mask: pa.ChunkedArray) -> Rows:
    return np.flatnonzero(mask.to_numpy())
