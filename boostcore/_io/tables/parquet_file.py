"""The `TableFile` implementation for Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

import pyarrow as pa

from boostcore._io.tables.table_file import (
    ColumnTypes,
    TableFile,
    compute_batch_rows,
    wrap_read_errors,
)

_READ_BUFFER_BYTES = 2**16


class ParquetFile(TableFile):
    """A Parquet file. Columns keep their stored types, and an unnamed pandas index is omitted."""

    def __init__(self, path: Path) -> None:
        from pyarrow import parquet  # slow to import, and not needed for CSV

        with wrap_read_errors(path), path.open("rb") as file:
            schema = parquet.ParquetFile(file).schema_arrow
        index_names = (schema.pandas_metadata or {}).get("index_columns", ())
        names = [
            name
            for name in schema.names
            if not (name in index_names and name.startswith("__index_level_"))
        ]
        super().__init__(path, names)

    @override
    def iter_batches(
        self, column_types: ColumnTypes, verbatim_names: list[str]
    ) -> Iterator[list[Any]]:
        from pyarrow import parquet

        names = [self.find_column(name) for name in (*column_types, *verbatim_names)]
        batch_rows = compute_batch_rows(len(names))
        with wrap_read_errors(self.path), pa.OSFile(str(self.path)) as file:
            # These options stream each row group instead of loading it into memory.
            reader = parquet.ParquetFile(file, pre_buffer=False, buffer_size=_READ_BUFFER_BYTES)
            for batch in reader.iter_batches(batch_rows, columns=list(set(names))):
                yield [batch.column(name) for name in names]
