"""Present CSV and Parquet files as the batches (X, y, sample_weight) of `Dataset.from_batches`."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from boostcore._data.feature_schema.schema import Schema, resolve_categorical_flags
from boostcore._io.tables.arrow_text import is_text_column, map_text_values
from boostcore._io.tables.csv_file import CsvFile
from boostcore._io.tables.dialect import CsvDialect
from boostcore._io.tables.name_matching import (
    fold_text,
    format_names,
    normalize_text,
    parse_category,
)
from boostcore._io.tables.readers import SchemaReader, open_files
from boostcore._io.tables.table_file import ColumnType, TableFile, TypeRequest
from boostcore._typing import FilePath

# (Arrow table of the features, y, sample_weight)
type TrainingBatch = tuple[Any, NDArray[Any] | None, NDArray[Any] | None]

# Bounds the memory of the check for categories that differ only in letter case.
_MAX_TRACKED_CATEGORIES = 100_000
# A CSV target is converted to int64 only up to this magnitude, where float64 is still exact.
_MAX_INTEGER_TARGET = 2e15


class TrainingFiles:
    """The files of one training table. The constructor checks their headers and infers the types.

    The parameters are those of `Dataset.from_files`. Column names are taken from the first file. If
    `schema` is not None, it determines the features and their types.

    Attributes
    ----------
    target_name : str or None
        The name of the target column in the first file.
    categorical_features
        The parameter, with names as in the first file and without the target.
    """

    def __init__(
        self,
        paths: FilePath | Iterable[FilePath],
        dialect: CsvDialect,
        target: str | None,
        weight: str | None,
        drop: Sequence[str],
        categorical_features: Any,
        schema: Schema | None,
    ) -> None:
        self._files = open_files(paths, dialect)
        first_file = self._files[0]
        self.target_name = target and first_file.find_column(target)
        self._weight_name = weight and first_file.find_column(weight)
        if self.target_name is not None and self.target_name == self._weight_name:
            raise ValueError(f"Column {target!r} cannot be both the target and the weight.")
        dropped_names = [drop] if isinstance(drop, str) else list(drop)
        self._feature_names = self._find_feature_names(dropped_names)
        self._schema_reader = schema and SchemaReader(schema)
        # The first form seen of each category, by (column name, case-folded category).
        self._seen_categories: dict[tuple[str, str], str] = {}
        self.categorical_features, is_target_categorical = self._resolve_categorical_names(
            categorical_features
        )
        self._type_requests = self._make_type_requests(is_target_categorical)
        if schema is None:
            self._check_same_columns(dropped_names)
        self._column_types = self._infer_column_types()

    @contextmanager
    def open_batches(self) -> Iterator[Callable[[], Iterator[TrainingBatch]]]:
        """Yield the `make_iterator` function for `Dataset.from_batches`.

        Parsing CSV is slow, so the first pass pickles the parsed batches to a private temporary
        file, from which later passes load them. Parquet files are read again in every pass.
        """
        n_cached_batches: dict[TableFile, int] = {}

        def make_iterator() -> Iterator[TrainingBatch]:
            cache_file.seek(0)
            for file in self._files:
                if file in n_cached_batches:
                    yield from (pickle.load(cache_file) for _ in range(n_cached_batches[file]))
                    continue
                for n_batches, batch in enumerate(self._iter_training_batches(file), 1):
                    if isinstance(file, CsvFile):
                        pickle.dump(batch, cache_file, protocol=5)
                        n_cached_batches[file] = n_batches
                    yield batch

        with TemporaryFile() as cache_file:
            yield make_iterator

    def _find_feature_names(self, dropped_names: list[str]) -> list[str]:
        """Return the columns of the first file that are not the target, the weight or dropped."""
        first_file = self._files[0]
        excluded_names = {self.target_name, self._weight_name}
        for name in dropped_names:
            # A dropped column need only exist in one file. If it is in none, `find_column` raises.
            is_in_any_file = any(file.has_column(name) for file in self._files)
            if first_file.has_column(name) or not is_in_any_file:
                excluded_names.add(first_file.find_column(name))
        feature_names = [name for name in first_file.names if name not in excluded_names]
        if not feature_names:
            raise ValueError(
                f"{first_file.path} has no column left to use as a feature.{first_file.header_hint}"
            )
        return feature_names

    def _resolve_categorical_names(self, categorical_features: Any) -> tuple[Any, bool]:
        """Return `categorical_features` without the target, and whether it listed the target."""
        if not isinstance(categorical_features, list | tuple):
            return categorical_features, False
        items = [
            self._files[0].find_column(item) if isinstance(item, str) else item
            for item in categorical_features
        ]
        return [item for item in items if item != self.target_name], self.target_name in items

    def _make_type_requests(self, is_target_categorical: bool) -> dict[str, TypeRequest]:
        """Return a request for each column whose type does not come from the schema."""
        flags = resolve_categorical_flags(self.categorical_features, self._feature_names)
        requests: dict[str, TypeRequest] = {}
        if not self._schema_reader:
            for name, flag in zip(self._feature_names, flags, strict=True):
                requests[name] = "categories" if flag else "any"
        if self.target_name:
            requests[self.target_name] = "categories" if is_target_categorical else "labels"
        if self._weight_name:
            requests[self._weight_name] = "numbers"
        return requests

    def _check_same_columns(self, dropped_names: list[str]) -> None:
        """Require the columns of the first file in all others, apart from dropped columns."""
        first_file, *other_files = self._files
        required_names = [
            *self._feature_names,
            *filter(None, (self.target_name, self._weight_name)),
        ]
        for file in other_files:
            allowed_names = [*required_names, *filter(file.has_column, dropped_names)]
            expected_names = set(map(file.find_column, allowed_names))
            if extra_names := [name for name in file.names if name not in expected_names]:
                raise ValueError(
                    f"{file.path} has {format_names(extra_names)}, which {first_file.path} lacks."
                )

    def _infer_column_types(self) -> dict[str, ColumnType]:
        """Combine the types that the files infer into one type per column.

        Text in any file makes a categorical or target column text. In other columns the first
        non-text type takes precedence, so that text in another file raises a parse error.
        """
        types_by_file = [file.infer_column_types(self._type_requests) for file in self._files]
        column_types: dict[str, ColumnType] = {}
        for name, request in self._type_requests.items():
            inferred = [file_types[name] for file_types in types_by_file if name in file_types]
            non_text = [column_type for column_type in inferred if column_type != "text"]
            if name == self._weight_name or not inferred:
                column_types[name] = "numbers"
            elif not non_text or ("text" in inferred and request in ("categories", "labels")):
                column_types[name] = "text"
            else:
                column_types[name] = non_text[0]
        return column_types

    def _iter_training_batches(self, file: TableFile) -> Iterator[TrainingBatch]:
        n_rows = 0
        for X, columns in self._iter_parsed_batches(file):
            y, weights = (
                None if name is None else convert_target_column(columns[name], name, file, n_rows)
                for name in (self.target_name, self._weight_name)
            )
            n_rows += len(X)
            yield X, y, weights
        if not n_rows and len(self._files) == 1:
            raise ValueError(f"{file.path} has no rows.")

    def _iter_parsed_batches(self, file: TableFile) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield (Arrow table of the features, the arrays of `_column_types` by name)."""
        batches: Iterable[tuple[Any, list[Any]]]
        if self._schema_reader:
            batches = self._schema_reader.iter_batches(file, self._column_types, [])
        else:
            batches = ((None, arrays) for arrays in file.iter_batches(self._column_types, []))
        for X, arrays in batches:
            columns = dict(zip(self._column_types, arrays, strict=True))
            for name, column_type in self._column_types.items():
                if column_type == "text" and isinstance(file, CsvFile):
                    normalize = partial(self._normalize_category, name)
                    columns[name] = map_text_values(columns[name], normalize)
                elif column_type == "text" and not is_text_column(columns[name]):
                    raise ValueError(
                        f"Column {name!r} contains text in a CSV file, but not in {file.path}."
                    )
            if X is None:
                X = pa.table({name: columns[name] for name in self._feature_names})
            yield X, columns

    def _normalize_category(self, name: str, text: str) -> str | None:
        """Return the category for a CSV field of column `name`, or None if the value is missing.

        Unless the column is in `categorical_features`, markers such as "NA" are missing, and two
        categories that differ only in letter case raise ValueError.
        """
        if self._type_requests[name] == "categories":
            return normalize_text(text) or None
        if (category := parse_category(text)) is None:
            return None
        key = (name, fold_text(category))
        if len(self._seen_categories) < _MAX_TRACKED_CATEGORIES:
            self._seen_categories.setdefault(key, category)
        if (previous_category := self._seen_categories.get(key, category)) != category:
            raise ValueError(
                f"Column {name!r} contains both {previous_category!r} and {category!r}. Use the "
                "same letter case or, if they are different categories, name the column in "
                "categorical_features."
            )
        return category


def convert_target_column(
    column: Any, name: str, file: TableFile, n_previous_rows: int
) -> NDArray[Any]:
    """Convert one batch of the target or weight column `name` from Arrow to NumPy.

    Integer-valued numbers from a CSV file become int64, so that class labels are integers.

    Raises
    ------
    ValueError
        If a value is missing. `n_previous_rows` gives the row number in the message.
    """
    is_missing = column.is_null(nan_is_null=True)
    if is_missing.true_count:
        row_number = n_previous_rows + is_missing.index(True).as_py() + 1
        message = f"Column {name!r} of {file.path} has no value in data row {row_number:,}."
        if isinstance(file, CsvFile) and is_text_column(column):
            message += " If a value such as NA is a label, name the column in categorical_features."
        raise ValueError(message)
    if is_text_column(column):
        encoded = column.dictionary_encode()  # equal labels then share one string object
        return np.array(encoded.dictionary.to_pylist(), object)[np.asarray(encoded.indices)]
    values = column.to_numpy(zero_copy_only=False)
    if isinstance(file, CsvFile) and values.dtype.kind == "f":
        rounded = values.clip(-_MAX_INTEGER_TARGET, _MAX_INTEGER_TARGET).round()
        if (rounded == values).all():
            return values.astype(np.int64)
    return values
