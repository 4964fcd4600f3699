cdef double select_quantile(
    const double* values, const double* weights, Py_ssize_t n_values, double quantile,
    double* scratch,
) noexcept nogil
cdef double sum_weights(const double* weights, Py_ssize_t n_values) noexcept nogil
cdef double sum_clipped_deviations(
    const double* values, const double* weights, Py_ssize_t n_values, double center,
    double max_deviation, double scale,
) noexcept nogil
