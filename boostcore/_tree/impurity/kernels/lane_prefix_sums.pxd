"""Compute the prefix sums of four features directly from a node's rows.

`compute_prefix_sums` produces all positions, for an exhaustive search. `sum_up_to_threshold`
produces one, for random thresholds. The result has the shape (position, sum, lane), and `stride`
is the size of one position. See `impurity_types` for these terms.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boostcore._runtime.simd.simd_f64x4 cimport (
    Float64x4,
    add,
    keep_if_greater_equal,
    load,
    load_from_int64,
    load_from_uint16,
    splat,
    store,
    sub,
)
from boostcore._tree.impurity.kernels.impurity_types cimport N_LANES, ImpurityNode


cdef struct RowValues:
    # The integer values that each of a node's rows adds to the sums.
    Py_ssize_t n_rows
    const double* weights
    const uint32_t* class_offsets  # N_LANES * the index of the row's sum; NULL in regression
    const double* targets  # weighted and quantized, of shape (n_outputs, n_rows)
    const double* row_counts  # after `sparse_gather` merged rows; NULL if all are 1


cdef inline void scatter_values(
    const uint16_t* positions, Py_ssize_t n_rows, const uint32_t* class_offsets,
    const double* values, const double* next_values, Py_ssize_t stride, int64_t* accumulators,
) noexcept nogil:
    """Add each row's value to one sum at its position, in every lane.

    NULL `values` are 1. The sum is selected by `class_offsets`, or is the first if that is NULL.
    `next_values`, unless NULL, are added to the following sum in the same pass.
    """
    cdef int64_t* row_accumulators = accumulators
    cdef int64_t* accumulator
    cdef int64_t value = 1, next_value = 0
    cdef Py_ssize_t i, lane
    cdef uint64_t row_positions = 0  # four 16-bit positions, read with one load
    for i in range(n_rows):
        memcpy(&row_positions, positions + N_LANES * i, 8)
        if class_offsets != NULL:
            row_accumulators = accumulators + class_offsets[i]
        if values != NULL:
            value = <int64_t>values[i]
        if next_values != NULL:
            next_value = <int64_t>next_values[i]
        for lane in range(N_LANES):
            accumulator = row_accumulators + (row_positions >> 16 * lane & 0xFFFF) * stride + lane
            accumulator[0] += value
            if next_values != NULL:
                accumulator[N_LANES] += next_value


cdef inline Float64x4 advance_prefix_sum(
    Float64x4 cumulative, int64_t* accumulators, Py_ssize_t offset, double* prefix_sums
) noexcept nogil:
    """Add the four accumulators at `offset` to `cumulative`, clear them, and store the result."""
    cumulative = add(cumulative, load_from_int64(accumulators + offset))
    memset(accumulators + offset, 0, 8 * N_LANES)
    store(prefix_sums + offset, cumulative)
    return cumulative


cdef inline void convert_to_prefix_sums(
    int64_t* accumulators, Py_ssize_t n_positions, Py_ssize_t stride, double* prefix_sums
) noexcept nogil:
    cdef Py_ssize_t position, pair
    cdef Float64x4 first, second
    # Two sums at a time, because their independent additions overlap in the CPU's pipeline.
    for pair in range(stride // (2 * N_LANES)):
        first = second = splat(0)
        for position in range(n_positions):
            first = advance_prefix_sum(
                first, accumulators, position * stride + 2 * pair * N_LANES, prefix_sums
            )
            second = advance_prefix_sum(
                second, accumulators, position * stride + (2 * pair + 1) * N_LANES, prefix_sums
            )
    if stride % (2 * N_LANES):
        first = splat(0)
        for position in range(n_positions):
            first = advance_prefix_sum(
                first, accumulators, (position + 1) * stride - N_LANES, prefix_sums
            )


cdef inline void compute_strided_prefix_sums(
    const ImpurityNode* node, RowValues values, const uint16_t* positions, Py_ssize_t n_positions,
    Py_ssize_t stride, int64_t* accumulators, double* prefix_sums,
) noexcept nogil:
    cdef Py_ssize_t k, n_rows = values.n_rows
    if values.class_offsets != NULL:
        scatter_values(
            positions, n_rows, values.class_offsets, values.weights, NULL, stride, accumulators
        )
    else:
        scatter_values(
            positions, n_rows, NULL, values.weights, values.targets, stride, accumulators
        )
        for k in range(2, node.n_sums):
            scatter_values(
                positions, n_rows, NULL, values.targets + (k - 1) * n_rows, NULL, stride,
                accumulators + k * N_LANES,
            )
    if node.has_row_counts:
        scatter_values(
            positions, n_rows, NULL, values.row_counts, NULL, stride,
            accumulators + node.n_sums * N_LANES,
        )
    convert_to_prefix_sums(accumulators, n_positions, stride, prefix_sums)


cdef inline void compute_prefix_sums(
    const ImpurityNode* node, RowValues values, const uint16_t* positions, Py_ssize_t n_positions,
    int64_t* accumulators, double* prefix_sums,
) noexcept nogil:
    """Write the prefix sums of all positions. `accumulators` is zero before and after the call."""
    cdef Py_ssize_t n_stats = node.n_sums + node.has_row_counts
    # The most common stride is a literal, so that multiplications by it become shifts.
    if n_stats == 2:
        compute_strided_prefix_sums(
            node, values, positions, n_positions, 2 * N_LANES, accumulators, prefix_sums
        )
    else:
        compute_strided_prefix_sums(
            node, values, positions, n_positions, n_stats * N_LANES, accumulators, prefix_sums
        )


cdef inline void sum_masked_values(
    const uint16_t* bins, Py_ssize_t n_rows, Float64x4 thresholds, const double* values,
    const double* next_values, double* sums,
) noexcept nogil:
    """Sum the rows with bin <= threshold, in every lane. The values are as in `scatter_values`."""
    cdef Float64x4 row_bins, total = splat(0), next_total = splat(0)
    cdef Py_ssize_t i
    for i in range(n_rows):
        row_bins = load_from_uint16(bins + N_LANES * i)
        total = add(
            total,
            keep_if_greater_equal(
                splat(values[i] if values != NULL else 1.0), thresholds, row_bins
            ),
        )
        if next_values != NULL:
            next_total = add(
                next_total, keep_if_greater_equal(splat(next_values[i]), thresholds, row_bins)
            )
    store(sums, total)
    if next_values != NULL:
        store(sums + N_LANES, next_total)


cdef inline void sum_up_to_threshold(
    const ImpurityNode* node, RowValues values, const uint16_t* bins, Float64x4 thresholds,
    double* sums,
) noexcept nogil:
    """Write one position of prefix sums: in each lane, the sums of rows with bin <= threshold."""
    cdef Py_ssize_t i, k, n_rows = values.n_rows
    cdef Float64x4 cumulative = splat(0)
    if values.class_offsets != NULL:
        # Rows are sorted by class, so the last store for each class leaves the sum of that class
        # and all previous ones. This needs no branch at the class boundaries.
        for i in range(n_rows):
            cumulative = add(
                cumulative,
                keep_if_greater_equal(
                    splat(values.weights[i]), thresholds, load_from_uint16(bins + N_LANES * i)
                ),
            )
            store(sums + values.class_offsets[i], cumulative)
        for k in range(node.n_sums - 1, 0, -1):
            store(sums + k * N_LANES, sub(load(sums + k * N_LANES), load(sums + (k - 1) * N_LANES)))
    else:
        sum_masked_values(bins, n_rows, thresholds, values.weights, values.targets, sums)
        for k in range(2, node.n_sums):
            sum_masked_values(
                bins, n_rows, thresholds, values.targets + (k - 1) * n_rows, NULL,
                sums + k * N_LANES,
            )
    if node.has_row_counts:
        sum_masked_values(
            bins, n_rows, thresholds, values.row_counts, NULL, sums + node.n_sums * N_LANES
        )
