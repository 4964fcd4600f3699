"""`TableFile`, the interface of CSV and Parquet files, and the column types that it reads."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from boostcore._io.tables.name_matching import NameMatcher, format_names
from boostcore._thresholds.speed import (
    FILE_BATCH_ELEMENTS,
    FILE_BATCH_MAX_ROWS,
    FILE_BATCH_MIN_ROWS,
)

# The type as which a CSV column is parsed. Error messages show these strings.
type ColumnType = Literal["numbers", "dates", "times", "text"]
type ColumnTypes = Mapping[str, ColumnType]  # by column name

# A type, or a request to infer one. "any" is for an ordinary feature, "categories" for a column in
# `categorical_features`, and "labels" for the target. The last two stay text if parsing would lose
# information, such as the leading zeros of "007".
type TypeRequest = ColumnType | Literal["any", "categories", "labels"]
type TypeRequests = Mapping[str, TypeRequest]  # by column name

_MAX_CAUSE_CHARACTERS = 400


@contextmanager
def wrap_read_errors(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Convert Arrow errors, OSError and `error_types` to a one-line ValueError about `path`."""
    try:
        yield
    except (pa.ArrowException, OSError, *error_types) as error:
        # Omit DuckDB's suggestions of its own options, and its list of the dialects that it tried.
        cause = str(error).split("\n\n")[0].split("Possible")[0].split("The search")[0]
        cause = " ".join(cause.split())[:_MAX_CAUSE_CHARACTERS]
        raise ValueError(f"Cannot read {path}: {cause}") from None


def compute_batch_rows(n_columns: int) -> int:
    """Return the number of rows to read at a time from a file with `n_columns` selected columns."""
    return min(max(FILE_BATCH_ELEMENTS // n_columns, FILE_BATCH_MIN_ROWS), FILE_BATCH_MAX_ROWS)


class TableFile(ABC):
    """A file of named columns. Methods match the names that they receive with a `NameMatcher`.

    Attributes
    ----------
    path : Path
    names : list of str
        The column names.
    n_empty_rows : int
        The number of rows without any value that the last `iter_batches` skipped.
    """

    n_empty_rows = 0

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path, self.names, self._name_matcher = path, names, NameMatcher(names)
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"{path} has several columns named {format_names(duplicates)}.{self.header_hint}"
            )

    @property
    def header_hint(self) -> str:
        """A likely cause of unexpected column names, to append to a message. It may be empty."""
        return ""

    def check_header(self) -> None:  # noqa: B027
        """Raise ValueError if the header may be a data row.

        This is needed when columns are matched by index, where no name lookup would fail.
        """

    def has_column(self, name: str) -> bool:
        return self._name_matcher.find_match(name) is not None

    def find_column(self, name: str) -> str:
        """Return the element of `names` that matches `name`. Raise ValueError if there is none."""
        if (match := self._name_matcher.find_match(name)) is not None:
            return match
        hint = self.header_hint
        if not hint and (suggestion := self._name_matcher.find_similar(name)) is not None:
            raise ValueError(f"{self.path} has no column {name!r}. Did you mean {suggestion!r}?")
        raise ValueError(
            f"{self.path} has no column {name!r}. Its columns are: "
            f"{format_names(self.names) or 'none'}.{hint}"
        )

    def infer_column_types(self, requests: TypeRequests) -> dict[str, ColumnType]:
        """Return the inferred type of each requested column that needs parsing and has values."""
        return {}

    @abstractmethod
    def iter_batches(
        self, column_types: ColumnTypes, verbatim_names: list[str]
    ) -> Iterator[list[Any]]:
        """Yield lists of Arrow arrays: those of `column_types`, then `verbatim_names` unparsed."""
