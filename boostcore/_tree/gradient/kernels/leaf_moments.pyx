"""The three passes over the training rows with which `LinearLeafFitter` fits a tree's terms.

Each addend is rounded to an integer, and has at most the magnitude of the row's quantized gradient
or hessian. The sums are therefore exact, and independent of the order of rows and threads.
"""

from boostcore._kernels.linear_terms cimport (
    clip_values,
    compute_deviations,
    gather_strided_values,
    keep_present,
    sum_group,
)
from boostcore._runtime.simd.simd cimport round_to_double
from boostcore._runtime.simd.simd_f64x4 cimport (
    Float64x4,
    add,
    load,
    maximum,
    mul,
    splat,
    store,
    sub,
)
from boostcore._tree.kernels.fixed_point cimport scale_gradient, scale_hessian


cdef inline void accumulate_rounded(double* sums, Float64x4 addends) noexcept nogil:
    """Add `addends` to `sums`, each rounded as by `round_to_double`."""
    cdef Float64x4 shift = splat(6755399441055744.0)
    store(sums, add(load(sums), sub(add(addends, shift), shift)))


cdef inline double get_hessian(const RowBlock* block, Py_ssize_t row) noexcept nogil:
    """Return the row's quantized hessian. A negative one, of a custom loss, counts as 0."""
    return round_to_double(max(scale_hessian(block.source, row, block.scale), 0.0))


cdef void measure_ranges(
    RowBlock block, const double* raw_values, Py_ssize_t n_raw_rows, const uint32_t* raw_rows
) noexcept nogil:
    """Fill `block.term_values`, and accumulate the range and the mean of each term's feature.

    Training row i is row `raw_rows[i]` of the column-major `raw_values`.
    """
    cdef Py_ssize_t row, leaf
    cdef const TermGroup* group
    cdef LeafMoments* moments
    cdef Float64x4 values, clipped, above_low, below_high, hessian
    for row in range(block.first_row, block.first_row + block.n_rows):
        leaf = block.node_groups[block.leaves[row]]
        group, moments = block.groups + leaf, block.moments + leaf
        values = gather_strided_values(group, raw_values + raw_rows[row], n_raw_rows)
        store(block.term_values + GROUP_TERMS * row, values)
        clipped = clip_values(group, values)
        above_low = keep_present(sub(clipped, load(group.lows)), values)
        below_high = keep_present(sub(load(group.highs), clipped), values)
        store(moments.max_above_low, maximum(load(moments.max_above_low), above_low))
        store(moments.max_below_high, maximum(load(moments.max_below_high), below_high))
        hessian = keep_present(splat(get_hessian(&block, row)), values)
        store(moments.present_hessian, add(load(moments.present_hessian), hessian))
        accumulate_rounded(moments.position_sum, mul(hessian, mul(above_low, load(group.slopes))))


cdef void sum_products(RowBlock block) noexcept nogil:
    """Accumulate the normal equations of each leaf."""
    cdef double weighted_deviations[GROUP_TERMS]
    cdef Py_ssize_t row, leaf, lane
    cdef const TermGroup* group
    cdef LeafMoments* moments
    cdef Float64x4 deviations
    cdef double gradient, hessian
    for row in range(block.first_row, block.first_row + block.n_rows):
        leaf = block.node_groups[block.leaves[row]]
        group, moments = block.groups + leaf, block.moments + leaf
        deviations = mul(
            compute_deviations(group, load(block.term_values + GROUP_TERMS * row)),
            load(group.slopes),
        )
        gradient = scale_gradient(block.source, row, block.scale)
        hessian = get_hessian(&block, row)
        accumulate_rounded(moments.gradient_products, mul(splat(gradient), deviations))
        store(weighted_deviations, mul(splat(hessian), deviations))
        for lane in range(GROUP_TERMS):
            accumulate_rounded(
                moments.hessian_products[lane], mul(splat(weighted_deviations[lane]), deviations)
            )


cdef void add_fitted_terms(RowBlock block, double* scores) noexcept nogil:
    """Add each row's terms to its raw score, with the rounding of `add_linear_terms`."""
    cdef Py_ssize_t row
    for row in range(block.first_row, block.first_row + block.n_rows):
        scores[row] += sum_group(
            block.groups + block.node_groups[block.leaves[row]],
            load(block.term_values + GROUP_TERMS * row),
        )
