"""Find the best split of one feature from its histogram of gradients and hessians.

The input is an unpacked cumulative histogram (see `prefix_sums.pyx`) of shape (3, n_padded_bins):
gradient sums, hessian sums and row counts. Bin 0 contains the missing values. Because the
histogram is cumulative, the thresholds are independent, and each SIMD lane evaluates one.

The *score* of a node with gradient sum G and hessian sum H is `G**2 / (H + l2)`, where G is first
soft-thresholded by `l1`. The *gain* of a split is the sum of its children's scores minus the
node's score. Ties are resolved in favor of the lowest feature, then of missing values on the
right, then of the lowest bin.
"""

from libc.math cimport INFINITY, NAN

from boostcore._kernels.types cimport MISSING_BIN
from boostcore._runtime.simd.simd cimport (
    LANES,
    SIMD_TARGET_NAME,
    Float64Vector,
    add,
    div,
    keep_if_greater_equal,
    load,
    maximum,
    mul,
    splat,
    store,
    sub,
)
from boostcore._tree.kernels.category_order cimport TopCategories, insert_category

cdef enum:
    # If a node has at most this many categories, only one-vs-rest splits are evaluated.
    MAX_ONE_VS_REST_CATEGORIES = 4
    # Number of category keys that are computed in one vectorized loop.
    KEY_CHUNK_SIZE = 256
    # Capacity of the histogram that is subsampled for SplitParams.n_thresholds.
    MAX_SUBSAMPLED_BINS = 72
    # A feature with fewer padded bins is searched exactly, regardless of n_thresholds.
    MIN_BINS_TO_SUBSAMPLE = 16

# The SIMD implementation that this variant of the kernels was compiled with.
SIMD_NAME = SIMD_TARGET_NAME.decode()


cdef struct GradientStatsFloat64:
    double gradient, hessian, n_rows


cdef struct SplitScan:
    # The histogram that is being searched.
    const double* histogram
    Py_ssize_t n_bins  # including the padding
    GradientStatsFloat64 total  # of the node
    # Subtracted from every prefix sum: the missing bin if it goes to the right child, else zero.
    GradientStatsFloat64 excluded


cdef inline GradientStatsFloat64 get_prefix_stats(
    const SplitScan* scan, Py_ssize_t bin
) noexcept nogil:
    """Return the sums over the bins 0 to `bin`."""
    return GradientStatsFloat64(
        scan.histogram[bin], scan.histogram[scan.n_bins + bin],
        scan.histogram[2 * scan.n_bins + bin],
    )


cdef inline GradientStatsFloat64 subtract_stats(
    GradientStatsFloat64 a, GradientStatsFloat64 b
) noexcept nogil:
    return GradientStatsFloat64(a.gradient - b.gradient, a.hessian - b.hessian, a.n_rows - b.n_rows)


cdef inline SplitScan make_scan(const double* histogram, Py_ssize_t n_bins) noexcept nogil:
    cdef SplitScan scan
    scan.histogram, scan.n_bins, scan.excluded = histogram, n_bins, GradientStatsFloat64(0, 0, 0)
    scan.total = get_prefix_stats(&scan, n_bins - 1)
    return scan


cdef inline double compute_parent_score(
    GradientStatsFloat64 total, const SplitParams* params
) noexcept nogil:
    return compute_node_score(total.gradient, total.hessian, params)


# Scores of split candidates, one per SIMD lane. Scalar callers splat their arguments and use the
# same functions, so that equal sums give bitwise equal scores. A `denominator` is H + l2.


cdef inline double reduce_max(Float64Vector values) noexcept nogil:
    cdef double lanes[8]
    cdef int lane
    store(lanes, values)
    for lane in range(1, LANES):
        lanes[0] = max(lanes[0], lanes[lane])
    return lanes[0]


cdef inline Float64Vector square_gradient(
    Float64Vector gradient, double l1, bint applies_l1
) noexcept nogil:
    """Return the square of `gradient`, which is first soft-thresholded if `applies_l1`."""
    if applies_l1:
        gradient = maximum(gradient, sub(splat(0), gradient))
        gradient = maximum(sub(gradient, splat(l1)), splat(0))
    return mul(gradient, gradient)


cdef inline Float64Vector negate_lanes(Float64Vector values) noexcept nogil:
    return sub(splat(0), values)


cdef inline Float64Vector soft_threshold(Float64Vector gradient, double l1) noexcept nogil:
    """Return sign(gradient) * max(|gradient| - l1, 0)."""
    return sub(
        maximum(sub(gradient, splat(l1)), splat(0)),
        maximum(sub(negate_lanes(gradient), splat(l1)), splat(0)),
    )


cdef inline Float64Vector clip_leaf_value(
    Float64Vector gradient, Float64Vector denominator, LeafValueBounds bounds
) noexcept nogil:
    """Return -gradient / denominator, clipped to `bounds`. Uses min(a, b) == -max(-a, -b)."""
    return maximum(
        negate_lanes(maximum(div(gradient, denominator), splat(-bounds.upper))), splat(bounds.lower)
    )


cdef inline Float64Vector score_leaf_value(
    Float64Vector value, Float64Vector gradient, Float64Vector denominator
) noexcept nogil:
    """Return the score of a leaf with a fixed `value`. At the optimum it is G**2 / denominator."""
    return negate_lanes(mul(value, add(add(gradient, gradient), mul(denominator, value))))


cdef inline Float64Vector score_bounded_splits(
    Float64Vector gradient, Float64Vector left_denominator, Float64Vector right_denominator,
    GradientStatsFloat64 total, SplitParams params,
) noexcept nogil:
    """Score splits whose left child has the sum `gradient`, with the leaf values clipped.

    The score is 0 if the two values are equal or violate `params.monotonic_direction`. It includes
    `params.bounds_penalty`, because the caller subtracts the unconstrained score of the node.
    """
    cdef Float64Vector left_gradient = soft_threshold(gradient, params.l1)
    cdef Float64Vector right_gradient = soft_threshold(
        sub(splat(total.gradient), gradient), params.l1
    )
    cdef Float64Vector left_value = clip_leaf_value(left_gradient, left_denominator, params.bounds)
    cdef Float64Vector right_value = clip_leaf_value(
        right_gradient, right_denominator, params.bounds
    )
    cdef Float64Vector difference = sub(right_value, left_value)
    cdef Float64Vector score = add(
        add(
            score_leaf_value(left_value, left_gradient, left_denominator),
            score_leaf_value(right_value, right_gradient, right_denominator),
        ),
        splat(params.bounds_penalty),
    )
    if params.monotonic_direction:
        difference = mul(difference, splat(params.monotonic_direction))
    else:
        difference = maximum(difference, negate_lanes(difference))
    return keep_if_greater_equal(score, difference, splat(1e-300))


cdef inline double compute_bounded_value(
    double gradient, double hessian, const SplitParams* params
) noexcept nogil:
    """Return the leaf value of a node with these sums, clipped to `params.bounds`."""
    return reduce_max(
        clip_leaf_value(
            soft_threshold(splat(gradient), params.l1), splat(hessian + params.l2), params.bounds
        )
    )


cdef void set_bounds_penalty(SplitParams* params, double gradient, double hessian) noexcept nogil:
    """Set `params.bounds_penalty` for a node with these sums. `params.bounds` must be set."""
    cdef Float64Vector bounded_score = score_leaf_value(
        splat(compute_bounded_value(gradient, hessian, params)),
        soft_threshold(splat(gradient), params.l1), splat(hessian + params.l2),
    )
    params.bounds_penalty = max(
        compute_node_score(gradient, hessian, params) - reduce_max(bounded_score), 0.0
    )


cdef inline Float64Vector score_splits(
    Float64Vector gradient, Float64Vector hessian, Float64Vector n_rows,
    GradientStatsFloat64 total, SplitParams params, bint is_general,
) noexcept nogil:
    """Return the sum of both children's scores, from the sums of the left child.

    The result is 0 if a child violates `min_rows` or `min_hessian`. `is_general` is a constant
    after inlining; if it is False, the code for L1 and for monotonic constraints is omitted.
    """
    cdef Float64Vector right_hessian = sub(splat(total.hessian), hessian)
    cdef Float64Vector left_denominator = add(hessian, splat(params.l2))
    cdef Float64Vector right_denominator = add(right_hessian, splat(params.l2))
    # A common denominator saves one division.
    cdef Float64Vector score = add(
        mul(square_gradient(gradient, params.l1, is_general), right_denominator),
        mul(
            square_gradient(sub(splat(total.gradient), gradient), params.l1, is_general),
            left_denominator,
        ),
    )
    score = div(score, mul(left_denominator, right_denominator))
    if is_general and params.is_bounded:
        score = score_bounded_splits(gradient, left_denominator, right_denominator, total, params)
    score = keep_if_greater_equal(score, n_rows, splat(params.min_rows))
    score = keep_if_greater_equal(score, splat(total.n_rows - params.min_rows), n_rows)
    score = keep_if_greater_equal(score, hessian, splat(params.min_hessian))
    return keep_if_greater_equal(score, right_hessian, splat(params.min_hessian))


cdef inline void record_split(
    SplitInfo* best_split, double gain, int32_t feature, const SplitScan* scan,
    GradientStatsFloat64 left, const SplitParams* params,
) noexcept nogil:
    """Set the fields that numerical and categorical splits share. `left` is the left child."""
    cdef GradientStatsFloat64 right = subtract_stats(scan.total, left)
    cdef double midpoint
    best_split.gain, best_split.tie_rank, best_split.feature = gain, feature, feature
    best_split.n_rows[0], best_split.n_rows[1] = left.n_rows, right.n_rows
    best_split.hessian[0], best_split.hessian[1] = left.hessian, right.hessian
    best_split.has_missing = get_prefix_stats(scan, MISSING_BIN).n_rows > 0
    best_split.missing_left = False
    best_split.n_categories = best_split.last_left_bin = 0
    best_split.bounds[0] = best_split.bounds[1] = params.bounds
    if params.monotonic_direction:
        # The midpoint of the children's values separates the leaf values of the two subtrees.
        midpoint = compute_bounded_value(left.gradient, left.hessian, params) / 2
        midpoint += compute_bounded_value(right.gradient, right.hessian, params) / 2
        best_split.bounds[params.monotonic_direction < 0].upper = midpoint
        best_split.bounds[params.monotonic_direction > 0].lower = midpoint


# Numerical splits


cdef inline Float64Vector score_thresholds(
    SplitScan scan, Py_ssize_t first_bin, SplitParams params, bint has_excluded, bint is_general
) noexcept nogil:
    """Score the thresholds after each of the LANES bins that start at `first_bin`."""
    cdef Float64Vector gradient = load(scan.histogram + first_bin)
    cdef Float64Vector hessian = load(scan.histogram + scan.n_bins + first_bin)
    cdef Float64Vector n_rows = load(scan.histogram + 2 * scan.n_bins + first_bin)
    if has_excluded:
        gradient = sub(gradient, splat(scan.excluded.gradient))
        hessian = sub(hessian, splat(scan.excluded.hessian))
        n_rows = sub(n_rows, splat(scan.excluded.n_rows))
    return score_splits(gradient, hessian, n_rows, scan.total, params, is_general)


cdef inline double find_max_score(
    SplitScan scan, SplitParams params, bint has_excluded, bint is_general
) noexcept nogil:
    cdef Float64Vector max_scores = splat(0)
    cdef Py_ssize_t i
    for i in range(scan.n_bins // LANES):
        max_scores = maximum(
            max_scores, score_thresholds(scan, i * LANES, params, has_excluded, is_general)
        )
    return reduce_max(max_scores)


cdef Py_ssize_t find_bin_with_score(
    double score, const SplitScan* scan, SplitParams params
) noexcept nogil:
    """Return the lowest bin whose threshold has exactly this `score`."""
    cdef double lanes[8]
    cdef Py_ssize_t i, lane
    for i in range(scan.n_bins // LANES):
        store(lanes, score_thresholds(scan[0], i * LANES, params, True, True))
        for lane in range(LANES):
            if lanes[lane] == score:
                return i * LANES + lane
    return 0


cdef void scan_thresholds(
    const SplitScan* scan, int32_t feature, const SplitParams* params, SplitInfo* best_split
) noexcept nogil:
    """Update `best_split` with the best threshold, for one direction of the missing values.

    Most features do not improve `best_split`, so the first pass computes only the maximum score.
    A second pass locates its bin if necessary.
    """
    cdef double score, gain
    cdef Py_ssize_t bin
    cdef GradientStatsFloat64 left
    if params.l1 > 0 or params.is_bounded:
        score = find_max_score(scan[0], params[0], True, True)
    elif scan.excluded.n_rows > 0:
        score = find_max_score(scan[0], params[0], True, False)
    else:
        score = find_max_score(scan[0], params[0], False, False)
    gain = score - compute_parent_score(scan.total, params)
    if is_better_split(gain, feature, best_split):
        bin = find_bin_with_score(score, scan, params[0])
        left = subtract_stats(get_prefix_stats(scan, bin), scan.excluded)
        record_split(best_split, gain, feature, scan, left, params)
        # If the right child has only missing values, send every non-missing value left, including
        # those above the maximum of this node's rows.
        if best_split.n_rows[1] == scan.excluded.n_rows:
            bin = scan.n_bins - 1
        best_split.last_left_bin = <int32_t>bin
        best_split.missing_left = best_split.has_missing and scan.excluded.n_rows == 0


cdef void search_all_thresholds(
    const double* histogram, Py_ssize_t n_bins, int32_t feature, const SplitParams* params,
    SplitInfo* best_split,
) noexcept nogil:
    """Evaluate every threshold with the missing values on the right, and then on the left."""
    cdef SplitScan scan = make_scan(histogram, n_bins)
    cdef GradientStatsFloat64 missing = get_prefix_stats(&scan, MISSING_BIN)
    if missing.n_rows > 0:
        scan.excluded = missing
        scan_thresholds(&scan, feature, params, best_split)
        scan.excluded = GradientStatsFloat64(0, 0, 0)
    scan_thresholds(&scan, feature, params, best_split)


cdef void find_numerical_split(
    const double* histogram, Py_ssize_t n_padded_bins, int32_t feature, const SplitParams* params,
    SplitInfo* best_split,
) noexcept nogil:
    """Replace `best_split` if a threshold on `feature` is better.

    If `params.n_thresholds` is nonzero, search a subsample of the cumulative histogram, which is
    itself a cumulative histogram with wider bins.
    """
    cdef double subsampled[3 * MAX_SUBSAMPLED_BINS]
    cdef Py_ssize_t source_bins[MAX_SUBSAMPLED_BINS]
    cdef Py_ssize_t i, stat, n_subsampled, step
    if params.n_thresholds == 0 or n_padded_bins < MIN_BINS_TO_SUBSAMPLE:
        search_all_thresholds(histogram, n_padded_bins, feature, params, best_split)
        return
    step = (n_padded_bins + params.n_thresholds - 1) // params.n_thresholds
    # The thresholds, the missing bin and the total, rounded up to a multiple of 8.
    n_subsampled = (params.n_thresholds + 9) // 8 * 8
    for i in range(n_subsampled):
        source_bins[i] = (
            min((i - 1) * step + 1 + params.threshold_offset % step, n_padded_bins - 1) if i else 0
        )
        for stat in range(3):
            subsampled[stat * n_subsampled + i] = histogram[stat * n_padded_bins + source_bins[i]]
    search_all_thresholds(subsampled, n_subsampled, feature, params, best_split)
    if best_split.feature == feature:
        best_split.last_left_bin = <int32_t>source_bins[best_split.last_left_bin]


# Categorical splits


cdef inline GradientStatsFloat64 get_bin_stats(
    const SplitScan* scan, Py_ssize_t bin
) noexcept nogil:
    """Return the sums of `bin` alone."""
    if bin == 0:
        return get_prefix_stats(scan, 0)
    return subtract_stats(get_prefix_stats(scan, bin), get_prefix_stats(scan, bin - 1))


cdef int sort_categories(
    const SplitScan* scan, const SplitParams* params, TopCategories* lowest, TopCategories* highest
) noexcept nogil:
    """Select the categories with the lowest and the highest key, G / (H + category_smoothing).

    A category is eligible if H >= `min_category_hessian`. Return the number of eligible ones.
    """
    cdef double keys[KEY_CHUNK_SIZE]  # NaN, which fails both comparisons below, if not eligible
    cdef Py_ssize_t i, chunk_size, n_eligible, start = 0
    cdef const double* gradients
    cdef const double* hessians
    cdef double min_hessian = params.min_category_hessian, smoothing = params.category_smoothing
    cdef double hessian, key, low_cutoff = INFINITY, high_cutoff = -INFINITY
    cdef GradientStatsFloat64 missing = get_prefix_stats(scan, MISSING_BIN)
    lowest.size = highest.size = 0
    # Bin 0 has no preceding prefix sum to subtract, so the loop skips it.
    n_eligible = missing.hessian >= min_hessian
    keys[0] = missing.gradient / (missing.hessian + smoothing) if n_eligible else NAN
    while start < scan.n_bins:
        chunk_size = min(<Py_ssize_t>KEY_CHUNK_SIZE, scan.n_bins - start)
        gradients, hessians = scan.histogram + start, scan.histogram + scan.n_bins + start
        for i in range(start == 0, chunk_size):
            hessian = hessians[i] - hessians[i - 1]
            key = (gradients[i] - gradients[i - 1]) / (hessian + smoothing)
            keys[i] = key if hessian >= min_hessian else NAN
            n_eligible += hessian >= min_hessian
        for i in range(chunk_size):
            if keys[i] < low_cutoff:
                low_cutoff = insert_category(lowest, keys[i], start + i)
            if keys[i] > high_cutoff:
                high_cutoff = -insert_category(highest, -keys[i], start + i)
        start += chunk_size
    return <int>n_eligible


cdef void evaluate_category_set(
    const SplitScan* scan, GradientStatsFloat64 left, const uint16_t* bins, int n_categories,
    int32_t feature, const SplitParams* params, double parent_score, SplitInfo* best_split,
) noexcept nogil:
    """Replace `best_split` if it is better to send `bins`, whose sums are `left`, to the left."""
    cdef int i
    cdef Float64Vector score = score_splits(
        splat(left.gradient), splat(left.hessian), splat(left.n_rows), scan.total, params[0], True
    )
    cdef double gain = reduce_max(score) - parent_score
    if is_better_split(gain, feature, best_split):
        record_split(best_split, gain, feature, scan, left, params)
        best_split.n_categories = n_categories
        for i in range(n_categories):
            best_split.category_bins[i] = bins[i]
            best_split.missing_left |= bins[i] == MISSING_BIN


cdef void evaluate_category_prefixes(
    const SplitScan* scan, const TopCategories* top, int max_categories, int32_t feature,
    const SplitParams* params, SplitInfo* best_split,
) noexcept nogil:
    """Evaluate the prefixes of `top`, up to the length `max_categories`, as the left child."""
    cdef SplitParams set_params = params[0]
    cdef double parent_score = compute_parent_score(scan.total, params), previous_hessian = 0
    cdef GradientStatsFloat64 category, left = GradientStatsFloat64(0, 0, 0)
    cdef int i
    set_params.l2 += params.category_smoothing
    set_params.min_hessian = max(params.min_hessian, params.min_category_set_hessian)
    for i in range(min(max_categories, top.size)):
        category = get_bin_stats(scan, top.bins[i])
        left = GradientStatsFloat64(
            left.gradient + category.gradient, left.hessian + category.hessian,
            left.n_rows + category.n_rows,
        )
        # Skip a prefix that adds little hessian to the previous candidate, to limit overfitting.
        if left.hessian - previous_hessian >= params.min_category_set_hessian:
            previous_hessian = left.hessian
            evaluate_category_set(
                scan, left, top.bins, i + 1, feature, &set_params, parent_score, best_split
            )


cdef void find_categorical_split(
    const double* histogram, Py_ssize_t n_padded_bins, int32_t feature, const SplitParams* params,
    SplitInfo* best_split,
) noexcept nogil:
    """Replace `best_split` if a set of categories of `feature` is better.

    The missing bin is treated as a category. With few categories, each is evaluated against the
    rest. Otherwise, as in LightGBM, they are sorted by smoothed mean gradient, and the candidates
    are the prefixes from both ends, with up to half of the eligible categories.
    """
    cdef SplitScan scan = make_scan(histogram, n_padded_bins)
    cdef TopCategories lowest, highest
    cdef uint16_t nonempty_bins[MAX_ONE_VS_REST_CATEGORIES + 1]
    cdef int i, max_categories, n_nonempty = 0
    cdef Py_ssize_t bin
    for bin in range(n_padded_bins):
        nonempty_bins[n_nonempty] = <uint16_t>bin
        n_nonempty += get_bin_stats(&scan, bin).n_rows > 0
        if n_nonempty > MAX_ONE_VS_REST_CATEGORIES:
            break
    if n_nonempty <= MAX_ONE_VS_REST_CATEGORIES:
        for i in range(n_nonempty):
            evaluate_category_set(
                &scan, get_bin_stats(&scan, nonempty_bins[i]), &nonempty_bins[i], 1, feature,
                params, compute_parent_score(scan.total, params), best_split,
            )
    else:
        max_categories = (sort_categories(&scan, params, &lowest, &highest) + 1) // 2
        evaluate_category_prefixes(&scan, &lowest, max_categories, feature, params, best_split)
        evaluate_category_prefixes(&scan, &highest, max_categories, feature, params, best_split)
