"""The inputs of an impurity tree, the description of a node, and the quantization of targets.

Weights and weighted targets are integers below 2**53, usually stored as doubles, so their sums are
exact in any order. The kernels of this package use these terms:

output
    A class in classification, or a target in regression.
lane
    One of the N_LANES features that are searched together.
sum
    One statistic of a set of rows. In classification, there is a sum of weights for each class
    that occurs in the node. In regression, the first sum is the weight, and each target has a sum
    of weighted, quantized values. If `has_row_counts` is set, the row count follows the sums.
position
    A bin or, after `bin_compaction`, a smaller index with the same order. Position 0 always
    holds the missing values. Prefix sums have the shape (position, sum, lane).
"""

from libc.stdint cimport int32_t, int64_t, uint16_t

from boostcore._kernels.types cimport BinnedColumn
from boostcore._runtime.simd.simd cimport bits_to_double, double_to_bits, round_to_double
from boostcore._tree.growth.criterion cimport Criterion

cdef enum:
    N_LANES = 4  # of a Float64x4


cdef struct ImpurityNode:
    # The totals of a node and the constraints on its splits, in the units of its sums.
    Criterion criterion
    int n_sums
    bint has_row_counts  # only if min_rows > 1; otherwise min_weight excludes empty children
    double* totals  # n_sums values, then the row count
    double weight
    double min_rows, min_weight  # of each child
    double min_category_weight  # a category needs more than this to be ranked
    double gain_unit  # converts an impurity decrease to the units of the user's weights and targets
    double min_gain  # in those units


cdef struct ImpurityProblem:
    # The training data and the parameters of the current tree.
    Criterion criterion
    Py_ssize_t n_rows, n_outputs
    const uint16_t* classes  # by row, in ascending order; NULL in regression
    const int64_t* class_starts  # the first row of each class, then n_rows
    const double* targets  # shape (n_outputs, n_rows); NULL in classification
    const double* weights  # by row: integers with a sum of at most 2**50
    const BinnedColumn* columns
    const BinnedColumn* row_major_columns  # a row-major copy of the bins, or `columns` again

    const int32_t* features  # the features that the tree may use
    int n_features, features_per_node
    bint random_tie_breaking  # between features
    # For random thresholds, as in extra trees: a raw value for each feature and bin. Else NULL.
    const double** bin_centers

    double min_rows, min_split_rows
    double min_weight, min_category_weight  # in the units of `weights`
    double weight_unit  # the user's sample weight that corresponds to a weight of 1
    double min_gain  # in the units of the user's weights and targets


cdef struct TargetQuantization:
    # A row whose target deviates by d from the midpoint of its range, and whose weight is w, adds
    # round(round(d * deviation_scale) * w * weight_factor). Both factors are powers of two.
    double deviation_scale
    double weight_factor  # 1, unless the total weight is too large for that


cdef inline double ceil_normal_to_power_of_two(double value) noexcept nogil:
    """Return the smallest power of two >= `value`, which must be a positive, normal float."""
    # Adding all mantissa bits carries into the exponent unless the mantissa is zero.
    return bits_to_double(double_to_bits(value) + 0xFFFFFFFFFFFFFLL & 0x7FF0000000000000LL)


cdef inline TargetQuantization make_target_quantization(
    double max_deviation, double total_weight, double max_sum
) noexcept nogil:
    """Return the finest quantization at which no sum can exceed `max_sum` in magnitude.

    `max_deviation` always gets at least about 2**20 steps. If the total weight leaves fewer,
    `weight_factor` scales the weighted values down instead.
    """
    cdef double available_steps = max_sum / ceil_normal_to_power_of_two(total_weight)
    cdef double n_steps = max(available_steps, 1048576.0)
    return TargetQuantization(
        n_steps / ceil_normal_to_power_of_two(max(max_deviation, 1e-130)), available_steps / n_steps
    )


cdef inline double quantize_target(
    double deviation, double weight, TargetQuantization quantization
) noexcept nogil:
    # Rounding before weighting makes a weight of k equivalent to k copies of the row.
    return round_to_double(
        round_to_double(deviation * quantization.deviation_scale)
        * (weight * quantization.weight_factor)
    )


cdef inline void set_node_params(
    ImpurityNode* node, const ImpurityProblem* problem, double weight_scale,
    TargetQuantization quantization,
) noexcept nogil:
    """Set the constraints and `gain_unit`, for sums of problem.weights * weight_scale."""
    # The real value of a quantized mean target of 1.
    cdef double target_unit = (
        weight_scale / (quantization.deviation_scale * quantization.weight_factor)
    )
    node.criterion, node.has_row_counts = problem.criterion, problem.min_rows > 1
    node.min_rows, node.min_gain = problem.min_rows, problem.min_gain
    node.min_weight = max(problem.min_weight * weight_scale, 0.5)
    node.min_category_weight = problem.min_category_weight * weight_scale
    node.gain_unit = problem.weight_unit / weight_scale
    if problem.classes == NULL:
        # The squared error is averaged over the targets.
        node.gain_unit *= target_unit * target_unit / problem.n_outputs


cdef inline bint allows_category_sets(
    const ImpurityProblem* problem, int32_t feature
) noexcept nogil:
    """Return whether to search sets of categories, in addition to thresholds on the bin index."""
    cdef const BinnedColumn* column = &problem.columns[feature]
    # With two categories and the missing bin, thresholds already produce every partition.
    return column.is_categorical and column.n_bins > 3 and problem.bin_centers == NULL
