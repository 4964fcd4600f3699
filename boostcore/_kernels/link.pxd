cdef inline Py_ssize_t find_best_class(
    const double* scores, Py_ssize_t n_outputs, Py_ssize_t n_classes
) noexcept nogil:
    """Return the index of the class with the highest of one row's scores; the first, in a tie.

    A binary model has a single output, which is the score of class 1 relative to class 0.
    """
    cdef Py_ssize_t k, best_class = 0
    if n_outputs < n_classes:
        return scores[0] > 0
    for k in range(1, n_outputs):
        best_class = k if scores[k] > scores[best_class] else best_class
    return best_class
