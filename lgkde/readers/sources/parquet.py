"""Tables from Parquet files."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.csv

from lgkde.errors import InputError
from lgkde.readers import limits
from lgkde.readers.sources.files import File
from lgkde.readers.sources.tables import LocatedRows, Table, standard_names

_BATCH_ROWS = 250_000


def parquet_table(file: File) -> Table:
    with file.open(seekable=True) as stream:
        header = _parquet(file, stream).schema_arrow.names
    columns = standard_names(header, file.name)
    return Table(file.name, columns, partial(_batches, file, columns))


def _parquet(file: File, stream: object) -> Any:
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(stream, buffer_size=limits.MIB, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        cause = error if file.packed_size else "it is empty and holds no graphs"
        raise InputError(f"{file.name} cannot be read as Parquet: {cause}") from error
    size = sum(parquet.metadata.row_group(group).total_byte_size for group in range(parquet.num_row_groups))
    limits.check(size, limits.unpacked(file.packed_size), file.name, "unpacked bytes")
    return parquet


def _batches(file: File, columns: list[str]) -> Iterator[LocatedRows]:
    def locate(first: int, row: int) -> str:
        return f"{file.name}, row {first + row}"

    with file.open(seekable=True) as stream:
        first = 1
        try:
            for batch in _parquet(file, stream).iter_batches(_BATCH_ROWS, use_threads=False):
                plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns]
                yield pa.table(plain, columns), partial(locate, first)
                first += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file.name}, from row {first}: damaged Parquet: {error}") from error
