"""Inverse link functions, which convert raw scores to means, probabilities or class labels.

They use `exp_log` instead of NumPy's functions, so their results are identical on every CPU.
"""

from boostcore._kernels.exp_log cimport exp_double, log_double
from boostcore._runtime.memory cimport get_data_pointer

import numpy as np

# Resolved once, because attribute lookups are a measurable cost of a single-row prediction.
cdef object array = np.array, ascontiguousarray = np.ascontiguousarray, empty = np.empty
cdef object float64 = np.dtype("f8"), intp = np.dtype(np.intp)

cdef enum:
    # Softmax makes three passes over each block of scores, which should stay in the L1 cache.
    SOFTMAX_BLOCK_ELEMENTS = 2048


def log(double x):
    """Return the natural logarithm of a positive, normal `x`."""
    return log_double(x)


def exp(double x):
    """Return the exponential of `x`, which is first clipped to [-700, 700]."""
    return exp_double(min(x, 700.0))


def exp_array(raw_scores):
    """Return `exp` of every element, as a new array."""
    result = array(raw_scores, float64, order="C")
    cdef double* values = <double*>get_data_pointer(result)
    cdef Py_ssize_t i, n_values = result.size
    with nogil:
        for i in range(n_values):
            values[i] = exp_double(values[i] if values[i] < 700 else 700.0)
    return result


def predict_labels(raw_scores, classes):
    """Return, for each row of `raw_scores`, the element of `classes` with the highest score."""
    cdef Py_ssize_t i, n_rows = len(raw_scores), n_classes = len(classes)
    cdef Py_ssize_t n_outputs = raw_scores.size // max(n_rows, 1)
    raw_scores, result = ascontiguousarray(raw_scores, float64), empty(n_rows, intp)
    cdef const double* scores = <const double*>get_data_pointer(raw_scores)
    cdef Py_ssize_t* class_indices = <Py_ssize_t*>get_data_pointer(result)
    for i in range(n_rows):
        class_indices[i] = find_best_class(scores + i * n_outputs, n_outputs, n_classes)
    return classes.take(result)


def logistic(raw_scores):
    """Return probabilities of shape (n_rows, 2) from the log-odds of class 1."""
    cdef Py_ssize_t i, n_rows = len(raw_scores)
    raw_scores, result = ascontiguousarray(raw_scores, float64), empty((n_rows, 2))
    cdef const double* scores = <const double*>get_data_pointer(raw_scores)
    cdef double* probabilities = <double*>get_data_pointer(result)
    cdef double odds, larger, smaller
    with nogil:
        for i in range(n_rows):
            # exp(-|score|) cannot overflow, and gives the smaller probability at full precision.
            odds = exp_double(-scores[i] if scores[i] > 0 else scores[i])
            larger = 1 / (1 + odds)
            smaller = odds * larger
            probabilities[2 * i] = smaller if scores[i] > 0 else larger
            probabilities[2 * i + 1] = larger if scores[i] > 0 else smaller
    return result


def softmax(raw_scores):
    """Return probabilities from scores, both of shape (n_rows, n_classes)."""
    cdef Py_ssize_t start = 0, n_rows = len(raw_scores), n_classes = raw_scores.shape[1]
    cdef Py_ssize_t block_rows = SOFTMAX_BLOCK_ELEMENTS // n_classes + 1
    result = array(raw_scores, float64, order="C")
    cdef double* values = <double*>get_data_pointer(result)
    with nogil:
        while start < n_rows:
            apply_softmax(values + start * n_classes, min(block_rows, n_rows - start), n_classes)
            start += block_rows
    return result


cdef void apply_softmax(double* values, Py_ssize_t n_rows, Py_ssize_t n_classes) noexcept nogil:
    """Replace a row-major block of scores by probabilities."""
    cdef Py_ssize_t i, k
    cdef double* row
    cdef double max_score, total
    for i in range(n_rows):
        row = values + i * n_classes
        max_score = row[0]
        for k in range(n_classes):
            max_score = max(max_score, row[k])
        for k in range(n_classes):
            row[k] -= max_score
    # One flat loop vectorizes for any number of classes.
    for i in range(n_rows * n_classes):
        values[i] = exp_double(values[i])
    for i in range(n_rows):
        row, total = values + i * n_classes, 0
        for k in range(n_classes):
            total += row[k]
        for k in range(n_classes):
            row[k] /= total
