"""Timestamps and durations, as numbers. A column has one unit, and one order of day and month."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lgkde.data import values
from lgkde.data.options import SECONDS, Options
from lgkde.data.values import Column
from lgkde.errors import InputError
from lgkde.readers.building.written_times import DAY, parse, unwrapped, written_times

_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by the number of digits
# Clocks that count 100 ns: the counts that they give in this age, and the count at the start of 1970.
_TICKS = [
    (1.5e16, 2.5e16, 0),  # Unix
    (1.25e17, 1.45e17, 116_444_736e9),  # Windows
    (6.3e17, 6.5e17, 621_355_968e9),  # .NET
]
_SURELY_CLOCKS, _PERHAPS_CLOCKS = 15, 8  # different seconds, none over 59. In a count of seconds, 4 in 10 would be


def microseconds(
    column: Column, graph: NDArray[np.int32], where: str, decimal: str | None, options: Options
) -> NDArray[np.float64]:
    """Return each row's time, or NaN. A spelling may be unclear only if no gap within a graph depends on it."""
    if pa.types.is_temporal(column.type) and not pa.types.is_time(column.type):
        return np.round(values.numbers(column) * 1e6)
    if "%" in options.get("time_format", ""):
        codes, texts = values.encode(column, exact=True)
        if options["time_format"] == "%H%M%S":  # as a number, it loses its first zeros
            texts = pc.if_else(pc.utf8_is_digit(texts), pc.utf8_lpad(texts, 6, "0"), texts)
        return written_times(texts, codes, graph, where, options)
    if not (values.is_text(column) or pa.types.is_time(column.type)):
        return _from_numbers(values.numbers(column), graph, where, options)
    if (stamps := _iso(column)) is not None:
        return np.round(values.numbers(stamps) * 1e6)
    codes, texts = values.encode(column, exact=True)
    hadoop = values.matches(texts, r"^\d{6} \d{6}$")  # a date and a time, and no number with a space for thousands
    numbers = np.where(hadoop, np.nan, values.numbers(texts, where, decimal))
    padded = bool(values.matches(texts, r"^0\d{5}([.,]\d+)?$").any())
    times = _from_numbers(numbers[codes], graph, where, options, padded)
    written = np.isnan(numbers) & ~values.is_blank(texts)
    if written.any():
        rows = written[codes]
        times[rows] = written_times(
            texts.filter(written), (np.cumsum(written) - 1)[codes[rows]], graph[rows], where, options
        )
    return times


def time_order(column: Column, times: NDArray[np.float64], graph: NDArray[np.int32]) -> NDArray[np.intp] | slice:
    """Return the stable order of each graph's rows by time, to the nanosecond."""
    steps = np.diff(times)[graph[1:] == graph[:-1]]
    if (steps > 0).all():
        return slice(None)
    if (finer := _nanoseconds(column)) is not None:
        return np.lexsort((finer, times, graph))
    return slice(None) if (steps >= 0).all() else np.lexsort((times, graph))


def milliseconds(column: Column, unit: float, where: str, decimal: str | None) -> NDArray[np.float64]:
    """Return durations: numbers of `unit` milliseconds each, or text with its own unit (12ms, 1.5 s, 00:00:02)."""
    lengths = values.numbers(column, where, decimal) * (1e3 if pa.types.is_duration(column.type) else unit)
    unread = np.isnan(lengths)
    if values.is_text(column) and unread.any():
        texts = pc.replace_substring(values.as_text(column.filter(unread)), ",", "." if decimal == "," else "")
        lengths[unread] = pd.to_timedelta(texts.to_pylist(), errors="coerce") / pd.Timedelta(milliseconds=1)
    return lengths


def _iso(column: Column) -> Column | None:
    for zone in (None, "UTC"):
        try:
            column[:8].cast(pa.timestamp("ns", zone))
            return column.cast(pa.timestamp("ns", zone))
        except pa.ArrowException:
            continue
    return None


def _nanoseconds(column: Column) -> NDArray[np.int64] | None:
    """Return what orders times within one microsecond, which a float cannot hold; None if nothing is that fine."""
    if pa.types.is_integer(column.type) or (pa.types.is_timestamp(column.type) and column.type.unit == "ns"):
        return column.cast(pa.int64(), safe=False).fill_null(0).to_numpy(zero_copy_only=False)
    if not values.is_text(column) or not values.matches(values.as_text(column[:1000]), r"[.,]\d{7}|\d{17}").any():
        return None
    texts = pc.utf8_trim_whitespace(values.as_text(column))
    if values.matches(texts, r"^[1-8]\d{16,18}$").all():
        return texts.cast(pa.int64()).to_numpy(zero_copy_only=False)
    if (stamps := _iso(texts)) is not None:
        return _nanoseconds(stamps)
    digits = pc.struct_field(pc.extract_regex(texts, r"[.,](?P<digits>\d{1,9})\d*(?:Z| ?[+-][\d:]+| \pL+)?$"), 0)
    return pc.utf8_rpad(digits.fill_null(""), 9, "0").cast(pa.int64()).to_numpy(zero_copy_only=False)


def _from_numbers(
    numbers: NDArray[np.float64], graph: NDArray[np.int32], where: str, options: Options, padded: bool = False
) -> NDArray[np.float64]:
    """Read numbers as seconds, as finer units where their size says so, as 20240131235959 or 235959, or as days."""
    numbers = np.where(np.abs(numbers) < 1e30, numbers, np.nan)
    known = ~np.isnan(numbers)
    if not known.any():
        return numbers
    if unit := SECONDS.get(options.get("time_format", "")):
        return np.round(numbers * (unit * 1e6))
    usual = float(np.median(np.abs(numbers[known])))
    if (compact := _compact(numbers, usual)) is not None:
        return compact
    if _are_days(numbers[known], graph[known], where):
        return np.round(numbers * 86_400e3) * 1e3  # a spreadsheet keeps milliseconds
    if (clocks := _clocks(numbers, graph, where, padded)) is not None:
        return clocks
    for least, most, epoch in _TICKS:
        if least < usual < most:
            return np.where(numbers == 0, 0, np.round((numbers - epoch) / 10))  # 0 is a time that was never set
    own = np.round(numbers * _unit(numbers))
    if ((own[known] > 1e15) & (own[known] < 2.5e15)).all():  # each is a date of this age, so units may be mixed
        return own
    return np.round(numbers * _unit(np.array(usual)))


def _unit(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    size = np.abs(numbers)
    return np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)


def _compact(numbers: NDArray[np.float64], usual: float) -> NDArray[np.float64] | None:
    digits = str(int(usual))
    if len(digits) not in _COMPACT or not digits.startswith(("19", "20", "21")):
        return None
    distinct, codes = np.unique(numbers, return_inverse=True)
    times = parse(pa.array([f"{number:.0f}" for number in distinct]), [_COMPACT[len(digits)]])[codes]
    unread = np.isnan(times) & ~np.isnan(numbers)
    return times if len(digits) == 14 or not (unread.any() or (distinct % 1 > 0).any()) else None


def _clocks(
    numbers: NDArray[np.float64], graph: NDArray[np.int32], where: str, padded: bool
) -> NDArray[np.float64] | None:
    """Read 235958 as 23:59:58, if each number is a time of day and a count of seconds would hardly be so.

    Where both fit and the gaps depend on it, ask. `padded` says that zeros fill some number to six digits.
    """
    if np.nanmin(numbers) < 0 or not (0 if padded else 10_000) <= np.nanmax(numbers) < 240_000:
        return None
    hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
    if (minutes >= 60).any() or (seconds >= 60).any():
        return None
    times = unwrapped(np.round((3600 * hours + 60 * minutes + seconds) * 1e6), graph, DAY)
    own, plain = (np.nansum(np.abs(np.diff(each))[graph[1:] == graph[:-1]]) for each in (times, numbers * 1e6))
    different = len(np.unique(seconds[~np.isnan(seconds)] // 1))
    if own > plain - 1e6:  # the reading changes no gap
        return None
    if different >= _SURELY_CLOCKS or (different >= 3 and (padded or 5 * own < plain)):
        return times
    like_a_count = np.nanmedian(numbers) < 10_000 or not (numbers % 1000 > 0).any()  # from near 0, or in thousands
    if like_a_count and not padded and different < _PERHAPS_CLOCKS:
        return None
    raise InputError(
        f"{where}: {np.nanmax(numbers):.0f} may be a time of day or a count of seconds: give --time-format %H%M%S or "
        "--time-format s"
    )


def _are_days(numbers: NDArray[np.float64], graph: NDArray[np.int32], where: str) -> bool:
    """Whether numbers are a spreadsheet's dates: days since 1900, with fractions that are whole seconds."""
    if numbers.min() < 30_000 or numbers.max() > 60_000:
        return False
    fine = np.unique(numbers[np.abs(numbers * 1e4 - np.round(numbers * 1e4)) > 1e-3])
    for per_day, least in ((86_400, 2), (86_400_000, 8)):
        if len(fine) >= least and (np.abs(fine * per_day - np.round(fine * per_day)) < 0.01).all():
            return True
    gaps = np.abs(np.diff(numbers))[graph[1:] == graph[:-1]]
    if len(fine) and gaps.any() and np.median(gaps[gaps > 0]) < 0.05:
        raise InputError(
            f"{where}: {fine[0]} may be a spreadsheet's date or a count of seconds: give --time-format days or "
            "--time-format s"
        )
    return False
