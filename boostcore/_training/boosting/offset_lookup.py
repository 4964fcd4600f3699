"""Find the offsets of the rows that a scorer predicts, if it copies, reorders or subsets its X."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.raw_input import RawInput
from boostcore._typing import FloatArray

_NO_ROW = -1


class OffsetLookup:
    """The offsets of the rows of one X, of shape (n_rows, n_outputs), by the rows' values.

    Equal rows with different offsets are distinguished by their order if all rows are present, and
    otherwise by a pandas index.
    """

    def __init__(self, X: Any, offset: FloatArray) -> None:
        self._X, self._offset = X, offset

    def equals_offset(self, offset: Any) -> bool:
        """Return whether `offset` is that of all rows, in their order."""
        values = np.asarray(offset)
        return np.array_equal(values[:, None] if values.ndim == 1 else values, self._offset)

    def find_offset(self, X: Any) -> FloatArray:
        """Return the offset of each row of `X`. Raise ValueError if one is unknown or ambiguous."""
        keys, labels = _compute_row_keys(X), _get_index_labels(X)
        if keys == self._keys and labels in (None, self._labels):
            return self._offset
        rows = np.array([self._rows_by_key.get(key, _NO_ROW) for key in keys], np.intp)
        if labels is not None:
            for index in np.flatnonzero(rows == _NO_ROW).tolist():
                rows[index] = self._rows_by_labeled_key.get((keys[index], labels[index]), _NO_ROW)
        if _NO_ROW not in rows:
            return self._offset[rows]
        if keys == self._keys:
            return self._offset
        raise ValueError(
            f"Row {rows.argmin()} of the X that a scorer predicts is not a validation row, or "
            "equals several with different offsets. Give the scorer a parameter named offset, and "
            "pass the offset of these rows to the prediction method."
        )

    @cached_property
    def _keys(self) -> Sequence[Hashable]:
        return _compute_row_keys(self._X)

    @cached_property
    def _labels(self) -> list[Hashable] | None:
        return _get_index_labels(self._X)

    @cached_property
    def _rows_by_key(self) -> dict[Hashable, int]:
        return self._map_keys_to_rows(self._keys)

    @cached_property
    def _rows_by_labeled_key(self) -> dict[Hashable, int]:
        if self._labels is None:
            return {}
        return self._map_keys_to_rows(list(zip(self._keys, self._labels, strict=True)))

    def _map_keys_to_rows(self, keys: Sequence[Hashable]) -> dict[Hashable, int]:
        """Map each key to its first row, or to `_NO_ROW` if its rows have different offsets."""
        offsets, rows = self._offset.tolist(), dict[Hashable, int]()
        for row, key in enumerate(keys):
            first_row = rows.setdefault(key, row)
            if offsets[first_row] != offsets[row]:
                rows[key] = _NO_ROW
        return rows


def _compute_row_keys(X: Any) -> Sequence[Hashable]:
    """Return one key per row, which is equal for rows with equal values."""
    if isinstance(X, BaseDataset):
        return X._to_binned_matrix().hash_rows().tolist()
    table = RawInput.from_input(X).data
    if sparse.issparse(table):
        table = table.tolil()
        rows = zip(table.rows, table.data, strict=True)
        return [repr(row) for row in rows]
    if isinstance(frame := nw.from_native(table, pass_through=True), nw.DataFrame):
        return [repr(list(row)) for row in frame.iter_rows()]
    # Unlike the values, their text is equal for NaN.
    return [repr(row) for row in np.asarray(table, object).tolist()]


def _get_index_labels(X: Any) -> list[Hashable] | None:
    return X.index.tolist() if hasattr(X, "iloc") else None
