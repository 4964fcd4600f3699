"""The area under the ROC curve, for the "auc" validation metric."""

from libc.stdint cimport int64_t, uint16_t

from boostcore._runtime.memory cimport Arena
from boostcore._runtime.simd.simd cimport double_to_bits

import numpy as np


def compute_auc(scores, class_indices, weights):
    """Return the probability that a row of class 1 scores higher than a row of class 0.

    A tie counts as one half. `weights` may be None.

    Sorting integers is much faster than an argsort, so each row becomes one int64 key: its score,
    with the lowest bits replaced by its index and class. Scores that differ only there are tied.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t i, n_rows = len(scores)
    cdef const double* score_data = <double*>arena.pin_array(scores, "f8")
    cdef const uint16_t* labels = <uint16_t*>arena.pin_array(class_indices, "u2")
    cdef const double* weight_data = <double*>arena.pin_array(weights, "f8")
    key_array = np.empty(n_rows, "i8")
    cdef int64_t* keys = <int64_t*>arena.pin_array(key_array, "i8")
    cdef int64_t bits, label, payload_mask = (2 << int(n_rows).bit_length()) - 1
    cdef double weight, twice_area = 0
    # Cumulative weights of classes 0 and 1: at the current row, and before its group of ties.
    cdef double negatives = 0, positives = 0, previous_negatives = 0, previous_positives = 0
    cdef bint is_last_tie
    with nogil:
        for i in range(n_rows):
            # Adding 0.0 converts -0.0 to 0.0. Inverting the magnitude bits of negative values makes
            # the integers sort as the floats do.
            bits = double_to_bits(score_data[i] + 0.0)
            keys[i] = (
                (bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFFLL)) & ~payload_mask | 2 * i | labels[i]
            )
    key_array.sort()
    with nogil:
        for i in range(n_rows):
            weight = 1 if weight_data == NULL else weight_data[(keys[i] & payload_mask) >> 1]
            label = keys[i] & 1
            positives += weight * label
            negatives += weight * (1 - label)
            is_last_tie = i + 1 == n_rows or keys[i + 1] | payload_mask != keys[i] | payload_mask
            # The trapezoid rule, with one trapezoid per group of tied scores.
            twice_area += (
                is_last_tie * (positives - previous_positives) * (negatives + previous_negatives)
            )
            previous_positives = positives if is_last_tie else previous_positives
            previous_negatives = negatives if is_last_tie else previous_negatives
    return twice_area / (2 * negatives * positives)
