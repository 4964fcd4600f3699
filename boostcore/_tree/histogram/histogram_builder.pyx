"""Run the histogram kernel on the rows of one node and one feature block.

This module connects `Splitter.build_histogram` to `kernels/histogram.pyx`, which defines feature
blocks and the packed and unpacked accumulators. The kernel does not check for overflow.
The builder collects the node's row indices from the `DataPartition` into batches, flushes the
packed accumulators to the unpacked ones before a bit field can overflow, and adds the outliers
(rows too large for the packed format) that the kernel skips.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from boostcore._kernels.types cimport N_STAT_ARRAYS
from boostcore._runtime.thread_pool cimport count_blocks
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins
from boostcore._tree.kernels.fixed_point cimport quantize_rows
from boostcore._tree.kernels.histogram cimport (
    PREFETCH_DISTANCE,
    SPARSE_CSR,
    HistogramRows,
    accumulate_outliers,
    accumulate_rows,
    fill_default_codes,
    flush_accumulators,
)

cdef enum:
    # Maximum rows per kernel call. Their codes stay in cache if the kernel makes a second pass.
    BATCH_ROWS = 2048


cdef class HistogramBuilder:
    """Accumulates rows into per-thread accumulators, which are sized for the largest block.

    Parameters
    ----------
    row_major_bins : RowMajorBins
        The feature blocks.
    partition : DataPartition
        The rows of each node. Its thread pool determines the number of workspaces.
    """

    def __cinit__(self, RowMajorBins row_major_bins, DataPartition partition):
        cdef BuilderWorkspace* workspace
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_accumulators = row_major_bins.max_accumulators
        cdef int thread_index, n_threads = partition.thread_pool.n_threads
        self.arena, self.partition = arena, partition
        self.workspaces = <BuilderWorkspace*>arena.allocate_zeros(
            n_threads * sizeof(BuilderWorkspace)
        )
        for thread_index in range(n_threads):
            workspace = &self.workspaces[thread_index]
            workspace.accumulators.packed = <uint64_t*>arena.allocate_zeros(8 * n_accumulators)
            workspace.accumulators.unpacked = <uint64_t*>arena.allocate_zeros(
                8 * N_STAT_ARRAYS * n_accumulators
            )
            # A batch, the rows that are prefetched with it, and a margin for reads past the end.
            workspace.row_buffer = <uint32_t*>arena.allocate_zeros(
                4 * (BATCH_ROWS + 2 * PREFETCH_DISTANCE)
            )
            workspace.outliers = <uint32_t*>arena.allocate_zeros(4 * BATCH_ROWS)
            workspace.outlier_stats = <WeightedGradientStats*>arena.allocate_zeros(
                BATCH_ROWS * sizeof(WeightedGradientStats)
            )

    cdef BinAccumulators* accumulate_node(
        self, const FeatureBlock* block, const ColumnSelection* selection, Py_ssize_t node,
        Span row_range, HistogramInput input, int thread_index,
    ) noexcept nogil:
        """Accumulate the rows of `node` whose index is in `row_range`, for the selected columns.

        Return this thread's accumulators. The caller must reset them with `clear_accumulators`.
        """
        cdef BuilderWorkspace* workspace = &self.workspaces[thread_index]
        cdef uint32_t* row_buffer = workspace.row_buffer
        cdef Py_ssize_t shard, n_copied, n_buffered = 0, shard_size = self.partition.rows_per_shard
        cdef Span span
        workspace.block, workspace.selection, workspace.input = block, selection, input
        workspace.has_flushed = False
        workspace.rows_until_flush = (1LL << input.packing.count_bits) - 1
        for shard in range(row_range.start // shard_size, count_blocks(row_range.stop, shard_size)):
            span = self.partition.clip_span(node, shard, row_range)
            if node == self.partition.bitset_node:
                # The grower converts any other bitset node to a list first, so this is a root that
                # contains every row: its span is a range of consecutive row indices.
                self.add_rows(workspace, NULL, span.start, span.stop - span.start)
                continue
            # Concatenate the spans, so that prefetching continues across shard boundaries.
            while span.start < span.stop:
                n_copied = min(
                    <Py_ssize_t>(span.stop - span.start),
                    BATCH_ROWS + PREFETCH_DISTANCE - n_buffered,
                )
                memcpy(row_buffer + n_buffered, self.partition.rows + span.start, 4 * n_copied)
                span.start += <uint32_t>n_copied
                n_buffered += n_copied
                if n_buffered == BATCH_ROWS + PREFETCH_DISTANCE:
                    # The kernel prefetches the rows after this batch, which begin the next one.
                    self.add_rows(workspace, row_buffer, 0, BATCH_ROWS)
                    memcpy(row_buffer, row_buffer + BATCH_ROWS, 4 * PREFETCH_DISTANCE)
                    n_buffered = PREFETCH_DISTANCE
        self.add_rows(workspace, row_buffer, 0, n_buffered)
        if workspace.has_flushed:
            # No packed accumulator has overflowed, but their prefix sums could.
            flush_accumulators(block, selection, input.packing, True, &workspace.accumulators)
        if block.format == SPARSE_CSR:
            fill_default_codes(block, &workspace.accumulators)
        return &workspace.accumulators

    cdef void add_rows(
        self, BuilderWorkspace* workspace, const uint32_t* rows, Py_ssize_t first_row,
        Py_ssize_t n_rows,
    ) noexcept nogil:
        """Accumulate `rows[:n_rows]` or, if `rows` is NULL, `n_rows` rows from `first_row` on."""
        cdef Py_ssize_t n_outliers
        cdef HistogramRows batch
        batch.packed_gradients = workspace.input.packed_gradients
        batch.packing = workspace.input.packing[0]
        batch.rows, batch.first_row, batch.outliers = rows, first_row, workspace.outliers
        while n_rows:
            if workspace.rows_until_flush == 0:
                workspace.rows_until_flush = flush_accumulators(
                    workspace.block, workspace.selection, &batch.packing, False,
                    &workspace.accumulators,
                )
                workspace.has_flushed = True
            batch.n_rows = min(n_rows, workspace.rows_until_flush, <Py_ssize_t>BATCH_ROWS)
            n_outliers = accumulate_rows(
                workspace.block, workspace.selection, &batch, &workspace.accumulators
            )
            if n_outliers and workspace.input.source != NULL:
                quantize_rows(
                    workspace.input.source[0], workspace.outliers, n_outliers, batch.packing.scale,
                    workspace.outlier_stats,
                )
                accumulate_outliers(
                    workspace.block, workspace.selection, workspace.outliers, n_outliers,
                    workspace.outlier_stats, &workspace.accumulators,
                )
            if rows != NULL:
                batch.rows += batch.n_rows
            batch.first_row += batch.n_rows
            workspace.rows_until_flush -= batch.n_rows
            n_rows -= batch.n_rows
