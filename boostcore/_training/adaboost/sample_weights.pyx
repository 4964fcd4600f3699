"""The sample weights that AdaBoost updates after each weak learner.

Each row has a *float weight*, which accumulates the updates, and an *integer weight*, its rounded
value. The tree learner and all sums use the integer weights, whose sums are exact in any order,
so the model does not depend on the number of threads.

The weights are not normalized after each round. They are rescaled, by a power of two, only when
their total leaves a wide interval, so most SAMME rounds change only the misclassified rows.
The *normalizer* Z of a round is the factor by which the textbook update multiplies the total.
"""

from libc.math cimport frexp, ldexp

from boostcore._kernels.exp_log cimport exp_double, log_double
from boostcore._kernels.types cimport decode_leaf
from boostcore._runtime.memory cimport Arena
from boostcore._training.adaboost.kernels.reweight cimport (
    R2Loss,
    compute_absolute_errors,
    compute_r2_factors,
    compute_r2_losses,
    compute_samme_factors,
    flag_misclassified,
    multiply_weights,
    sum_weighted_values,
)
from boostcore._training.adaboost.leaf_assignments cimport BlockFunction, LeafAssignments
from boostcore._training.leaf_transforms cimport find_leaf_class

import numpy as np

cdef enum:
    # The total weight stays in [2**MIN_TOTAL_BITS, 2**MAX_TOTAL_BITS): large enough to make the
    # rounding negligible, and small enough for exact sums in a double. Rescaling brings it into
    # [2**(TARGET_TOTAL_BITS - 1), 2**TARGET_TOTAL_BITS).
    MIN_TOTAL_BITS = 45
    TARGET_TOTAL_BITS = 48
    MAX_TOTAL_BITS = 50
    # From this alpha on, SAMME decreases the weights of the correct rows instead of multiplying
    # the others by exp(2 * alpha), which could overflow.
    MAX_UPWEIGHTING_ALPHA = 10


cdef inline double compute_rescale_factor(double total) noexcept:
    """Return the largest power of two whose product with `total` is below 2**TARGET_TOTAL_BITS."""
    cdef int exponent = 0
    frexp(total, &exponent)
    return ldexp(1, TARGET_TOTAL_BITS - exponent)


cdef class BoostingWeights:
    """The weights of the rows of `assignments`. Each `update_by_*` method returns log(Z).

    Attributes
    ----------
    integer_weights : ndarray of float64, shape (n_rows,)
        Updated in place.
    total : float
        The sum of `integer_weights`.
    """

    cdef readonly object integer_weights
    cdef readonly double total
    cdef object float_weights
    # The initial weights if they are integers, else None. A row of count k represents k duplicate
    # rows, and its float weight is that of one duplicate.
    cdef object row_counts
    cdef double* integer_weight_data
    cdef double* float_weight_data
    cdef const double* row_count_data
    cdef LeafAssignments assignments
    cdef Arena arena

    # The arguments of the block functions.
    cdef double scale  # a power of two that is included in every weight factor
    cdef double correct_factor, error_factor  # SAMME
    cdef Py_ssize_t n_classes  # SAMME.R
    cdef double alpha, max_error  # AdaBoost.R2
    cdef R2Loss loss

    def __cinit__(self, LeafAssignments assignments, initial_weights):
        self.arena, self.assignments = Arena(), assignments
        self.integer_weights = np.empty(assignments.n_rows)
        self.float_weights = np.ones(assignments.n_rows)
        if initial_weights.are_integers:
            self.row_counts = initial_weights.values
        else:
            self.float_weights[:] = initial_weights.values
        self.float_weight_data = <double*>self.arena.pin_array(self.float_weights, "f8")
        self.integer_weight_data = <double*>self.arena.pin_array(self.integer_weights, "f8")
        self.row_count_data = <const double*>self.arena.pin_array(self.row_counts, "f8")
        self.scale = compute_rescale_factor(initial_weights.total)
        self.total = assignments.sum_over_blocks(rescale_block, <void*>self)

    def take_snapshot(self):
        """Return a copy of the float weights, for `release_normalized`."""
        return self.float_weights.copy()

    def release_normalized(self, snapshot=None):
        """Return the current weights, or those of `snapshot`, normalized to sum to 1.

        This works in place, so no update may follow.
        """
        weights = self.float_weights if snapshot is None else snapshot
        if self.row_counts is not None:
            weights *= self.row_counts
        weights /= weights.sum()
        return weights

    def compute_error_rate(self):
        """Return the weighted error rate of the weak learner, whose leaves hold probabilities."""
        cdef double* leaf_classes = self.assignments.allocate_node_table(1)
        cdef Py_ssize_t node
        for node in range(self.assignments.tree.n_nodes):
            leaf_classes[node] = find_leaf_class(self.assignments.tree, node)
        return self.assignments.sum_over_blocks(sum_block_errors, <void*>self) / self.total

    def update_by_errors(self, double alpha, double error_rate):
        """SAMME: multiply misclassified rows by exp(alpha), and the others by exp(-alpha).

        It uses the node table of the preceding `compute_error_rate` call. Only the ratio of the
        two factors is applied; the common factor is added to log(Z).
        """
        cdef double factor_ratio = exp_double(-2 * alpha)
        if 0 < error_rate <= 0.5 and alpha < MAX_UPWEIGHTING_ALPHA:
            self.correct_factor, self.error_factor = 1, 1 / factor_ratio
            return self.update_weights(
                update_samme_block, 1 - error_rate + error_rate / factor_ratio
            ) - alpha
        self.correct_factor, self.error_factor = factor_ratio if error_rate else 1, 1
        return self.update_weights(update_samme_block, 1) + (alpha if error_rate else -alpha)

    def update_by_margins(self, Py_ssize_t n_classes):
        """SAMME.R: multiply each row by exp(-margin); see `tabulate_margin_factors`."""
        cdef double min_margin = self.tabulate_margin_factors(n_classes)
        return self.update_weights(update_margin_block, 1) - min_margin

    def compute_log_normalizer(self, Py_ssize_t n_classes):
        """Return the log(Z) of `update_by_margins`, without changing the weights."""
        cdef double min_margin = self.tabulate_margin_factors(n_classes)
        self.scale = 1
        cdef double new_total = max(
            self.assignments.sum_over_blocks(sum_block_margin_factors, <void*>self), 1
        )
        return log_double(new_total / self.total) - min_margin

    cdef double tabulate_margin_factors(self, Py_ssize_t n_classes) except? 1:
        """Fill the node table with exp(min_margin - margin) by true class; return min_margin.

        The margin of class k in a leaf is twice the leaf's centered score for k; with two
        classes that is plus or minus the single leaf value. min_margin is at most 0, and
        subtracting it keeps every factor at or below 1.
        """
        cdef double* table = self.assignments.allocate_node_table(n_classes)
        cdef const double* values
        cdef double min_margin = 0
        cdef Py_ssize_t node, k
        for node in range(self.assignments.tree.n_nodes):
            values = (
                self.assignments.tree.values
                + decode_leaf(self.assignments.tree.nodes[node]).value_start
            )
            for k in range(n_classes):
                table[node * n_classes + k] = 0
                if self.assignments.tree.nodes[node].feature < 0:
                    table[node * n_classes + k] = (
                        2 * values[k] if n_classes > 2 else (2 * k - 1) * values[0]
                    )
                min_margin = min(min_margin, table[node * n_classes + k])
        for k in range(self.assignments.tree.n_nodes * n_classes):
            table[k] = exp_double(min_margin - table[k])
        self.n_classes = n_classes
        return min_margin

    def compute_mean_loss(self, R2Loss loss):
        """Return the weighted mean loss of the weak learner. It is 0 only for an exact fit."""
        cdef Py_ssize_t block_index
        self.assignments.tabulate_leaf_values()
        self.assignments.sum_over_blocks(find_block_max_error, <void*>self)
        self.loss, self.max_error = loss, 0
        for block_index in range(self.assignments.n_blocks):
            self.max_error = max(self.max_error, self.assignments.block_results[block_index])
        if self.max_error == 0:
            return 0.0
        cdef double total_loss = self.assignments.sum_over_blocks(sum_block_losses, <void*>self)
        return max(total_loss, 1.0) / self.total

    def update_by_losses(self, double alpha):
        """AdaBoost.R2: multiply each row by exp(alpha * (loss - 1/2)).

        It uses the node table, `loss` and `max_error` of the preceding `compute_mean_loss` call.
        """
        if self.max_error == 0:
            return -alpha / 2
        self.alpha = alpha
        return self.update_weights(update_r2_block, 1) + alpha / 2

    cdef object update_weights(self, BlockFunction update_block, double max_growth):
        """Run `update_block`, and return log(new total / previous total), excluding `scale`.

        `max_growth` is an upper bound on that ratio.
        """
        cdef double previous_total = self.total, log_scale
        self.scale = 1
        # Rounding can make the integer total as little as 2/3 of the float total.
        if 1.5 * previous_total * max_growth >= ldexp(1, MAX_TOTAL_BITS):
            self.scale = compute_rescale_factor(2 * previous_total * max_growth)
        log_scale = log_double(self.scale)
        self.total = self.assignments.sum_over_blocks(update_block, <void*>self)
        while self.total < ldexp(1, MIN_TOTAL_BITS):
            self.scale = compute_rescale_factor(self.total)
            log_scale += log_double(self.scale)
            self.total = self.assignments.sum_over_blocks(rescale_block, <void*>self)
        return log_double(self.total / previous_total) - log_scale

    cdef double apply_factors(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* factors
    ) noexcept nogil:
        """Multiply the weights of a block by `factors`, and return their new sum."""
        cdef const double* row_counts = self.row_count_data + start if self.row_count_data else NULL
        return multiply_weights(
            factors, row_counts, n_rows, self.float_weight_data + start,
            self.integer_weight_data + start,
        )

    cdef inline double sum_weighted(
        self, Py_ssize_t start, Py_ssize_t n_rows, const double* values
    ) noexcept nogil:
        return sum_weighted_values(values, self.integer_weight_data + start, n_rows)

    cdef void write_error_flags(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* error_flags
    ) noexcept nogil:
        self.assignments.gather_from_table(start, n_rows, error_flags)
        flag_misclassified(self.assignments.classes + start, n_rows, error_flags)

    cdef void write_margin_factors(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* factors
    ) noexcept nogil:
        cdef const double* table = self.assignments.node_table
        cdef double scale = self.scale
        cdef Py_ssize_t i
        for i in range(start, start + n_rows):
            factors[i - start] = scale * table[
                self.assignments.leaves[i] * self.n_classes + self.assignments.classes[i]
            ]

    cdef double write_absolute_errors(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* errors
    ) noexcept nogil:
        """Write the absolute errors of a block to `errors`, and return their maximum."""
        self.assignments.gather_from_table(start, n_rows, errors)
        return compute_absolute_errors(self.assignments.targets + start, n_rows, errors)

    cdef void write_losses(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* losses
    ) noexcept nogil:
        self.write_absolute_errors(start, n_rows, losses)
        compute_r2_losses(self.loss, self.max_error, n_rows, losses)


# The functions below are `BlockFunction`s whose task context is a `BoostingWeights`. Those that
# change the weights return the block's new total.

cdef double rescale_block(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    cdef double scale = (<BoostingWeights>weights).scale
    cdef Py_ssize_t i
    for i in range(n_rows):
        scratch[i] = scale
    return (<BoostingWeights>weights).apply_factors(start, n_rows, scratch)


cdef double sum_block_errors(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    (<BoostingWeights>weights).write_error_flags(start, n_rows, scratch)
    return (<BoostingWeights>weights).sum_weighted(start, n_rows, scratch)


cdef double update_samme_block(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    cdef double scale = (<BoostingWeights>weights).scale
    (<BoostingWeights>weights).write_error_flags(start, n_rows, scratch)
    compute_samme_factors(
        scale * (<BoostingWeights>weights).correct_factor,
        scale * (<BoostingWeights>weights).error_factor,
        n_rows,
        scratch,
    )
    return (<BoostingWeights>weights).apply_factors(start, n_rows, scratch)


cdef double sum_block_margin_factors(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    (<BoostingWeights>weights).write_margin_factors(start, n_rows, scratch)
    return (<BoostingWeights>weights).sum_weighted(start, n_rows, scratch)


cdef double update_margin_block(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    (<BoostingWeights>weights).write_margin_factors(start, n_rows, scratch)
    return (<BoostingWeights>weights).apply_factors(start, n_rows, scratch)


cdef double find_block_max_error(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    return (<BoostingWeights>weights).write_absolute_errors(start, n_rows, scratch)


cdef double sum_block_losses(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    (<BoostingWeights>weights).write_losses(start, n_rows, scratch)
    return (<BoostingWeights>weights).sum_weighted(start, n_rows, scratch)


cdef double update_r2_block(
    void* weights, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    (<BoostingWeights>weights).write_losses(start, n_rows, scratch)
    compute_r2_factors(
        (<BoostingWeights>weights).alpha, (<BoostingWeights>weights).scale, n_rows, scratch
    )
    return (<BoostingWeights>weights).apply_factors(start, n_rows, scratch)
