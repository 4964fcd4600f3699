"""Types of the histogram kernel. `histogram.pyx` defines the terms and the memory layouts."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from boostcore._tree.kernels.fixed_point cimport PackingFormat, WeightedGradientStats

cdef enum:
    # Maximum number of columns in a dense block.
    MAX_BLOCK_COLUMNS = 32
    # Distance in accumulators between the columns of a DENSE_UINT8 block. At 256, the accumulators
    # of equal codes in different columns would map to the same cache set.
    COLUMN_STRIDE = 264
    # Maximum number of such columns whose packed accumulators fit in the L1 cache together.
    MAX_COLUMNS_PER_PASS = 16
    # The kernel prefetches this many rows ahead, so it reads as far past the end of a row list.
    PREFETCH_DISTANCE = 48


cdef enum BlockFormat:
    DENSE_UINT8, DENSE_UINT16, SPARSE_CSR


cdef struct BlockColumn:
    # One column of a feature block: a single feature, or a bundle of features.
    int32_t first_accumulator  # code c is added to accumulator first_accumulator + c
    int32_t n_codes
    int32_t default_code  # a frequent code; SPARSE_CSR blocks do not store it


cdef struct FeatureBlock:
    # Columns that are stored row-major and accumulated in one pass over the rows.
    BlockFormat format
    # Dense: shape (n_rows, row_stride), uint8 or uint16. SPARSE_CSR: uint16 accumulator indices.
    void* codes
    Py_ssize_t row_stride  # dense only: n_columns plus padding
    const int64_t* row_starts  # SPARSE_CSR only: offsets into `codes`; shape (n_rows + 1,)
    BlockColumn* columns
    int n_columns, n_accumulators
    int first_feature, n_features  # the block's range in RowMajorBins.block_features


cdef struct ColumnSelection:
    # The columns of a block to accumulate. For a SPARSE_CSR block it must contain all of them.
    int n_columns
    int32_t* indices  # into FeatureBlock.columns, ascending


cdef struct BinAccumulators:
    # The sums of one block, by column and code. All are zero between uses.
    uint64_t* packed  # packed words; shape (n_accumulators,)
    # Gradient sums (two's complement), hessian sums and row counts; shape (3, n_accumulators).
    uint64_t* unpacked
    bint has_unpacked  # if False, `unpacked` is all zero and is skipped


cdef struct HistogramRows:
    # The rows of one call to `accumulate_rows`.
    const uint32_t* rows  # row indices; NULL for consecutive rows that start at first_row
    Py_ssize_t first_row, n_rows
    const void* packed_gradients  # indexed by row; uint64, or int32 if packing.compact_shift
    PackingFormat packing
    uint32_t* outliers  # output: the row indices of the outliers; capacity n_rows


cdef inline uint64_t sum_column_accumulators(
    const uint64_t* accumulators, BlockColumn column
) noexcept nogil:
    """Return the sum over all codes of `column`, which is the total of the accumulated rows."""
    cdef uint64_t total = 0
    cdef Py_ssize_t i
    for i in range(column.first_accumulator, column.first_accumulator + column.n_codes):
        total += accumulators[i]
    return total


cdef Py_ssize_t accumulate_rows(
    const FeatureBlock* block, const ColumnSelection* selection, const HistogramRows* batch,
    BinAccumulators* accumulators,
) noexcept nogil
cdef void accumulate_outliers(
    const FeatureBlock* block, const ColumnSelection* selection, const uint32_t* rows,
    Py_ssize_t n_rows, const WeightedGradientStats* row_stats, BinAccumulators* accumulators,
) noexcept nogil
cdef void unpack_sums(
    const uint64_t* words, Py_ssize_t n_words, const PackingFormat* packing, double* stat_arrays
) noexcept nogil
cdef Py_ssize_t flush_accumulators(
    const FeatureBlock* block, const ColumnSelection* selection, const PackingFormat* packing,
    bint flush_all, BinAccumulators* accumulators,
) noexcept nogil
cdef void fill_default_codes(
    const FeatureBlock* block, BinAccumulators* accumulators
) noexcept nogil
cdef void clear_accumulators(
    const FeatureBlock* block, const ColumnSelection* selection, BinAccumulators* accumulators
) noexcept nogil
