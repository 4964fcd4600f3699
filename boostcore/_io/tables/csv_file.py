"""The `TableFile` implementation for CSV: builds the queries that infer types and parse columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

from boostcore._io.tables.csv_parsers import NANOSECOND_PARSER
from boostcore._io.tables.csv_source import CsvSource
from boostcore._io.tables.dialect import CsvDialect
from boostcore._io.tables.name_matching import normalize_text
from boostcore._io.tables.table_file import (
    ColumnType,
    ColumnTypes,
    TableFile,
    TypeRequests,
    compute_batch_rows,
)
from boostcore._io.tables.type_inference import (
    PARSE_COUNT_AGGREGATES,
    ParseCounts,
    format_parse_error,
)
from boostcore._thresholds.model import (
    CSV_INFERENCE_FIELDS,
    CSV_INFERENCE_MAX_ROWS,
    CSV_INFERENCE_MIN_ROWS,
)

# A query reports an unparsable field by raising "<prefix><column index>:<field>".
_PARSE_ERROR_PREFIX = "unparsable field in column "
_TITLE_HINT = "If there is a title above the header, set skip to its number of lines."


class CsvFile(TableFile):
    """A CSV file. Unnamed columns at either end, such as a pandas index, are omitted."""

    def __init__(self, path: Path, dialect: CsvDialect, database: Any) -> None:
        self._source = CsvSource(path, dialect, database)
        self._has_explicit_skip = dialect.skip is not None
        # A cache by column name. None means that the column has no values.
        self._parse_counts: dict[str, ParseCounts | None] = {}
        self._header = header = [normalize_text(name or "") for name in self._source.read_header()]
        self._table_sql = self._source.build_table_sql(len(header))
        last_named = max((index for index, name in enumerate(header) if name), default=0)
        indices = range(0 if header[0] else 1, last_named + 1)
        names = [header[index] or f"column {index + 1}" for index in indices]
        self._sql_names = {name: f"c{index}" for name, index in zip(names, indices, strict=True)}
        super().__init__(path, names)

    @property
    @override
    def header_hint(self) -> str:
        if ragged_rows := self._source.describe_ragged_rows():
            return f" {ragged_rows}"
        resembles_title = len(self._header) == 1 or 2 * self._header.count("") >= len(self._header)
        return f" {_TITLE_HINT}" if resembles_title else ""

    @override
    def check_header(self) -> None:
        if not self._has_explicit_skip and (ragged_rows := self._source.describe_ragged_rows()):
            raise ValueError(f"Cannot find the header of {self.path}. {ragged_rows} {_TITLE_HINT}")
        # pandas writes the header 0, 1, 2... for a frame without column names.
        is_default_header = self.names == [str(index) for index in range(len(self.names))]
        is_numeric = all(re.fullmatch(r"[-+.,\deE]+|nan", name) for name in self.names)
        if is_numeric and not is_default_header:
            raise ValueError(
                f"The first line of {self.path} contains numbers. It must name the columns."
            )

    @override
    def infer_column_types(self, requests: TypeRequests) -> dict[str, ColumnType]:
        return {
            name: counts.infer_type(requests[name])
            for name, counts in self._get_parse_counts(requests).items()
            if counts
        }

    @override
    def iter_batches(
        self, column_types: ColumnTypes, verbatim_names: list[str]
    ) -> Iterator[list[Any]]:
        expressions = list(self._build_column_expressions(column_types))
        expressions += [self._sql_names[self.find_column(name)] for name in verbatim_names]
        select_list = ", ".join([self._build_non_empty_test(), *expressions])
        self.n_empty_rows = 0
        try:
            with self._source.open_cursor() as cursor:
                result = cursor.sql(f"SELECT {select_list} FROM {self._table_sql}")
                for batch in result.to_arrow_reader(compute_batch_rows(len(expressions))):
                    is_non_empty, *arrays = batch.columns
                    self.n_empty_rows += is_non_empty.false_count
                    if is_non_empty.false_count:
                        arrays = batch.filter(is_non_empty).columns[1:]
                    yield arrays
        except ValueError as error:
            index, _, value = str(error).partition(_PARSE_ERROR_PREFIX)[2].partition(":")
            if not index.isdigit():
                raise
            name, column_type = list(column_types.items())[int(index)]
            message = format_parse_error(self._describe_column(name), column_type, value)
            raise ValueError(message) from None

    def _get_parse_counts(self, requests: TypeRequests) -> dict[str, ParseCounts | None]:
        """Return the statistics of the requested columns that are not text, computing them once."""
        file_names = {name: self.find_column(name) for name in requests if requests[name] != "text"}
        # Any row can show that parsing a categorical column would merge or change its categories.
        for scans_all_rows in (False, True):
            names = [
                file_name
                for name, file_name in file_names.items()
                if (requests[name] == "categories") == scans_all_rows
                and file_name not in self._parse_counts
            ]
            self._compute_parse_counts(names, scans_all_rows)
        return {name: self._parse_counts[file_name] for name, file_name in file_names.items()}

    def _compute_parse_counts(self, names: list[str], scans_all_rows: bool) -> None:
        """Fill `_parse_counts` from the first rows, or from all rows if those are inconclusive."""
        if not names:
            return
        n_sample_rows = CSV_INFERENCE_FIELDS // len(names)
        n_sample_rows = min(max(n_sample_rows, CSV_INFERENCE_MIN_ROWS), CSV_INFERENCE_MAX_ROWS)
        limit = "" if scans_all_rows else f"LIMIT {n_sample_rows}"
        select_list = ", ".join(self._sql_names[name] for name in names)
        # Unpivoting to (column, field) pairs lets one set of aggregates serve all columns.
        rows = f"SELECT {select_list} FROM {self._table_sql} {limit}"
        fields = f"UNPIVOT ({rows}) ON COLUMNS(*) INTO NAME sql_name VALUE field"
        values = f"SELECT sql_name, field, count(*) AS n_rows FROM ({fields}) GROUP BY ALL"
        query = (
            f"SELECT sql_name, {PARSE_COUNT_AGGREGATES} FROM ({values}) "
            "WHERE NOT is_missing(field) GROUP BY sql_name"
        )
        with self._source.open_cursor() as cursor:
            results = {row[0]: ParseCounts(*row[1:]) for row in cursor.sql(query).fetchall()}
        self._parse_counts |= {name: results.get(self._sql_names[name]) for name in names}
        if not scans_all_rows:
            inconclusive_names = [
                name
                for name in names
                if (counts := self._parse_counts[name]) is None or counts.has_ambiguous_date_order
            ]
            self._compute_parse_counts(inconclusive_names, scans_all_rows=True)

    def _build_column_expressions(self, column_types: ColumnTypes) -> Iterator[str]:
        """Yield SQL that parses each column, and raises an error for an unparsable field."""
        counts_by_name = self._get_parse_counts(column_types)
        for index, (name, column_type) in enumerate(column_types.items()):
            field, counts = self._sql_names[self.find_column(name)], counts_by_name.get(name)
            if column_type == "text" or counts is None:
                yield field if column_type == "text" else "NULL::DOUBLE"
                continue
            parser = counts.select_parser(column_type, self._describe_column(name))
            value = f"{parser}({field})"
            if column_type != "numbers" and parser != NANOSECOND_PARSER:
                value = f"if(has_nanoseconds({field}), NULL, {value})"  # never truncate silently
            error = f"error('{_PARSE_ERROR_PREFIX}{index}:' || {field})"
            yield f"coalesce({value}, CASE WHEN NOT is_missing({field}) THEN {error} END)"

    def _build_non_empty_test(self) -> str:
        """Return SQL for whether a row has any field that is not blank."""
        if len(self._header) == 1:
            # A row with a missing value is written as "", whereas a blank line is NULL.
            return "c0 IS NOT NULL"
        # Testing the first non-NULL field nearly always suffices, and avoids the concatenation.
        fields = ", ".join(f"c{index}" for index in range(len(self._header)))
        return f"if(trim(coalesce({fields})) != '', true, trim(concat({fields})) != '')"

    def _describe_column(self, name: str) -> str:
        return f"Column {name!r} of {self.path}"
