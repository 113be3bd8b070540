"""Judge from the training data what a column is: a category, an attribute, a one-hot label, a time or an id."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lgkde.data import values
from lgkde.data.graphs import DURATION, GAP, LABEL
from lgkde.data.names import natural_order

FEW_VALUES = 256  # a text field with more is a category only if its values recur across graphs
MOST_VALUES = 20_000
MOST_NAMES = 1_000  # the most node names that may serve as labels

_TIME_NAME = re.compile(
    r"(^|_)(timestamp|ts|date|datetime|epoch|unix|unixtime)(_|$)|_at$|^(created|updated|first_seen|last_seen)$"
    r"|^((start|end|event|begin|finish)_?)?time$|^(year|quarter|month|week|day)(_?(of_)?(year|month))?$"
)
_ID_NAME = re.compile(
    r"(^|_)(id|uuid|guid|idx)$|^(index|key|seq|sequence|rowid|(row|line)(_?(no|num|number))?)$|^unnamed|^index_level"
)
_SERIAL_NAME = re.compile(  # an id where it holds whole numbers; as text, it may be a kind of account
    r"(^|_)(account|acct|reference|ref)$"
    r"|(^|_)(account|acct|card|customer|invoice|order|phone|reference|ref|serial|transaction|txn?)_?(no|nr|number)$"
)
_QUANTITY_NAME = re.compile(
    r"(^|_)(bytes?|bits|size|length|memory|mem|rss|amount|balance|value|volume|count|total|fee|cost|duration|latency)(_|$)"
)


def to_numbers(column: object) -> NDArray[np.float64]:
    """Return a column of `Graphs` as numbers, with NaN for text that is not one."""
    if not isinstance(column, pd.Categorical):
        return np.asarray(column, np.float64)
    return np.append(values.numbers(_texts(column.categories)), np.nan)[column.codes]


def used_values(column: pd.Categorical) -> list[str]:
    codes = column.codes
    return column.categories[np.bincount(codes[codes >= 0], minlength=len(column.categories)) > 0].tolist()


def holds_numbers(column: object) -> bool:
    """Whether a column is numeric, perhaps with a few stray words. A few numbers given as text are a category."""
    if not isinstance(column, pd.Categorical):
        return True
    texts = _texts(used_values(column)[:10_000])
    numeric = ~np.isnan(values.numbers(texts.filter(~values.is_blank(texts))))
    if numeric.all():
        return len(numeric) > 20 or bool(values.matches(texts, r"\.").any())
    return bool(numeric.mean() >= 0.8 or np.isnan(to_numbers(column[:100_000])).mean() < 0.01)


def fault_in_name(name: str) -> str | None:
    """Say why a column's name rules it out, if it does."""
    return "a time" if _TIME_NAME.search(name) else "an id" if _ID_NAME.search(name) else None


def fault_in_numbers(name: str, numbers: NDArray[np.float64], offsets: NDArray[np.int64]) -> str | None:
    """Say why numbers cannot be an attribute, if so: mostly, that later drops would differ just by being later."""
    starts = offsets[:-1][np.diff(offsets) > 0]
    known = np.isfinite(numbers)
    if not known.any():
        return "empty"
    if np.mean(~np.logical_and.reduceat(known, starts)) >= 0.9:
        return "has gaps in nearly every graph"
    if name in (DURATION, GAP):
        return None
    lowest, highest = np.fmin.reduceat(numbers, starts), np.fmax.reduceat(numbers, starts)
    numbers = numbers[known]
    low, high = numbers.min(), numbers.max()
    whole = bool((numbers == np.round(numbers)).all())
    if whole and _SERIAL_NAME.search(name):
        return "an id"
    since_1970 = any(1.1e9 * unit < low and high < min(2.5e9 * unit, 1.5 * low) for unit in (1, 1e3, 1e6, 1e9))
    dated = whole and any(19_900_101 * unit <= low and high < 21_000_000 * unit for unit in (1, 1e6))
    # Times span a few years at most, or else lie close together within each graph. Quantities need do neither.
    close = high < 1.1 * low or np.nanmedian(highest - lowest) <= 0.02 * (high - low)
    if (since_1970 or dated) and close and not names_a_quantity(name):
        return "a time"
    if whole and len(numbers) >= 50 and high - low < 10 * len(numbers) and pd.Index(numbers).is_unique:
        return "a row number"
    steps = np.diff(lowest[np.isfinite(lowest)])
    if (steps >= 0).all() and (steps > 0).sum() >= max(15, len(steps) / 2):
        return "grows from graph to graph, like a time or a row number"
    return None


def fault_in_text(column: pd.Categorical, name: str, offsets: NDArray[np.int64]) -> str | None:
    """Say why text cannot be a category, if so."""
    used = used_values(column)
    if used in ([], [""]):
        return "empty"
    if name == "operation" and len(used) <= FEW_VALUES:
        return None
    if name == LABEL:
        return "differs on nearly every row, like an id" if len(used) > max(FEW_VALUES, 0.9 * len(column)) else None
    if values.holds_times(_texts(used[:100])):
        return "a time"
    if len(used) > min(MOST_VALUES, max(len(column) / 4, 8)) or (
        len(used) > FEW_VALUES and not _recurs(column, offsets)
    ):
        return f"text with {len(used):,} different values"
    return None


def names_a_quantity(name: str) -> bool:
    return bool(_QUANTITY_NAME.search(name))


def is_blank(column: object) -> bool:
    if isinstance(column, pd.Categorical):
        return used_values(column) in ([], [""])
    return bool(np.isnan(np.asarray(column)).all())


def _recurs(column: pd.Categorical, offsets: NDArray[np.int64]) -> bool:
    """Whether most rows have a value that several graphs have, as an operation does and a request's id does not."""
    codes, width = column.codes.astype(np.int64) + 1, len(column.categories) + 1
    pairs = pd.unique(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)) * width + codes)
    return bool((np.bincount(pairs % width, minlength=width)[codes] >= 3).mean() >= 0.7)


def names_are_labels(node_ids: object) -> bool:
    """Whether nodes' names are words that recur across graphs (web, db), and not a numbering (7, n7, node_7, a)."""
    names = values.to_arrow(pd.Series(node_ids))
    if not values.matches(values.as_text(names[:1000]), r"\pL\pL").any():
        return False
    codes, texts = values.encode(names)
    if len(texts) > MOST_NAMES:
        return False
    counts = np.bincount(codes)
    stems = pc.replace_substring_regex(texts, r"\PL+", "")
    hashes = values.matches(texts, r"^(0x)?[0-9a-fA-F-]{6,}$") & values.matches(texts, r"\d")
    words = values.matches(stems, r"\pL\pL") & ~hashes
    several = len(pc.unique(stems.filter(words))) > 1
    return several and bool(counts[words & (counts > 2)].sum() >= 0.8 * len(codes))


def one_hot_blocks(table: pd.DataFrame, columns: list[str]) -> Iterator[list[str]]:
    """Yield the runs of numbered columns, such as attribute_4 to attribute_6, that hold one 1 on every row."""
    numbered = sorted(
        (name for name in columns if re.search(r"_\d+$", name) and table[name].dtype == float), key=natural_order
    )
    for _, group in groupby(numbered, lambda name: name.rpartition("_")[0]):
        run = list(group)
        start = 0
        while start < len(run) - 1:
            total, stop = np.zeros(len(table)), start
            while stop < len(run):
                column = table[run[stop]].to_numpy()
                if not ((column == 0) | ((column == 1) & (total != 1)) | np.isnan(column)).all():
                    break
                total, stop = total + column, stop + 1
            if stop - start > 1 and (total == 1).any() and not (total == 0).any():
                yield run[start:stop]
                start = stop
            else:
                start += 1


def _texts(items: object) -> pa.Array:
    return pa.array(list(items), pa.string())  # type: ignore[call-overload]
