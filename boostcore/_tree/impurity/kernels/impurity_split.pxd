from libc.stdint cimport int32_t, int64_t

from boostcore._runtime.memory cimport Arena
from boostcore._tree.impurity.kernels.impurity_types cimport N_LANES, ImpurityNode
from boostcore._tree.kernels.split cimport SplitInfo


cdef struct LaneBatch:
    # Up to N_LANES features of one node. See `impurity_types` for lane, sum and position.
    # The input of `search_lanes`:
    int n_used  # lanes
    int32_t features[N_LANES]
    int64_t tie_ranks[N_LANES]  # of two equal gains, the one with the lower rank is selected
    int categorical_mask  # bit i is set if lane i also searches sets of categories
    Py_ssize_t n_positions
    double* prefix_sums  # shape (position, sum, lane)

    # Its output:
    int splittable_mask  # bit i is set if lane i has a split that satisfies the constraints
    int32_t first_right_position  # the first non-empty position after the best threshold, or -1

    # Its scratch memory:
    double* gains
    double* scratch
    double* category_set_sums  # like prefix_sums, for the ranked categories of one feature


cdef int allocate_lane_batch(
    LaneBatch* batch, Py_ssize_t max_sums, Py_ssize_t max_positions, Arena arena
) except -1
cdef int search_lanes(
    const ImpurityNode* node, LaneBatch* batch, SplitInfo* best_split
) noexcept nogil


cdef inline double get_zero_gain_sentinel() noexcept nogil:
    """Return the `SplitInfo.gain` of a valid split that does not decrease the impurity.

    It is positive, so that such a split is used if no other exists. Its children may gain, as in
    the XOR problem.
    """
    return 1e-300


cdef inline void center_threshold(
    SplitInfo* split, int32_t last_left_bin, int32_t first_right_bin, int32_t n_bins
) noexcept nogil:
    """Set the threshold to the middle of the empty bins between the children's nearest bins.

    `first_right_bin` is -1 if only missing values go right. Then all other bins go left.
    """
    split.last_left_bin = (
        (last_left_bin + first_right_bin - 1) // 2 if first_right_bin >= 0 else n_bins - 1
    )
