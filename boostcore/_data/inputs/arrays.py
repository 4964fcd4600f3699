"""The `ColumnView` adapters for NumPy arrays, nested lists and dicts of columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.column_view import ColumnView, check_shape
from boostcore._data.inputs.columns import MAX_EXACT_INTEGER, convert_array_column


def convert_losslessly(values: Any, name: str) -> NDArray[Any]:
    """Convert `values` to an array that preserves the mask and the type of each element.

    NumPy's type promotion would convert the numbers in a mixed list to strings or timestamps, and
    would round large integers to float64. Such input becomes an object array instead.
    """
    try:
        array = np.asanyarray(values) if np.ma.is_masked(values) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a table: {error}") from None
    is_sequence = isinstance(values, list | tuple)
    may_be_rounded = is_sequence or (array.ndim == 1 and not isinstance(values, np.ndarray))
    if (is_sequence and array.dtype.kind in "USmM") or (
        may_be_rounded and array.dtype.kind == "f" and (abs(array) >= MAX_EXACT_INTEGER).any()
    ):
        return np.array(values.to_list() if hasattr(values, "to_list") else values, dtype=object)
    return array


def adapt_named_arrays(columns: dict[Hashable, NDArray[Any]], name: str) -> ColumnView:
    """Wrap 1-D arrays by column name. 0-D arrays form a table of one row."""
    columns = {key: np.atleast_1d(values) for key, values in columns.items()}
    names, arrays = list(columns), list(columns.values())
    for key, values in columns.items():
        if len(values) != len(arrays[0]):
            raise ValueError(
                f"Column {key!r} of {name} has {len(values)} rows, not {len(arrays[0])}."
            )
    return ColumnView(
        len(arrays[0]) if arrays else 0,
        len(names),
        names,
        lambda index: convert_array_column(arrays[index], names[index]),
        slice_rows=lambda rows: adapt_named_arrays(
            {key: columns[key][rows] for key in names}, name
        ),
    )


def adapt_array(array: NDArray[Any], name: str) -> ColumnView:
    """Wrap a 2-D array, or a 1-D structured array whose fields are the columns."""
    if array.dtype.names and array.ndim == 1:
        return adapt_named_arrays({key: array[key] for key in array.dtype.names}, name)
    check_shape(array.shape, name)
    # Row-major columns are read in groups. That applies only to columns that are read in place,
    # because a group of converted columns would hold many copies in memory at once.
    is_zero_copy = array.dtype.kind in "fiub" and array.dtype.isnative and type(array) is np.ndarray
    return ColumnView(
        len(array),
        array.shape[1],
        None,
        lambda index: convert_array_column(array[:, index], index),
        is_row_major=is_zero_copy and abs(array.strides[1]) < abs(array.strides[0]),
        slice_rows=lambda rows: adapt_array(array[rows], name),
    )
