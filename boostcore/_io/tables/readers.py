"""Open CSV and Parquet files, and read from them the features of an existing model or Dataset."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._io.tables.arrow_text import is_text_column, map_text_values
from boostcore._io.tables.csv_file import CsvFile
from boostcore._io.tables.csv_source import open_database
from boostcore._io.tables.dialect import CsvDialect
from boostcore._io.tables.name_matching import NameMatcher, parse_category
from boostcore._io.tables.parquet_file import ParquetFile
from boostcore._io.tables.table_file import ColumnType, ColumnTypes, TableFile
from boostcore._typing import FilePath

_PARQUET_MAGIC = b"PAR1"


def open_files(paths: FilePath | Iterable[FilePath], dialect: CsvDialect) -> list[TableFile]:
    """Open each path as Parquet or CSV, according to its content, and read its header."""
    path_list = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not path_list:
        raise ValueError("No files were given.")
    get_database = cache(partial(open_database, dialect))  # opened for the first CSV file, if any
    return [_open_file(Path(path), dialect, get_database) for path in path_list]


def _open_file(path: Path, dialect: CsvDialect, get_database: Callable[[], Any]) -> TableFile:
    if not path.is_file():
        problem = "is a directory or a pipe, not a file" if path.exists() else "does not exist"
        raise FileNotFoundError(f"{path} {problem}.")
    with path.open("rb") as file:
        is_parquet = file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
    return ParquetFile(path) if is_parquet else CsvFile(path, dialect, get_database())


class SchemaReader:
    """Reads the features of `schema` from files, each with the type that it had in training.

    Attributes
    ----------
    unknown_categories : dict
        For each feature in which one was read, the first value that is not a training category.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._category_matchers = {
            feature.name: NameMatcher(
                value for value in feature.categories if isinstance(value, str)
            )
            for feature in schema.features
            if feature.categories and _get_column_type(feature) == "text"
        }
        self.unknown_categories: dict[Any, Any] = {}

    def resolve_column_types(
        self, file: TableFile, other_names: Iterable[str]
    ) -> dict[str, ColumnType]:
        """Return the column of `file` for each feature, in order, with its type.

        If the schema has no names, the features are all columns except `other_names`, in order.
        """
        features = self._schema.features
        if self._schema.has_names:
            names = [_find_feature_column(file, str(feature.name)) for feature in features]
        else:
            file.check_header()
            excluded_names = set(map(file.find_column, other_names))
            names = [name for name in file.names if name not in excluded_names]
        if len(names) != len(features):
            raise ValueError(
                f"The model takes {len(features)} columns by position, but {file.path} has "
                f"{len(names)}."
            )
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"{file.path} has one column {duplicates[0]!r}, which matches several features."
            )
        return dict(zip(names, map(_get_column_type, features), strict=True))

    def iter_batches(
        self, file: TableFile, extra_types: ColumnTypes, verbatim_names: list[str]
    ) -> Iterator[tuple[Any, list[Any]]]:
        """Yield (Arrow table of the features, other arrays) for each non-empty batch.

        The other arrays are the columns of `extra_types`, then those of `verbatim_names` unparsed.
        """
        features = self._schema.features
        feature_types = self.resolve_column_types(file, [*extra_types, *verbatim_names])
        names = [str(feature.name) for feature in features]
        for arrays in file.iter_batches({**feature_types, **extra_types}, verbatim_names):
            for i, feature in enumerate(features):
                if feature.name in self._category_matchers and is_text_column(arrays[i]):
                    match_category = partial(self._match_category, feature.name)
                    arrays[i] = map_text_values(arrays[i], match_category)
                elif feature.is_categorical and _get_column_type(feature) == "numbers":
                    for value in arrays[i].unique().drop_null().to_pylist():
                        if value == value and value not in feature.category_indices:
                            self.unknown_categories.setdefault(feature.name, value)
            if len(arrays[0]):
                yield pa.table(arrays[: len(names)], names), arrays[len(names) :]

    def _match_category(self, feature_name: Any, text: str) -> str | None:
        """Return the training category that `text` matches, or None to treat it as missing."""
        category = self._category_matchers[feature_name].find_match(text)
        if category is None and parse_category(text) is not None:
            self.unknown_categories.setdefault(feature_name, text)
        return category


def _get_column_type(feature: FeatureInfo) -> ColumnType:
    if feature.time_kind:
        return "dates" if feature.time_kind == "dates" else "times"
    # A categorical feature without categories accepts any value, so it is read as text.
    is_text = feature.categories == () or str in map(type, feature.categories or ())
    return "text" if is_text else "numbers"


def _find_feature_column(file: TableFile, name: str) -> str:
    if not file.has_column(name):
        # A model imported from LightGBM has underscores in place of spaces.
        name = next((other for other in file.names if other.replace(" ", "_") == name), name)
    return file.find_column(name)
