"""From bytes to rows and values: files, archives, downloads, delimited text, Parquet and JSON. No graphs yet."""
