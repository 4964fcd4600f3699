"""The steps of an AdaBoost round on one block of rows, as loops that the compiler vectorizes.

The steps form a pipeline over one scratch array, `values`, which each of them rewrites in place:
predictions, then error flags or losses, then weight factors. An error flag is 1.0 for a
misclassified row and 0.0 otherwise. Sums are accumulated in integers, so they do not depend on
the vector width or on the order of the rows.
"""

from libc.math cimport fabs
from libc.stdint cimport int64_t

from boostcore._kernels.exp_log cimport exp_double
from boostcore._kernels.types cimport Leaf, decode_leaf
from boostcore._runtime.simd.simd cimport (
    bits_to_double,
    double_to_bits,
    round_to_double,
    round_to_int64,
)

cdef extern from *:
    # The lower bound of a weight. It could never increase again from 0, and arithmetic on
    # subnormal numbers is slow.
    const double MIN_FLOAT_WEIGHT "1e-250"


cdef void flag_misclassified(
    const uint16_t* classes, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Convert predicted class indices to error flags."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        values[i] = 1.0 if values[i] != <int>classes[i] else 0.0


cdef double compute_absolute_errors(
    const double* targets, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Convert predictions to absolute errors, and return their maximum."""
    cdef Py_ssize_t i
    # Non-negative doubles are ordered like their bit patterns, and an integer maximum vectorizes.
    cdef int64_t max_error_bits = 0
    for i in range(n_rows):
        values[i] = fabs(values[i] - targets[i])
        max_error_bits = max(max_error_bits, double_to_bits(values[i]))
    return bits_to_double(max_error_bits)


cdef void compute_r2_losses(
    R2Loss loss, double max_error, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Convert absolute errors to losses in [0, 1]."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        values[i] /= max_error
    if loss == R2Loss.SQUARE:
        for i in range(n_rows):
            values[i] *= values[i]
    elif loss == R2Loss.EXPONENTIAL:
        for i in range(n_rows):
            values[i] = 1 - exp_double(-values[i])


cdef double sum_weighted_values(
    const double* values, const double* weights, Py_ssize_t n_rows
) noexcept nogil:
    """Return the sum of `values * weights`, each rounded to an integer. NULL weights are 1."""
    cdef Py_ssize_t i
    cdef int64_t total = 0
    for i in range(n_rows):
        total += round_to_int64(values[i] if weights == NULL else values[i] * weights[i])
    return <double>total


cdef void compute_samme_factors(
    double correct_factor, double error_factor, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Convert error flags to weight factors."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        values[i] = error_factor if values[i] else correct_factor


cdef void compute_r2_factors(
    double alpha, double scale, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Convert losses to weight factors of at most `scale`."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        values[i] = scale * exp_double(alpha * (values[i] - 1))


cdef double multiply_weights(
    const double* factors, const double* row_counts, Py_ssize_t n_rows, double* float_weights,
    double* integer_weights,
) noexcept nogil:
    """Multiply `float_weights` by `factors`, recompute `integer_weights` and return their sum.

    An integer weight is the rounded float weight, at least 1, times the row's count (1 if
    `row_counts` is NULL). Rounding first makes a count of k equal to k duplicate rows.
    """
    cdef Py_ssize_t i
    cdef int64_t total = 0
    cdef double weight
    for i in range(n_rows):
        weight = float_weights[i] * factors[i]
        float_weights[i] = weight if weight > MIN_FLOAT_WEIGHT else MIN_FLOAT_WEIGHT
        weight = round_to_double(weight if weight > 1 else 1.0)
        if row_counts != NULL:
            weight *= row_counts[i]
        integer_weights[i] = weight
        total += round_to_int64(weight)
    return <double>total


cdef void update_binary_scores(
    const uint16_t* classes, Py_ssize_t n_rows, double* scores, double* values
) noexcept nogil:
    """Add `values` to the binary `scores`, and replace them with the ensemble's error flags."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        scores[i] += values[i]
        values[i] = 1.0 if scores[i] > 0 else 0.0
    flag_misclassified(classes, n_rows, values)


cdef void update_predicted_classes(
    const TreeView* tree, const uint32_t* leaves, const uint16_t* classes, Py_ssize_t n_rows,
    const double* scores, Py_ssize_t n_classes, uint16_t* predicted_classes, double* error_flags,
) noexcept nogil:
    """Update the argmax of `scores`, which already include `tree`, and write the error flags.

    `scores` has shape (n_rows, n_classes). The first class wins a tie.
    """
    cdef Py_ssize_t i, k, best_class
    cdef const double* row_scores
    cdef double best_score
    cdef Leaf leaf
    for i in range(n_rows):
        row_scores, leaf = scores + i * n_classes, decode_leaf(tree.nodes[leaves[i]])
        if leaf.n_values == 1:
            # A vote increases only the score of class k, so one branchless comparison with the
            # previous argmax suffices.
            k, best_class = leaf.first_output, predicted_classes[i]
            best_class += (k - best_class) * (
                (row_scores[k] > row_scores[best_class])
                | (row_scores[k] == row_scores[best_class]) & (k < best_class)
            )
        else:
            best_class, best_score = 0, row_scores[0]
            for k in range(1, n_classes):
                best_class = k if row_scores[k] > best_score else best_class
                best_score = max(best_score, row_scores[k])
        predicted_classes[i] = <uint16_t>best_class
        error_flags[i] = <int>(best_class != classes[i])
