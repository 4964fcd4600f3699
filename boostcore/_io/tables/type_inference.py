"""Select the type of a CSV column, and the parser (see `csv_parsers`) that reads it.

One SQL query applies every parser to the distinct values of a sample of the column, and returns
`ParseCounts`. A column that resembles numbers or dates gets that type even if some fields cannot be
parsed, so that reading it raises an error instead of silently making it categorical.
"""

import re
from dataclasses import dataclass

from boostcore._io.tables.csv_parsers import (
    INTEGER_PARSERS,
    NANOSECOND_PARSER,
    PARSER_TYPES,
    SUB_MICROSECOND_PATTERN,
)
from boostcore._io.tables.table_file import ColumnType, TypeRequest
from boostcore._thresholds.model import CSV_NUMERIC_ROW_FRACTION

# Formatted numbers that no parser accepts, such as "1,234", "$5", "(3.5)" and "12%".
_NUMBER_LIKE_PATTERN = r"^[\s\p{Sc}(+\-\x{2212}]*\pN[\pN.,\x27\pZ]*([eE][-+]?\d+)?[\s\p{Sc}%)\-]*$"
# Dates in any order of their parts, including those with a two-digit year.
_DATE_LIKE_PATTERN = r"^\s*\d{1,4}([-/.](\d\d?|\pL{3})[-/.]| \pL{3} )\d{2,4}\b"
_MAX_QUOTED_CHARACTERS = 60

_COUNT_BY_PARSER = ", ".join(
    f"{parser}: count({parser}(field))" for parser in (*PARSER_TYPES, *INTEGER_PARSERS)
)
_FAILURE_BY_PARSER = ", ".join(
    f"{parser}: min(field) FILTER ({parser}(field) IS NULL)" for parser in PARSER_TYPES
)
# The SQL aggregates for the fields of `ParseCounts`, in order. They apply to a relation with one
# row per distinct non-missing value: its text `field`, and its number of occurrences `n_rows`.
PARSE_COUNT_AGGREGATES = f"""
    count(*),
    {{{_COUNT_BY_PARSER}}},
    {{{_FAILURE_BY_PARSER}}},
    count(*) FILTER (
        parse_number(field) IS NOT NULL OR regexp_matches(field, '{_NUMBER_LIKE_PATTERN}')
    ),
    count(*) FILTER (regexp_matches(field, '{_DATE_LIKE_PATTERN}')),
    coalesce(sum(n_rows) FILTER (parse_number(field) IS NOT NULL), 0) / sum(n_rows),
    count(DISTINCT parse_number(field)),
    bool_or(abs(parse_number(field)) >= 2 ** 52),
    bool_or(has_nanoseconds(field)),
    bool_or(regexp_matches(field, '(?i)^\\s*(0\\d|true|false)')),
    min(field) FILTER (parse_day_first(field) != parse_month_first(field))
"""


@dataclass(frozen=True, slots=True)
class ParseCounts:
    """Statistics of the distinct non-missing values in a sample of one CSV column."""

    n_values: int
    n_parsed: dict[str, int]  # by parser: the number of values that it accepts
    failed_value: dict[str, str | None]  # by parser: a value that it rejects, if any
    n_number_like: int
    n_date_like: int
    numeric_row_fraction: float  # among the rows, not among the distinct values
    n_distinct_numbers: int  # less than n_values if, for example, both "1.1" and "1.10" occur
    has_large_numbers: bool  # of magnitude 2**52 or more, where float64 starts to round integers
    has_nanoseconds: bool
    has_non_canonical_numbers: bool  # such as "007" or "true", which parsing would change
    ambiguous_date: str | None  # a value that parses differently with its day or its month first

    @property
    def has_ambiguous_date_order(self) -> bool:
        """Whether both day-first and month-first parse all values, with different results."""
        n_day_first = self.n_parsed["parse_day_first"]
        n_month_first = self.n_parsed["parse_month_first"]
        return n_day_first == n_month_first == self.n_values and self.ambiguous_date is not None

    def infer_type(self, request: TypeRequest) -> ColumnType:
        """Return the type of the column. See `TypeRequest` for the effect of `request`."""
        parsed_type = self._find_parsed_type()
        if request == "categories":
            # Distinct categories must stay distinct, and keep their text.
            is_lossless = (
                not self.has_non_canonical_numbers and self.n_distinct_numbers == self.n_values
            )
            if parsed_type is None or (parsed_type == "numbers" and not is_lossless):
                return "text"
            return parsed_type
        if parsed_type is not None:
            changes_labels = parsed_type != "numbers" or self.has_non_canonical_numbers
            return "text" if request == "labels" and changes_labels else parsed_type
        n_dates = max(self.n_date_like, self.n_parsed["parse_date"])
        is_majority = 2 * max(self.n_number_like, n_dates) > self.n_values
        if is_majority or self.numeric_row_fraction > CSV_NUMERIC_ROW_FRACTION:
            return "dates" if n_dates >= self.n_number_like else "numbers"
        return "text"

    def _find_parsed_type(self) -> ColumnType | None:
        """Return the type of the first parser that accepts all values, or None."""
        for parser, column_type in PARSER_TYPES.items():
            if self.n_parsed[parser] == self.n_values:
                return column_type
        return None

    def select_parser(self, column_type: ColumnType, column_label: str) -> str:
        """Return the parser for `column_type`. `column_label` names the column in errors.

        Raises
        ------
        ValueError
            If no such parser accepts all values, or if the order of day and month is ambiguous.
        """
        candidates = [parser for parser in PARSER_TYPES if PARSER_TYPES[parser] == column_type]
        best_parser = max(candidates, key=self.n_parsed.__getitem__)
        if best_parser == "parse_number" and self.has_large_numbers:
            for parser in INTEGER_PARSERS:
                if self.n_parsed[parser] == self.n_values:
                    return parser
        if (value := self.failed_value[best_parser]) is not None:
            raise ValueError(format_parse_error(column_label, column_type, value))
        if best_parser == "parse_day_first" and self.has_ambiguous_date_order:
            raise ValueError(
                f"{column_label} contains {self.ambiguous_date!r}, which may have its day or its "
                "month first. Set date_format, such as '%d/%m/%Y'."
            )
        if best_parser == "parse_date" and self.has_nanoseconds:
            return NANOSECOND_PARSER
        return best_parser


def format_parse_error(column_label: str, column_type: ColumnType, value: str) -> str:
    """Return the message for a field `value` that cannot be parsed as `column_type`.

    The command line replaces phrases such as "Set date_format" with its own option names.
    """
    quoted_value = repr(value[:_MAX_QUOTED_CHARACTERS])
    if column_type != "numbers" and re.search(SUB_MICROSECOND_PATTERN, value):
        return (
            f"{column_label} contains {quoted_value}, which is finer than a microsecond. "
            "Nanoseconds are read only in year-first dates from 1678 to 2261, and only if the "
            "first rows have some. Round the column, or use Parquet."
        )
    hint = "Correct the value."
    if column_type == "dates":
        hint = "Set date_format, such as '%d/%m/%y'."
    elif column_type == "numbers" and re.fullmatch(r"\s*[-+]?\d*,\d+\s*", value):
        hint = "If that is a decimal comma, set decimal=','."
    return (
        f"{column_label} should contain {column_type}, but contains {quoted_value}. {hint} If the "
        "column is categorical, name it in categorical_features when training."
    )
