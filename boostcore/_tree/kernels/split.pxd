"""Types and inline functions of the split search. `split.pyx` defines score and gain."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from boostcore._tree.kernels.category_order cimport MAX_SPLIT_CATEGORIES


cdef struct LeafValueBounds:
    # The range that monotonic constraints allow for the leaf values below a node, in the units of
    # quantized -gradient / hessian.
    double lower, upper


cdef struct SplitParams:
    # Regularization and constraints, in the quantized units of the histogram.
    double l1, l2
    double min_rows, min_hessian  # of each child
    double min_gain
    double min_category_hessian  # a category with less is not sorted, and goes to the right child
    double min_category_set_hessian  # of each child of a many-vs-many categorical split
    double category_smoothing  # additional L2 for sorting categories and scoring their sets

    # Monotonic constraints. These fields are specific to one node and feature.
    bint is_bounded  # whether `bounds` or `monotonic_direction` restricts the leaf values
    LeafValueBounds bounds
    double monotonic_direction  # 1 for increasing, -1 for decreasing, 0 for no constraint
    double bounds_penalty  # the amount by which `bounds` reduces the score of the unsplit node

    # If nonzero, only this many evenly spaced thresholds are evaluated. At most 62.
    int n_thresholds
    uint32_t threshold_offset  # random; shifts those thresholds, modulo their spacing


cdef struct SplitInfo:
    # The best split found for a node. Arrays of length 2 are indexed by child: left, right.
    double gain
    int64_t tie_rank  # of two splits with equal gain, the one with the lower rank is better
    int32_t feature  # -1 until a split is found
    int32_t last_left_bin  # numerical split: non-missing bins up to this one go left
    bint has_missing  # whether the node has rows in which the feature is missing
    bint missing_left
    double n_rows[2]
    double hessian[2]
    LeafValueBounds bounds[2]  # only meaningful with monotonic constraints
    int32_t n_categories  # 0 for a numerical split
    uint16_t category_bins[MAX_SPLIT_CATEGORIES]  # categorical split: the bins that go left


cdef inline double compute_node_score(
    double gradient, double hessian, const SplitParams* params
) noexcept nogil:
    """Return the score of an unsplit node with these sums, ignoring monotonic constraints."""
    gradient = max(fabs(gradient) - params.l1, 0.0)
    # The margin of a few ulps prevents a rounding error from counting as a positive gain.
    return gradient * gradient / (hessian + params.l2) * (1 + 2e-15)


cdef inline bint is_better_split(
    double gain, int64_t tie_rank, const SplitInfo* best_split
) noexcept nogil:
    return gain > best_split.gain or (gain == best_split.gain and tie_rank < best_split.tie_rank)


cdef inline void reset_split(double min_gain, SplitInfo* best_split) noexcept nogil:
    """Mark `best_split` as empty. Only a gain strictly greater than `min_gain` can replace it."""
    best_split.gain, best_split.tie_rank, best_split.feature = min_gain, -1, -1


cdef void set_bounds_penalty(SplitParams* params, double gradient, double hessian) noexcept nogil
cdef void find_numerical_split(
    const double* histogram, Py_ssize_t n_padded_bins, int32_t feature, const SplitParams* params,
    SplitInfo* best_split,
) noexcept nogil
cdef void find_categorical_split(
    const double* histogram, Py_ssize_t n_padded_bins, int32_t feature, const SplitParams* params,
    SplitInfo* best_split,
) noexcept nogil
