"""The DuckDB macros that parse the text of one CSV field.

A "parser" is a macro with the parameter `field`. It returns the value, or NULL if the text is not
in its format. `type_inference` selects one parser for each column.
"""

from boostcore._io.tables.dialect import CsvDialect
from boostcore._io.tables.name_matching import NON_TEXT_MISSING_MARKERS
from boostcore._io.tables.table_file import ColumnType

# The general parsers and the type that each returns, in order of preference.
PARSER_TYPES: dict[str, ColumnType] = {
    "parse_custom_date": "dates",  # by the user's `date_format`
    "parse_number": "numbers",
    "parse_date": "dates",  # unambiguous: the year comes first, or the month is a name
    "parse_day_first": "dates",
    "parse_month_first": "dates",
    "parse_time": "times",
}
# These replace `parse_number` for integers that float64 would round.
INTEGER_PARSERS = ("parse_int64", "parse_uint64")
# This replaces `parse_date` for timestamps with nanoseconds.
NANOSECOND_PARSER = "parse_nanoseconds"

# A non-zero digit after the sixth, or the ninth, decimal place of the seconds.
SUB_MICROSECOND_PATTERN = r":\d\d[.,]\d{6}0*[1-9]"
_SUB_NANOSECOND_PATTERN = r":\d\d[.,]\d{9}0*[1-9]"
_FOUR_DIGIT_YEAR_PATTERN = r"[-/., ].*[-/. ]\d{4}\b|^\s*\d{4}\.\d+\."

_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def build_macros(dialect: CsvDialect) -> dict[str, str]:
    """Return the SQL body of each macro by name, in an order in which they can be created.

    Besides the parsers, there are the predicates `is_missing` and `has_nanoseconds`.
    """
    number = "field" if dialect.decimal == "." else "translate(field, ',.', '.,')"
    unambiguous_date = _build_strptime(
        "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y.%m.%d"
    )
    # DuckDB's cast truncates to microseconds, so the next three digits are extracted separately.
    nanoseconds = r"rpad(regexp_extract(field, ':\d\d[.,]\d{6}(\d+)', 1), 3, '0')::INTEGER"
    macros = {
        "parse_custom_date": "NULL::TIMESTAMPTZ",
        # The two patterns share no subexpression, such as trim(field): DuckDB would evaluate that
        # for every field, instead of only for those that are not numbers.
        "parse_number": (
            f"coalesce(TRY_CAST({number} AS DOUBLE), "
            "CASE WHEN regexp_full_match(field, '(?i) *true *') THEN 1 "
            "WHEN regexp_full_match(field, '(?i) *false *') THEN 0 END)"
        ),
        "parse_date": (
            r"if(regexp_matches(field, '^\s*\d{4}[-/]'), TRY_CAST(field AS TIMESTAMPTZ), "
            f"{unambiguous_date}::TIMESTAMPTZ)"
        ),
        "parse_day_first": _build_strptime("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"),
        "parse_month_first": _build_strptime("%m/%d/%Y", "%m-%d-%Y"),
        "parse_time": r"if(regexp_matches(field, '^\s*\d+:\d\d'), TRY_CAST(field AS TIME), NULL)",
        "parse_int64": _build_integer_cast("BIGINT"),
        "parse_uint64": _build_integer_cast("UBIGINT"),
        "parse_nanoseconds": (
            f"if(regexp_matches(field, '{_SUB_NANOSECOND_PATTERN}'), NULL, make_timestamp_ns("
            f"TRY_CAST(epoch_us(parse_date(field))::HUGEINT * 1000 + {nanoseconds} AS BIGINT)))"
        ),
        "is_missing": f"list_contains({list(NON_TEXT_MISSING_MARKERS)}, lower(trim(field)))",
        "has_nanoseconds": f"regexp_matches(field, '{SUB_MICROSECOND_PATTERN}')",
    }
    if dialect.date_format is not None:
        timestamp = "try_strptime(trim(field), getvariable('date_format'))::TIMESTAMPTZ"
        # %Y also accepts a two-digit year, which it would read as a year of the first century.
        macros["parse_custom_date"] = f"if(year({timestamp}) >= 100, {timestamp}, NULL)"
        macros["parse_day_first"] = macros["parse_month_first"] = "NULL::TIMESTAMP"
    return macros


def _build_strptime(*date_formats: str) -> str:
    """Return SQL that parses any of `date_formats`, optionally followed by a time of day."""
    formats = [date + time for time in _TIME_FORMATS for date in date_formats]
    # The pattern rejects two-digit years, which %Y would accept, and fails faster than strptime.
    return (
        f"if(regexp_matches(field, '{_FOUR_DIGIT_YEAR_PATTERN}'), "
        f"try_strptime(trim(field), {formats}), NULL)"
    )


def _build_integer_cast(sql_type: str) -> str:
    """Return SQL that parses only integer literals. A cast alone would round decimal fractions."""
    return rf"if(regexp_matches(field, '^\s*[-+]?\d+\s*$'), TRY_CAST(field AS {sql_type}), NULL)"
