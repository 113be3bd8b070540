"""Open a table file with the reader that its suffix calls for."""

from lgkde.data.options import Options
from lgkde.readers.sources.delimited import delimited_table
from lgkde.readers.sources.files import File
from lgkde.readers.sources.parquet import parquet_table
from lgkde.readers.sources.tables import Table


def open_table(file: File, options: Options) -> Table | None:
    """Open a Parquet or delimited file; None if it is blank."""
    return parquet_table(file) if file.suffix in (".parquet", ".pq") else delimited_table(file, options)
