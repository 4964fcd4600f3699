"""The `ColumnView` adapter for pandas, polars and Arrow tables.

polars and Arrow are read through narwhals. pandas is read directly, because narwhals does not
expose the category codes and missing-value masks that pandas already stores.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError, NarwhalsError
from numpy.typing import NDArray

from boostcore._data.inputs.column_view import ColumnView
from boostcore._data.inputs.columns import (
    MIN_LARGE_INTEGER,
    ColumnData,
    DictionaryColumn,
    convert_array_column,
    convert_dictionary_column,
)
from boostcore._thresholds.speed import PANDAS_BLOCK_COLUMNS, PANDAS_BLOCK_MAX_ROWS


def adapt_dataframe(X: Any, name: str) -> ColumnView:
    """Wrap an eager data frame. `name` is the name of the argument, for error messages."""
    try:
        frame = nw.from_native(X, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame) and hasattr(X, "num_rows"):
            frame = nw.from_arrow(X, backend="pyarrow")  # for example, a RecordBatch
    except DuplicateError as error:
        raise ValueError(f"The columns of {name} need distinct names. {error}") from None
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"{name} is a {type(X).__name__}. Collect it into a pandas, polars or Arrow table."
        )
    names: list[Any] = list(frame.columns)
    if frame.implementation.is_pandas():
        return _adapt_pandas(frame.to_native(), names, name)
    return ColumnView(
        len(frame),
        len(names),
        names,
        lambda index: _read_series(frame.get_column(names[index]), names[index]),
        slice_rows=lambda rows: adapt_dataframe(frame[rows].to_native(), name),
    )


def read_first_row(X: Any) -> dict[Hashable, Any] | None:
    """Return the first row of a data frame by column name, or None if it must be read by column."""
    if type(X).__module__.startswith("pandas"):
        try:
            names, values = X.columns.tolist(), X.to_numpy(object)[0].tolist()
        except NotImplementedError:  # raised for some Arrow dtypes
            return None
    elif isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        names, values = frame.columns, next(frame.iter_rows())
    else:
        return None
    record = dict(zip(names, values, strict=True))
    return record if len(record) == len(names) else None  # `adapt_dataframe` rejects duplicates


def _adapt_pandas(frame: Any, names: list[Any], name: str) -> ColumnView:
    dtypes = frame.dtypes.tolist()
    if names and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        from boostcore._data.inputs.sparse import adapt_sparse  # imports SciPy

        if len(set(dtypes)) > 1:
            sparse_dtype_class = type(dtypes[0])
            frame = frame.astype(sparse_dtype_class(float, 0))
        return replace(adapt_sparse(frame.sparse.to_coo(), name, 0.0), names=names, slice_rows=None)

    @lru_cache(2)
    def get_column_block(start: int) -> NDArray[Any] | None:
        """Return the columns from `start` on as one array, if they are short and of one dtype.

        For a short column, the overhead of a pandas lookup exceeds the cost of copying the rows.
        """
        dtype, *other_dtypes = set(dtypes[start : start + PANDAS_BLOCK_COLUMNS])
        if other_dtypes or not isinstance(dtype, np.dtype) or len(frame) > PANDAS_BLOCK_MAX_ROWS:
            return None
        return frame.iloc[:, start : start + PANDAS_BLOCK_COLUMNS].to_numpy()

    def get_column(index: int) -> ColumnData:
        index_in_block = index % PANDAS_BLOCK_COLUMNS
        block = get_column_block(index - index_in_block)
        if block is None:
            return _read_pandas_series(frame.iloc[:, index], names[index])
        return convert_array_column(block[:, index_in_block], names[index])

    def slice_rows(rows: slice) -> ColumnView:
        return _adapt_pandas(frame.iloc[rows], names, name)

    return ColumnView(len(frame), len(names), names, get_column, slice_rows=slice_rows)


def _read_pandas_series(series: Any, name: Hashable) -> ColumnData:
    dtype, values = series.dtype, series.array
    if isinstance(dtype, np.dtype):
        return convert_array_column(series.to_numpy(), name)
    if hasattr(dtype, "pyarrow_dtype"):  # ArrowDtype
        return _read_series(nw.from_native(values.__arrow_array__(), series_only=True), name)
    if dtype.name == "category":
        categories = dtype.categories.tolist()
        return convert_dictionary_column(values.codes, categories, bool(dtype.ordered), name)
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "fiub":  # nullable, such as Int64
        return np.ma.array(values.to_numpy(dtype.numpy_dtype, na_value=0), mask=values.isna())
    if dtype.type is str:
        codes, categories = series.factorize()
        return DictionaryColumn(codes, categories.tolist())
    if hasattr(dtype, "tz"):  # DatetimeTZDtype
        values = values.tz_convert(None)
    elif hasattr(dtype, "freq"):  # PeriodDtype
        values = values.to_timestamp()
    return convert_array_column(np.asarray(values), name)


def _read_series(series: nw.Series[Any], name: Hashable) -> ColumnData:
    """Convert a polars or Arrow column, and add its name and dtype to any conversion error."""
    try:
        return _convert_series(series, name)
    except (NarwhalsError, NotImplementedError, ValueError) as error:
        raise ValueError(f"Column {name!r} of X, of type {series.dtype}: {error}") from None


def _convert_series(series: nw.Series[Any], name: Hashable) -> ColumnData:
    # The series is renamed because polars interprets a name like "^a.*$" as a regular expression.
    series, dtype = series.alias("column"), series.dtype
    if dtype == nw.Enum or nw.is_ordered_categorical(series):
        return _encode_series(series, series.cat.get_categories().to_list(), True, name)
    if dtype in (nw.String, nw.Categorical):
        # The cast converts Arrow's string_view type, which `replace_strict` does not support.
        series = series.cast(nw.String) if dtype == nw.String else series
        return _encode_series(series, series.unique().drop_nulls().to_list(), False, name)
    if dtype in (nw.Int128, nw.UInt128) or (dtype == nw.Decimal and _has_large_values(series)):
        return convert_array_column(np.array(series.to_list(), object), name)
    if dtype == nw.Decimal or (dtype == nw.Boolean and series.null_count()):
        series = series.cast(nw.Float64)
    elif dtype.is_integer() and series.null_count():
        return np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy())
    return convert_array_column(series.to_numpy(), name)


def _has_large_values(series: nw.Series[Any]) -> bool:
    return bool((series.cast(nw.Float64).abs().max() or 0) >= MIN_LARGE_INTEGER)


def _encode_series(
    series: nw.Series[Any], categories: list[Any], is_ordered: bool, name: Hashable
) -> ColumnData:
    if not categories:
        return DictionaryColumn(np.full(len(series), -1, np.int8), categories, is_ordered)
    codes = series.replace_strict(categories, list(range(len(categories))), return_dtype=nw.Int32)
    return convert_dictionary_column(codes.fill_null(-1).to_numpy(), categories, is_ordered, name)
