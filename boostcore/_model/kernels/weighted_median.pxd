cdef enum:
    # compute_medians may read each tree's values up to a multiple of this many rows.
    MEDIAN_ROW_MULTIPLE = 32


cdef struct MedianInput:
    double* tree_values  # the value of tree t for a row is at t * stride + row
    Py_ssize_t n_trees, stride
    const double* tree_weights  # integer-valued
    const double* candidates  # ascending; includes every value that a tree can give
    Py_ssize_t n_candidates


cdef void compute_medians(MedianInput inputs, Py_ssize_t n_rows, double* medians) noexcept nogil
