"""The two inputs of the prediction and SHAP kernels: a model's trees, and a block of binned rows.

A used feature is one that some split tests. Only used features are read and binned.
"""

from boostcore._data.derived.evaluation cimport read_rows

import numpy as np

cdef enum:
    MAX_UINT8_BINS = 256
    CACHE_LINE_BYTES = 64
    # This many rows of a row-major input stay in the L1 cache from one column to the next.
    BINNING_CHUNK_ROWS = 256


def find_used_features(nodes, Py_ssize_t n_features):
    """Return the ascending indices of the features that some node tests."""
    cdef Arena arena = Arena()
    # Leaves have feature -1, and set an extra flag at the front, which avoids a branch.
    flags = np.zeros(n_features + 1, bool)
    cdef char* is_used = <char*>arena.pin_array(flags, "?") + 1
    cdef const Node* node_data = <Node*>arena.pin_array(nodes.view("u1"), "u1")
    cdef Py_ssize_t i
    for i in range(len(nodes)):
        is_used[node_data[i].feature] = True
    return np.flatnonzero(flags[1:]).tolist()


cdef class EnsembleView:
    """Read-only pointers into a `TreeArrays`, and the `BinMapper` of its used features.

    `n_bins` and the columns of `bin_mapper` are in the order of `used_features`.
    """

    def __cinit__(
        self, trees, Py_ssize_t n_outputs, list used_features, BinMapper bin_mapper, list n_bins
    ):
        self.arena, self.bin_mapper = Arena(), bin_mapper
        self.offsets = <const TreeOffsets*>self.arena.pin_array(trees.offsets, "i8")
        self.nodes = <const Node*>self.arena.pin_array(trees.nodes.view("u1"), "u1")
        self.covers = <const double*>self.arena.pin_array(trees.cover, "f8")
        self.category_bitsets = <const uint32_t*>self.arena.pin_array(trees.category_bitsets, "u4")
        self.values = <const double*>self.arena.pin_array(trees.value, "f8")
        self.used_features = <int32_t*>self.arena.pin_array(np.array(used_features, "i4"), "i4")
        self.n_trees, self.n_outputs = len(trees), n_outputs
        self.n_used_features = len(used_features)
        self.n_features = max(used_features, default=0) + 1
        self.has_uint16_bins = max(n_bins, default=0) > MAX_UINT8_BINS
        self.n_bins = <int32_t*>self.arena.allocate_zeros(self.n_features * sizeof(int32_t))
        for feature, bin_count in zip(used_features, n_bins, strict=True):
            self.n_bins[<Py_ssize_t>feature] = bin_count
        if trees.linear_terms is not None:
            self.term_table = TermTable(trees, used_features)


cdef class BinnedBlock:
    """One thread's access to the bins of up to `max_rows` consecutive rows.

    `source` has one column per used feature. The rows of a `ColumnReader` are binned into the
    block's own buffer; those of `BinnedColumns` are read in place. Linear leaves also need raw
    values, so for them the bins come as the tuple (`BinnedColumns`, `ColumnReader`).
    """

    def __cinit__(self, EnsembleView ensemble, source, Py_ssize_t max_rows):
        cdef Py_ssize_t i, column_bytes = max_rows << ensemble.has_uint16_bins
        # With a stride of an odd number of cache lines, columns map to different cache sets.
        cdef Py_ssize_t stride = (column_bytes // (2 * CACHE_LINE_BYTES) * 2 + 3) * CACHE_LINE_BYTES
        cdef BinnedColumn* column
        cdef char* bins
        self.arena, self.ensemble = Arena(), ensemble
        self.columns = <BinnedColumn*>self.arena.allocate_zeros(
            ensemble.n_features * sizeof(BinnedColumn)
        )
        if ensemble.term_table is not None:
            source, self.raw_reader = source if isinstance(source, tuple) else (source, source)
            self.raw_values = <double*>self.arena.allocate_zeros(
                max_rows * ensemble.term_table.n_columns * sizeof(double)
            )
        if not isinstance(source, ColumnReader):
            self.binned_source = source
            self.has_mixed_storage = self.binned_source.has_mixed_storage
            self.has_sparse = self.binned_source.has_sparse
            for i in range(ensemble.n_used_features):
                self.columns[ensemble.used_features[i]] = self.binned_source.items[i]
            return
        self.reader, self.has_mixed_storage = source, ensemble.has_uint16_bins
        bins = <char*>self.arena.allocate_zeros(ensemble.n_used_features * stride)
        for i in range(ensemble.n_used_features):
            column = &self.columns[ensemble.used_features[i]]
            column.bins = bins + i * stride
            column.n_bins = ensemble.n_bins[ensemble.used_features[i]]
            column.is_uint16 = column.n_bins > MAX_UINT8_BINS

    cdef void load_rows(self, Py_ssize_t first_row, Py_ssize_t n_rows) noexcept nogil:
        """Make `n_rows` source rows available in `columns`, starting at `self.first_row`."""
        cdef const BinnedColumn* column
        cdef Py_ssize_t i, chunk_rows, n_binned_rows = 0
        if self.raw_values != NULL:
            self.load_raw_values(first_row, n_rows)
        if self.reader is None:
            self.first_row = first_row
            return
        while n_binned_rows < n_rows:
            if self.reader.is_sparse:
                chunk_rows = n_rows
            else:
                chunk_rows = min(n_rows - n_binned_rows, <Py_ssize_t>BINNING_CHUNK_ROWS)
            for i in range(self.ensemble.n_used_features):
                column = &self.columns[self.ensemble.used_features[i]]
                self.ensemble.bin_mapper.map_rows(
                    self.reader, i, first_row + n_binned_rows, chunk_rows,
                    <char*>column.bins + (n_binned_rows << column.is_uint16), column.is_uint16,
                )
            n_binned_rows += chunk_rows

    cdef void load_raw_values(self, Py_ssize_t first_row, Py_ssize_t n_rows) noexcept nogil:
        """Read the features of the linear terms, and transpose them into `raw_values`."""
        cdef double values[BINNING_CHUNK_ROWS]
        cdef Py_ssize_t row, column, chunk_rows, start = 0
        cdef Py_ssize_t n_columns = self.ensemble.term_table.n_columns
        while start < n_rows:
            chunk_rows = min(n_rows - start, <Py_ssize_t>BINNING_CHUNK_ROWS)
            for column in range(n_columns):
                read_rows(
                    self.raw_reader, self.ensemble.term_table.reader_columns[column],
                    first_row + start, chunk_rows, values,
                )
                for row in range(chunk_rows):
                    self.raw_values[(start + row) * n_columns + column] = values[row]
            start += chunk_rows
