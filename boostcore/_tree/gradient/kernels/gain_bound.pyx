"""Compute a float32 upper bound on the gain of a feature's best split.

`GradientSplitter` runs the exact float64 search only on features whose bound reaches the best
gain found so far, so the selected split does not change. The bound is faster because a vector
holds twice as many float32 values, and because it reads the packed histogram (one uint64 per bin,
see `PackingFormat`) without unpacking it.

A threshold with the sums (G_L, H_L) on its left and (G_R, H_R) on its right has the score

    G_L**2 / (H_L + lambda) + G_R**2 / (H_R + lambda).

This module evaluates the same formula, and each approximation can only increase the result:

- Only the top 32 bits of the gradient field are read. The truncation changes G_L and G_R by less
  than 1 in the unit of those bits, so 1 is added to their magnitudes.
- The L1 penalty, which reduces the magnitudes, is rounded down. Large penalties and minimums are
  capped to fit in 32 bits.
- The result is multiplied by 1.00001, which exceeds the float32 rounding error.
- Monotonic constraints and threshold subsampling, which only reduce the score, are ignored.
"""

from libc.math cimport INFINITY, ceil, fabsf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from boostcore._kernels.types cimport MISSING_BIN
from boostcore._runtime.simd.simd cimport bits_to_float, float_to_bits
from boostcore._tree.kernels.split cimport compute_node_score

from boostcore._thresholds import speed

cdef Py_ssize_t GAIN_BOUND_MAX_CATEGORICAL_BINS = speed.GAIN_BOUND_MAX_CATEGORICAL_BINS

cdef enum:
    # Bins that are decoded at a time, into arrays on the stack.
    CHUNK_BINS = 256


cdef struct BoundParams:
    # `PackingFormat` and `SplitParams`, converted for 32-bit arithmetic.
    int32_t count_mask, hessian_mask
    int32_t gradient_shift  # within the upper 32 bits of a packed sum
    int32_t min_rows, min_hessian
    uint64_t hessian_shift
    float l2
    float gradient_margin  # added to |G|: the truncation error minus the L1 penalty


cdef struct GradientStatsInt32:
    int32_t gradient, hessian, n_rows


cdef inline GradientStatsInt32 decode_stats(uint64_t packed, BoundParams params) noexcept nogil:
    cdef GradientStatsInt32 stats
    stats.gradient = <int32_t>(packed >> 32) >> params.gradient_shift
    stats.hessian = <int32_t>(packed >> params.hessian_shift) & params.hessian_mask
    stats.n_rows = <int32_t>packed & params.count_mask
    return stats


cdef inline float square_gradient(
    int32_t gradient, BoundParams params, bint has_margin
) noexcept nogil:
    """Return max(|gradient| + gradient_margin, 0)**2."""
    cdef float magnitude = <float>gradient, zero = 0
    if has_margin:
        magnitude = fabsf(magnitude) + params.gradient_margin
        magnitude = magnitude if magnitude > zero else zero
    return magnitude * magnitude


cdef inline void store_low_halves(int32_t* target, uint64_t first, uint64_t second) noexcept nogil:
    """Write the low 32 bits of `first` and of `second` to target[0] and target[1].

    Combining two values in one 64-bit lane vectorizes without the cross-lane shuffle that a
    narrowing cast needs.
    """
    cdef uint64_t combined = first & 0xFFFFFFFFULL | second << 32
    memcpy(target, &combined, 8)


cdef inline float scan_thresholds(
    const uint64_t* prefix_sums, Py_ssize_t n_bins, uint64_t excluded, BoundParams params,
    bint has_margin,
) noexcept nogil:
    # The two halves of a chunk are interleaved in these arrays. The maximum is order-independent.
    cdef int32_t gradients[CHUNK_BINS]
    cdef int32_t hessians[CHUNK_BINS]
    cdef int32_t row_counts[CHUNK_BINS]
    cdef GradientStatsInt32 node = decode_stats(prefix_sums[n_bins - 1], params)
    cdef int32_t max_rows = node.n_rows - params.min_rows
    cdef int32_t max_hessian = node.hessian - params.min_hessian
    cdef Py_ssize_t i, n_pairs
    cdef int32_t gradient, hessian, n_rows, score_bits, violation, best_score_bits = 0
    cdef uint64_t first, second, hessian_shift = params.hessian_shift
    cdef float left_hessian, right_hessian  # including lambda
    while n_bins:
        n_pairs = min(n_bins, <Py_ssize_t>CHUNK_BINS) // 2
        for i in range(n_pairs):
            first, second = prefix_sums[i] - excluded, prefix_sums[n_pairs + i] - excluded
            store_low_halves(gradients + 2 * i, first >> 32, second >> 32)
            store_low_halves(hessians + 2 * i, first >> hessian_shift, second >> hessian_shift)
            store_low_halves(row_counts + 2 * i, first, second)
        for i in range(2 * n_pairs):
            gradient = gradients[i] >> params.gradient_shift
            hessian, n_rows = hessians[i] & params.hessian_mask, row_counts[i] & params.count_mask
            left_hessian = <float>hessian + params.l2
            right_hessian = <float>(node.hessian - hessian) + params.l2
            # The common denominator saves a division.
            score_bits = float_to_bits(
                (
                    square_gradient(gradient, params, has_margin) * right_hessian
                    + square_gradient(node.gradient - gradient, params, has_margin) * left_hessian
                ) / (left_hessian * right_hessian)
            )
            # `violation` is negative if either child is below min_rows or min_hessian. Its sign
            # bit then makes score_bits negative. Non-negative floats have the same order as their
            # bit patterns, and an integer maximum vectorizes without fast-math.
            violation = (n_rows - params.min_rows) | (max_rows - n_rows)
            violation |= (hessian - params.min_hessian) | (max_hessian - hessian)
            score_bits |= violation & (-0x7FFFFFFF - 1)
            best_score_bits = score_bits if score_bits > best_score_bits else best_score_bits
        prefix_sums += 2 * n_pairs
        n_bins -= 2 * n_pairs
    return bits_to_float(best_score_bits)


cdef inline float bound_numerical_score(
    const uint64_t* prefix_sums, Py_ssize_t n_bins, uint64_t excluded, BoundParams params
) noexcept nogil:
    """Bound the score of all thresholds. The packed sum `excluded` moves to the right child."""
    # A literal last argument gives each case its own loop.
    if params.gradient_margin:
        return scan_thresholds(prefix_sums, n_bins, excluded, params, True)
    return scan_thresholds(prefix_sums, n_bins, excluded, params, False)


cdef float bound_categorical_score(
    const uint64_t* prefix_sums, Py_ssize_t n_bins, BoundParams params
) noexcept nogil:
    """Bound the score of every partition of the categories into two sets.

    For a set of at most n_bins categories with the sums (G_k, H_k), the Cauchy-Schwarz inequality
    gives

        (sum G_k)**2 / (sum H_k + lambda) <= sum G_k**2 / (H_k + lambda / n_bins).

    Adding this for both sets gives a sum over all categories, whatever the partition.
    """
    cdef GradientStatsInt32 category
    cdef Py_ssize_t i
    cdef uint64_t previous_sum = 0
    cdef float score = 0, l2 = params.l2 / n_bins + <float>1e-9  # 1e-9 avoids 0 / 0
    for i in range(n_bins):
        category, previous_sum = decode_stats(prefix_sums[i] - previous_sum, params), prefix_sums[i]
        if category.n_rows:
            score += (
                square_gradient(category.gradient, params, True) / (<float>category.hessian + l2)
            )
    return score


cdef double compute_gain_bound(
    const uint64_t* prefix_sums, Py_ssize_t n_bins, bint is_categorical,
    const PackingFormat* packing, const SplitParams* params,
) noexcept nogil:
    """Return an upper bound on the gain of any split of one feature, in quantized units.

    `prefix_sums` is the feature's packed histogram. `n_bins` includes the padding, so it is even.
    """
    cdef int n_dropped_bits = max(32 - packing.gradient_shift, 0)
    cdef double score = 0, gradient_unit = <double>(1LL << n_dropped_bits)
    cdef BoundParams bound_params
    cdef uint64_t node_sum = prefix_sums[n_bins - 1], missing_sum
    bound_params.count_mask = (1 << packing.count_bits) - 1
    bound_params.hessian_mask = (1 << packing.hessian_bits) - 1
    bound_params.hessian_shift = packing.hessian_shift
    bound_params.gradient_shift = max(packing.gradient_shift - 32, 0)
    bound_params.min_rows = <int32_t>min(params.min_rows, 1e9)
    bound_params.min_hessian = <int32_t>ceil(min(params.min_hessian, 1e9))
    bound_params.l2, bound_params.gradient_margin = <float>min(params.l2, 1e12), n_dropped_bits > 0
    if is_categorical:
        # The L1 penalty applies to the sum of a set, so it cannot be subtracted per category.
        score = INFINITY
        if n_bins <= GAIN_BOUND_MAX_CATEGORICAL_BINS:
            score = bound_categorical_score(prefix_sums, n_bins, bound_params)
    else:
        bound_params.gradient_margin -= <float>min(0.999 * params.l1 / gradient_unit, 1e12)
        # Missing values go left in the first scan, and right in the second.
        score = bound_numerical_score(prefix_sums, n_bins, 0, bound_params)
        missing_sum = prefix_sums[MISSING_BIN]
        if missing_sum:
            score = max(
                score, bound_numerical_score(prefix_sums, n_bins, missing_sum, bound_params)
            )
    return score * (gradient_unit * gradient_unit * 1.00001) - compute_node_score(
        <double>(<long long>node_sum >> packing.gradient_shift),
        decode_stats(node_sum, bound_params).hessian, params,
    )
