"""Tables from delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lgkde.data import names
from lgkde.data.options import Options
from lgkde.data.values import DOUBT_BOTH, DOUBT_COMMA
from lgkde.errors import InputError
from lgkde.readers.sources.files import File
from lgkde.readers.sources.tables import LocatedRows, Table, standard_names


def delimited_table(file: File, options: Options) -> Table | None:
    """Find a file's separator and header; None if it is blank."""
    _, start = next(file.blocks(2**16), (1, ""))
    if not start.strip():
        return None
    if "\0" in start:
        raise InputError(f"{file.name} is not {file.encoding} text: if it is a table, give its --encoding")
    separator, line, header = _find_header(start, options)
    columns = standard_names(header, f"{file.name}, line {line}")
    decimal = options.get("decimal") or _decimal_mark(start, separator)
    return Table(file.name, columns, partial(_text_batches, file, separator, line, header, columns), decimal)


def _find_header(start: str, options: Options) -> tuple[str, int, list[str]]:
    """Return the separator, and the header's last line and cells.

    The header is the first row with the most known column names; failing that, the first full row of the usual width.
    """
    known = {name for usual in names.ROLES.values() for name in usual.split()} | names.named(options)
    known = {name.replace("_", "") for name in known}
    candidates: list[tuple[Any, int, int, str, int, list[str]]] = []
    for separator in ",\t;| ":
        reader = csv.reader(io.StringIO(start[: csv.field_size_limit()]), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, row) for row in islice(reader, 100) if any(map(str.strip, row))]
        widths = Counter(len(row) for _, row in rows)
        for line, row in rows[:30]:
            filled = [cell for cell in row if cell.strip()]
            hits = len(known & {names.standard(cell).replace("_", "") for cell in filled})
            plausible = separator != " " or (hits > 1 and all(cell.isidentifier() for cell in row))
            usual = widths[len(row)] * 2 > len(rows)
            rank = (plausible, hits if hits > 1 else 0, usual and len(filled) * 2 > len(row) > 1, usual and hits, -line)
            candidates.append((rank, len(row), -len(candidates), separator, line, row))
    return max(candidates)[3:] if candidates else (",", 1, [""])


def _decimal_mark(start: str, separator: str) -> str:
    """Return the mark to assume in a column whose own numbers leave it open."""
    if separator == ";":
        return "," if re.search(r'(^|;)[ "-]*[\d.]+,\d+[ "]*(;|$)', start, re.MULTILINE) else DOUBT_BOTH
    return DOUBT_COMMA


def _text_batches(
    file: File, separator: str, header_line: int, header: list[str], columns: list[str]
) -> Iterator[LocatedRows]:
    for first, block in _whole_records(file):
        if first <= header_line:
            skipped = block.split("\n", header_line - first + 1)
            first, block = header_line + 1, skipped[-1] if len(skipped) > header_line - first + 1 else ""
        if not block.strip():
            continue
        rows = partial(_rows, file.name, first, block, separator, len(columns))
        batch = _parse_fast(block, separator, columns)
        if batch is None:
            cells = zip(*(row for _, row in rows()), strict=True)
            batch = pa.table([pa.array(column, pa.string()) for column in cells], columns)
        again = pc.equal(batch[0], header[0])  # the header again, as in files that were joined
        if len(columns) > 1 and pc.any(again).as_py():
            again = pc.and_(again, pc.equal(batch[1], header[1]))
            batch = pa.table([pc.if_else(again, "", column) for column in batch.columns], columns)
        yield batch, partial(_locate, file.name, rows)


def _whole_records(file: File) -> Iterator[tuple[int, str]]:
    """Yield blocks of text that do not end inside a quoted cell."""
    held_line, held = 0, ""
    for line, block in file.blocks():
        if held:
            line, block, held = held_line, held + block, ""
        if '"' in block and block.count('"') % 2:
            cut, odd = len(block), True
            while odd and cut > 0 and len(block) - cut < 2**16:
                previous = block.rfind("\n", 0, cut - 1) + 1
                odd ^= bool(block.count('"', previous, cut) % 2)
                cut = previous
            if not odd:
                held_line, held, block = line + block.count("\n", 0, cut), block[cut:], block[:cut]
        yield line, block
    if held:
        yield held_line, held


def _parse_fast(block: str, separator: str, columns: list[str]) -> pa.Table | None:
    """Parse a tidy block; None if it has ragged rows or odd quoting."""
    quoted = '"' in block
    if quoted and (block.count('"') % 2 or f'{separator} "' in block):
        return None
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _rows(name: str, first: int, block: str, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Parse a block slowly, with line numbers. Comments become empty rows, and other ragged rows are refused."""
    reader = csv.reader(io.StringIO(block), delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for row in reader:
            if len(row) >= width and not any(map(str.strip, row[width:])):
                yield line, row[:width]
            elif any(map(str.strip, row)) and not row[0].startswith("#"):
                raise InputError(f"{name}, line {line}: the header has {width} cells, but this row has {len(row)}")
            elif row:
                yield line, [""] * width
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: a quoted cell is not closed properly ({error})") from error


def _locate(name: str, rows: Callable[[], Iterator[tuple[int, list[str]]]], row: int) -> str:
    return f"{name}, line {next(islice(rows(), row, None))[0]}"
