"""Evaluate derived features for blocks of rows, without the GIL.

A `DerivedReader` is a `ColumnReader` in which some columns are computed from others, so binning and
every prediction kernel read a derived feature like a dense column. derived_feature.py defines the
operations.
"""

from libc.math cimport INFINITY, NAN

from boostcore._data.binning.kernels.column_reader cimport ColumnSource
from boostcore._kernels.sparse_transpose cimport find_lower_bound

import numpy as np

cdef enum:
    CHUNK_ROWS = 128  # the length of the stack buffers
    MAX_KEY_COLUMNS = 4  # as in derived_feature.py

cdef dict OPERATIONS = {
    "difference": DIFFERENCE, "product": PRODUCT, "ratio": RATIO, "projection": PROJECTION,
    "distance": DISTANCE, "combination": COMBINATION,
}


cdef class CompiledExpressions:
    """The expression of each column of a `DerivedReader`. Immutable, so threads can share it.

    Each item of `columns` is a valid `DerivedFeature`, or the index of a column of the user's
    table. The indices must include every column that the derived features read.
    """

    def __cinit__(self, list columns):
        cdef Py_ssize_t i, j
        cdef Expression* expression
        reader_columns = {column: i for i, column in enumerate(columns) if isinstance(column, int)}
        self.arena = Arena()
        self.expressions = <Expression*>self.arena.allocate_zeros(len(columns) * sizeof(Expression))
        for i, feature in enumerate(columns):
            if isinstance(feature, int):
                continue
            expression = &self.expressions[i]
            expression.operation = OPERATIONS[feature.operation]
            expression.n_parameter_rows, expression.n_columns = feature.parameters.shape
            expression.parameters = <double*>self.arena.pin_array(feature.parameters.ravel(), "f8")
            expression.columns = <Py_ssize_t*>self.arena.allocate_zeros(
                expression.n_columns * sizeof(Py_ssize_t)
            )
            for j in range(expression.n_columns):
                expression.columns[j] = reader_columns[feature.columns[j]]


cdef class DerivedReader(ColumnReader):
    """A reader that computes the derived columns of `compiled_expressions`, which must be set.

    The source of a derived column is never read, and must not be sparse.
    """

    cdef void read_values(
        self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_values, double* values
    ) noexcept nogil:
        cdef const Expression* expression = &self.compiled_expressions.expressions[column]
        cdef Py_ssize_t n_rows, offset = 0
        if expression.operation == READ_COLUMN:
            ColumnReader.read_values(self, column, start, n_values, values)
            return
        while offset < n_values:
            n_rows = min(<Py_ssize_t>CHUNK_ROWS, n_values - offset)
            if expression.operation == COMBINATION:
                evaluate_combination(self, expression, start + offset, n_rows, values + offset)
            elif expression.operation == PROJECTION or expression.operation == DISTANCE:
                evaluate_sum(self, expression, start + offset, n_rows, values + offset)
            else:
                evaluate_arithmetic(self, expression, start + offset, n_rows, values + offset)
            offset += CHUNK_ROWS


def read_columns(ColumnReader reader, columns):
    """Return the values of the `columns` of `reader`, with shape (len(columns), n_rows)."""
    cdef Arena arena = Arena()
    result = np.empty((len(columns), reader.n_rows))
    cdef double* values = <double*>arena.pin_array(result, "f8")
    cdef Py_ssize_t i, column
    for i, column in enumerate(columns):
        with nogil:
            read_rows(reader, column, 0, reader.n_rows, values + i * reader.n_rows)
    return result


cdef void read_rows(
    ColumnReader reader, Py_ssize_t column, Py_ssize_t first_row, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Write the values of `n_rows` rows of a dense, sparse or derived column to `values`."""
    cdef const ColumnSource* source = &reader.sources[column]
    cdef Py_ssize_t i, entry
    if source.rows == NULL:
        reader.read_values(column, first_row, n_rows, values)
        return
    for i in range(n_rows):
        values[i] = reader.implicit_value
    entry = find_lower_bound(source.rows, source.n_entries, first_row)
    while entry < source.n_entries and source.rows[entry] < first_row + n_rows:
        reader.read_values(column, entry, 1, values + (source.rows[entry] - first_row))
        entry += 1


cdef void evaluate_arithmetic(
    ColumnReader reader, const Expression* expression, Py_ssize_t first_row, Py_ssize_t n_rows,
    double* results,
) noexcept nogil:
    """Write a difference, product or ratio of up to CHUNK_ROWS rows to `results`."""
    cdef double operands[CHUNK_ROWS]
    cdef Py_ssize_t row
    read_rows(reader, expression.columns[0], first_row, n_rows, results)
    read_rows(reader, expression.columns[1], first_row, n_rows, operands)
    if expression.operation == DIFFERENCE:
        for row in range(n_rows):
            results[row] -= operands[row]
    elif expression.operation == PRODUCT:
        for row in range(n_rows):
            results[row] *= operands[row]
    else:
        for row in range(n_rows):
            results[row] /= operands[row] + 0.0  # the addition converts -0 to +0


cdef void evaluate_sum(
    ColumnReader reader, const Expression* expression, Py_ssize_t first_row, Py_ssize_t n_rows,
    double* results,
) noexcept nogil:
    """Write a projection or distance of up to CHUNK_ROWS rows to `results`."""
    cdef double operands[CHUNK_ROWS]
    cdef Py_ssize_t i, row
    cdef double weight, center, term
    cdef bint is_squared = expression.operation == DISTANCE
    for row in range(n_rows):
        results[row] = 0
    for i in range(expression.n_columns):
        read_rows(reader, expression.columns[i], first_row, n_rows, operands)
        weight, center = expression.parameters[i], expression.parameters[expression.n_columns + i]
        for row in range(n_rows):
            term = weight * (operands[row] - center)
            term = term * term if is_squared else term
            results[row] += term if term == term else 0.0


cdef void evaluate_combination(
    ColumnReader reader, const Expression* expression, Py_ssize_t first_row, Py_ssize_t n_rows,
    double* results,
) noexcept nogil:
    """Write the key indices of up to CHUNK_ROWS rows to `results`."""
    cdef double values[MAX_KEY_COLUMNS][CHUNK_ROWS]
    cdef const double* keys[CHUNK_ROWS]  # for each row, the last key that is at most its values
    cdef const double* candidate
    cdef Py_ssize_t i, row, step, width = expression.n_columns, n_keys = expression.n_parameter_rows
    cdef bint is_at_most, is_equal
    for i in range(width):
        read_rows(reader, expression.columns[i], first_row, n_rows, results)
        for row in range(n_rows):
            values[i][row] = results[row] if results[row] == results[row] else INFINITY
    for row in range(n_rows):
        keys[row] = expression.parameters
    # The rows take each step of a branch-free binary search together, so their loads overlap.
    while n_keys > 1:
        step = n_keys // 2 * width
        for row in range(n_rows):
            candidate = keys[row] + step
            is_at_most = candidate[width - 1] <= values[width - 1][row]
            for i in range(width - 2, -1, -1):
                is_at_most &= candidate[i] <= values[i][row]
                is_at_most |= candidate[i] < values[i][row]
            keys[row] += step & -<Py_ssize_t>is_at_most
        n_keys -= n_keys // 2
    for row in range(n_rows):
        is_equal = True
        for i in range(width):
            is_equal &= keys[row][i] == values[i][row]
        results[row] = (keys[row] - expression.parameters) / <double>width if is_equal else NAN
