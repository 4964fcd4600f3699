"""`RawInput`: an unbinned X, for ensembles of other libraries' estimators, which read X themselves.

It provides the row and column selections that bagging, AdaBoost and stacking need, and retains the
container type of X where possible.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, override

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import indexable

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.binning.in_memory import fit_bins
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.hashing import HashArray
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.arrays import convert_losslessly
from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.table_source import InputSource
from boostcore._sklearn_api import safe_indexing
from boostcore._thresholds.model import DEFAULT_MAX_BINS
from boostcore._typing import FloatArray


@dataclass(frozen=True)
class RawInput(InputSource):
    """An array, data frame, sparse matrix or list. It need not be 2-D: a list of texts is valid."""

    data: Any

    @classmethod
    def from_input(cls, X: Any, name: str = "X") -> Self:
        """Wrap X, after converting it to a type that scikit-learn can index by row."""
        if isinstance(X, BaseDataset):
            raise TypeError(
                f"{name} is a Dataset, which only boostcore's trees can read. Pass the raw table."
            )
        is_dict_of_columns = isinstance(X, Mapping) and not sparse.issparse(X)  # DOK is a dict
        if is_dict_of_columns or getattr(getattr(X, "dtype", None), "names", None):
            return cls(_convert_to_pandas(X, name))
        if type(X).__name__ == "RecordBatch":
            return cls(nw.from_arrow(X, backend="pyarrow").to_native())
        return cls(indexable(X)[0])

    @property
    @override
    def n_rows(self) -> int:
        return self.data.shape[0] if hasattr(self.data, "shape") else len(self.data)

    @property
    def n_columns(self) -> int | None:
        """The number of columns, or None if the data is not 2-D."""
        if hasattr(self.data, "shape"):
            return self.data.shape[1] if len(self.data.shape) == 2 else None
        return len(self.data[0]) if isinstance(self.data[0], list | tuple | np.ndarray) else None

    @property
    def _frame(self) -> nw.DataFrame[Any] | None:
        frame = nw.from_native(self.data, pass_through=True)
        return frame if isinstance(frame, nw.DataFrame) else None

    def infer_schema(self) -> Schema | None:
        """Return a schema with the column names but no types, or None if the data is not 2-D."""
        if self.n_columns is None:
            return None
        frame = self._frame
        names = range(self.n_columns) if frame is None else frame.columns
        return Schema(tuple(map(FeatureInfo, names)), frame is not None)

    def align_to_schema(self, schema: Schema | None) -> Self:
        """Select and order the columns to match `schema`, by the rules of boostcore's trees."""
        input_schema = self.infer_schema()
        if schema is None or input_schema is None:
            return self
        names = [feature.name for feature in input_schema.features]
        indices = schema.locate_columns(names if input_schema.has_names else None, len(names))
        return self.select_columns(None if indices == list(range(len(names))) else indices)

    def select_columns(self, indices: Any) -> Self:
        """Return the columns at `indices`, or all columns if it is None.

        A data frame becomes an array if `indices` has duplicates, because its names must be unique.
        """
        if indices is None:
            return self
        if isinstance(self.data, list):
            return type(self)(convert_losslessly(self.data, "X")).select_columns(indices)
        has_duplicate_names = self._frame is not None and len(set(indices)) < len(indices)
        table = np.asarray(self.data) if has_duplicate_names else self.data
        return type(self)(safe_indexing(table, indices, axis=1))

    def prepend_columns(self, values: FloatArray) -> Any:
        """Return a table with the columns of `values` followed by those of the data.

        Stacking with `passthrough=True` uses this. The result is a CSR matrix for sparse data, a
        data frame for a frame with non-numeric columns, and an array otherwise.
        """
        if isinstance(self.data, list):
            convert = (
                _convert_to_pandas if isinstance(self.data[0], Mapping) else convert_losslessly
            )
            return type(self)(convert(self.data, "X")).prepend_columns(values)
        if sparse.issparse(self.data):
            return sparse.hstack([values, self.data], format="csr")
        frame = self._frame
        if frame is None:
            array = np.asarray(self.data)
        elif all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes()):
            array = frame.select(nw.all().cast(nw.Float64)).to_numpy()
        else:
            return _prepend_frame_columns(frame, values)
        # With a string array, `hstack` would convert `values` to strings.
        is_numeric = array.dtype.kind in "fiub"
        return np.hstack([values, array if is_numeric else np.array(self.data, object)])

    def take_rows(self, rows: NDArray[Any], n_jobs: int | None = 1) -> Self:
        """Return the rows at `rows`. `n_jobs` is ignored; it matches `BinnedMatrix.take_rows`."""
        return type(self)(safe_indexing(self.data, rows))

    def to_binned_matrix(self, max_bins: int = DEFAULT_MAX_BINS) -> BinnedMatrix | None:
        """Bin the data in order to find duplicate rows. Return None if it is not a valid table."""
        if self.n_columns is None:
            return None
        data = self.data
        if sparse.issparse(data):
            # Drop the empty columns, which after feature hashing are the majority.
            data = data.tocsr()[:, np.unique(data.tocsr().indices)]
        binning = BinningConfig(max_bins=max_bins)
        try:
            return fit_bins(adapt_input(data), None, binning, ExecutionConfig())
        except TypeError, ValueError:
            return None

    def hash_rows(self) -> HashArray:
        """Return a distinct value for each row, because only the estimator can interpret a row."""
        return np.arange(self.n_rows, dtype=np.uint64)


def _convert_to_pandas(X: Any, name: str) -> Any:
    """Convert a dict, a structured array or a list of dicts, which scikit-learn cannot index."""
    import pandas as pd

    adapt_input(X, name)  # validates X, with boostcore's error messages
    is_single_row = isinstance(X, Mapping) and not any(map(np.ndim, X.values()))
    return pd.DataFrame([X] if is_single_row else X)


def _prepend_frame_columns(frame: nw.DataFrame[Any], values: FloatArray) -> Any:
    """Name the columns of `values` "prediction_0" and so on, avoiding the existing names."""
    frame = frame.rename({name: str(name) for name in frame.columns})
    prefix = "prediction_"
    while any(name.startswith(prefix) for name in frame.columns):
        prefix = f"next_{prefix}"
    new_columns = [
        nw.new_series(f"{prefix}{i}", column, backend=frame.implementation)
        for i, column in enumerate(np.ascontiguousarray(values.T))
    ]
    frame = nw.maybe_reset_index(frame)  # pandas would otherwise align the columns by index
    column_order = [column.name for column in new_columns] + frame.columns
    return frame.with_columns(new_columns).select(column_order).to_native()
