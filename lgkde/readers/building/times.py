"""Timestamps in their usual spellings, as microseconds."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lgkde.data import values
from lgkde.data.values import Column
from lgkde.errors import InputError

_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
_RESPELLINGS = [
    (r"(:\d\d),(\d+)", r"\1.\2"),  # 10:00:00,250
    (r"^(\d\d)/(\pL{3})/(\d{4}):", r"\1 \2 \3 "),  # 10/Oct/2024:13:55:36, as web servers write
    (r"^(\d\d)(\d\d)(\d\d) (\d\d)(\d\d)(\d\d)$", r"20\1-\2-\3 \4:\5:\6"),  # 081109 203615, as Hadoop writes
    (r" ?(UTC|GMT)([+-])", r"\2"),
    *((rf" {zone}\b", f" {hours:+03}:00") for zone, hours in _ZONES.items()),
]


def microseconds(
    column: Column, graph: NDArray[np.int32], where: str, decimal: str | None, day_first: bool | None
) -> NDArray[np.float64]:
    """Return each row's time, or NaN. Day and month may be unclear only if no gap within a graph depends on it."""
    if not values.is_text(column):
        if pa.types.is_time(column.type):
            return microseconds(values.as_text(column), graph, where, decimal, day_first)
        return _from_numbers(values.numbers(column))
    for zone in (None, "UTC"):
        try:
            column[:8].cast(pa.timestamp("ns", zone))
            return _from_numbers(values.numbers(column.cast(pa.timestamp("ns", zone))))
        except pa.ArrowInvalid:
            continue
    codes, texts = values.encode(column, exact=True)
    times = _from_numbers(values.numbers(texts, where, decimal))
    written = np.isnan(times) & ~values.is_blank(texts)
    if not written.any():
        return times[codes]
    readings = []
    for reading in _readings(texts.filter(written), day_first):
        times[written] = reading
        readings.append(times[codes])
    together = graph[1:] == graph[:-1]
    if not np.array_equal(np.diff(readings[0])[together], np.diff(readings[-1])[together], equal_nan=True):
        value = texts[codes[(readings[0] != readings[-1]).argmax()]]
        raise InputError(f"{where}: {value} may have the day or the month first: give --day-first or --no-day-first")
    return readings[0]


def milliseconds(column: Column, unit: float, where: str, decimal: str | None) -> NDArray[np.float64]:
    """Return durations: numbers of `unit` milliseconds each, or text with its own unit (12ms, 1.5 s, 00:00:02)."""
    lengths = values.numbers(column, where, decimal) * (1e3 if pa.types.is_duration(column.type) else unit)
    unread = np.isnan(lengths)
    if values.is_text(column) and unread.any():
        texts = pc.replace_substring(values.as_text(column.filter(unread)), ",", "." if decimal == "," else "")
        lengths[unread] = pd.to_timedelta(texts.to_pylist(), errors="coerce") / pd.Timedelta(milliseconds=1)
    return lengths


def _from_numbers(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Read numbers as seconds, or as finer units since 1970 where their size says so, or as 20240131235959."""
    size = np.abs(numbers)
    times = np.round(numbers * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3))
    compact = (numbers > 1.9e13) & (numbers < 2.2e13)
    if compact.any():
        times[compact] = _parse(pa.array(numbers[compact].astype(np.int64)).cast(pa.string()))
    return np.where(np.isfinite(times), times, np.nan)


def _readings(texts: pa.Array, day_first: bool | None) -> list[NDArray[np.float64]]:
    """Return the times under each order of day and month that fits the most texts."""
    for pattern, replacement in _RESPELLINGS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    unclear = values.matches(texts, _DAY_AND_MONTH)
    if not unclear.any():
        return [_parse(texts)]
    if day_first is None and values.matches(texts, r"^\d+\.\d+\.")[unclear].all():
        day_first = True
    texts = pc.replace_substring_regex(texts, r"^(\d{1,2}[./-]\d{1,2}[./-])(\d\d)\b", r"\120\2")
    orders = [r"\3-\2-\1", r"\3-\1-\2"] if day_first is None else [r"\3-\2-\1" if day_first else r"\3-\1-\2"]
    spellings = [pc.replace_substring_regex(texts, _DAY_AND_MONTH, order) for order in orders]
    misfits = [values.matches(spelling, r"^\d{4}-(1[3-9]|[2-9]\d)").sum() for spelling in spellings]
    return [_parse(spelling) for spelling, misfit in zip(spellings, misfits, strict=True) if misfit == min(misfits)]


def _parse(texts: pa.Array) -> NDArray[np.float64]:
    series = pd.Series(texts.to_pylist(), dtype=object)
    times = np.full(len(series), np.nan)
    for spelling in ("ISO8601", "mixed"):  # the second is slow, and takes only what the first left
        left = np.isnan(times) & values.matches(texts, r"\d")
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(series[left], format=spelling, utc=True, errors="coerce").dt.as_unit("us")
        times[left] = np.where(parsed.isna(), np.nan, parsed.array.asi8)
    return times
