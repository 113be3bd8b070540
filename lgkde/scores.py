"""The table of scores: one row per graph, in memory and on disk."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lgkde.data.graphs import LABEL, Graphs
from lgkde.data.schema import Schema
from lgkde.errors import InputError
from lgkde.stats.calibration import Calibration
from lgkde.whole_files import whole_file

LOW, HIGH = "low", "high"  # a flag's severity
PIECE = "a piece of a"  # trace or session: in the explanation of each such row
NUMBERS = ("anomaly_score", "log_density", "p_value")
# Text that a spreadsheet would run as a formula, or that already looks guarded against that.
_FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def score_table(graphs: Graphs, values: NDArray[np.float64], schema: Schema, calibration: Calibration) -> pd.DataFrame:
    """Build the table for conformed graphs from their [2, G] scores and log densities, NaN where rejected."""
    sound = graphs.sound
    p_values = np.where(sound, calibration.p_values(values[0]), np.nan)
    flagged = p_values <= calibration.gamma_th
    return pd.DataFrame(
        {
            "graph_id": pd.array(graphs.ids, "str"),
            "anomaly_score": values[0],
            "log_density": values[1],
            "p_value": p_values,
            "is_anomaly": pd.arrays.BooleanArray(flagged, ~sound),
            "unseen_labels": pd.array(_unseen_labels(graphs, schema), "str"),
            "status": pd.array(["rejected", "scored"], "str").take(sound.astype(int)),
            "reason": pd.array(graphs.reasons, "str"),
            "severity": pd.array(["", LOW, HIGH], "str").take(flagged * (1 + (values[0] > calibration.far_beyond))),
        },
        copy=False,
    )


def _unseen_labels(graphs: Graphs, schema: Schema) -> NDArray[np.object_]:
    """Name each graph's labels that training never saw; other categories appear as column=value."""
    names: dict[int, list[str]] = {}
    for table, offsets, vocabularies in (
        (graphs.nodes, graphs.node_offsets, schema.node_categories),
        (graphs.edges, graphs.edge_offsets, schema.edge_categories),
    ):
        for name, vocabulary in vocabularies.items():
            column = table[name].array
            rows = np.flatnonzero(column.codes >= len(vocabulary))
            if len(rows):
                texts = [text if name == LABEL else f"{name}={text}" for text in column.categories]
                pairs = np.unique((np.searchsorted(offsets, rows, "right") - 1) * len(texts) + column.codes[rows])
                for graph, code in zip(*(part.tolist() for part in np.divmod(pairs, len(texts))), strict=True):
                    names.setdefault(graph, []).append(texts[code])
    unseen = np.full(len(graphs), "", object)
    unseen[list(names)] = ["; ".join(dict.fromkeys(found)) for found in names.values()]
    unseen[~graphs.sound] = ""
    return unseen


def check_score_path(path: str | Path) -> str:
    """Return the file's format, "csv" or "parquet"."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in ("csv", "parquet"):
        raise InputError(f"{path}: a scores file must end in .csv or .parquet")
    return kind


def write_scores(frames: pd.DataFrame | Iterable[pd.DataFrame], path: str | Path) -> None:
    """Write one table, or several with the same columns as they come. The file appears whole or not at all."""
    kind = check_score_path(path)
    frames = [frames] if isinstance(frames, pd.DataFrame) else frames
    with whole_file(path) as partial, partial.open("wb") as file:
        if kind == "csv":
            for number, frame in enumerate(frames):
                guarded = {name: _guard(frame[name]) for name in frame if pd.api.types.is_string_dtype(frame[name])}
                frame.assign(**guarded).to_csv(file, index=False, header=not number, lineterminator="\r\n")
            return
        import pyarrow.parquet as pq

        tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
        first = next(tables)
        with pq.ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)


def read_scores(path: str | Path) -> pd.DataFrame:
    """Read a scores file back, with the ids exactly as they were."""
    if check_score_path(path) == "parquet":
        return pd.read_parquet(path)
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    for name in frame:
        column = frame[name]
        if name in NUMBERS:
            frame[name] = column.replace("", "nan").astype(float)
        elif name == "is_anomaly":
            frame[name] = column.map({"True": True, "False": False}).astype("boolean")
        else:
            frame[name] = unguarded(column)
    return frame


def unguarded(column: pd.Series) -> pd.Series:
    """Take off the ' that a CSV file has before text that a spreadsheet would run."""
    return column.mask(column.str.startswith("'") & column.str.contains(_FORMULA.replace("(", "(?:")), column.str[1:])


def _guard(column: pd.Series) -> pd.Series:
    text = pa.array(column, pa.large_string())
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _PLAIN_NUMBER))
    return column.mask(np.asarray(risky.fill_null(False)), "'" + column)
