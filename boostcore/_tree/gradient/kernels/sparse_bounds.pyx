"""Bound the gain of a very sparse feature, and update the bound when rows leave the node.

`SparseSplitter` uses these bounds to skip most features without building their histograms.

A sparse feature has an *entry* for each row outside its default bin (the bin of zero). One child
of any split does not contain the default bin, so it consists of entries only. Call it the *sparse
side*, with the sums (G_s, H_s), in a node with the sums (G, H). Define

    s = sqrt(H_s + lambda)      S = H + 2 * lambda
    r = G_s / s                 m = G / S

The sum of the two children's scores can then be rearranged:

    G_s**2 / s**2 + (G - G_s)**2 / (S - s**2)  =  (r - m * s)**2 * S / (S - s**2) + m * G

S and m depend only on the node (`NodeBoundTerms`), and r and s only on the feature's entries. A
`GainBound` stores intervals that contain r (the *scaled gradient*) and s for every valid split of
the feature. `can_attain_gain` maximizes the right-hand side over these intervals. An L1 penalty or
a monotonic constraint only reduces the children's scores, so the bound still holds.

When a node is split, the intervals of a feature remain valid for the larger child unless the
smaller child takes some of its entries. There are three ways to obtain them:

`create_bounds`
    For the smaller child, from the sums of each feature's entries, regardless of their bins.
`relax_bounds`
    For the larger child, by widening the parent's intervals according to the same sums.
`recompute_bound`
    Exactly, from the feature's histogram.

An *indicator* feature has only one valid sparse side, which contains all its entries, as in a
one-hot column. For any other feature, the sparse side is treated as an arbitrary subset.
"""

from libc.math cimport INFINITY, copysign, fabs, sqrt

from boostcore._kernels.sparse_transpose cimport get_entry_bin
from boostcore._kernels.types cimport MISSING_BIN

cdef enum:
    # Entries that are filtered at a time, into an array on the stack.
    CHUNK_ENTRIES = 512


cdef struct Interval:
    double lower, upper


cdef struct SparseSideExtrema:
    # Over the valid sparse sides that were scanned so far.
    Interval signed_score  # r * |r|, which has the order of r but needs no square root
    double min_hessian


cdef inline void set_bound(
    GainBound* bound, Interval scaled_gradient, Interval sqrt_hessian
) noexcept nogil:
    """Store the intervals of r and s, widened by more than the float32 rounding error."""
    cdef double margin = (fabs(scaled_gradient.lower) + fabs(scaled_gradient.upper)) * 1e-6 + 1e-30
    bound.min_scaled_gradient = <float>(scaled_gradient.lower - margin)
    bound.max_scaled_gradient = <float>(scaled_gradient.upper + margin)
    bound.min_sqrt_hessian = <float>(sqrt_hessian.lower * 0.999999)
    bound.max_sqrt_hessian = <float>(sqrt_hessian.upper * 1.000001)


cdef inline void set_bound_from_sums(
    GainBound* bound, Interval gradient, Interval regularized_hessian, const SplitParams* params
) noexcept nogil:
    """Store the bound that follows from intervals of G_s and of H_s + lambda."""
    # A side with less than min_hessian is not valid, so it need not be covered.
    cdef double min_sqrt = sqrt(max(regularized_hessian.lower, params.min_hessian + params.l2))
    cdef double max_sqrt = max(sqrt(max(regularized_hessian.upper, 0.0)), min_sqrt)
    set_bound(
        bound,
        Interval(
            gradient.lower / (min_sqrt if gradient.lower < 0 else max_sqrt),
            gradient.upper / (min_sqrt if gradient.upper > 0 else max_sqrt),
        ),
        Interval(min_sqrt, max_sqrt),
    )


cdef inline Interval bound_gradient_sum(FeatureStats stats, bint is_indicator) noexcept nogil:
    """Bound the gradient sum of those entries in `stats` that are on a sparse side."""
    # Each float32 conversion and addition has a relative error of at most 2**-24 = 6e-8.
    cdef double error = stats.abs_gradient * (stats.n_rows * 2e-7)
    if is_indicator:
        return Interval(stats.gradient - error, stats.gradient + error)
    # The extreme subsets are all negative gradients, and all positive gradients.
    return Interval(
        (<double>stats.gradient - stats.abs_gradient) / 2 - error,
        (<double>stats.gradient + stats.abs_gradient) / 2 + error,
    )


cdef inline Interval bound_hessian_sum(FeatureStats stats, bint is_indicator) noexcept nogil:
    """Bound the hessian sum of those entries in `stats` that are on a sparse side."""
    cdef double error = stats.hessian * (stats.n_rows * 2e-7)
    return Interval((stats.hessian - error) * is_indicator, stats.hessian + error)


cdef Py_ssize_t accumulate_feature_stats(
    const IndexBlock* block, const uint32_t* rows, Py_ssize_t n_rows,
    const GradientPair* gradient_pairs, FeatureStats* feature_stats, uint16_t* present_features,
    Py_ssize_t n_present,
) noexcept nogil:
    """Add each row to the `feature_stats` of the block's features in which it has an entry.

    A feature that receives its first row is appended to the `n_present` elements of
    `present_features`, which needs capacity for one extra element. Return their new number.
    """
    cdef Py_ssize_t i, entry
    cdef float gradient, abs_gradient, hessian
    cdef FeatureStats* stats
    cdef uint16_t feature_index
    for i in range(n_rows):
        gradient = <float>gradient_pairs[rows[i]].gradient
        hessian = <float>gradient_pairs[rows[i]].hessian
        abs_gradient = <float>fabs(gradient)
        for entry in range(block.row_starts[rows[i]], block.row_starts[rows[i] + 1]):
            feature_index = block.feature_indices[entry]
            stats = &feature_stats[feature_index]
            # Branchless append: always write, and advance only for a new feature.
            present_features[n_present] = feature_index
            n_present += stats.n_rows == 0
            stats.gradient += gradient
            stats.abs_gradient += abs_gradient
            stats.hessian += hessian
            stats.n_rows += 1
    return n_present


cdef Py_ssize_t create_bounds(
    const IndexBlock* block, const FeatureStats* feature_stats, const uint16_t* present_features,
    Py_ssize_t n_present, const SplitParams* params, GainBound* bounds,
) noexcept nogil:
    """Write a bound for each present feature with at least min_rows entries; return the count."""
    cdef Py_ssize_t i, n_bounds = 0
    cdef FeatureStats stats
    cdef Interval hessian
    cdef bint is_indicator
    for i in range(n_present):
        stats = feature_stats[present_features[i]]
        if stats.n_rows >= params.min_rows:
            is_indicator = block.is_indicator[present_features[i]]
            hessian = bound_hessian_sum(stats, is_indicator)
            set_bound_from_sums(
                &bounds[n_bounds], bound_gradient_sum(stats, is_indicator),
                Interval(hessian.lower + params.l2, hessian.upper + params.l2), params,
            )
            bounds[n_bounds].n_rows = stats.n_rows
            bounds[n_bounds].feature_index = present_features[i]
            n_bounds += 1
    return n_bounds


cdef inline void relax_bound(
    GainBound* bound, FeatureStats removed, bint is_indicator, const SplitParams* params
) noexcept nogil:
    """Widen `bound`, so that it holds after the entries summed in `removed` leave the node."""
    cdef Interval removed_gradient = bound_gradient_sum(removed, is_indicator)
    cdef Interval removed_hessian = bound_hessian_sum(removed, is_indicator)
    cdef double min_scaled = bound.min_scaled_gradient, max_scaled = bound.max_scaled_gradient
    cdef double min_sqrt = bound.min_sqrt_hessian, max_sqrt = bound.max_sqrt_hessian
    cdef double previous_sqrt, min_regularized_hessian = max(
        min_sqrt * min_sqrt - removed_hessian.upper, params.min_hessian + params.l2
    )
    if not max_sqrt < INFINITY:
        return  # still the uninformative bound of the root
    if is_indicator:
        # Recover the intervals of G_s = r * s and of s**2, and subtract the removed sums.
        set_bound_from_sums(
            bound,
            Interval(
                min_scaled * (max_sqrt if min_scaled < 0 else min_sqrt) - removed_gradient.upper,
                max_scaled * (max_sqrt if max_scaled > 0 else min_sqrt) - removed_gradient.lower,
            ),
            Interval(min_regularized_hessian, max_sqrt * max_sqrt - removed_hessian.lower), params,
        )
        return
    # A side that loses the sums (dG, dH) and is left with s has the new scaled gradient
    #     (r * sqrt(s**2 + dH) - dG) / s  <=  (max(r, 0) * sqrt(s**2 + max(dH)) - min(dG)) / s.
    # As min(dG) <= 0, this is largest for the smallest s. The lower bound is symmetric.
    previous_sqrt = sqrt(min_regularized_hessian + removed_hessian.upper)
    min_sqrt = sqrt(min_regularized_hessian)
    set_bound(
        bound,
        Interval(
            (min(min_scaled, 0.0) * previous_sqrt - removed_gradient.upper) / min_sqrt,
            (max(max_scaled, 0.0) * previous_sqrt - removed_gradient.lower) / min_sqrt,
        ),
        Interval(min_sqrt, max_sqrt),
    )


cdef Py_ssize_t relax_bounds(
    const IndexBlock* block, const FeatureStats* removed_stats, const SplitParams* params,
    GainBound* bounds, Py_ssize_t n_bounds,
) noexcept nogil:
    """Convert a parent's bounds to its larger child's, in place, and return their new number.

    `removed_stats` holds the sums of the smaller child. A feature that is left with fewer than
    min_rows entries is deleted.
    """
    cdef Py_ssize_t i, n_remaining = 0
    cdef GainBound* bound
    for i in range(n_bounds):
        bound = &bounds[n_remaining]
        bound[0] = bounds[i]
        if removed_stats[bound.feature_index].n_rows:
            bound.n_rows -= removed_stats[bound.feature_index].n_rows
            relax_bound(
                bound, removed_stats[bound.feature_index], block.is_indicator[bound.feature_index],
                params,
            )
        n_remaining += bound.n_rows >= params.min_rows
    return n_remaining


cdef void accumulate_sparse_column(
    const BinnedColumn* column, const int32_t* row_labels, int32_t label,
    const GradientPair* gradient_pairs, GradientStatsInt64* bin_stats,
) noexcept nogil:
    """Add each entry whose row has `label` to its bin. If `row_labels` is NULL, add all entries."""
    cdef int32_t entries[CHUNK_ENTRIES]
    cdef const uint32_t* rows = column.sparse_rows
    cdef Py_ssize_t i, n_selected, start = 0
    cdef BinnedColumn column_copy = column[0]  # cannot alias bin_stats, so it stays in registers
    cdef GradientStatsInt64* stats
    cdef GradientPair pair
    while start < column_copy.n_sparse_entries:
        n_selected = 0
        # The label test is unpredictable, so it is a separate, branchless filter.
        for i in range(start, min(start + CHUNK_ENTRIES, <Py_ssize_t>column_copy.n_sparse_entries)):
            entries[n_selected] = <int32_t>i
            n_selected += 1 if row_labels == NULL else <Py_ssize_t>(row_labels[rows[i]] == label)
        for i in range(n_selected):
            stats = &bin_stats[get_entry_bin(&column_copy, entries[i])]
            pair = gradient_pairs[rows[entries[i]]]
            stats.gradient += pair.gradient
            stats.hessian += pair.hessian
            stats.n_rows += 1
        start += CHUNK_ENTRIES


cdef inline double compute_signed_sqrt(double value) noexcept nogil:
    return copysign(sqrt(fabs(value)), value)


cdef inline GradientStatsInt64 scan_sparse_sides(
    GradientStatsInt64 side, const GradientStatsInt64* bin_stats, Py_ssize_t n_bins,
    Py_ssize_t step, const SplitParams* params, SparseSideExtrema* extrema,
) noexcept nogil:
    """Add `n_bins` bins to `side` one by one, in the direction `step`, and return the total.

    Every valid side on the way, including the initial one, updates `extrema`.
    """
    cdef Py_ssize_t i = 0
    cdef Interval scores = extrema.signed_score
    cdef double score, l2 = params.l2
    while side.n_rows < params.min_rows or side.hessian < params.min_hessian:
        if i == n_bins:
            return side
        side = add_stats(side, bin_stats[i * step])
        i += 1
    extrema.min_hessian = min(extrema.min_hessian, <double>side.hessian)
    while True:
        score = side.gradient * fabs(side.gradient) / (side.hessian + l2)
        scores = Interval(min(scores.lower, score), max(scores.upper, score))
        if i == n_bins:
            extrema.signed_score = scores
            return side
        side = add_stats(side, bin_stats[i * step])
        i += 1


cdef void recompute_bound(
    GainBound* bound, const BinnedColumn* column, const GradientStatsInt64* bin_stats,
    const SplitParams* params,
) noexcept nogil:
    """Tighten `bound` from the feature's histogram. If no side is valid, set its n_rows to 0."""
    cdef SparseSideExtrema extrema = SparseSideExtrema(Interval(INFINITY, -INFINITY), INFINITY)
    cdef Py_ssize_t n_below = column.default_bin - 1
    cdef Py_ssize_t n_above = column.n_bins - column.default_bin - 1
    cdef const GradientStatsInt64* last_bin = bin_stats + column.n_bins - 1
    cdef GradientStatsInt64 missing = bin_stats[MISSING_BIN], empty = GradientStatsInt64(0, 0, 0)
    # A sparse side is a prefix of the bins below the default bin or a suffix of those above it,
    # with or without the missing values.
    cdef GradientStatsInt64 total = add_stats(
        scan_sparse_sides(missing, bin_stats + 1, n_below, 1, params, &extrema),
        scan_sparse_sides(empty, last_bin, n_above, -1, params, &extrema),
    )
    if missing.n_rows:
        scan_sparse_sides(empty, bin_stats + 1, n_below, 1, params, &extrema)
        scan_sparse_sides(missing, last_bin, n_above, -1, params, &extrema)
    set_bound(
        bound,
        Interval(
            compute_signed_sqrt(extrema.signed_score.lower),
            compute_signed_sqrt(extrema.signed_score.upper),
        ),
        Interval(sqrt(extrema.min_hessian + params.l2), sqrt(total.hessian + params.l2)),
    )
    bound.n_rows = <int32_t>total.n_rows if extrema.min_hessian < INFINITY else 0


cdef void write_sparse_prefix_sums(
    const BinnedColumn* column, GradientStatsInt64* bin_stats, GradientStatsInt64 node_stats,
    double* prefix_sums, Py_ssize_t n_padded_bins,
) noexcept nogil:
    """Assign the rest of `node_stats` to the default bin, and write an unpacked histogram.

    `prefix_sums` has the shape (3, n_padded_bins): gradients, hessians and row counts.
    """
    cdef GradientStatsInt64 cumulative = GradientStatsInt64(0, 0, 0)
    cdef Py_ssize_t bin
    for bin in range(column.n_bins):
        cumulative = add_stats(cumulative, bin_stats[bin])
    bin_stats[column.default_bin] = subtract_stats(node_stats, cumulative)
    cumulative = GradientStatsInt64(0, 0, 0)
    for bin in range(n_padded_bins):
        if bin < column.n_bins:
            cumulative = add_stats(cumulative, bin_stats[bin])
        prefix_sums[bin] = cumulative.gradient
        prefix_sums[n_padded_bins + bin] = cumulative.hessian
        prefix_sums[2 * n_padded_bins + bin] = cumulative.n_rows
