"""Compute the gain of every threshold of four features, from their prefix sums.

The gain is the decrease of weight * impurity. Let W, W_L and W_R be the weights of the node and its
children, and S_k, L_k and R_k their sums for class or target k. The *raw gain* is

    squared error, Gini   sum_k (L_k * W_R - R_k * W_L)**2 / (W_L * W_R)
    entropy               sum_k (f(L_k) + f(R_k) - f(S_k)) - f(W_L) - f(W_R) + f(W),  f(x) = x ln x
    error                 max_k L_k + max_k R_k - max_k S_k

The first is W times the gain W_L * W_R / W * sum_k (L_k / W_L - R_k / W_R)**2; Gini impurity is the
squared error of the one-hot encoded class. `impurity_split` applies the remaining constant factors.

Each formula is evaluated symmetrically in L and R, so two features that partition the rows in the
same way have exactly equal gains. A split that violates a constraint has the raw gain 0, and any
other has at least `get_min_raw_gain()`. See `impurity_types` for lane, sum and position.
"""

from boostcore._kernels.exp_log cimport log_double
from boostcore._runtime.simd.simd_f64x4 cimport (
    Float64x4,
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
from boostcore._tree.growth.criterion cimport ENTROPY, ERROR, GINI, SQUARED_ERROR, Criterion
from boostcore._tree.impurity.kernels.impurity_types cimport N_LANES, ImpurityNode


cdef struct GainScan:
    const double* prefix_sums  # shape (position, sum, lane)
    Py_ssize_t n_positions
    double* gains  # the result, of shape (position, lane)
    double* scratch  # as large as three positions of prefix_sums, including row counts


cdef inline double get_min_raw_gain() noexcept nogil:
    """Return the raw gain of a valid split that does not decrease the impurity."""
    return 1e-200


cdef inline Float64x4 compute_squared_contrast(
    Float64x4 left_sum, double total, Float64x4 left_weight, Float64x4 right_weight
) noexcept nogil:
    """Return (L_k * W_R - R_k * W_L)**2."""
    cdef Float64x4 contrast = sub(
        mul(left_sum, right_weight), mul(sub(splat(total), left_sum), left_weight)
    )
    return mul(contrast, contrast)


cdef inline Float64x4 enforce_child_minimum(
    Float64x4 gain, Float64x4 left, double total, double minimum
) noexcept nogil:
    """Set the gain to 0 in the lanes where `left` or total - left is below `minimum`."""
    gain = keep_if_greater_equal(gain, left, splat(minimum))
    return keep_if_greater_equal(gain, sub(splat(total), left), splat(minimum))


cdef inline Float64x4 load_left_sum(
    GainScan scan, const double* position_sums, Py_ssize_t sum_index, bint missing_right
) noexcept nogil:
    cdef Float64x4 prefix_sum = load(position_sums + sum_index * N_LANES)
    if missing_right:
        return sub(prefix_sum, load(scan.prefix_sums + sum_index * N_LANES))
    return prefix_sum


cdef inline Float64x4 scan_two_sums(
    const ImpurityNode* node, GainScan scan, bint is_classification, bint has_row_counts,
    bint missing_right,
) noexcept nogil:
    """Implement `scan_gains` for the most common cases: Gini with two classes, or one target."""
    cdef Float64x4 left_sum, left_weight, right_weight, gain, best_gain = splat(0)
    cdef double total = node.totals[1], n_rows = node.totals[2], weight = node.weight
    cdef double min_weight = node.min_weight, min_rows = node.min_rows
    cdef const double* sums = scan.prefix_sums
    cdef Py_ssize_t position
    for position in range(1, scan.n_positions):
        sums += (2 + has_row_counts) * N_LANES
        left_weight = load_left_sum(scan, sums, 0, missing_right)
        left_sum = load_left_sum(scan, sums, 1, missing_right)
        if is_classification:
            left_weight = add(left_weight, left_sum)
        right_weight = sub(splat(weight), left_weight)
        gain = div(
            compute_squared_contrast(left_sum, total, left_weight, right_weight),
            mul(left_weight, right_weight),
        )
        # The terms of the two classes are equal.
        gain = maximum(add(gain, gain) if is_classification else gain, splat(get_min_raw_gain()))
        gain = enforce_child_minimum(gain, left_weight, weight, min_weight)
        if has_row_counts:
            gain = enforce_child_minimum(
                gain, load_left_sum(scan, sums, 2, missing_right), n_rows, min_rows
            )
        store(scan.gains + position * N_LANES, gain)
        best_gain = maximum(best_gain, gain)
    return best_gain


cdef inline double compute_xlogx(double weight) noexcept nogil:
    # Weights are integers, so only 0 is below 1, and its result is 0.
    return weight * log_double(weight if weight > 1 else 1.0)


cdef inline Float64x4 compute_children_entropy_score(
    const ImpurityNode* node, const double* left_sums, Float64x4 left_weight,
    Float64x4 right_weight, double* terms,
) noexcept nogil:
    """Return sum_k (f(L_k) + f(R_k)) - f(W_L) - f(W_R), using `terms` as scratch memory."""
    cdef Py_ssize_t k, child_size = (node.n_sums + 1) * N_LANES
    cdef Float64x4 score = splat(0)
    # Collect the arguments as [L_k..., W_L, R_k..., W_R], so that one loop vectorizes the logs.
    for k in range(node.n_sums):
        store(terms + k * N_LANES, load(left_sums + k * N_LANES))
        store(
            terms + child_size + k * N_LANES,
            sub(splat(node.totals[k]), load(left_sums + k * N_LANES)),
        )
    store(terms + child_size - N_LANES, left_weight)
    store(terms + 2 * child_size - N_LANES, right_weight)
    for k in range(2 * child_size):
        terms[k] = compute_xlogx(terms[k])
    for k in range(node.n_sums):
        score = add(score, add(load(terms + k * N_LANES), load(terms + child_size + k * N_LANES)))
    return sub(
        score, add(load(terms + child_size - N_LANES), load(terms + 2 * child_size - N_LANES))
    )


cdef inline double compute_parent_score(
    const ImpurityNode* node, Criterion criterion
) noexcept nogil:
    """Return sum_k f(S_k) - f(W) for entropy, max_k S_k for error, and otherwise 0."""
    cdef double score = 0
    cdef int k
    if criterion == ENTROPY:
        score = -compute_xlogx(node.weight)
        for k in range(node.n_sums):
            score += compute_xlogx(node.totals[k])
    elif criterion == ERROR:
        for k in range(node.n_sums):
            score = max(score, node.totals[k])
    return score


cdef inline Float64x4 scan_general(
    const ImpurityNode* node, GainScan scan, Criterion criterion, bint missing_right
) noexcept nogil:
    """Implement `scan_gains` for any criterion and number of sums."""
    cdef Py_ssize_t position, k, n_sums = node.n_sums, n_stats = n_sums + node.has_row_counts
    cdef Float64x4 left_weight, right_weight, gain, right_max, best_gain = splat(0)
    cdef Float64x4 parent_score = splat(compute_parent_score(node, criterion))
    cdef const double* totals = node.totals
    cdef const double* left_sums
    for position in range(1, scan.n_positions):
        left_sums = scan.prefix_sums + position * n_stats * N_LANES
        if missing_right:
            for k in range(n_stats):
                store(scan.scratch + k * N_LANES, load_left_sum(scan, left_sums, k, True))
            left_sums = scan.scratch
        left_weight, gain, right_max = load(left_sums), splat(0), splat(0)
        if criterion != SQUARED_ERROR:
            for k in range(1, n_sums):
                left_weight = add(left_weight, load(left_sums + k * N_LANES))
        right_weight = sub(splat(node.weight), left_weight)
        if criterion == ENTROPY:
            gain = compute_children_entropy_score(
                node, left_sums, left_weight, right_weight, scan.scratch + (n_sums + 1) * N_LANES
            )
            gain = sub(gain, parent_score)
        elif criterion == ERROR:
            for k in range(n_sums):
                gain = maximum(gain, load(left_sums + k * N_LANES))
                right_max = maximum(right_max, sub(splat(totals[k]), load(left_sums + k * N_LANES)))
            gain = sub(add(gain, right_max), parent_score)
        else:
            # In regression, sum 0 is the weight.
            for k in range(criterion == SQUARED_ERROR, n_sums):
                gain = add(
                    gain,
                    compute_squared_contrast(
                        load(left_sums + k * N_LANES), totals[k], left_weight, right_weight
                    ),
                )
            gain = div(gain, mul(left_weight, right_weight))
        gain = enforce_child_minimum(
            maximum(gain, splat(get_min_raw_gain())), left_weight, node.weight, node.min_weight
        )
        if node.has_row_counts:
            gain = enforce_child_minimum(
                gain, load(left_sums + n_sums * N_LANES), totals[n_sums], node.min_rows
            )
        store(scan.gains + position * N_LANES, gain)
        best_gain = maximum(best_gain, gain)
    return best_gain


cdef inline Float64x4 scan_gains(
    const ImpurityNode* node, GainScan scan, bint missing_right
) noexcept nogil:
    """Write the raw gain of a threshold after each position >= 1; return each lane's maximum.

    Missing values go to the right child if `missing_right` is set, and otherwise to the left.
    """
    # Literal arguments make the compiler generate a loop without branches for each case.
    if node.criterion == ENTROPY:
        return scan_general(node, scan, ENTROPY, missing_right)
    if node.criterion == ERROR:
        return scan_general(node, scan, ERROR, missing_right)
    if node.criterion == GINI:
        if node.n_sums > 2:
            return scan_general(node, scan, GINI, missing_right)
        if node.has_row_counts:
            return scan_two_sums(node, scan, True, True, missing_right)
        return scan_two_sums(node, scan, True, False, missing_right)
    if node.n_sums > 2:
        return scan_general(node, scan, SQUARED_ERROR, missing_right)
    if node.has_row_counts:
        return scan_two_sums(node, scan, False, True, missing_right)
    return scan_two_sums(node, scan, False, False, missing_right)
