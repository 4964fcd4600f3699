"""Convert the accumulators of a feature block (see `histogram.pyx`) to a histogram per feature.

Histograms are cumulative: element `b` is the sum over the bins 0 to `b`. The left child of a
threshold is thus a single element, and the last element is the node's total. The histogram of one
feature consists of *stat arrays* of `n_padded_bins` 8-byte elements, in one of two formats:

packed
    Arrays of uint64. For gradients this is one array of packed words, which requires that the sums
    of all training rows fit in one word.
unpacked
    Three arrays of integer-valued doubles: gradient sums, hessian sums and row counts.

Prefix sums are linear, so cumulative histograms can be added and subtracted element by element.
"""

from libc.stdint cimport int64_t

from boostcore._kernels.types cimport N_STAT_ARRAYS
from boostcore._runtime.simd.simd_u64 cimport (
    WORD_LANES,
    UInt64Vector,
    add,
    load,
    prefix_sum,
    splat_last_lane,
    store,
    zeros,
)
from boostcore._tree.kernels.histogram cimport sum_column_accumulators, unpack_sums

ctypedef fused HistogramEntry:
    uint64_t
    double

# A C enum constant is not a module attribute; `feature_blocks.py` imports this one.
globals()["BIN_PADDING_MULTIPLE"] = BIN_PADDING_MULTIPLE


cdef AccumulatorTotals compute_accumulator_totals(
    const FeatureBlock* block, int column, const BinAccumulators* accumulators
) noexcept nogil:
    """Return the totals of the accumulated rows. `column` is any column that was accumulated."""
    cdef AccumulatorTotals totals
    cdef int stat
    totals.packed = sum_column_accumulators(accumulators.packed, block.columns[column])
    for stat in range(N_STAT_ARRAYS):
        totals.unpacked[stat] = 0
        if accumulators.has_unpacked:
            totals.unpacked[stat] = sum_column_accumulators(
                accumulators.unpacked + stat * block.n_accumulators, block.columns[column]
            )
    return totals


cdef inline void scan_bins(
    BlockFeature feature, const uint64_t* bin_sums, uint64_t* prefix_sums
) noexcept nogil:
    """Write the prefix sums of `bin_sums`, which is padded with zeros to `n_padded_bins`."""
    cdef UInt64Vector lane_sums, carry = zeros()
    cdef Py_ssize_t i
    for i in range(feature.n_padded_bins // WORD_LANES):
        lane_sums = prefix_sum(load(bin_sums + i * WORD_LANES))
        store(prefix_sums + i * WORD_LANES, add(carry, lane_sums))
        carry = add(carry, splat_last_lane(lane_sums))


cdef inline void unbundle_histogram(
    BlockFeature feature, const uint64_t* code_sums, uint64_t total, uint64_t* prefix_sums
) noexcept nogil:
    """Write the prefix sums of one feature of a bundle, from the sums of the bundle's codes.

    Only the codes outside the feature's default bin are read, which are few for a one-hot group.
    The default bin receives the remainder of `total`.
    """
    cdef uint64_t cumulative[257]  # cumulative[k] is the sum over sorted_codes[:k]
    cdef uint64_t non_default_sum = 0, default_sum
    cdef Py_ssize_t i
    cumulative[0] = 0
    for i in range(feature.n_sorted_codes):
        non_default_sum += code_sums[feature.sorted_codes[i]]
        cumulative[i + 1] = non_default_sum
    default_sum = total - non_default_sum
    for i in range(feature.n_padded_bins):
        prefix_sums[i] = cumulative[feature.cumulative_code_counts[i]] + (
            default_sum if i >= feature.default_bin else 0
        )


cdef inline void write_prefix_sums(
    const BlockFeature* feature, const uint64_t* code_sums, uint64_t total, uint64_t* prefix_sums
) noexcept nogil:
    if feature.cumulative_code_counts == NULL:
        scan_bins(feature[0], code_sums, prefix_sums)
    else:
        unbundle_histogram(feature[0], code_sums, total, prefix_sums)


cdef void write_packed_prefix_sums(
    const FeatureBlock* block, const BlockFeature* feature, const BinAccumulators* accumulators,
    const AccumulatorTotals* totals, uint64_t* prefix_sums,
) noexcept nogil:
    """Write one stat array of `feature` from the packed accumulators, ignoring the unpacked ones.

    `totals` is only used for a bundled feature.
    """
    write_prefix_sums(
        feature, accumulators.packed + block.columns[feature.column].first_accumulator,
        totals.packed, prefix_sums,
    )


cdef void write_unpacked_prefix_sums(
    const FeatureBlock* block, const BlockFeature* feature, const BinAccumulators* accumulators,
    const AccumulatorTotals* totals, const PackingFormat* packing, uint64_t* scratch,
    double* stat_arrays,
) noexcept nogil:
    """Write the unpacked histogram of `feature`, from the packed and the unpacked accumulators.

    `stat_arrays` has shape (3, n_padded_bins), and `scratch` has shape (n_padded_bins,).
    """
    cdef Py_ssize_t i, stat, n_bins = feature.n_padded_bins
    cdef Py_ssize_t start = block.columns[feature.column].first_accumulator
    write_packed_prefix_sums(block, feature, accumulators, totals, scratch)
    unpack_sums(scratch, n_bins, packing, stat_arrays)
    for stat in range(N_STAT_ARRAYS if accumulators.has_unpacked else 0):
        write_prefix_sums(
            feature, accumulators.unpacked + stat * block.n_accumulators + start,
            totals.unpacked[stat], scratch,
        )
        for i in range(n_bins):
            stat_arrays[stat * n_bins + i] += <int64_t>scratch[i]


cdef inline void add_or_subtract(
    HistogramEntry* target, const HistogramEntry* source, Py_ssize_t n_values, bint is_addition
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_values):
        target[i] = target[i] + source[i] if is_addition else target[i] - source[i]


cdef void add_histogram(
    void* target, const void* source, Py_ssize_t n_values, bint is_packed
) noexcept nogil:
    """Add `source` to `target`. The elements are uint64 if `is_packed`, and doubles otherwise."""
    if is_packed:
        add_or_subtract(<uint64_t*>target, <uint64_t*>source, n_values, True)
    else:
        add_or_subtract(<double*>target, <double*>source, n_values, True)


cdef void subtract_histogram(
    void* target, const void* source, Py_ssize_t n_values, bint is_packed
) noexcept nogil:
    """Subtract `source` from `target`. The element type is as in `add_histogram`."""
    if is_packed:
        add_or_subtract(<uint64_t*>target, <uint64_t*>source, n_values, False)
    else:
        add_or_subtract(<double*>target, <double*>source, n_values, False)
