"""Write a sequence of Arrow tables with the same columns as one CSV, gzip or Parquet file."""

import gzip
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from boostcore._io.tables.arrow_text import is_text_column

# A spreadsheet evaluates a field that starts like this as a formula (CSV injection).
_FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
# A number or a sign alone is harmless, and is not escaped.
_NUMBER_OR_SIGN_PATTERN = r"^ *[-+]?\d*\.?\d*([eE][-+]?\d+)? *$"
_NEEDS_QUOTES_PATTERN = r'^$|[",;\t\r\n]'
_GZIP_COMPRESSION_LEVEL = 3


def write_csv(tables: Iterator[Any], file: BinaryIO) -> None:
    """Write UTF-8 CSV with a header. Text that resembles a formula gets a leading apostrophe."""
    for index, table in enumerate(tables):
        if index == 0:
            names = _escape_formulas(pa.array(table.column_names)).to_pylist()
            file.write((",".join(map(_quote_if_needed, names)) + "\n").encode())
        columns = [
            _escape_formulas(column) if is_text_column(column) else column
            for column in table.columns
        ]
        # Arrow's style "needed" quotes every string, so it is used only if some string requires it.
        needs_quotes = any(
            pc.any(pc.match_substring_regex(column, _NEEDS_QUOTES_PATTERN)).as_py()
            for column in filter(is_text_column, columns)
        )
        options = csv.WriteOptions(
            include_header=False, quoting_style="needed" if needs_quotes else "none"
        )
        csv.write_csv(pa.table(columns, table.column_names), file, options)


def write_gzip(tables: Iterator[Any], file: BinaryIO) -> None:
    """Write gzip-compressed CSV."""
    with gzip.GzipFile("", "wb", _GZIP_COMPRESSION_LEVEL, file) as compressed_file:
        write_csv(tables, cast(BinaryIO, compressed_file))


def write_parquet(tables: Iterator[Any], file: BinaryIO) -> None:
    """Write Parquet with the schema of the first table, which must exist."""
    from pyarrow import parquet  # slow to import, and not needed for CSV

    first_table = next(tables)
    with parquet.ParquetWriter(file, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table.cast(first_table.schema))


def _escape_formulas(column: Any) -> Any:
    column = column.cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA_PATTERN),
        pc.match_substring_regex(column, _NUMBER_OR_SIGN_PATTERN),
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)


def _quote_if_needed(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if re.search(_NEEDS_QUOTES_PATTERN, name) else name
