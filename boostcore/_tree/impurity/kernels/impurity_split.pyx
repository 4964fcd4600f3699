"""Select the best split of a node among the four features of a `LaneBatch`.

The input is the features' prefix sums, whether they come from a histogram or from the node's rows.
Every feature is searched for thresholds, with the missing values on either side. A categorical
feature is also searched for sets of categories.

Ties go to the lowest `tie_ranks` entry, then to thresholds before sets, then to missing values on
the right, then to the lowest position. See `impurity_types` for lane, sum and position, and
`impurity_gain` for the raw gain.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint16_t

from boostcore._runtime.simd.simd_f64x4 cimport (
    Float64x4,
    add,
    keep_if_greater_equal,
    load,
    maximum,
    mul,
    reduce_max,
    splat,
    store,
)
from boostcore._tree.growth.criterion cimport ENTROPY, ERROR, SQUARED_ERROR
from boostcore._tree.impurity.kernels.impurity_gain cimport GainScan, get_min_raw_gain, scan_gains
from boostcore._tree.kernels.category_order cimport (
    MAX_SPLIT_CATEGORIES,
    TopCategories,
    insert_category,
)
from boostcore._tree.kernels.split cimport is_better_split


cdef int allocate_lane_batch(
    LaneBatch* batch, Py_ssize_t max_sums, Py_ssize_t max_positions, Arena arena
) except -1:
    cdef Py_ssize_t position_bytes = (max_sums + 1) * N_LANES * sizeof(double)  # with row counts
    batch.prefix_sums = <double*>arena.allocate_zeros(max_positions * position_bytes)
    batch.category_set_sums = <double*>arena.allocate_zeros(
        (MAX_SPLIT_CATEGORIES + 1) * position_bytes
    )
    batch.scratch = <double*>arena.allocate_zeros(3 * position_bytes)
    # One array for each direction of the missing values.
    batch.gains = <double*>arena.allocate_zeros(
        2 * (max_positions + MAX_SPLIT_CATEGORIES) * N_LANES * sizeof(double)
    )
    return 0


# These two are not inline, so that the many loops of `scan_gains` are compiled only twice.
cdef Float64x4 scan_missing_left(const ImpurityNode* node, const GainScan* scan) noexcept nogil:
    return scan_gains(node, scan[0], False)


cdef Float64x4 scan_missing_right(const ImpurityNode* node, const GainScan* scan) noexcept nogil:
    return scan_gains(node, scan[0], True)


cdef inline Float64x4 convert_raw_gains(const ImpurityNode* node, Float64x4 raw) noexcept nogil:
    """Convert raw gains to the units of the user's weights and targets.

    0 stays 0, and the minimum raw gain becomes the zero-gain sentinel. The conversion can round
    different raw gains to the same value. Lanes are therefore compared after it, as batches are,
    so that the result does not depend on which features share a batch.
    """
    cdef double unit = node.gain_unit
    if node.criterion == ENTROPY:
        unit *= 1.4426950408889634  # 1 / ln(2): entropy is reported in bits
    elif node.criterion != ERROR:
        unit /= node.weight
    return maximum(
        mul(keep_if_greater_equal(raw, raw, splat(2 * get_min_raw_gain())), splat(unit)),
        keep_if_greater_equal(splat(get_zero_gain_sentinel()), raw, splat(get_min_raw_gain())),
    )


cdef inline bint update_best_gain(
    const ImpurityNode* node, const LaneBatch* batch, int lane, double gain, SplitInfo* best_split
) noexcept nogil:
    """If `gain` is better, store it with the lane's feature and return True.

    The caller then fills in the other fields of `best_split`.
    """
    if gain < node.min_gain or not is_better_split(gain, batch.tie_ranks[lane], best_split):
        return False
    best_split.gain, best_split.tie_rank = gain, batch.tie_ranks[lane]
    best_split.feature = batch.features[lane]
    return True


cdef inline Py_ssize_t find_gain_position(double gain, const double* lane_gains) noexcept nogil:
    """Return the first position of one lane that has the raw gain `gain`, which must occur."""
    cdef Py_ssize_t position = 1
    while lane_gains[position * N_LANES] != gain:
        position += 1
    return position


cdef inline Py_ssize_t count_weight_sums(const ImpurityNode* node) noexcept nogil:
    """Return the number of leading sums that add up to the weight."""
    return 1 if node.criterion == SQUARED_ERROR else node.n_sums


cdef inline double compute_weight(const ImpurityNode* node, const double* sums) noexcept nogil:
    """Return the weight in the sums of one position and lane."""
    cdef double weight = sums[0]
    cdef Py_ssize_t k
    for k in range(1, count_weight_sums(node)):
        weight += sums[k * N_LANES]
    return weight


cdef inline double compute_category_sum(
    const double* prefix_sums, Py_ssize_t position, Py_ssize_t stride
) noexcept nogil:
    return prefix_sums[position * stride] - (
        prefix_sums[(position - 1) * stride] if position else 0
    )


cdef void rank_categories(
    const ImpurityNode* node, const double* prefix_sums, Py_ssize_t n_positions,
    TopCategories* rankings,
) noexcept nogil:
    """Fill rankings[0] with the categories of lowest key, and rankings[1] with those of highest.

    The key is the mean of the first target, or the fraction of the node's majority class. Missing
    values count as a category. Categories with at most min_category_weight are not ranked.
    """
    cdef Py_ssize_t position, k, key_sum = 1, stride = (node.n_sums + node.has_row_counts) * N_LANES
    cdef double key, weight, cumulative_weight, previous_weight = 0
    cdef double low_cutoff = INFINITY, high_cutoff = -INFINITY  # for entering each ranking
    if node.criterion != SQUARED_ERROR:
        for k in range(node.n_sums):
            key_sum = k if node.totals[k] > node.totals[key_sum] else key_sum
    rankings[0].size = rankings[1].size = 0
    for position in range(n_positions):
        cumulative_weight = compute_weight(node, prefix_sums + position * stride)
        weight = cumulative_weight - previous_weight
        if weight > node.min_category_weight:
            key = compute_category_sum(prefix_sums + key_sum * N_LANES, position, stride) / weight
            if key < low_cutoff:
                low_cutoff = insert_category(&rankings[0], key, position)
            if key > high_cutoff:
                high_cutoff = -insert_category(&rankings[1], -key, position)
        previous_weight = cumulative_weight
        if node.weight - cumulative_weight <= node.min_category_weight:
            break


cdef bint search_category_sets(
    const ImpurityNode* node, LaneBatch* batch, int lane, SplitInfo* best_split
) noexcept nogil:
    """Try each prefix of both rankings as the left child. Return whether `best_split` changed.

    The prefix sums of ranking i go into lane i of `category_set_sums`, with an empty position 0.
    A threshold after position n of that array is then the set of the first n categories.
    """
    cdef TopCategories rankings[2]
    cdef double raw_gains[N_LANES]
    cdef double gains[N_LANES]
    cdef Py_ssize_t ranking, i, k, stride = (node.n_sums + node.has_row_counts) * N_LANES
    cdef const double* prefix_sums = batch.prefix_sums + lane
    cdef double* set_sums
    rank_categories(node, prefix_sums, batch.n_positions, rankings)
    if rankings[0].size == 0:
        return False
    for i in range(rankings[0].size):
        for k in range(stride // N_LANES):
            set_sums = batch.category_set_sums + i * stride + k * N_LANES
            for ranking in range(2):
                set_sums[stride + ranking] = (set_sums[ranking] if i else 0) + compute_category_sum(
                    prefix_sums + k * N_LANES, rankings[ranking].bins[i], stride
                )
    cdef GainScan scan = GainScan(
        batch.category_set_sums, rankings[0].size + 1, batch.gains, batch.scratch
    )
    store(raw_gains, scan_missing_left(node, &scan))
    store(gains, convert_raw_gains(node, load(raw_gains)))
    ranking = raw_gains[1] > raw_gains[0]
    batch.splittable_mask |= (raw_gains[ranking] > 0) << lane
    if not update_best_gain(node, batch, lane, gains[ranking], best_split):
        return False
    best_split.missing_left, best_split.last_left_bin = False, 0
    best_split.n_categories = <int32_t>find_gain_position(raw_gains[ranking], batch.gains + ranking)
    for i in range(best_split.n_categories):
        best_split.category_bins[i] = <uint16_t>rankings[ranking].bins[i]
        best_split.missing_left |= best_split.category_bins[i] == 0
    best_split.hessian[0] = compute_weight(
        node, batch.category_set_sums + best_split.n_categories * stride + ranking
    )
    return True


cdef inline void record_threshold(
    const ImpurityNode* node, LaneBatch* batch, int lane, Py_ssize_t position, SplitInfo* best_split
) noexcept nogil:
    """Store the threshold after `position`, the left child's weight and `first_right_position`."""
    cdef Py_ssize_t n_positions = batch.n_positions
    cdef Py_ssize_t stride = (node.n_sums + node.has_row_counts) * N_LANES
    cdef const double* sums = batch.prefix_sums + lane
    cdef double cumulative = compute_weight(node, sums + position * stride)
    best_split.last_left_bin, best_split.n_categories = <int32_t>position, 0
    best_split.hessian[0] = cumulative - (
        0 if best_split.missing_left else compute_weight(node, sums)
    )
    position += 1
    while position < n_positions and compute_weight(node, sums + position * stride) == cumulative:
        position += 1
    batch.first_right_position = <int32_t>position if position < n_positions else -1


cdef int search_lanes(
    const ImpurityNode* node, LaneBatch* batch, SplitInfo* best_split
) noexcept nogil:
    """Replace `best_split` if a lane has a better split. Return that lane, or -1.

    The caller must convert the split's `last_left_bin` and `category_bins` from positions to bins.
    Its `hessian` holds the children's weights, and its `n_rows` is not set.
    """
    cdef double missing_weights[N_LANES]
    cdef double raw_gains[N_LANES]  # the maximum over both directions of the missing values
    cdef double gains[N_LANES]
    cdef double right_raw_gains[N_LANES]  # with missing values on the right
    cdef GainScan left_scan = GainScan(
        batch.prefix_sums, batch.n_positions, batch.gains, batch.scratch
    )
    cdef GainScan right_scan = left_scan
    cdef Float64x4 max_raw_gain = scan_missing_left(node, &left_scan)
    cdef Float64x4 missing_weight = load(batch.prefix_sums)
    cdef int lane, is_used, splittable_mask = 0, best_lane = 0
    cdef Py_ssize_t k, position
    for k in range(1, count_weight_sums(node)):
        missing_weight = add(missing_weight, load(batch.prefix_sums + k * N_LANES))
    store(missing_weights, missing_weight)
    # Without missing values in any lane, the second scan would equal the first.
    store(right_raw_gains, max_raw_gain)
    if reduce_max(missing_weight) > 0:
        right_scan.gains += left_scan.n_positions * N_LANES
        store(right_raw_gains, scan_missing_right(node, &right_scan))
    max_raw_gain = maximum(max_raw_gain, load(right_raw_gains))
    store(raw_gains, max_raw_gain)
    store(gains, convert_raw_gains(node, max_raw_gain))
    # A branchless argmax, because the best lane is unpredictable.
    for lane in range(N_LANES):
        is_used = lane < batch.n_used
        splittable_mask |= (is_used & (gains[lane] > 0)) << lane
        best_lane += (lane - best_lane) * (is_used & (
            (gains[lane] > gains[best_lane])
            | (gains[lane] == gains[best_lane])
            & (batch.tie_ranks[lane] < batch.tie_ranks[best_lane])
        ))
    batch.splittable_mask = splittable_mask
    if update_best_gain(node, batch, best_lane, gains[best_lane], best_split):
        best_split.missing_left = raw_gains[best_lane] > right_raw_gains[best_lane]
        position = find_gain_position(
            raw_gains[best_lane],
            (left_scan.gains if best_split.missing_left else right_scan.gains) + best_lane,
        )
        record_threshold(node, batch, best_lane, position, best_split)
    else:
        best_lane = -1
    if batch.categorical_mask and node.weight > node.min_category_weight:
        for lane in range(batch.n_used):
            if batch.categorical_mask >> lane & 1:
                if search_category_sets(node, batch, lane, best_split):
                    best_lane = lane
    if best_lane >= 0:
        best_split.has_missing = missing_weights[best_lane] > 0
        best_split.hessian[1] = node.weight - best_split.hessian[0]
    return best_lane
