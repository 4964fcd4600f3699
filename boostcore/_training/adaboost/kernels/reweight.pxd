from libc.stdint cimport uint16_t, uint32_t

from boostcore._kernels.types cimport TreeView


# The loss of AdaBoost.R2, as a function of e = absolute error / maximum absolute error.
cpdef enum R2Loss:
    LINEAR  # e
    SQUARE  # e ** 2
    EXPONENTIAL  # 1 - exp(-e)


cdef void flag_misclassified(
    const uint16_t* classes, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef double compute_absolute_errors(
    const double* targets, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef void compute_r2_losses(
    R2Loss loss, double max_error, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef double sum_weighted_values(
    const double* values, const double* weights, Py_ssize_t n_rows
) noexcept nogil
cdef void compute_samme_factors(
    double correct_factor, double error_factor, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef void compute_r2_factors(
    double alpha, double scale, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef double multiply_weights(
    const double* factors, const double* row_counts, Py_ssize_t n_rows, double* float_weights,
    double* integer_weights,
) noexcept nogil
cdef void update_binary_scores(
    const uint16_t* classes, Py_ssize_t n_rows, double* scores, double* values
) noexcept nogil
cdef void update_predicted_classes(
    const TreeView* tree, const uint32_t* leaves, const uint16_t* classes, Py_ssize_t n_rows,
    const double* scores, Py_ssize_t n_classes, uint16_t* predicted_classes, double* error_flags,
) noexcept nogil
