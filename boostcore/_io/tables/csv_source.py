"""A CSV file as a DuckDB table in which every column is text.

DuckDB detects the delimiter and splits the lines. Its type detection is not used; `csv_file` parses
the fields. To prevent SQL injection, no text from the user or the file enters a query: the path and
`date_format` are passed as variables, and the columns are named c0, c1 and so on.
"""

import codecs
import csv
import glob
import io
import os
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import mkstemp
from typing import Any

import duckdb
import pyarrow as pa

from boostcore._io.tables.csv_parsers import build_macros
from boostcore._io.tables.dialect import CsvDialect
from boostcore._io.tables.table_file import wrap_read_errors
from boostcore._runtime.parallel_policy import count_usable_cores

# `describe_ragged_rows` examines this many lines, which is more than DuckDB's detection samples.
_MAX_DIAGNOSED_LINES = 30_000
# It takes the most frequent candidate in this many lines as the delimiter.
_DELIMITER_SAMPLE_LINES = 9
_DELIMITERS = ",;\t|"


def open_database(dialect: CsvDialect) -> Any:
    """Return an in-memory DuckDB connection that has the parser macros for `dialect`."""
    database = duckdb.connect(
        config={
            "threads": count_usable_cores(),
            "autoinstall_known_extensions": False,  # never access the network
            "temp_directory": "",  # never spill to the working directory
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    for name, body in build_macros(dialect).items():
        database.execute(f"CREATE MACRO {name}(field) AS {body}")
    return database


class CsvSource:
    """One CSV file, read through `database`, a connection from `open_database`."""

    def __init__(self, path: Path, dialect: CsvDialect, database: Any) -> None:
        self._path, self._dialect, self._database = path, dialect, database
        self._utf8_path = str(path.absolute())
        if codecs.lookup(dialect.encoding).name not in ("utf-8", "utf-8-sig"):
            # DuckDB lacks most encodings, including Excel's cp1252, so it reads a temporary copy.
            descriptor, self._utf8_path = mkstemp(".csv")
            weakref.finalize(self, os.unlink, self._utf8_path)
            with (
                open(descriptor, "w", encoding="utf-8", newline="") as utf8_copy,
                self._open_text() as text,
            ):
                shutil.copyfileobj(text, utf8_copy)

    @contextmanager
    def _open_text(self) -> Iterator[io.TextIOWrapper]:
        """Open the original file for reading in Python. Arrow decompresses it if necessary."""
        with (
            wrap_read_errors(self._path, UnicodeError),
            io.TextIOWrapper(
                pa.input_stream(self._path), self._dialect.encoding, newline=""
            ) as text,
        ):
            yield text

    @contextmanager
    def open_cursor(self) -> Iterator[Any]:
        """Yield a cursor with this file's SQL variables. DuckDB errors become ValueError."""
        # DuckDB expands wildcards in a path.
        variables = {"path": glob.escape(self._utf8_path), "date_format": self._dialect.date_format}
        with wrap_read_errors(self._path, duckdb.Error), self._database.cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            for name, value in variables.items():
                cursor.execute(f"SET VARIABLE {name} = ?", [value])
            yield cursor

    def build_table_sql(self, n_columns: int | None = None) -> str:
        """Return a table expression for the data rows, with columns c0 to c<n_columns - 1>.

        If `n_columns` is None, the header is included as the first row.
        """
        names = [f"c{index}" for index in range(n_columns or 0)]
        header = f"true, names = {names}" if names else "false"
        skip = "" if self._dialect.skip is None else f", skip = {int(self._dialect.skip)}"
        return (
            f"read_csv(getvariable('path'), header = {header}{skip}, all_varchar = true, "
            "hive_partitioning = false, comment = '', allow_quoted_nulls = false, "
            # DuckDB's detection would disable quoting if the first rows have no quotes.
            "quote = '\"', escape = '\"')"
        )

    def read_header(self) -> tuple[str | None, ...]:
        """Return the fields of the header line, with None for an empty field."""
        try:
            with self.open_cursor() as cursor:
                rows = cursor.sql(f"FROM {self.build_table_sql()} LIMIT 1").fetchall()
        except ValueError as error:
            if "utf-8" in str(error):
                hint = "Set encoding, such as cp1252."
                raise ValueError(f"{self._path} is not in utf-8. {hint}") from None
            if "dialect" in str(error):
                cause = self.describe_ragged_rows() or "Its line ends or quotes are inconsistent."
                raise ValueError(f"Cannot read {self._path} as CSV. {cause}") from None
            raise
        if not rows:
            raise ValueError(f"{self._path} is empty.")
        return rows[0]

    def describe_ragged_rows(self) -> str:
        """Describe the first line whose field count differs from the first line's, or return "".

        At such a line, DuckDB either fails or treats all preceding lines as a title above the
        header, and in neither case reports the line number.
        """
        with suppress(ValueError, csv.Error), self._open_text() as text:
            n_skipped = self._dialect.skip or 0
            lines = list(islice(text, n_skipped, _MAX_DIAGNOSED_LINES))
            delimiter = max(_DELIMITERS, key="".join(lines[:_DELIMITER_SAMPLE_LINES]).count)
            rows = csv.reader(lines, delimiter=delimiter)
            n_fields = len(next(filter(None, rows), ()))
            for row in filter(None, rows):
                if len(row) != n_fields:
                    return (
                        f"Line {n_skipped + rows.line_num:,} has {len(row)} field(s), but the "
                        f"first has {n_fields}."
                    )
        return ""
