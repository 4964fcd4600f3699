from boostcore._data.binning.kernels.column_reader cimport ColumnReader
from boostcore._runtime.memory cimport Arena


cdef enum Operation:
    READ_COLUMN
    DIFFERENCE
    PRODUCT
    RATIO
    PROJECTION
    DISTANCE
    COMBINATION


cdef struct Expression:
    # The C form of a `DerivedFeature`. For a column that is not derived, all fields are 0.
    Operation operation
    Py_ssize_t* columns  # in the reader
    const double* parameters  # shape (n_parameter_rows, n_columns)
    Py_ssize_t n_columns, n_parameter_rows


cdef class CompiledExpressions:
    cdef Expression* expressions  # one per column of the reader
    cdef Arena arena


cdef class DerivedReader(ColumnReader):
    cdef public CompiledExpressions compiled_expressions


cdef void read_rows(
    ColumnReader reader, Py_ssize_t column, Py_ssize_t first_row, Py_ssize_t n_rows, double* values
) noexcept nogil
