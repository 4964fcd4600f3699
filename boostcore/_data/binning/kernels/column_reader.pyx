"""Read blocks of input columns as float64, without the GIL.

Binning and prediction read the user's arrays in place through a `ColumnReader`, at any stride. Only
an array that is unaligned, or whose dtype is not in `DTYPE_CODES`, is copied to float64.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t

from boostcore._runtime.memory cimport get_data_pointer

import numpy as np

ctypedef fused InputValue:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef dict DTYPE_CODES = {
    np.dtype(np.float32): DTYPE_FLOAT32,
    np.dtype(np.float64): DTYPE_FLOAT64,
    np.dtype(np.int8): DTYPE_INT8,
    np.dtype(np.int16): DTYPE_INT16,
    np.dtype(np.int32): DTYPE_INT32,
    np.dtype(np.int64): DTYPE_INT64,
    np.dtype(np.uint8): DTYPE_UINT8,
    np.dtype(np.uint16): DTYPE_UINT16,
    np.dtype(np.uint32): DTYPE_UINT32,
    np.dtype(np.uint64): DTYPE_UINT64,
    np.dtype(bool): DTYPE_UINT8,
}


cdef class ColumnReader:
    """A set of columns with `n_rows` rows each. It keeps their arrays alive.

    Each item of `columns` is `(values, lookup)`, as `FeatureInfo.encode_column` returns it, or None
    for a column that `set_sparse_columns` will supply. If `lookup` is not None, `values` holds
    indices into it, and index -1 selects its last element.
    """

    def __cinit__(self, list columns, Py_ssize_t n_rows, ThreadPool pool=None):
        cdef Py_ssize_t i
        self.arena, self.pool = Arena(), pool or ThreadPool()
        self.n_rows, self.n_columns = n_rows, len(columns)
        self.sources = <ColumnSource*>self.arena.allocate_zeros(
            self.n_columns * sizeof(ColumnSource)
        )
        for i in range(self.n_columns):
            if columns[i] is None:
                continue
            values, lookup = columns[i]
            if values.shape != (n_rows,):
                raise ValueError(f"A column has shape {values.shape}, expected ({n_rows},).")
            self.set_source(&self.sources[i], values)
            if lookup is not None:
                # Copying the last element to the front makes index -1 valid in C, with no branch.
                lookup = np.concatenate([lookup[len(lookup) - 1:], lookup])
                self.sources[i].lookup = <const double*>self.arena.pin_array(lookup, "f8") + 1

    cdef int set_source(self, ColumnSource* source, object values) except -1:
        """Point `source` at a 1-D array, or at a float64 copy if it cannot be read in place."""
        if values.dtype not in DTYPE_CODES or not values.flags.aligned:
            values = values.astype(np.float64)
        self.arena.pinned_views.append(memoryview(values))
        source.data = <const char*>get_data_pointer(values)
        source.stride, source.dtype = values.strides[0], DTYPE_CODES[values.dtype]
        return 0

    def set_sparse_columns(self, matrix, column_indices, double implicit_value):
        """Read each column i that was passed as None from column `column_indices[i]` of `matrix`.

        `matrix` must be a validated CSC array in canonical format.
        """
        cdef ColumnSource entries = ColumnSource(NULL, 0, 0, NULL, NULL, 0)  # of all columns
        cdef const int64_t* indptr = <int64_t*>self.arena.pin_array(
            matrix.indptr.astype("i8"), "i8"
        )
        cdef Py_ssize_t i, column
        # `rows` marks a column as sparse, so it must not be NULL even if there are no entries.
        rows = np.require(matrix.indices, "i4", ["C", "A"]) if matrix.nnz else np.zeros(1, "i4")
        entries.rows = <const uint32_t*>self.arena.pin_array(rows, "i4")
        self.set_source(&entries, matrix.data)
        self.is_sparse, self.implicit_value = True, implicit_value
        for i, column in enumerate(column_indices):
            if self.sources[i].data == NULL:
                self.sources[i] = ColumnSource(
                    data=entries.data + indptr[column] * entries.stride,
                    stride=entries.stride,
                    dtype=entries.dtype,
                    lookup=NULL,
                    rows=entries.rows + indptr[column],
                    n_entries=indptr[column + 1] - indptr[column],
                )

    def select_columns(self, list columns, ThreadPool pool):
        """Return a reader of the columns at the indices `columns`, without copying data."""
        cdef ColumnReader subset = ColumnReader([None] * len(columns), self.n_rows, pool)
        cdef Py_ssize_t i, column
        subset.is_sparse, subset.implicit_value = self.is_sparse, self.implicit_value
        subset.parent = self
        for i, column in enumerate(columns):
            subset.sources[i] = self.sources[column]
        return subset

    cdef void read_values(
        self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_values, double* values
    ) noexcept nogil:
        """Convert `n_values` elements of `column`, from the index `start`, and write to `values`.

        The indices are row indices in a dense column, and entry indices in a sparse column.
        """
        cdef const ColumnSource* source = &self.sources[column]
        cdef const char* data = source.data + start * source.stride
        if source.dtype == DTYPE_FLOAT32:
            convert_to_double(<float*>data, source, n_values, values)
        elif source.dtype == DTYPE_FLOAT64:
            convert_to_double(<double*>data, source, n_values, values)
        elif source.dtype == DTYPE_INT8:
            convert_to_double(<int8_t*>data, source, n_values, values)
        elif source.dtype == DTYPE_INT16:
            convert_to_double(<int16_t*>data, source, n_values, values)
        elif source.dtype == DTYPE_INT32:
            convert_to_double(<int32_t*>data, source, n_values, values)
        elif source.dtype == DTYPE_INT64:
            convert_to_double(<int64_t*>data, source, n_values, values)
        elif source.dtype == DTYPE_UINT8:
            convert_to_double(<uint8_t*>data, source, n_values, values)
        elif source.dtype == DTYPE_UINT16:
            convert_to_double(<uint16_t*>data, source, n_values, values)
        elif source.dtype == DTYPE_UINT32:
            convert_to_double(<uint32_t*>data, source, n_values, values)
        else:
            convert_to_double(<uint64_t*>data, source, n_values, values)


cdef inline void convert_to_double(
    InputValue* data, const ColumnSource* source, Py_ssize_t n_values, double* values
) noexcept nogil:
    cdef Py_ssize_t i, stride = source.stride
    cdef const double* lookup = source.lookup
    if lookup != NULL:
        for i in range(n_values):
            values[i] = lookup[<Py_ssize_t>(<InputValue*>(<char*>data + i * stride))[0]]
    elif stride == sizeof(InputValue):
        # Contiguous data has a separate loop, which the compiler vectorizes.
        for i in range(n_values):
            values[i] = <double>data[i]
    else:
        for i in range(n_values):
            values[i] = <double>(<InputValue*>(<char*>data + i * stride))[0]
