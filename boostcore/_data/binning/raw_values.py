"""`RawValues`: the unbinned values of some columns of a `BinnedMatrix`, for linear leaves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._typing import FloatArray, IndexArray


@dataclass(frozen=True, slots=True, kw_only=True)
class RawValues:
    """Encoded float64 values, with NaN for missing. All subsets of the rows share `values`.

    Attributes
    ----------
    features : ndarray of shape (n_columns,)
        The ascending feature index of each column.
    bounds : ndarray of shape (n_columns, 2)
        The finite range of each column's training values, without outliers.
    values : ndarray of shape (n_columns, n_input_rows)
        Stored by column, so that a tree reads only the memory of its own features.
    rows : ndarray of shape (n_rows,)
        For each row of the `BinnedMatrix`, its index in each column.
    """

    features: NDArray[np.int32]
    bounds: FloatArray
    values: FloatArray
    rows: NDArray[np.int32]

    def take_rows(self, rows: IndexArray) -> Self:
        """Return the rows at the indices `rows`, without a copy of `values`."""
        return replace(self, rows=self.rows[rows])

    def to_array(self) -> FloatArray:
        """Return the values of the matrix's rows, with shape (n_rows, n_columns), row-major."""
        return np.ascontiguousarray(self.values.T[self.rows])

    def create_reader(self, features: list[int]) -> ColumnReader:
        """Return a reader of `features`. One that is not in `self.features` reads as missing."""
        columns = dict(
            zip(self.features.tolist(), self.values.take(self.rows, axis=1), strict=True)
        )
        missing = np.broadcast_to(np.nan, len(self.rows))
        return ColumnReader([(columns.get(i, missing), None) for i in features], len(self.rows))
