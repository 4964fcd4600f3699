"""The `ColumnView` adapter for SciPy sparse matrices and arrays."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from boostcore._data.inputs.column_view import ColumnView, check_shape
from boostcore._data.limits import MAX_ROWS


def adapt_sparse(X: Any, name: str, implicit_value: float) -> ColumnView:
    """Validate and wrap a sparse matrix whose unstored elements equal `implicit_value`.

    All indices are checked here, because one that is out of range would crash SciPy's C loops.
    """
    check_shape(X.shape, name)
    if X.dtype.kind not in "fiub":
        raise ValueError(f"Complex data not supported: {name} has dtype {X.dtype}.")
    compressed = X if getattr(X, "format", None) in ("csr", "csc") else X.tocsr()
    array_class = sparse.csr_array if compressed.format == "csr" else sparse.csc_array
    try:
        # `check_format` can replace attributes, so it runs on a new object with the same buffers.
        buffers = (compressed.data, compressed.indices, compressed.indptr)
        matrix = array_class(buffers, compressed.shape)
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is an invalid sparse matrix: {error}") from None
    if matrix.nnz > MAX_ROWS:
        raise ValueError(f"{name} has {matrix.nnz:,} entries; the limit is {MAX_ROWS:,}.")
    return _make_view(matrix, implicit_value)


def _make_view(matrix: Any, implicit_value: float) -> ColumnView:
    @cache
    def to_csc() -> Any:
        csc = matrix.tocsc()
        if not csc.has_canonical_format:
            csc = csc.copy() if csc is matrix else csc  # the user's buffers must not change
            csc.sum_duplicates()
        return csc

    def get_column(index: int) -> NDArray[Any]:
        csc = to_csc()
        entries = slice(*csc.indptr[index : index + 2])
        values = np.full(csc.shape[0], implicit_value, float if implicit_value else csc.dtype)
        values[csc.indices[entries]] = csc.data[entries]
        return values

    def slice_rows(rows: slice) -> ColumnView:
        return _make_view(matrix[rows], implicit_value)

    return ColumnView(
        matrix.shape[0],
        matrix.shape[1],
        None,
        get_column,
        to_csc=to_csc,
        implicit_value=implicit_value,
        slice_rows=slice_rows if matrix.format == "csr" else None,
    )
