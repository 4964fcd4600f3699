"""Weighted quantiles by selection, for base scores and the line search of leaf values.

As in the Floyd-Rivest algorithm, each iteration takes two pivots from a small sample, so that the
quantile probably lies between them, and discards the values on the other sides.

Weights are integer-valued doubles, so their sums are exact in any order. NULL means unit weights.
"""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int64_t, uint32_t

from boostcore._runtime.memory cimport Arena
from boostcore._runtime.random cimport derive_seed, scale_to_range
from boostcore._runtime.simd.simd cimport round_to_int64

import numpy as np

from boostcore._thresholds import model

cdef enum:
    # Pivot samples by the number of values. A margin is the distance in ranks from the estimated
    # quantile to each pivot: about two standard deviations for the median. They affect only speed.
    SMALL_SAMPLE_SIZE = 3
    MEDIUM_SAMPLE_MIN_VALUES = 300
    MEDIUM_SAMPLE_SIZE = 31
    MEDIUM_SAMPLE_MARGIN = 5
    LARGE_SAMPLE_MIN_VALUES = 20_000
    LARGE_SAMPLE_SIZE = 127
    LARGE_SAMPLE_MARGIN = 11

cdef double WEIGHT_TOLERANCE = model.QUANTILE_WEIGHT_RELATIVE_TOLERANCE


cdef struct PivotInterval:
    double low, high  # both inclusive


def compute_weighted_quantile(values, integer_weights, double quantile):
    """Apply `select_quantile` to non-empty float64 arrays. `integer_weights` may be None."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_values = len(values)
    cdef const double* value_data = <double*>arena.pin_array(np.ascontiguousarray(values), "f8")
    cdef const double* weights = <double*>arena.pin_array(integer_weights, "f8")
    cdef double* scratch = <double*>arena.pin_array(np.empty(n_values << (weights != NULL)), "f8")
    cdef double result
    with nogil:
        result = select_quantile(value_data, weights, n_values, quantile, scratch)
    return result


cdef PivotInterval sample_pivots(
    const double* values, Py_ssize_t n_values, double quantile, bint use_single_pivot
) noexcept nogil:
    """Return two of the `values` that probably enclose the `quantile`. They may be equal."""
    cdef double sample[LARGE_SAMPLE_SIZE]
    cdef int i, index, sample_size = SMALL_SAMPLE_SIZE, margin = 0
    cdef double value
    if n_values >= LARGE_SAMPLE_MIN_VALUES:
        sample_size, margin = LARGE_SAMPLE_SIZE, LARGE_SAMPLE_MARGIN
    elif n_values >= MEDIUM_SAMPLE_MIN_VALUES:
        sample_size, margin = MEDIUM_SAMPLE_SIZE, MEDIUM_SAMPLE_MARGIN
    if use_single_pivot:
        margin = 0
    for i in range(sample_size):  # insertion sort
        value, index = values[scale_to_range(derive_seed(n_values, i), <uint32_t>n_values)], i
        while index and sample[index - 1] > value:
            sample[index] = sample[index - 1]
            index -= 1
        sample[index] = value
    index = min(<int>(quantile * sample_size), sample_size - 1)
    return PivotInterval(
        sample[max(index - margin, 0)], sample[min(index + margin, sample_size - 1)]
    )


cdef inline double sum_weights_up_to(
    const double* values, const double* weights, Py_ssize_t n_values, double max_value
) noexcept nogil:
    """Return the total weight of the values that are <= `max_value`."""
    cdef Py_ssize_t i
    cdef int64_t total = 0
    for i in range(n_values):
        # An integer sum under a mask vectorizes; a conditional floating-point sum would not.
        total += (1 if weights == NULL else round_to_int64(weights[i])) & -<int64_t>(
            values[i] <= max_value
        )
    return <double>total


cdef inline Py_ssize_t filter_values(
    const double* values, const double* weights, Py_ssize_t n_values, PivotInterval interval,
    double* output_values, double* output_weights,
) noexcept nogil:
    """Copy the values in `interval` and their weights, possibly in place. Return their number."""
    cdef Py_ssize_t i, n_retained = 0
    cdef double value
    for i in range(n_values):
        output_values[n_retained] = value = values[i]
        if weights != NULL:
            output_weights[n_retained] = weights[i]
        n_retained += (value >= interval.low) & (value <= interval.high)
    return n_retained


cdef double find_min_above(const double* values, Py_ssize_t n_values, double bound) noexcept nogil:
    """Return the smallest value that is greater than `bound`, or infinity."""
    cdef double minima[4]  # independent accumulators, to hide the latency of `min`
    cdef Py_ssize_t i
    minima[:] = [INFINITY, INFINITY, INFINITY, INFINITY]
    for i in range(n_values):
        minima[i % 4] = min(minima[i % 4], values[i] if values[i] > bound else INFINITY)
    return min(min(minima[0], minima[1]), min(minima[2], minima[3]))


cdef double select_quantile(
    const double* values, const double* weights, Py_ssize_t n_values, double quantile,
    double* scratch,
) noexcept nogil:
    """Return the smallest value whose cumulative weight reaches `quantile` of the total weight.

    If it reaches that weight exactly, return the midpoint between it and the next larger value,
    as for the median of an even number of values. `scratch` needs `n_values` elements, or twice as
    many with weights.
    """
    cdef const double* all_values = values
    cdef Py_ssize_t n_candidates = n_values, n_previous_candidates = 0
    cdef double candidate_weight = sum_weights(weights, n_values)
    cdef double tolerance = WEIGHT_TOLERANCE * candidate_weight
    # The cumulative weight to reach, relative to the remaining candidates.
    cdef double target_weight = max(quantile * candidate_weight - tolerance, tolerance)
    cdef double weight_below, weight_up_to_high, next_value
    cdef PivotInterval interval
    while True:
        # If the last iteration discarded nothing, a single pivot guarantees progress.
        interval = sample_pivots(
            values, n_candidates, target_weight / candidate_weight,
            n_candidates == n_previous_candidates,
        )
        weight_below = sum_weights_up_to(
            values, weights, n_candidates, nextafter(interval.low, -INFINITY)
        )
        weight_up_to_high = sum_weights_up_to(values, weights, n_candidates, interval.high)
        if weight_below >= target_weight:
            interval = PivotInterval(-INFINITY, nextafter(interval.low, -INFINITY))
            candidate_weight = weight_below
        elif weight_up_to_high < target_weight:
            interval = PivotInterval(nextafter(interval.high, INFINITY), INFINITY)
            target_weight -= weight_up_to_high
            candidate_weight -= weight_up_to_high
        elif interval.low == interval.high:
            break
        else:
            target_weight -= weight_below
            candidate_weight = weight_up_to_high - weight_below
        n_previous_candidates = n_candidates
        n_candidates = filter_values(
            values, weights, n_candidates, interval, scratch, scratch + n_values
        )
        values, weights = scratch, scratch + n_values if weights else NULL
    # Adding 0.0 converts -0.0 to 0.0, so the result does not depend on which zero was sampled.
    if weight_up_to_high - target_weight > 2 * tolerance:
        return interval.low + 0.0
    next_value = find_min_above(all_values, n_values, interval.low)
    return interval.low + 0.0 if next_value == INFINITY else interval.low / 2 + next_value / 2


cdef double sum_weights(const double* weights, Py_ssize_t n_values) noexcept nogil:
    return n_values if weights == NULL else sum_weights_up_to(weights, weights, n_values, INFINITY)


cdef double sum_clipped_deviations(
    const double* values, const double* weights, Py_ssize_t n_values, double center,
    double max_deviation, double scale,
) noexcept nogil:
    """Return the weighted sum of `scale` * (value - `center`, clipped to +-`max_deviation`).

    This is the negative gradient of the Huber loss at `center`. Each term is rounded to an integer,
    so the sum does not depend on the order of the values.
    """
    cdef Py_ssize_t i
    cdef int64_t total = 0
    cdef double deviation
    for i in range(n_values):
        deviation = max(min(values[i] - center, max_deviation), -max_deviation) * scale
        total += round_to_int64(deviation if weights == NULL else deviation * weights[i])
    return total
