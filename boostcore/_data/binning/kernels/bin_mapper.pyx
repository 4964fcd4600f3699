"""Map values to bins, for training and for prediction.

The bin of a value is 0 if it is missing, and otherwise 1 + the number of edges below it.
`BinMapper` reads the values from a `ColumnReader`. `BinnedColumns` is the C view of the result,
which the training and prediction kernels read.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boostcore._data.binning.kernels.column_reader cimport ColumnSource
from boostcore._kernels.sparse_transpose cimport find_lower_bound
from boostcore._kernels.types cimport Bin
from boostcore._runtime.memory cimport get_data_pointer

import numpy as np

cdef enum:
    # The length of the stack buffers through which a column's values pass.
    CHUNK_VALUES = 512
    # All columns process one block of rows before the next, so row-major input stays in cache.
    BLOCK_ROWS = 1024
    CACHE_LINE_BYTES = 64
    MAX_UINT8_BINS = 256
    # With this many grid slots per edge, most slots contain at most one edge.
    SLOTS_PER_EDGE = 8
    # One in this many edges at each end may be left outside the grid.
    OUTER_EDGE_DIVISOR = 64
    # Up to this many edges, a value is compared with each edge directly.
    MAX_DIRECT_EDGES = 3


cdef class BinnedColumns:
    """An array of `BinnedColumn` structs that point into binned arrays, which it keeps alive.

    `bins`, `n_bins` and `is_categorical` have one item per column. A column whose item in `bins` is
    None is stored in `sparse_bins`, a `SparseBins`.
    """

    def __cinit__(self, list bins, n_bins, is_categorical, Py_ssize_t n_rows, sparse_bins=None):
        cdef BinnedColumn* column
        cdef const int32_t* indptr = NULL
        cdef const uint32_t* entry_rows = NULL
        cdef uint16_t* entry_bins = NULL
        cdef const uint16_t* default_bins = NULL
        cdef Py_ssize_t i = 0
        self.arena, self.n_columns, self.n_rows = Arena(), len(bins), n_rows
        self.items = <BinnedColumn*>self.arena.allocate_zeros(self.n_columns * sizeof(BinnedColumn))
        if sparse_bins is not None:
            entries = sparse_bins.entries
            indptr = <int32_t*>self.arena.pin_array(np.require(entries.indptr, "i4"), "i4")
            entry_rows = <uint32_t*>self.arena.pin_array(np.require(entries.indices, "i4"), "i4")
            entry_bins = <uint16_t*>self.arena.pin_array(entries.data, "u2")
            default_bins = <uint16_t*>self.arena.pin_array(sparse_bins.default_bins, "u2")
        for values, bin_count, categorical_flag in zip(bins, n_bins, is_categorical, strict=True):
            column = &self.items[i]
            column.n_bins, column.is_uint16 = bin_count, bin_count > MAX_UINT8_BINS
            column.is_categorical = categorical_flag
            if values is None:
                column.bins, column.sparse_rows = entry_bins + indptr[i], entry_rows + indptr[i]
                column.n_sparse_entries = indptr[i + 1] - indptr[i]
                column.default_bin = default_bins[i]
                self.has_sparse = True
            else:
                column.bins = self.arena.pin_array(values, "u2" if column.is_uint16 else "u1")
            self.has_mixed_storage |= column.is_uint16 or self.has_sparse
            i += 1

    def compute_weighted_sums(self, factors):
        """Return each row's sum of `bin * factors[column]` over the dense columns, modulo 2**64."""
        cdef Arena arena = Arena()
        result = np.zeros(self.n_rows, np.uint64)
        cdef uint64_t* sums = <uint64_t*>arena.pin_array(result, "u8")
        cdef const uint64_t* multipliers = <uint64_t*>arena.pin_array(factors, "u8")
        cdef Py_ssize_t i, start, stop = 0
        cdef BinnedColumn column
        with nogil:
            while stop < self.n_rows:
                start, stop = stop, min(stop + 2 * BLOCK_ROWS, self.n_rows)
                for i in range(self.n_columns):
                    column = self.items[i]
                    if column.sparse_rows == NULL and column.is_uint16:
                        add_scaled_bins(<uint16_t*>column.bins, multipliers[i], start, stop, sums)
                    elif column.sparse_rows == NULL:
                        add_scaled_bins(<uint8_t*>column.bins, multipliers[i], start, stop, sums)
        return result

    def to_row_major(self):
        """Return a copy whose dense columns are interleaved, for reading scattered rows.

        Sparse columns are shared with `self`. Only the `items` of the copy are meant to be read:
        its `has_sparse` and `has_mixed_storage` flags are not set.
        """
        cdef BinnedColumns copy = BinnedColumns([], [], [], self.n_rows)
        cdef Py_ssize_t i, start, row_bytes = 0
        cdef BinnedColumn* column
        dense_indices = [i for i in range(self.n_columns) if self.items[i].sparse_rows == NULL]
        if not dense_indices:
            return self
        byte_offsets = {}
        for is_uint16 in (True, False):  # the uint16 columns come first, which aligns them
            for i in dense_indices:
                if self.items[i].is_uint16 == is_uint16:
                    byte_offsets[i], row_bytes = row_bytes, row_bytes + 1 + is_uint16
        # Pad a row to a power of two (at least 2) or to whole cache lines, whichever is smaller, so
        # that it touches the minimum number of cache lines.
        row_bytes = min(
            2 << int(row_bytes - 1 >> 1).bit_length(),
            (row_bytes + CACHE_LINE_BYTES - 1) // CACHE_LINE_BYTES * CACHE_LINE_BYTES,
        )
        cdef char* matrix = <char*>copy.arena.allocate_zeros(self.n_rows * row_bytes)
        copy.n_columns = self.n_columns
        copy.items = <BinnedColumn*>copy.arena.allocate_zeros(self.n_columns * sizeof(BinnedColumn))
        copy.parent = self
        memcpy(copy.items, self.items, self.n_columns * sizeof(BinnedColumn))
        for i in dense_indices:
            column = &copy.items[i]
            column.bins = matrix + <Py_ssize_t>byte_offsets[i]
            column.row_padding = (row_bytes >> column.is_uint16) - 1
        for start in range(0, self.n_rows, CHUNK_VALUES):
            for i in dense_indices:
                column = &copy.items[i]
                if column.is_uint16:
                    copy_chunk_strided(<uint16_t*>self.items[i].bins, column, start, self.n_rows)
                else:
                    copy_chunk_strided(<uint8_t*>self.items[i].bins, column, start, self.n_rows)
        return copy


cdef inline void add_scaled_bins(
    const Bin* bins, uint64_t factor, Py_ssize_t start, Py_ssize_t stop, uint64_t* sums
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        sums[row] += bins[row] * factor


cdef inline void copy_chunk_strided(
    const Bin* source, const BinnedColumn* target, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    cdef Bin* bins = <Bin*>target.bins
    cdef Py_ssize_t row, stride = target.row_padding + 1
    for row in range(start, min(start + CHUNK_VALUES, n_rows)):
        bins[row * stride] = source[row]


cdef class BinMapper:
    """Maps the values of several columns to bins. It is immutable, so threads can share it.

    `edges` has an item per column: its ascending edges, or None if it holds category indices.
    """

    def __cinit__(self, list edges):
        cdef Py_ssize_t column, n_edges = sum([len(array) for array in edges if array is not None])
        self.arena = Arena()
        self.lookups = <EdgeLookup*>self.arena.allocate_zeros(len(edges) * sizeof(EdgeLookup))
        cdef double* storage = <double*>self.arena.allocate_zeros(
            sizeof(double) * (count_lookup_doubles(n_edges) + len(edges) * count_lookup_doubles(0))
        )
        for column, column_edges in enumerate(edges):
            if column_edges is not None:
                column_edges = np.ascontiguousarray(column_edges, np.float64)
                n_edges = len(column_edges)
                memcpy(storage, get_data_pointer(column_edges), sizeof(double) * n_edges)
                build_lookup(&self.lookups[column], storage, n_edges)
                storage += count_lookup_doubles(n_edges)

    cdef void map_sparse_rows(
        self, ColumnReader reader, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows,
        void* bins, bint is_uint16,
    ) noexcept nogil:
        """`map_rows` for a sparse column: fill in the default bin, then scatter the entries."""
        cdef const ColumnSource* source = &reader.sources[column]
        cdef Py_ssize_t i, n_values, entry = find_lower_bound(source.rows, source.n_entries, start)
        cdef Py_ssize_t entry_stop = find_lower_bound(source.rows, source.n_entries, start + n_rows)
        cdef double values[CHUNK_VALUES]
        cdef uint16_t entry_bins[CHUNK_VALUES]
        cdef int default_bin = find_bin(&self.lookups[column], reader.implicit_value)
        memset(bins, default_bin, n_rows)
        for i in range(n_rows if is_uint16 else 0):
            (<uint16_t*>bins)[i] = default_bin
        while entry < entry_stop:
            n_values = min(<Py_ssize_t>CHUNK_VALUES, entry_stop - entry)
            reader.read_values(column, entry, n_values, values)
            find_bins(&self.lookups[column], values, n_values, entry_bins)
            for i in range(n_values):
                if is_uint16:
                    (<uint16_t*>bins)[source.rows[entry + i] - start] = entry_bins[i]
                else:
                    (<uint8_t*>bins)[source.rows[entry + i] - start] = <uint8_t>entry_bins[i]
            entry += n_values

    cdef void map_rows(
        self, ColumnReader reader, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows,
        void* bins, bint is_uint16,
    ) noexcept nogil:
        """Write the bins of `n_rows` rows from `start` on to `bins`, as uint8 or uint16."""
        cdef double values[CHUNK_VALUES]
        cdef Py_ssize_t n_values, offset = 0
        if reader.sources[column].rows != NULL:
            self.map_sparse_rows(reader, column, start, n_rows, bins, is_uint16)
            return
        while offset < n_rows:
            n_values = min(<Py_ssize_t>CHUNK_VALUES, n_rows - offset)
            reader.read_values(column, start + offset, n_values, values)
            if is_uint16:
                find_bins(&self.lookups[column], values, n_values, <uint16_t*>bins + offset)
            else:
                find_bins(&self.lookups[column], values, n_values, <uint8_t*>bins + offset)
            offset += n_values

    def fill_columns(self, ColumnReader reader, BinnedColumns columns):
        """Write the bins of all rows of `reader` to `columns`, which must be dense."""
        cdef Py_ssize_t i, start = 0
        cdef const BinnedColumn* column
        with nogil:
            while start < reader.n_rows:
                for i in range(columns.n_columns):
                    column = &columns.items[i]
                    self.map_rows(
                        reader, i, start, min(<Py_ssize_t>BLOCK_ROWS, reader.n_rows - start),
                        <char*>column.bins + (start << column.is_uint16), column.is_uint16,
                    )
                start += BLOCK_ROWS
                reader.pool.check_interrupt()


cdef inline Py_ssize_t count_padded_edges(Py_ssize_t n_edges) noexcept:
    """Return the length of the edges with their padding.

    The searches have no bounds checks. A binary search reads fewer than 2 * n_edges elements past
    the last edge, and the direct comparison reads MAX_DIRECT_EDGES elements.
    """
    return 3 * n_edges + MAX_DIRECT_EDGES


cdef inline Py_ssize_t count_lookup_doubles(Py_ssize_t n_edges) noexcept:
    """Return the storage of a lookup in doubles: the padded edges, then a uint16 for each slot."""
    return count_padded_edges(n_edges) + SLOTS_PER_EDGE * n_edges // 4 + 1


cdef void build_lookup(EdgeLookup* lookup, double* edges, Py_ssize_t n_edges) noexcept:
    """Initialize `lookup`. `edges` starts a zero-filled block of `count_lookup_doubles` doubles."""
    cdef Py_ssize_t i, n_slots = SLOTS_PER_EDGE * n_edges + 1
    cdef uint16_t* n_edges_below = <uint16_t*>(edges + count_padded_edges(n_edges))
    cdef uint16_t running_max = 0
    for i in range(n_edges, count_padded_edges(n_edges)):
        edges[i] = INFINITY
    cdef EdgeLookup full = EdgeLookup(
        edges=edges, n_edges_below=n_edges_below, origin=0, scale=0, last_slot=n_slots - 1,
        n_edges=<int>n_edges, first_step=0,
    )
    cdef EdgeLookup trimmed = fit_grid(full, n_edges // OUTER_EDGE_DIVISOR)
    full = fit_grid(full, 0)
    # Outlying edges stretch the grid, which concentrates the other edges in few slots. A grid over
    # the inner edges is used if it needs no more search steps.
    lookup[0] = trimmed if full.first_step >= max(trimmed.first_step, 2) else full
    for i in range(n_edges):
        n_edges_below[find_slot(edges[i], lookup) + 1] = <uint16_t>(i + 1)
    for i in range(n_slots):
        running_max = n_edges_below[i] = max(running_max, n_edges_below[i])


cdef EdgeLookup fit_grid(EdgeLookup lookup, Py_ssize_t n_outer_edges) noexcept:
    """Return `lookup` with a grid over all but `n_outer_edges` edges at each end."""
    cdef double lowest = lookup.edges[n_outer_edges]
    cdef double span = lookup.edges[max(lookup.n_edges - 1 - n_outer_edges, 0)] - lowest
    cdef int32_t i, slot, previous_slot = -1, n_slot_edges = 0, max_slot_edges = 0
    # For a zero, tiny or infinite range, the scale stays 0, which puts all values in slot 0.
    if 1e-300 < span < INFINITY:
        lookup.origin, lookup.scale = lowest, lookup.last_slot / span
    for i in range(lookup.n_edges):
        slot = find_slot(lookup.edges[i], &lookup)
        n_slot_edges = (n_slot_edges & -<int32_t>(slot == previous_slot)) + 1
        previous_slot, max_slot_edges = slot, max(max_slot_edges, n_slot_edges)
    lookup.first_step = 1
    while 2 * lookup.first_step <= max_slot_edges:
        lookup.first_step *= 2
    return lookup


def bin_sparse_entries(ColumnReader reader, list edges, entry_starts, bins):
    """Bin the entries of the sparse columns of `reader`, and return each column's default bin.

    The default bin is the bin of `reader.implicit_value`. The entries of column i are written to
    `bins` from `entry_starts[i]` on, each as its bin XOR the default bin (see `SparseBins`). These
    columns have too few entries to amortize building an `EdgeLookup`.
    """
    cdef Arena arena = Arena()
    result, all_edges = np.empty(len(edges), "u2"), np.concatenate(edges)
    edge_counts = np.fromiter(map(len, edges), "i8")
    cdef const double* column_edges = <double*>arena.pin_array(all_edges, "f8")
    cdef const int64_t* n_edges = <int64_t*>arena.pin_array(edge_counts, "i8")
    cdef const int64_t* offsets = <int64_t*>arena.pin_array(entry_starts.astype("i8"), "i8")
    cdef uint16_t* default_bins = <uint16_t*>arena.pin_array(result, "u2")
    cdef uint16_t* entry_bins = <uint16_t*>arena.pin_array(bins, "u2")
    cdef Py_ssize_t column, i, n_values, start
    cdef double values[CHUNK_VALUES]
    with nogil:
        for column in range(reader.n_columns):
            default_bins[column] = search_bin(column_edges, n_edges[column], reader.implicit_value)
            start = 0
            while start < reader.sources[column].n_entries:
                n_values = min(<Py_ssize_t>CHUNK_VALUES, reader.sources[column].n_entries - start)
                reader.read_values(column, start, n_values, values)
                for i in range(n_values):
                    entry_bins[offsets[column] + start + i] = default_bins[column] ^ search_bin(
                        column_edges, n_edges[column], values[i]
                    )
                start += n_values
            column_edges += n_edges[column]
    return result


cdef inline void find_bins(
    const EdgeLookup* shared_lookup, const double* values, Py_ssize_t n_values, Bin* bins
) noexcept nogil:
    """`find_bin` for up to CHUNK_VALUES values, as branch-free loops that can be vectorized."""
    # The stores to `bins` cannot alias a local copy, so its fields stay in registers.
    cdef EdgeLookup lookup = shared_lookup[0]
    cdef int32_t n_below[CHUNK_VALUES]  # first each value's slot, then the number of edges below it
    cdef Py_ssize_t i, first_edge
    cdef int32_t step = lookup.first_step
    cdef double edge0, edge1, edge2, bin
    if lookup.edges == NULL:
        for i in range(n_values):
            bins[i] = <Bin><int32_t>(values[i] + 1 if values[i] >= 0 else 0.0)
        return
    if lookup.n_edges <= MAX_DIRECT_EDGES:
        edge0, edge1, edge2 = lookup.edges[0], lookup.edges[1], lookup.edges[2]
        for i in range(n_values):
            bin = 1.0 if values[i] == values[i] else 0.0
            bin += (1.0 if values[i] > edge0 else 0.0) + (1.0 if values[i] > edge1 else 0.0)
            bins[i] = <Bin><int32_t>(bin + (1.0 if values[i] > edge2 else 0.0))
        return
    for i in range(n_values):
        n_below[i] = find_slot(values[i], &lookup)
    for i in range(n_values):
        first_edge = lookup.n_edges_below[n_below[i]]
        n_below[i] = <int32_t>first_edge + (
            step & -<int32_t>(values[i] > lookup.edges[first_edge + step - 1])
        )
    while step > 1:
        step >>= 1
        for i in range(n_values):
            n_below[i] += step & -<int32_t>(values[i] > lookup.edges[n_below[i] + step - 1])
    for i in range(n_values):
        bins[i] = <Bin>((n_below[i] + 1) & -<int32_t>(values[i] == values[i]))  # 0 for NaN
