from libc.stdint cimport int32_t, uint32_t

from boostcore._kernels.linear_terms cimport GROUP_TERMS, TermGroup
from boostcore._tree.kernels.fixed_point cimport GradientView, QuantizationScale


cdef struct LeafMoments:
    # Statistics of one leaf's rows, with one lane per term. All sums are weighted and quantized.
    # The first pass: `measure_ranges`.
    double max_above_low[GROUP_TERMS]  # the largest value - low
    double max_below_high[GROUP_TERMS]  # the largest high - value
    double present_hessian[GROUP_TERMS]  # the sum of h over the rows with a value
    double position_sum[GROUP_TERMS]  # of h * (value - low) / (high - low)
    # The second pass: `sum_products`. d is a term's deviation divided by (high - low).
    double gradient_products[GROUP_TERMS]  # the sums of g * d
    double hessian_products[GROUP_TERMS][GROUP_TERMS]  # the sums of h * d[i] * d[j]


cdef struct RowBlock:
    # Consecutive training rows, and the tree whose leaves they reach.
    GradientView source  # indexed by training row
    Py_ssize_t first_row, n_rows
    QuantizationScale scale
    const uint32_t* leaves  # by training row: the node index of its leaf
    const int32_t* node_groups  # by node: the index of a leaf in `groups` and `moments`
    const TermGroup* groups  # during the fit, `slopes` holds 1 / (high - low)
    double* term_values  # by training row and lane: the raw value of the term's feature
    LeafMoments* moments


cdef void measure_ranges(
    RowBlock block, const double* raw_values, Py_ssize_t n_raw_rows, const uint32_t* raw_rows
) noexcept nogil
cdef void sum_products(RowBlock block) noexcept nogil
cdef void add_fitted_terms(RowBlock block, double* scores) noexcept nogil
