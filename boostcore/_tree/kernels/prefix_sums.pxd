"""Types of the cumulative histograms. `prefix_sums.pyx` defines their memory layout."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t

from boostcore._tree.kernels.fixed_point cimport PackingFormat
from boostcore._tree.kernels.histogram cimport BinAccumulators, FeatureBlock

cdef enum:
    # A feature's bin count is padded to a multiple of this, so that SIMD loops have no remainder.
    BIN_PADDING_MULTIPLE = 8


cdef struct BlockFeature:
    # Locates one feature in its feature block, and in the histogram of a node.
    int32_t feature  # index in the binned matrix
    int32_t column  # index into FeatureBlock.columns
    int32_t n_bins, n_padded_bins
    int32_t default_bin  # a frequent bin
    Py_ssize_t bin_offset  # sum of n_padded_bins over the block features with a lower `feature`
    # The other fields are NULL and 0 unless the column is a bundle of several features.
    # The bundle's codes in which this feature is not in its default bin, sorted by that bin.
    const uint8_t* sorted_codes
    # Per bin: the number of sorted_codes in that bin or a lower one. Shape (n_padded_bins,).
    const uint16_t* cumulative_code_counts
    int32_t n_sorted_codes


cdef struct AccumulatorTotals:
    # The sums of all rows that were added to a BinAccumulators, in the same two parts.
    uint64_t packed
    uint64_t unpacked[3]


cdef inline double count_non_default_rows(
    const BlockFeature* feature, const void* histogram, bint is_packed,
    const PackingFormat* packing,
) noexcept nogil:
    """Return the number of rows outside the default bin, from the feature's `histogram`.

    It is an upper bound on the row count of the smaller child of any split on the feature.
    """
    cdef Py_ssize_t bin = feature.default_bin, last_bin = feature.n_padded_bins - 1
    cdef const uint64_t* words = <const uint64_t*>histogram
    cdef const double* row_counts
    if is_packed:
        return (
            words[last_bin] - words[bin] + (words[bin - 1] if bin else 0)
            & (1ULL << packing.count_bits) - 1
        )
    row_counts = <const double*>histogram + 2 * feature.n_padded_bins
    return row_counts[last_bin] - row_counts[bin] + (row_counts[bin - 1] if bin else 0)


cdef AccumulatorTotals compute_accumulator_totals(
    const FeatureBlock* block, int column, const BinAccumulators* accumulators
) noexcept nogil
cdef void write_packed_prefix_sums(
    const FeatureBlock* block, const BlockFeature* feature, const BinAccumulators* accumulators,
    const AccumulatorTotals* totals, uint64_t* prefix_sums,
) noexcept nogil
cdef void write_unpacked_prefix_sums(
    const FeatureBlock* block, const BlockFeature* feature, const BinAccumulators* accumulators,
    const AccumulatorTotals* totals, const PackingFormat* packing, uint64_t* scratch,
    double* stat_arrays,
) noexcept nogil
cdef void add_histogram(
    void* target, const void* source, Py_ssize_t n_values, bint is_packed
) noexcept nogil
cdef void subtract_histogram(
    void* target, const void* source, Py_ssize_t n_values, bint is_packed
) noexcept nogil
