"""`ColumnView`, the uniform view of X that binning and prediction read."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from boostcore._data.inputs.columns import ColumnData
from boostcore._data.limits import MAX_COLUMNS, MAX_ROWS


@dataclass(frozen=True)
class ColumnView:
    """A table whose columns are converted on demand, so that a dense X is never copied in full.

    A sparse X that is not in canonical CSC format is copied when its first column is read.

    Attributes
    ----------
    n_rows, n_columns : int
    names : list or None
        The column names, or None if columns are identified by index.
    get_column : callable
        Returns the column at an index. A column of a sparse table is returned dense.
    is_row_major : bool
        Whether adjacent columns share cache lines, and are therefore faster to read together.
    to_csc : callable or None
        Returns the table as a CSC array with sorted row indices and no duplicate entries, which
        may share memory with X. None if the table is dense.
    implicit_value : float
        The value of the elements that a sparse table does not store: 0 or NaN.
    slice_rows : callable or None
        Returns the view of a slice of the rows. None if slicing would be expensive.
    """

    n_rows: int
    n_columns: int
    names: list[Hashable] | None
    get_column: Callable[[int], ColumnData]
    is_row_major: bool = False
    to_csc: Callable[[], Any] | None = None
    implicit_value: float = 0.0
    slice_rows: Callable[[slice], ColumnView] | None = None


def check_shape(shape: tuple[int, ...], name: str) -> None:
    """Raise ValueError unless the argument `name` is 2-D, non-empty and within the size limits."""
    # scikit-learn's estimator checks match the wording of the first two messages.
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have 2 dimensions, not {len(shape)}. Reshape your data with "
            "reshape(-1, 1) if it is one feature, or reshape(1, -1) if it is one row."
        )
    if 0 in shape:
        empty_axis = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"{name} has 0 {empty_axis}(s) (shape={shape}) while a minimum of 1 is required."
        )
    for size, limit, axis in ((shape[0], MAX_ROWS, "rows"), (shape[1], MAX_COLUMNS, "columns")):
        if size > limit:
            raise ValueError(f"{name} has {size:,} {axis}; the limit is {limit:,}.")
