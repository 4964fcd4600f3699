"""Declarations of sparse_bounds.pyx, whose docstring derives the bound and defines the notation."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from boostcore._kernels.types cimport BinnedColumn
from boostcore._tree.kernels.sparse_types cimport GainBound, GradientStatsInt64, IndexBlock
from boostcore._tree.kernels.split cimport SplitParams


cdef struct GradientPair:
    # The quantized gradient and hessian of one row.
    int64_t gradient, hessian


cdef struct FeatureStats:
    # Sums over the rows of a node in which one feature has an entry, regardless of the bin.
    float gradient, abs_gradient, hessian
    int32_t n_rows


cdef struct NodeBoundTerms:
    # The terms of the gain bound that depend only on the node.
    double mean_gradient  # m = G / S
    double regularized_hessian  # S = H + 2 * lambda
    double gain_offset  # m * G minus the node's score


cdef inline bint can_attain_gain(
    const GainBound* bound, NodeBoundTerms node, double gain
) noexcept nogil:
    """Return False only if no split of the feature can have a gain of at least `gain`.

    The test is max|r - m * s|**2 * S / (S - max(s)**2) + gain_offset < gain, multiplied by the
    denominator. It is negated so that a NaN, or a denominator <= 0, returns True.
    """
    cdef double shift_at_min = node.mean_gradient * bound.min_sqrt_hessian
    cdef double shift_at_max = node.mean_gradient * bound.max_sqrt_hessian
    cdef double max_deviation = max(
        bound.max_scaled_gradient - min(shift_at_min, shift_at_max),
        max(shift_at_min, shift_at_max) - bound.min_scaled_gradient,
    )
    cdef double denominator = (
        node.regularized_hessian - <double>bound.max_sqrt_hessian * bound.max_sqrt_hessian
    )
    return not (
        denominator > 0
        and max_deviation * max_deviation * node.regularized_hessian
        < (gain - node.gain_offset) * denominator
    )


cdef inline GradientStatsInt64 add_stats(GradientStatsInt64 a, GradientStatsInt64 b) noexcept nogil:
    return GradientStatsInt64(a.gradient + b.gradient, a.hessian + b.hessian, a.n_rows + b.n_rows)


cdef inline GradientStatsInt64 subtract_stats(
    GradientStatsInt64 a, GradientStatsInt64 b
) noexcept nogil:
    return GradientStatsInt64(a.gradient - b.gradient, a.hessian - b.hessian, a.n_rows - b.n_rows)


cdef Py_ssize_t accumulate_feature_stats(
    const IndexBlock* block, const uint32_t* rows, Py_ssize_t n_rows,
    const GradientPair* gradient_pairs, FeatureStats* feature_stats, uint16_t* present_features,
    Py_ssize_t n_present,
) noexcept nogil
cdef Py_ssize_t create_bounds(
    const IndexBlock* block, const FeatureStats* feature_stats, const uint16_t* present_features,
    Py_ssize_t n_present, const SplitParams* params, GainBound* bounds,
) noexcept nogil
cdef Py_ssize_t relax_bounds(
    const IndexBlock* block, const FeatureStats* removed_stats, const SplitParams* params,
    GainBound* bounds, Py_ssize_t n_bounds,
) noexcept nogil
cdef void accumulate_sparse_column(
    const BinnedColumn* column, const int32_t* row_labels, int32_t label,
    const GradientPair* gradient_pairs, GradientStatsInt64* bin_stats,
) noexcept nogil
cdef void recompute_bound(
    GainBound* bound, const BinnedColumn* column, const GradientStatsInt64* bin_stats,
    const SplitParams* params,
) noexcept nogil
cdef void write_sparse_prefix_sums(
    const BinnedColumn* column, GradientStatsInt64* bin_stats, GradientStatsInt64 node_stats,
    double* prefix_sums, Py_ssize_t n_padded_bins,
) noexcept nogil
