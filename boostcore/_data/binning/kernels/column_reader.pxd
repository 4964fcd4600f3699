from libc.stdint cimport uint32_t

from boostcore._runtime.memory cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool

cdef enum:
    DTYPE_FLOAT32
    DTYPE_FLOAT64
    DTYPE_INT8
    DTYPE_INT16
    DTYPE_INT32
    DTYPE_INT64
    DTYPE_UINT8
    DTYPE_UINT16
    DTYPE_UINT32
    DTYPE_UINT64


cdef struct ColumnSource:
    const char* data
    Py_ssize_t stride  # in bytes
    int dtype  # a DTYPE_ constant
    const double* lookup  # if not NULL, `data` holds indices into this array, from -1 on
    const uint32_t* rows  # if not NULL, the column is sparse: the ascending row of each entry
    Py_ssize_t n_entries  # of a sparse column


cdef class ColumnReader:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef ColumnSource* sources  # one per column
    cdef bint is_sparse  # whether `set_sparse_columns` was called
    cdef double implicit_value  # of the rows in which a sparse column has no entry
    cdef ThreadPool pool  # long loops over this reader call its `check_interrupt`
    cdef Arena arena
    cdef ColumnReader parent  # in a result of `select_columns`, the owner of the arrays
    cdef int set_source(self, ColumnSource* source, object values) except -1
    cdef void read_values(
        self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_values, double* values
    ) noexcept nogil
