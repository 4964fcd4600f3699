"""Per-row weighted medians of an ensemble's predictions, as AdaBoost.R2 defines its result.

The weighted median is the smallest value v such that the predictions <= v have at least half of
the total weight. `compute_medians` takes all trees at once. `RunningMedians` takes one estimator
at a time, for staged prediction and training. With integer weights, all sums are exact and the two
give equal results.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memmove, memset

from boostcore._runtime.memory cimport Arena
from boostcore._runtime.simd.simd cimport (
    LANES,
    Float64Vector,
    add,
    keep_if_greater_equal,
    load,
    splat,
    store,
)

import numpy as np

cdef enum:
    INITIAL_CAPACITY = 16  # estimators per row in RunningMedians
    TILE_VECTORS = 4  # SIMD vectors of rows that are searched together


cdef void compute_medians(MedianInput inputs, Py_ssize_t n_rows, double* medians) noexcept nogil:
    """Find each row's median by a binary search over the candidates.

    Unlike sorting each row's values, the search takes the same steps for all rows, so it runs on
    SIMD vectors of rows.
    """
    cdef Py_ssize_t lower_bounds[MEDIAN_ROW_MULTIPLE]  # by row: first candidate of its interval
    cdef double pivots[MEDIAN_ROW_MULTIPLE]
    cdef double cumulative_weights[MEDIAN_ROW_MULTIPLE]
    cdef Py_ssize_t i, step, n_remaining, first_row = 0, tile_rows = TILE_VECTORS * LANES
    cdef double total_weight = 0
    for i in range(inputs.n_trees):
        total_weight += inputs.tree_weights[i]
    while first_row < n_rows:
        memset(lower_bounds, 0, sizeof(lower_bounds))
        n_remaining = inputs.n_candidates
        while n_remaining > 1:
            step = n_remaining // 2
            for i in range(tile_rows):
                pivots[i] = inputs.candidates[lower_bounds[i] + step - 1]
            sum_weights_up_to(inputs, first_row, pivots, cumulative_weights)
            for i in range(tile_rows):
                # Negating the condition gives a mask, which adds `step` without a branch.
                lower_bounds[i] += step & -<Py_ssize_t>(2 * cumulative_weights[i] < total_weight)
            n_remaining -= step
        for i in range(min(tile_rows, n_rows - first_row)):
            medians[first_row + i] = inputs.candidates[lower_bounds[i]]
        first_row += tile_rows


cdef inline void sum_weights_up_to(
    MedianInput inputs, Py_ssize_t first_row, const double* pivots, double* cumulative_weights
) noexcept nogil:
    """For each row of a tile, sum the weights of the trees whose value is <= the row's pivot."""
    cdef Float64Vector pivot_vectors[TILE_VECTORS]
    cdef Float64Vector sums[TILE_VECTORS]
    cdef const double* values = inputs.tree_values + first_row
    cdef Py_ssize_t i, tree_index
    for i in range(TILE_VECTORS):
        pivot_vectors[i], sums[i] = load(pivots + i * LANES), splat(0)
    for tree_index in range(inputs.n_trees):
        for i in range(TILE_VECTORS):
            sums[i] = add(
                sums[i],
                keep_if_greater_equal(
                    splat(inputs.tree_weights[tree_index]), pivot_vectors[i],
                    load(values + i * LANES),
                ),
            )
        values += inputs.stride
    for i in range(TILE_VECTORS):
        store(cumulative_weights + i * LANES, sums[i])


cdef packed struct EstimatorValue:
    # One estimator's prediction for one row.
    double value
    uint32_t estimator


cdef struct MedianPosition:
    Py_ssize_t index  # of the median among the row's sorted entries
    double weight_below  # total weight of the entries before it


cdef struct RunningMedianState:
    EstimatorValue* entries  # shape (n_rows, capacity); each row is sorted by value
    Py_ssize_t capacity
    MedianPosition* positions  # by row
    const double* weights  # by estimator


cdef inline Py_ssize_t insert_sorted(
    EstimatorValue* entries, Py_ssize_t n_entries, EstimatorValue entry
) noexcept nogil:
    """Insert `entry` after all entries with an equal or smaller value, and return its index."""
    cdef Py_ssize_t step, index = 0, n_remaining = n_entries + 1
    while n_remaining > 1:
        step = n_remaining // 2
        index += step * (entries[index + step - 1].value <= entry.value)
        n_remaining -= step
    memmove(entries + index + 1, entries + index, (n_entries - index) * sizeof(EstimatorValue))
    entries[index] = entry
    return index


cdef void update_medians(
    const RunningMedianState* state, uint32_t estimator, double total_weight, Py_ssize_t n_rows,
    double* values,
) noexcept nogil:
    """Insert the next estimator's `values`, and overwrite them with the rows' new medians."""
    cdef const double* weights = state.weights
    cdef double half_weight = total_weight / 2
    cdef EstimatorValue* entries
    cdef Py_ssize_t row, insertion_index
    cdef MedianPosition median
    cdef bint is_below_median
    for row in range(n_rows):
        entries = state.entries + row * state.capacity
        median = state.positions[row] if estimator else MedianPosition(-1, 0)
        insertion_index = insert_sorted(entries, estimator, EstimatorValue(values[row], estimator))
        is_below_median = insertion_index <= median.index
        median.index += is_below_median or estimator == 0
        median.weight_below += is_below_median * weights[estimator]
        # The new median is usually within a few entries of the previous one.
        while median.index and median.weight_below >= half_weight:
            median.index -= 1
            median.weight_below -= weights[entries[median.index].estimator]
        while (
            median.index < estimator
            and median.weight_below + weights[entries[median.index].estimator] < half_weight
        ):
            median.weight_below += weights[entries[median.index].estimator]
            median.index += 1
        state.positions[row], values[row] = median, entries[median.index].value


cdef class RunningMedians:
    """The weighted median of each row, updated as estimators are added.

    It stores 12 bytes per row and estimator. Only one thread at a time may use it.
    """

    cdef object entries, positions, weights  # the arrays behind a RunningMedianState
    cdef uint32_t n_estimators
    cdef double total_weight

    def __cinit__(self, Py_ssize_t n_rows):
        self.entries = np.empty((n_rows, INITIAL_CAPACITY * sizeof(EstimatorValue)), "u1")
        self.positions = np.empty(n_rows * sizeof(MedianPosition), "u1")
        self.weights = np.empty(INITIAL_CAPACITY)

    def add_predictions(self, values, double weight):
        """Add one estimator's predictions and weight, and return the new median of each row."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_rows = len(self.entries), extra_capacity = self.n_estimators // 2
        if self.n_estimators == len(self.weights):
            padding = [(0, 0), (0, extra_capacity * sizeof(EstimatorValue))]
            self.entries = np.pad(self.entries, padding, "empty")
            self.weights = np.pad(self.weights, (0, extra_capacity))
        self.weights[self.n_estimators] = weight
        self.total_weight += weight
        medians = np.array(values, "f8").reshape(n_rows)
        cdef double* median_data = <double*>arena.pin_array(medians, "f8")
        cdef RunningMedianState state = RunningMedianState(
            <EstimatorValue*>arena.pin_array(self.entries, "u1"), len(self.weights),
            <MedianPosition*>arena.pin_array(self.positions, "u1"),
            <double*>arena.pin_array(self.weights, "f8"),
        )
        with nogil:
            update_medians(&state, self.n_estimators, self.total_weight, n_rows, median_data)
        self.n_estimators += 1
        return medians
