"""Sum floats in fixed point, so that the result does not depend on the order of the values.

`statistics.sum_by_group` selects the scales, and converts the reduced sums back to floats.
"""

from libc.stdint cimport int32_t, int64_t

from boostcore._runtime.memory cimport Arena
from boostcore._runtime.simd.simd cimport round_to_double, round_to_int64

import numpy as np


def sum_fixed_point(values, group_ids, Py_ssize_t n_groups, double scale, double remainder_scale):
    """Return the two-word fixed-point sum of each group, as int64 of shape (2, n_groups).

    Row 0 sums each value * `scale`, rounded to an integer. Row 1 sums the remainders of that
    rounding, multiplied by `remainder_scale` and rounded again. If `group_ids` is None, all values
    belong to group 0.
    """
    cdef Arena arena = Arena()
    result = np.zeros((2, n_groups), "i8")
    cdef int64_t* high_sums = <int64_t*>arena.pin_array(result, "i8")
    cdef int64_t* low_sums = high_sums + n_groups
    cdef const double* data = <double*>arena.pin_array(np.require(values, "f8", ["C", "A"]), "f8")
    cdef const int32_t* groups = <int32_t*>arena.pin_array(
        None if group_ids is None else np.ascontiguousarray(group_ids, "i4"), "i4"
    )
    cdef Py_ssize_t i, n_values = len(values)
    cdef int64_t high_sum = 0, low_sum = 0
    cdef double value
    with nogil:
        if groups == NULL:
            # Local accumulators let this loop vectorize.
            for i in range(n_values):
                value = data[i] * scale
                high_sum += round_to_int64(value)
                low_sum += round_to_int64((value - round_to_double(value)) * remainder_scale)
            high_sums[0], low_sums[0] = high_sum, low_sum
        else:
            for i in range(n_values):
                value = data[i] * scale
                high_sums[groups[i]] += round_to_int64(value)
                low_sums[groups[i]] += round_to_int64(
                    (value - round_to_double(value)) * remainder_scale
                )
    return result
