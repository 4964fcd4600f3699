"""Select the adapter for the type of X. Every fit and batch prediction starts here.

The sparse and data frame adapters are imported on first use, so that predicting on an array
imports only NumPy. For the same reason, types are detected by their attributes.
"""

from collections.abc import Hashable, Mapping
from typing import Any

from boostcore._data.inputs.arrays import adapt_array, adapt_named_arrays, convert_losslessly
from boostcore._data.inputs.column_view import ColumnView, check_shape


def adapt_input(X: Any, name: str = "X", implicit_value: float = 0.0) -> ColumnView:
    """Validate the shape of X and wrap it in a `ColumnView`, without copying numeric data.

    Parameters
    ----------
    X : array, sparse matrix, data frame, dict of columns, or list of rows
        A row of a list is a sequence, a mapping or a named tuple.
    name : str
        The name of the argument, for error messages.
    implicit_value : float
        The value of the elements that a sparse X does not store.
    """
    if hasattr(type(X), "tocsr"):
        from boostcore._data.inputs.sparse import adapt_sparse

        return adapt_sparse(X, name, implicit_value)
    if hasattr(type(X), "columns"):
        from boostcore._data.inputs.dataframes import adapt_dataframe

        view = adapt_dataframe(X, name)
    elif isinstance(X, Mapping):
        arrays = {key: convert_losslessly(values, name) for key, values in X.items()}
        view = adapt_named_arrays(arrays, name)
    elif isinstance(X, list) and X and all(map(_has_field_names, X)):
        records = [dict(row) if hasattr(row, "keys") else row._asdict() for row in X]
        keys = {key: None for record in records for key in record}  # an ordered set
        return adapt_input({key: [record.get(key) for record in records] for key in keys}, name)
    else:
        view = adapt_array(convert_losslessly(X, name), name)
    check_shape((view.n_rows, view.n_columns), name)
    return view


def _has_field_names(row: Any) -> bool:
    return hasattr(row, "keys") or hasattr(row, "_asdict")


def extract_single_row(X: Any) -> dict[Hashable, Any] | None:
    """Return the values of a one-row data frame by column name, or None for any other X."""
    if not hasattr(type(X), "columns") or not hasattr(type(X), "shape") or X.shape[0] != 1:
        return None
    from boostcore._data.inputs.dataframes import read_first_row

    return read_first_row(X)
