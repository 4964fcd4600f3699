"""The row-major copy of the training bins, which the histogram kernel reads.

A fit stores the bins twice. Partitioning a node reads one feature of many rows, and uses the
column-major `BinnedColumns`. Building a histogram reads all features of each row, and uses this
copy, in which one cache line holds many features of a row.

The copy consists of *feature blocks*, each a matrix with a few columns. A column holds the bins of
one feature, or the codes of a bundle of features (see `bundling.pyx`). For example, a dense block
with the features 0 and 3 and the bundle (1, 2), at a row stride of 4, is::

             row 0                      row 1
    codes: [ f0 | (f1, f2) | f3 | pad ][ f0 | (f1, f2) | f3 | pad ] ...

`kernels/histogram.pyx` specifies the dense and sparse formats, and the accumulators of a block.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy

from boostcore._kernels.sparse_transpose cimport transpose_to_csr
from boostcore._kernels.types cimport Bin
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks
from boostcore._tree.kernels.histogram cimport (
    COLUMN_STRIDE,
    DENSE_UINT8,
    DENSE_UINT16,
    SPARSE_CSR,
    BlockColumn,
)
from boostcore._tree.kernels.prefix_sums cimport BIN_PADDING_MULTIPLE

import numpy as np

from boostcore._tree.histogram.bundling import estimate_mode

cdef enum:
    # Rows that one task transposes; few enough that its output stays in cache.
    ROWS_PER_TASK = 1024


cdef class RowMajorBins:
    """The feature blocks and the sparse index of one fit. Immutable, so growers can share it.

    It also defines each feature's offset in a node's histogram. The offsets are in feature order,
    regardless of the blocks, so distributed workers with different plans can sum their histograms.

    Parameters
    ----------
    columns : BinnedColumns
        The column-major bins.
    plan : BlockPlan
        The columns of each block.
    thread_pool : ThreadPool
        Used only during construction.
    """

    def __cinit__(self, BinnedColumns columns, plan, ThreadPool thread_pool):
        cdef Arena pins = Arena()  # owns source_codes, and keeps the arrays that it points to alive
        cdef int index, first_feature = 0
        self.arena, self.columns = Arena(), columns
        self.sparse_index = SparseRowIndex(
            columns, plan.sparse_index_groups, plan.min_rows, thread_pool
        )
        planned_blocks = plan.dense_blocks + plan.sparse_blocks
        self.n_blocks = len(planned_blocks)
        self.n_block_features = sum(
            [len(bundle.features) for bundles in planned_blocks for bundle in bundles]
        )
        self.blocks = <FeatureBlock*>self.arena.allocate_zeros(self.n_blocks * sizeof(FeatureBlock))
        self.block_features = <BlockFeature*>self.arena.allocate_zeros(
            self.n_block_features * sizeof(BlockFeature)
        )
        self.source_codes = <void***>pins.allocate_zeros(self.n_blocks * sizeof(void**))
        self.row_major_columns = <BinnedColumn*>self.arena.allocate_zeros(
            columns.n_columns * sizeof(BinnedColumn)
        )
        memcpy(self.row_major_columns, columns.items, columns.n_columns * sizeof(BinnedColumn))

        for index, bundles in enumerate(planned_blocks):
            self.blocks[index].first_feature = first_feature
            self.allocate_codes(&self.blocks[index], bundles, index >= len(plan.dense_blocks))
            self.describe_columns(index, bundles, plan.bins, pins)
            if bundles[0].codes is None:
                self.transpose_sparse_columns(index, bundles)
            first_feature += self.blocks[index].n_features

        for _, index in sorted(
            [(self.block_features[i].feature, i) for i in range(self.n_block_features)]
        ):
            self.block_features[index].bin_offset = self.total_padded_bins
            self.total_padded_bins += self.block_features[index].n_padded_bins

        with nogil:
            thread_pool.run_parallel(
                fill_blocks_task, <void*>self, count_blocks(columns.n_rows, ROWS_PER_TASK)
            )
        self.source_codes = NULL

    cdef int allocate_codes(self, FeatureBlock* block, list bundles, bint is_sparse) except -1:
        """Set the format of `block`, which is SPARSE_CSR if `is_sparse`, and allocate its codes.

        If `bundles` are sparse input columns, `transpose_sparse_columns` allocates the codes.
        """
        cdef Py_ssize_t n_rows = self.columns.n_rows
        block.n_columns = len(bundles)
        if bundles[0].codes is None:
            block.format = SPARSE_CSR
            return 0
        if is_sparse:
            row_lengths = np.zeros(n_rows + 1, np.uint16)
            for bundle in bundles:
                row_lengths[1:] += bundle.codes != bundle.default_code
            row_starts = row_lengths.cumsum(dtype=np.int64)
            block.format = SPARSE_CSR
            block.row_starts = <int64_t*>self.arena.pin_array(row_starts, "i8")
            block.codes = self.arena.allocate_zeros(2 * block.row_starts[n_rows])
            return 0
        block.format = DENSE_UINT16 if bundles[0].n_codes > 256 else DENSE_UINT8
        # With a power of two as the stride, no row straddles two cache lines. If that wastes more
        # than about a quarter of the memory, use a multiple of four instead.
        block.row_stride = 1 << (len(bundles) - 1).bit_length()
        if 4 * (block.n_columns + 1) < 3 * block.row_stride:
            block.row_stride = count_blocks(block.n_columns, 4) * 4
        block.codes = self.arena.allocate_zeros(
            n_rows * block.row_stride * (2 if block.format == DENSE_UINT16 else 1)
        )
        return 0

    cdef int describe_columns(self, int block_index, list bundles, list bins, Arena pins) except -1:
        """Create a `BlockColumn` for each of `bundles`, and a `BlockFeature` for each feature."""
        cdef FeatureBlock* block = &self.blocks[block_index]
        cdef BlockFeature* feature
        cdef BinnedColumn* strided_view
        cdef int column
        block.columns = <BlockColumn*>self.arena.allocate_zeros(
            block.n_columns * sizeof(BlockColumn)
        )
        self.source_codes[block_index] = <void**>pins.allocate_zeros(
            block.n_columns * sizeof(void*)
        )
        for column, bundle in enumerate(bundles):
            self.source_codes[block_index][column] = pins.pin_array(
                bundle.codes, "u2" if block.format == DENSE_UINT16 else "u1"
            )
            block.columns[column] = BlockColumn(
                block.n_accumulators, bundle.n_codes, bundle.default_code
            )
            block.n_accumulators += (
                COLUMN_STRIDE if block.format == DENSE_UINT8 else pad_bin_count(bundle.n_codes)
            )
            for feature_index in bundle.features:
                feature = &self.block_features[block.first_feature + block.n_features]
                block.n_features += 1
                feature.feature, feature.column = feature_index, column
                feature.n_bins = self.columns.items[feature.feature].n_bins
                feature.n_padded_bins = pad_bin_count(feature.n_bins)
                self.max_padded_bins = max(self.max_padded_bins, feature.n_padded_bins)
                if bundle.representative_rows is not None:
                    feature.default_bin = estimate_mode(bins[feature_index])
                    sort_bundle_codes(
                        feature, bins[feature_index][bundle.representative_rows], self.arena
                    )
                    continue
                feature.default_bin = bundle.default_code
                if block.format == DENSE_UINT8:
                    strided_view = &self.row_major_columns[feature.feature]
                    strided_view.bins = <uint8_t*>block.codes + column
                    strided_view.row_padding = <int32_t>block.row_stride - 1
        # A sparse block has an additional accumulator for the total of its rows.
        block.n_accumulators += block.format == SPARSE_CSR
        self.max_accumulators = max(self.max_accumulators, block.n_accumulators)
        return 0

    cdef int transpose_sparse_columns(self, int block_index, list bundles) except -1:
        """Allocate and fill a SPARSE_CSR block whose `bundles` are sparse input columns."""
        cdef FeatureBlock* block = &self.blocks[block_index]
        cdef Arena scratch = Arena()
        cdef int32_t* features = <int32_t*>scratch.allocate_zeros(2 * 4 * block.n_columns)
        cdef int32_t* first_accumulators = features + block.n_columns
        cdef Py_ssize_t i, n_entries = 0, n_rows = self.columns.n_rows
        for i in range(block.n_columns):
            features[i] = bundles[i].features[0]
            first_accumulators[i] = block.columns[i].first_accumulator
            n_entries += self.columns.items[features[i]].n_sparse_entries
        block.row_starts = <int64_t*>self.arena.allocate_zeros(8 * (n_rows + 1))
        block.codes = self.arena.allocate_zeros(2 * n_entries)
        self.source_codes[block_index] = NULL
        transpose_to_csr(
            self.columns.items, features, first_accumulators, block.n_columns, n_rows,
            <int64_t*>block.row_starts, <uint16_t*>block.codes,
        )
        return 0


cdef inline int pad_bin_count(int n_bins) noexcept:
    return <int>count_blocks(n_bins, BIN_PADDING_MULTIPLE) * BIN_PADDING_MULTIPLE


cdef int sort_bundle_codes(BlockFeature* feature, object bins_by_code, Arena arena) except -1:
    """Set the fields of a bundled `feature`. `bins_by_code` is its bin for each code."""
    cdef const uint8_t* bins = <uint8_t*>arena.pin_array(bins_by_code, "u1")
    cdef int code, bin, n_codes = len(bins_by_code)
    # One allocation holds both arrays.
    cdef uint16_t* cumulative_counts = <uint16_t*>arena.allocate_zeros(
        2 * feature.n_padded_bins + n_codes
    )
    cdef uint8_t* sorted_codes = <uint8_t*>(cumulative_counts + feature.n_padded_bins)
    for bin in range(feature.n_padded_bins):
        for code in range(n_codes if bin != feature.default_bin else 0):
            if bins[code] == bin:
                sorted_codes[feature.n_sorted_codes] = code
                feature.n_sorted_codes += 1
        cumulative_counts[bin] = feature.n_sorted_codes
    feature.sorted_codes, feature.cumulative_code_counts = sorted_codes, cumulative_counts
    return 0


cdef inline void fill_dense_block(
    Bin* codes, const FeatureBlock* block, void** source_codes, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Interleave the rows from `start` to `stop` of the column-major `source_codes`."""
    cdef Py_ssize_t row, column, row_stride = block.row_stride
    cdef const Bin* source
    for column in range(block.n_columns):
        source = <Bin*>source_codes[column]
        for row in range(start, stop):
            codes[row * row_stride + column] = source[row]


cdef void fill_sparse_block(
    const FeatureBlock* block, void** source_codes, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Write the CSR entries of the rows from `start` to `stop`, from dense `source_codes`."""
    cdef uint16_t* next_entries[ROWS_PER_TASK]  # per row: where its next entry is written
    cdef Py_ssize_t row, j
    cdef const uint8_t* source
    cdef BlockColumn column
    for row in range(start, stop):
        next_entries[row - start] = <uint16_t*>block.codes + block.row_starts[row]
    for j in range(block.n_columns):
        source, column = <uint8_t*>source_codes[j], block.columns[j]
        for row in range(start, stop):
            if source[row] != column.default_code:
                next_entries[row - start][0] = column.first_accumulator + source[row]
                next_entries[row - start] += 1


cdef int fill_blocks_task(void* bins, Py_ssize_t task_index, int thread_index) except -1 nogil:
    """Fill one range of rows in every block that has dense input columns."""
    cdef Py_ssize_t index, start = task_index * ROWS_PER_TASK
    cdef Py_ssize_t stop = min(start + ROWS_PER_TASK, (<RowMajorBins>bins).columns.n_rows)
    cdef const FeatureBlock* block
    cdef void** source_codes
    for index in range((<RowMajorBins>bins).n_blocks):
        block = &(<RowMajorBins>bins).blocks[index]
        source_codes = (<RowMajorBins>bins).source_codes[index]
        if block.format == DENSE_UINT8:
            fill_dense_block(<uint8_t*>block.codes, block, source_codes, start, stop)
        elif block.format == DENSE_UINT16:
            fill_dense_block(<uint16_t*>block.codes, block, source_codes, start, stop)
        elif source_codes != NULL:
            fill_sparse_block(block, source_codes, start, stop)
    return 0
