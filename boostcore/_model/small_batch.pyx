"""The low-latency prediction path, for a small float array or one row as a dict.

For such inputs, the general path in predictor.py would spend most of its time on validation and
allocation. This path keeps its buffers between calls, and runs on the calling thread. It *declines*
(returns None for) every input that is not in one of its few formats. The caller then uses the
general path, which also raises the errors for invalid input.
"""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AsDouble, PyFloat_CheckExact
from cpython.object cimport PyObject
from libc.math cimport NAN
from libc.string cimport memcpy

from boostcore._data.binning.kernels.bin_mapper cimport find_bin
from boostcore._data.binning.kernels.column_reader cimport (
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    ColumnReader,
    ColumnSource,
)
from boostcore._data.derived.evaluation cimport CompiledExpressions, DerivedReader
from boostcore._kernels.link cimport find_best_class
from boostcore._model.kernels.batch_prediction cimport BlockPredictor, choose_block_rows
from boostcore._model.kernels.ensemble_view cimport EnsembleView
from boostcore._model.kernels.single_row cimport SingleRowPredictor, set_bin, supports_single_row
from boostcore._model.kernels.tree_compiler cimport CompiledTrees
from boostcore._runtime.memory cimport Arena, get_data_pointer

import numpy as np

from boostcore._kernels.link import predict_labels
from boostcore._thresholds import speed

cdef enum:
    FLOAT64_PRECISION_BITS = 53

# C-level references, which avoid a global and an attribute lookup per use.
cdef object empty = np.empty, ndarray = np.ndarray, float32 = np.float32


cdef struct InputColumn:
    # An item of `inputs`, from which the objects are borrowed.
    Py_ssize_t reader_column, array_column
    PyObject* name
    PyObject* category_indices


cdef class SmallBatchPredictor:
    """Predicts with all trees of a model that sums or averages them.

    Threads may share an instance. One call at a time owns the buffers; a concurrent call is
    declined, so no thread ever waits for another's prediction.

    Parameters
    ----------
    compiled_trees : CompiledTrees
    base : tuple of float
        Initial raw score of each output.
    divisor : float
        The summed scores are divided by it.
    classes : ndarray or None
        Class labels, for `predict_labels`.
    max_rows : int
        Larger arrays are declined.
    n_array_columns : int
        Required column count of an array, or 0 to decline all arrays.
    unused_names : list or None
        Keys that a dict must have although no split uses them, or None to decline all dicts.
    inputs : list of (reader_column, array_column, name, category_indices)
        For each column of the user's table that is read: its index in a reader and in an array,
        its key in a dict, and a dict from category to category index, or None if it is numeric.
    n_reader_columns : int
    compiled_expressions : CompiledExpressions or None
        The layout of a reader, from `FeatureSelection`. The used features are its first columns.
    """

    # Read-only after construction.
    cdef CompiledTrees compiled_trees
    cdef EnsembleView ensemble
    cdef Py_ssize_t n_array_columns, max_rows, block_rows
    cdef Py_ssize_t max_traversal_rows  # up to this many rows go through `single_row_predictor`
    cdef list unused_names, inputs
    cdef list label_arrays  # for each class, an array of shape (1,) that holds its label
    cdef InputColumn* input_columns
    cdef Py_ssize_t n_inputs, n_reader_columns
    cdef CompiledExpressions compiled_expressions
    cdef object classes
    cdef const double* base
    cdef double divisor
    cdef Arena arena

    # Only the call that has set `is_in_use` may access the fields after it.
    cdef bint is_in_use
    cdef double* scores  # shape (max_rows, n_outputs)
    cdef double* row_values  # the encoded values of one row, by reader column
    cdef SingleRowPredictor single_row_predictor  # these four are created on first use
    cdef ColumnReader row_reader  # reads `row_values`; None unless a feature is derived
    cdef ColumnReader reader
    cdef BlockPredictor block_predictor

    def __cinit__(
        self, CompiledTrees compiled_trees, base, double divisor, classes, Py_ssize_t max_rows,
        Py_ssize_t n_array_columns, unused_names, list inputs, Py_ssize_t n_reader_columns,
        CompiledExpressions compiled_expressions,
    ):
        cdef EnsembleView ensemble = compiled_trees.ensemble
        cdef Py_ssize_t i, mean_tree_nodes
        self.arena, self.compiled_trees, self.ensemble = Arena(), compiled_trees, ensemble
        self.n_array_columns, self.max_rows = n_array_columns, max_rows
        self.classes, self.divisor = classes, divisor
        self.base = <const double*>self.arena.pin_array(np.array(base, "f8"), "f8")
        self.scores = <double*>self.arena.allocate_zeros(
            max_rows * ensemble.n_outputs * sizeof(double)
        )
        self.block_rows = min(choose_block_rows(compiled_trees, 0, ensemble.n_trees), max_rows)
        self.label_arrays = None if classes is None else list(classes[:, None])
        self.inputs, self.n_inputs = inputs, len(inputs)
        self.n_reader_columns, self.compiled_expressions = n_reader_columns, compiled_expressions
        self.input_columns = <InputColumn*>self.arena.allocate_zeros(
            self.n_inputs * sizeof(InputColumn)
        )
        for i, (reader_column, array_column, name, category_indices) in enumerate(inputs):
            self.input_columns[i] = InputColumn(
                reader_column, array_column, <PyObject*>name, <PyObject*>category_indices
            )
        if not supports_single_row(ensemble):
            return  # `unused_names` stays None, and `max_traversal_rows` 0
        self.unused_names = unused_names
        self.row_values = <double*>self.arena.allocate_zeros(n_reader_columns * sizeof(double))
        # SIMD evaluation visits every node once for all rows; traversal visits one path per row.
        mean_tree_nodes = ensemble.offsets[ensemble.n_trees].node // (ensemble.n_trees + 1)
        self.max_traversal_rows = min(
            1 + mean_tree_nodes // speed.TYPICAL_TREE_PATH_NODES,
            speed.MAX_SINGLE_ROW_TRAVERSAL_ROWS,
        )

    def predict_scores(self, X):
        """Return raw scores of shape (n_rows,) or (n_rows, n_outputs), or None to decline `X`."""
        return self.try_predict(X, False)

    def predict_labels(self, X):
        """Return the class label of each row, or None to decline `X`."""
        return self.try_predict(X, True)

    cdef object try_predict(self, X, bint returns_labels):
        cdef Py_ssize_t i, n_rows, class_index, n_outputs = self.ensemble.n_outputs
        if self.exchange_in_use(True):
            return None
        try:
            if type(X) is dict:
                # `score_dict` borrows references to the values, so no thread may modify the dict.
                with cython.critical_section(X):
                    n_rows = self.score_dict(X)
            else:
                n_rows = self.score_array(X)
            if n_rows == 0:
                return None
            if self.divisor != 1:
                for i in range(n_rows * n_outputs):
                    self.scores[i] /= self.divisor
            if returns_labels and n_rows == 1:
                class_index = find_best_class(self.scores, n_outputs, len(self.label_arrays))
                return self.label_arrays[class_index].copy()
            result = empty(n_rows) if n_outputs == 1 else empty((n_rows, n_outputs))
            memcpy(get_data_pointer(result), self.scores, n_rows * n_outputs * sizeof(double))
        finally:
            self.exchange_in_use(False)
        return predict_labels(result, self.classes) if returns_labels else result

    @cython.final
    cdef inline bint exchange_in_use(self, bint is_in_use) noexcept:
        """Atomically set the flag, and return its previous value.

        On free-threaded Python, the critical section also orders one owner's writes to the
        buffers before the next owner's reads. With the GIL, it takes no lock.
        """
        cdef bint was_in_use
        with cython.critical_section(self):
            was_in_use = self.is_in_use
            self.is_in_use = is_in_use
        return was_in_use

    cdef int prepare_buffers(self, Py_ssize_t n_rows) except -1:
        """Set the scores to `base`, and create the predictor for `n_rows` if it does not exist."""
        cdef Py_ssize_t i, row, output, n_outputs = self.ensemble.n_outputs
        for row in range(n_rows):
            for output in range(n_outputs):
                self.scores[row * n_outputs + output] = self.base[output]
        if n_rows <= self.max_traversal_rows and self.single_row_predictor is None:
            if self.compiled_expressions is not None:
                self.row_reader = self.create_reader()
                for i in range(self.n_reader_columns):
                    self.row_reader.sources[i] = ColumnSource(
                        <char*>&self.row_values[i], sizeof(double), DTYPE_FLOAT64, NULL, NULL, 0
                    )
            self.single_row_predictor = SingleRowPredictor(self.ensemble)
        elif n_rows > self.max_traversal_rows and self.block_predictor is None:
            self.reader = self.create_reader()
            self.block_predictor = BlockPredictor(
                self.compiled_trees, self.reader, 0, self.ensemble.n_trees, self.block_rows
            )
        return 0

    cdef ColumnReader create_reader(self):
        """Return a reader whose sources the caller sets."""
        if self.compiled_expressions is None:
            return ColumnReader([None] * self.n_reader_columns, 0)
        reader = DerivedReader([None] * self.n_reader_columns, 0)
        reader.compiled_expressions = self.compiled_expressions
        return reader

    cdef Py_ssize_t score_array(self, X) except -1:
        """Fill `scores` from a 2-D float array. Return the row count, or 0 to decline."""
        cdef Py_buffer view
        if type(X) is not ndarray or self.n_array_columns == 0:
            return 0
        try:
            PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
        except ValueError:  # the buffer protocol does not support this dtype
            return 0
        try:
            # NumPy prefixes the format of byte-swapped or unaligned data, so that is declined too.
            if view.ndim != 2 or view.format[0] not in b"fd":
                return 0
            if view.shape[1] != self.n_array_columns or not 0 < view.shape[0] <= self.max_rows:
                return 0
            self.prepare_buffers(view.shape[0])
            if view.shape[0] <= self.max_traversal_rows:
                self.score_row_by_row(&view)
            else:
                with nogil:
                    self.score_in_blocks(&view)
            return view.shape[0]
        finally:
            PyBuffer_Release(&view)

    cdef void score_row_by_row(self, const Py_buffer* view) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef const char* element
        for row in range(view.shape[0]):
            for i in range(self.n_inputs):
                element = <char*>view.buf + row * view.strides[0]
                element += self.input_columns[i].array_column * view.strides[1]
                self.row_values[self.input_columns[i].reader_column] = (
                    (<double*>element)[0] if view.itemsize == 8 else (<float*>element)[0]
                )
            self.score_row(self.scores + row * self.ensemble.n_outputs)

    @cython.final
    cdef inline void score_row(self, double* scores) noexcept nogil:
        """Add the leaf values of the row whose input columns are in `row_values` to `scores`."""
        cdef Py_ssize_t i
        if self.row_reader is not None:
            for i in range(self.n_reader_columns):
                self.row_reader.read_values(i, 0, 1, &self.row_values[i])
        for i in range(self.ensemble.n_used_features):
            set_bin(
                self.single_row_predictor, i,
                find_bin(&self.ensemble.bin_mapper.lookups[i], self.row_values[i]),
            )
        self.single_row_predictor.add_leaf_values(self.row_values, scores)

    cdef void score_in_blocks(self, const Py_buffer* view) noexcept nogil:
        cdef Py_ssize_t i, first_row = 0
        cdef int dtype = DTYPE_FLOAT64 if view.itemsize == 8 else DTYPE_FLOAT32
        # Point the reader at this array's columns, which are dense and need no lookup table.
        for i in range(self.n_inputs):
            self.reader.sources[self.input_columns[i].reader_column] = ColumnSource(
                <char*>view.buf + self.input_columns[i].array_column * view.strides[1],
                view.strides[0], dtype, NULL, NULL, 0,
            )
        while first_row < view.shape[0]:
            self.block_predictor.predict_block(
                first_row, min(self.block_rows, view.shape[0] - first_row),
                self.scores + first_row * self.ensemble.n_outputs, NULL,
            )
            first_row += self.block_rows

    cdef Py_ssize_t score_dict(self, dict row) except -1:
        """Fill `scores` from a dict of scalars. Return 1, or 0 to decline."""
        cdef Py_ssize_t i
        cdef const InputColumn* column
        cdef PyObject* borrowed_value
        cdef double encoded_value
        cdef dict category_indices
        if self.unused_names is None:
            return 0
        for name in self.unused_names:
            if name not in row:
                return 0
        self.prepare_buffers(1)
        for i in range(self.n_inputs):
            column = &self.input_columns[i]
            # Under the stable ABI, each change of a reference count is a function call. The
            # common case, a float for a numeric feature, therefore uses only borrowed references.
            borrowed_value = PyDict_GetItemWithError(row, <object>column.name)
            if borrowed_value == NULL:
                return 0
            if (
                column.category_indices == <PyObject*>None
                and PyFloat_CheckExact(<object>borrowed_value)
            ):
                encoded_value = PyFloat_AsDouble(<object>borrowed_value)
            else:
                value, category_indices = <object>borrowed_value, <dict>column.category_indices
                if value is None or (isinstance(value, float) and value != value):
                    encoded_value = NAN
                elif not isinstance(value, (float, int, str, float32)):
                    return 0
                elif category_indices is not None and value in category_indices:
                    encoded_value = category_indices[value]
                elif category_indices is not None or isinstance(value, str):
                    return 0  # an unknown category, or text for a numeric feature
                elif isinstance(value, int) and value.bit_length() > FLOAT64_PRECISION_BITS:
                    return 0
                else:
                    encoded_value = value
            self.row_values[column.reader_column] = encoded_value
        self.score_row(self.scores)
        return 1
