from libc.stdint cimport int32_t, uint32_t

from boostcore._runtime.simd.simd_f64x4 cimport (
    Float64x4,
    keep_if_greater_equal,
    load,
    maximum,
    minimum,
    mul,
    store,
    sub,
)

cdef enum:
    GROUP_TERMS = 4  # the lanes of a Float64x4


cdef struct LinearTerm:
    # The layout must match TERM_DTYPE in _model/linear_terms.py, which describes the fields.
    int32_t feature, is_required
    double slope, center, low, high


cdef struct TermGroup:
    # Up to GROUP_TERMS terms of one leaf, one per lane. An unused lane is all zeros.
    double slopes[GROUP_TERMS]
    double centers[GROUP_TERMS]
    double lows[GROUP_TERMS]
    double highs[GROUP_TERMS]
    int32_t columns[GROUP_TERMS]  # the index of each term's feature in a row of raw values
    int32_t required_lanes  # bit i is LinearTerm.is_required of lane i
    int32_t output
    bint has_next  # whether the next group in memory belongs to the same leaf
    int32_t n_terms


cdef inline Float64x4 gather_strided_values(
    const TermGroup* group, const double* row, Py_ssize_t column_stride
) noexcept nogil:
    """Return the raw value of each lane's feature."""
    cdef double values[GROUP_TERMS]
    cdef int lane
    for lane in range(GROUP_TERMS):
        values[lane] = row[group.columns[lane] * column_stride]
    return load(values)


cdef inline Float64x4 gather_values(const TermGroup* group, const double* row) noexcept nogil:
    return gather_strided_values(group, row, 1)


cdef inline Float64x4 keep_present(Float64x4 results, Float64x4 values) noexcept nogil:
    """Return `results`, with 0 in the lanes where `values` is NaN."""
    return keep_if_greater_equal(results, values, values)


cdef inline Float64x4 clip_values(const TermGroup* group, Float64x4 values) noexcept nogil:
    """Return `values` within the bounds of the terms. A lane with NaN is unspecified."""
    return minimum(maximum(values, load(group.lows)), load(group.highs))


cdef inline Float64x4 compute_deviations(const TermGroup* group, Float64x4 values) noexcept nogil:
    """Return clip(value, low, high) - center in each lane, or 0 for a missing value."""
    return keep_present(sub(clip_values(group, values), load(group.centers)), values)


cdef inline double sum_group(const TermGroup* group, Float64x4 values) noexcept nogil:
    """Return the sum of the group's terms in lane order, so an unused lane changes no rounding."""
    cdef double terms[GROUP_TERMS]
    store(terms, mul(compute_deviations(group, values), load(group.slopes)))
    return terms[0] + terms[1] + terms[2] + terms[3]


cdef inline bint lacks_required_value(const TermGroup* group, const double* row) noexcept nogil:
    """Return whether a required feature is missing, for the leaf whose first group is `group`."""
    cdef int lane, missing_lanes
    while True:
        missing_lanes = 0
        for lane in range(GROUP_TERMS):
            missing_lanes |= <int>(row[group.columns[lane]] != row[group.columns[lane]]) << lane
        if missing_lanes & group.required_lanes:
            return True
        if not group.has_next:
            return False
        group += 1


cdef inline double sum_leaf_terms(const TermGroup* group, const double* row) noexcept nogil:
    """Return the sum of all terms of the leaf whose first group is `group`."""
    if group.required_lanes and lacks_required_value(group, row):
        return 0
    cdef double total = sum_group(group, gather_values(group, row))
    while group.has_next:
        group += 1
        total += sum_group(group, gather_values(group, row))
    return total


cdef void add_terms_by_feature(
    const TermGroup* group, const double* row, const int32_t* column_features, double* sums,
    Py_ssize_t n_outputs,
) noexcept nogil
cdef void add_linear_terms(
    const TermGroup* groups, const int32_t* node_groups, const uint32_t* leaves, Py_ssize_t n_rows,
    const double* raw_values, Py_ssize_t n_columns, double* scores, Py_ssize_t n_outputs,
) noexcept nogil
