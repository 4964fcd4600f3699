"""Fit one intercept per class to fixed scores, by minimizing the weighted log loss.

At the minimum, the probability that a class receives from the rows of other classes (its *inflow*)
equals the probability that its own rows give to other classes (its *outflow*). The logarithm of
their ratio is nearly linear in the intercept, even if the classes are separable, so Newton's method
on it converges in a few steps. The classes are updated in turn, and rows are summed in order.
"""

from libc.math cimport fabs
from libc.stdint cimport uint16_t

from boostcore._kernels.exp_log cimport exp_double, log_double
from boostcore._runtime.memory cimport Arena

from boostcore._thresholds import model

cdef int MAX_PASSES = model.INTERCEPT_SEARCH_MAX_PASSES
cdef double MAX_STEP = model.INTERCEPT_SEARCH_MAX_STEP
cdef double TOLERANCE = model.INTERCEPT_SEARCH_TOLERANCE
# These bounds keep the arguments of `exp_double` and `log_double` within their domains.
cdef double MAX_INTERCEPT = 200, MIN_SUM = 1e-300
cdef double MIN_COMPLEMENT = 1e-15  # of a probability; anything less is rounding error


def fit_intercepts(odds, class_indices, weights, intercepts, free_classes):
    """Optimize the `intercepts` of `free_classes` in place, and return the weighted mean log loss.

    `odds` has shape (n_classes, n_rows), and holds the exponentials of the scores, at most 1.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_classes = len(odds), n_rows = len(class_indices), n_free = len(free_classes)
    cdef const double* odds_data = <double*>arena.pin_array(odds, "f8")
    cdef const uint16_t* labels = <uint16_t*>arena.pin_array(class_indices, "u2")
    cdef const uint16_t* free = <uint16_t*>arena.pin_array(free_classes, "u2")
    cdef const double* row_weights = <double*>arena.pin_array(weights, "f8")
    cdef double* values = <double*>arena.pin_array(intercepts, "f8")
    cdef double* totals = <double*>arena.allocate_zeros(n_rows * sizeof(double))
    cdef double* factors = <double*>arena.allocate_zeros(n_classes * sizeof(double))
    cdef double* last_steps = <double*>arena.allocate_zeros(n_classes * sizeof(double))
    cdef const double* class_odds
    cdef double step, limit, max_step, change, loss = 0, total_weight = 0
    cdef Py_ssize_t i, j, k, _
    with nogil:
        for k in range(n_classes):
            factors[k] = exp_double(min(max(values[k], -MAX_INTERCEPT), MAX_INTERCEPT))
        sum_odds(odds_data, factors, n_classes, n_rows, totals)
        for _ in range(MAX_PASSES):
            max_step = 0
            for j in range(n_free):
                k = free[j]
                class_odds = odds_data + k * n_rows
                step = compute_step(class_odds, factors[k], totals, labels, row_weights, n_rows, k)
                # A step that reverses the previous one is at most half as long, to ensure progress.
                limit = fabs(last_steps[k]) / 2 if step * last_steps[k] < 0 else MAX_STEP
                last_steps[k] = step = min(max(step, -limit), limit)
                max_step = max(max_step, fabs(step))
                values[k] = min(max(values[k] + step, -MAX_INTERCEPT), MAX_INTERCEPT)
                change = exp_double(values[k]) - factors[k]
                factors[k] = exp_double(values[k])
                if j + 1 < n_free:
                    for i in range(n_rows):
                        totals[i] += class_odds[i] * change
            sum_odds(odds_data, factors, n_classes, n_rows, totals)
            if max_step < TOLERANCE:
                break
        for i in range(n_rows):
            totals[i] /= odds_data[labels[i] * n_rows + i] * factors[labels[i]]
        for i in range(n_rows):
            totals[i] = log_double(totals[i])
        for i in range(n_rows):
            loss += row_weights[i] * totals[i]
            total_weight += row_weights[i]
    return loss / total_weight


cdef void sum_odds(
    const double* odds, const double* factors, Py_ssize_t n_classes, Py_ssize_t n_rows,
    double* totals,
) noexcept nogil:
    """Store the denominator of each row's softmax."""
    cdef Py_ssize_t i, k
    for i in range(n_rows):
        totals[i] = odds[i] * factors[0]
    for k in range(1, n_classes):
        for i in range(n_rows):
            totals[i] += odds[k * n_rows + i] * factors[k]


cdef double compute_step(
    const double* odds, double factor, const double* totals, const uint16_t* labels,
    const double* weights, Py_ssize_t n_rows, Py_ssize_t class_index,
) noexcept nogil:
    """Return the Newton step of one class's intercept toward log(outflow / inflow) = 0."""
    cdef double inflow = MIN_SUM, outflow = MIN_SUM, inflow_slope = 0, outflow_slope = 0
    cdef double probability, term
    cdef Py_ssize_t i
    for i in range(n_rows):
        probability = min(odds[i] * factor / totals[i], 1 - MIN_COMPLEMENT)
        if labels[i] == class_index:
            term = weights[i] * (1 - probability)
            outflow += term
            outflow_slope += term * probability
        else:
            term = weights[i] * probability
            inflow += term
            inflow_slope += term * (1 - probability)
    cdef double slope = inflow_slope / inflow + outflow_slope / outflow
    return (log_double(outflow) - log_double(inflow)) / max(slope, MIN_COMPLEMENT)
