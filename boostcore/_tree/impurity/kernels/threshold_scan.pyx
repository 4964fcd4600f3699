"""Search the thresholds of four features whose bins were gathered for a node's rows.

`try_all_thresholds` is exhaustive, and `try_random_thresholds` tries one per feature, as in extra
trees. Both compute prefix sums, call `search_lanes`, and convert its result from positions to bins
(see `impurity_types`). `n_bins` is the maximum over the four features. Both return a mask with a
bit for each lane whose feature can still split a descendant of the node.
"""

from libc.stdint cimport int64_t, uint16_t

from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.simd.simd_f64x4 cimport (
    Float64x4,
    add,
    keep_if_greater_equal,
    load_from_uint16,
    maximum,
    minimum,
    splat,
    store,
)
from boostcore._tree.impurity.kernels.bin_compaction cimport (
    MAX_COMPARISON_BINS,
    MAX_COMPARISON_ROWS,
    rank_by_bitset,
    rank_by_comparison,
)
from boostcore._tree.impurity.kernels.impurity_split cimport (
    LaneBatch,
    center_threshold,
    search_lanes,
)
from boostcore._tree.impurity.kernels.impurity_types cimport N_LANES
from boostcore._tree.impurity.kernels.lane_prefix_sums cimport (
    compute_prefix_sums,
    sum_up_to_threshold,
)

cdef enum:
    # `rank_by_bitset` is faster than scanning the empty bins only above both of these.
    BITSET_MIN_BINS_PER_ROW = 4
    BITSET_MIN_BINS = 256


cdef inline int32_t get_position_bin(
    const NodeWorkspace* workspace, bint is_ranked, int32_t position
) noexcept nogil:
    """Convert a position to a bin. The missing position 0 and the sentinel -1 are unchanged."""
    return workspace.position_bins[position] if is_ranked and position > 0 else position


cdef int try_all_thresholds(
    NodeWorkspace* workspace, int32_t n_bins, SplitInfo* best_split
) noexcept nogil:
    cdef LaneBatch* batch = &workspace.batch
    cdef Py_ssize_t i, lane, best_lane, n_rows = workspace.values.n_rows
    cdef uint16_t* positions = workspace.positions
    if n_rows <= MAX_COMPARISON_ROWS and n_rows + 1 < n_bins <= MAX_COMPARISON_BINS:
        rank_by_comparison(workspace.bins, n_rows, positions)
        batch.n_positions = n_rows + 1
    elif n_bins > max(BITSET_MIN_BINS_PER_ROW * n_rows, <Py_ssize_t>BITSET_MIN_BINS):
        batch.n_positions = 0
        for lane in range(N_LANES):
            batch.n_positions = max(
                batch.n_positions,
                rank_by_bitset(workspace.bins + lane, n_rows, n_bins, positions + lane),
            )
    else:
        positions, batch.n_positions = workspace.bins, n_bins
    compute_prefix_sums(
        &workspace.node, workspace.values, positions, batch.n_positions, workspace.accumulators,
        batch.prefix_sums,
    )
    best_lane = search_lanes(&workspace.node, batch, best_split)
    cdef bint is_ranked = positions != workspace.bins
    if best_lane >= 0:
        if is_ranked:
            for i in range(n_rows):
                workspace.position_bins[positions[N_LANES * i + best_lane]] = (
                    workspace.bins[N_LANES * i + best_lane]
                )
        for i in range(best_split.n_categories):
            best_split.category_bins[i] = get_position_bin(
                workspace, is_ranked, best_split.category_bins[i]
            )
        if best_split.n_categories == 0:
            center_threshold(
                best_split, get_position_bin(workspace, is_ranked, best_split.last_left_bin),
                get_position_bin(workspace, is_ranked, batch.first_right_position),
                workspace.columns[best_split.feature].n_bins,
            )
    # Only some category sets were tried, so a descendant may still find a valid one.
    return batch.splittable_mask | batch.categorical_mask


cdef inline void sample_thresholds(
    const NodeWorkspace* workspace, const double* min_bins, const double* max_bins, int32_t n_bins,
    uint64_t seed, uint16_t* thresholds,
) noexcept nogil:
    """Write a random last left bin for each lane, in [min_bin, max_bin) unless that is empty.

    As in scikit-learn, the threshold is uniform in the raw feature values, not in the bins. It is
    drawn between the centers of the two bins, and a bin goes left if its center does not exceed it.
    """
    cdef const double* centers[N_LANES]
    cdef double raw_thresholds[N_LANES]
    cdef Py_ssize_t left_bins[N_LANES]
    cdef Py_ssize_t max_left_bins[N_LANES]
    cdef Py_ssize_t lane, max_bin, probe, goes_left, step = 1
    cdef double uniform
    for lane in range(N_LANES):
        centers[lane] = workspace.problem.bin_centers[workspace.batch.features[lane]]
        max_bin = <Py_ssize_t>max_bins[lane]
        left_bins[lane] = min(<Py_ssize_t>min_bins[lane], max_bin)
        max_left_bins[lane] = max(max_bin - 1, left_bins[lane])
        # 53 random bits. The complement separates this stream from that of feature sampling.
        uniform = <int64_t>(derive_seed(~seed, workspace.batch.features[lane]) >> 11) * 2.0**-53
        raw_thresholds[lane] = (
            centers[lane][left_bins[lane]] * (1 - uniform) + centers[lane][max_bin] * uniform
        )
    # Four interleaved, branchless binary searches.
    while 2 * step < n_bins:
        step *= 2
    while step:
        for lane in range(N_LANES):
            probe = min(left_bins[lane] + step, max_left_bins[lane])
            goes_left = centers[lane][probe] <= raw_thresholds[lane]
            left_bins[lane] += (probe - left_bins[lane]) & -goes_left
        step >>= 1
    for lane in range(N_LANES):
        thresholds[lane] = <uint16_t>left_bins[lane]


cdef int try_random_thresholds(
    NodeWorkspace* workspace, int32_t n_bins, uint64_t seed, SplitInfo* best_split
) noexcept nogil:
    # There are only two positions: the missing values, and all bins up to the threshold.
    cdef LaneBatch* batch = &workspace.batch
    cdef double min_bins[N_LANES]
    cdef double max_bins[N_LANES]
    cdef uint16_t thresholds[N_LANES]
    cdef Py_ssize_t i, lane, best_lane
    cdef Py_ssize_t stride = (workspace.node.n_sums + workspace.node.has_row_counts) * N_LANES
    cdef Float64x4 row_bins, min_bin = load_from_uint16(workspace.bins), max_bin = min_bin
    cdef int non_constant_mask = 0, has_missing = False
    for i in range(1, workspace.values.n_rows):
        row_bins = load_from_uint16(workspace.bins + N_LANES * i)
        min_bin, max_bin = minimum(min_bin, row_bins), maximum(max_bin, row_bins)
    store(min_bins, min_bin)
    store(max_bins, max_bin)
    for lane in range(N_LANES):
        non_constant_mask |= (min_bins[lane] < max_bins[lane]) << lane
        has_missing |= min_bins[lane] == 0
    batch.splittable_mask = 0
    if non_constant_mask == 0:
        return 0
    if has_missing:
        # Recompute the minimum without the missing values, by replacing bin 0 with n_bins.
        min_bin = splat(n_bins)
        for i in range(workspace.values.n_rows):
            row_bins = load_from_uint16(workspace.bins + N_LANES * i)
            min_bin = minimum(
                min_bin, add(row_bins, keep_if_greater_equal(splat(n_bins), splat(0), row_bins))
            )
        store(min_bins, min_bin)
        sum_up_to_threshold(
            &workspace.node, workspace.values, workspace.bins, splat(0), batch.prefix_sums
        )
    else:
        for i in range(stride // N_LANES):
            store(batch.prefix_sums + i * N_LANES, splat(0))
    sample_thresholds(workspace, min_bins, max_bins, n_bins, seed, thresholds)
    sum_up_to_threshold(
        &workspace.node, workspace.values, workspace.bins, load_from_uint16(thresholds),
        batch.prefix_sums + stride,
    )
    batch.n_positions = 2
    best_lane = search_lanes(&workspace.node, batch, best_split)
    if best_lane >= 0:
        best_split.last_left_bin = thresholds[best_lane]
        if thresholds[best_lane] == max_bins[best_lane]:
            # The feature has one non-missing bin here, so only missing values go right.
            center_threshold(best_split, 0, -1, workspace.columns[best_split.feature].n_bins)
    return non_constant_mask
