"""The raw scores of one dataset during boosting, with their loss, gradients and hessians.

Each round adds its trees' leaf values to the raw scores in place. `evaluate_loss` then runs the
loss kernel over blocks of rows, which yields both the loss and the next round's gradients.

The loss is summed in fixed point, so that it does not depend on the order of the rows, the threads
or the workers. Its scale is a power of two that adapts as the loss changes.
"""

from libc.math cimport ldexp
from libc.string cimport memcpy

from boostcore._kernels.exp_log cimport log_double
from boostcore._loss.kernels.gradient cimport MAX_BLOCK_ROWS, sum_scaled_losses
from boostcore._runtime.thread_pool cimport count_blocks

import numpy as np

from boostcore._thresholds import speed

cdef enum:
    BLOCK_ELEMENTS = 4096  # rows * outputs of a block, so that it stays in the cache
    BLOCK_ROW_MULTIPLE = 16  # float32 lanes of the widest vector
    THREAD_TOTAL_STRIDE = 16  # doubles; 128 bytes prevent false sharing
    # The scale is the power of 2**SCALE_STEP_BITS that puts the sum in [2**42, 2**50).
    MAX_SUM_BITS = 50
    SCALE_STEP_BITS = 8
    MAX_SCALE_EXPONENT = 320  # ends the search if the loss is zero or infinite

cdef Py_ssize_t BLOCKS_PER_TASK = speed.LOSS_BLOCKS_PER_TASK


cdef class ScoreUpdater:
    """The raw scores of the local rows of a training or validation set. Not thread-safe.

    Parameters
    ----------
    loss : Loss
        The loss to evaluate.
    raw_scores : ndarray of shape (n_outputs, n_rows)
        The initial raw scores, divided by `loss.score_unit`. The array is used without a copy.
    targets : ndarray of shape (n_targets, n_rows)
        The result of `loss.prepare_targets`.
    weights : SampleWeights
        The weights of the mean loss. The gradients are not weighted.
    keeps_gradients : bool
        True for a training set. Otherwise the kernel writes its gradients to per-thread scratch.
    thread_pool : ThreadPool
        Processes the blocks in parallel.
    context : DistributedContext
        Sums the loss over all workers.

    Attributes
    ----------
    raw_scores : ndarray of shape (n_outputs, n_rows)
        The current raw scores.
    gradient_array, hessian_array : ndarray of float32, of shape (n_outputs, n_rows)
        Written by `evaluate_loss`, and valid only if `keeps_gradients`. `hessian_array` is empty
        unless the loss stores hessians.
    huber_delta_array : ndarray of shape (n_outputs,)
        The delta of the Huber gradients in the next evaluation; 0 for other losses.
    """

    def __init__(
        self, loss, raw_scores, targets, weights, bint keeps_gradients, ThreadPool thread_pool,
        DistributedContext context,
    ):
        self.arena, self.kernel = Arena(), loss.kernel
        self.thread_pool, self.context = thread_pool, context
        self.raw_scores, self.huber_delta_array = raw_scores, loss.huber_deltas.copy()
        self.log_target_unit = loss.log_target_unit
        self.n_outputs, self.n_rows = raw_scores.shape
        self.n_kernel_calls = 1 if self.kernel.is_joint else self.n_outputs
        cdef Py_ssize_t n_vectors = BLOCK_ELEMENTS // self.n_outputs // BLOCK_ROW_MULTIPLE
        self.block_rows = min(max(n_vectors, 1) * BLOCK_ROW_MULTIPLE, MAX_BLOCK_ROWS)

        self.scores = <double*>self.arena.pin_array(raw_scores, "f8")
        self.targets = <const char*>self.arena.pin_array(targets, "u2" if loss.n_classes else "f8")
        self.target_itemsize = targets.itemsize
        self.target_stride = self.n_rows if len(targets) > 1 else 0
        self.parameters = <const double*>self.arena.pin_array(loss.parameters, "f8")
        self.quantiles = <const double*>self.arena.pin_array(loss.quantiles, "f8")
        self.huber_deltas = <const double*>self.arena.pin_array(self.huber_delta_array, "f8")
        self.weights = <const double*>self.arena.pin_array(weights.values, "f8")
        self.total_weight, self.keeps_gradients = weights.total, keeps_gradients

        scratch_shape = (thread_pool.n_threads, self.n_outputs * self.block_rows)
        shape = raw_scores.shape if keeps_gradients else scratch_shape
        self.gradient_array = np.zeros(shape, "f4")
        self.hessian_array = np.zeros(shape if self.kernel.stores_hessians else 0, "f4")
        self.gradients = <float*>self.arena.pin_array(self.gradient_array, "f4")
        if self.kernel.stores_hessians:
            self.hessians = <float*>self.arena.pin_array(self.hessian_array, "f4")

        self.thread_totals = <double*>self.arena.allocate_zeros(
            sizeof(double) * THREAD_TOTAL_STRIDE * thread_pool.n_threads
        )
        # The initial scale suits a mean loss of about 1.
        weight_bits = int(self.total_weight).bit_length()
        self.scale_exponent = (MAX_SUM_BITS - weight_bits) // SCALE_STEP_BITS * SCALE_STEP_BITS
        if self.kernel.link == "log":
            self.compute_min_losses(len(targets))

    cdef int compute_min_losses(self, Py_ssize_t n_targets) except -1:
        """Store each row's loss for an exact prediction, which the deviance kernels subtract."""
        cdef double exact_scores[MAX_BLOCK_ROWS]
        cdef double losses[MAX_BLOCK_ROWS]
        cdef Py_ssize_t output, start, i
        cdef const double* targets
        cdef LossBlock block
        self.min_losses = <double*>self.arena.allocate_zeros(
            sizeof(double) * n_targets * self.n_rows
        )
        for output in range(n_targets):
            for start in range(0, self.n_rows, self.block_rows):
                block = self.get_block(start, output, 0)
                block.scores, targets = exact_scores, <const double*>block.targets
                for i in range(block.n_rows):
                    # `log_double` requires a positive, normal argument.
                    exact_scores[i] = log_double(max(targets[i], 1e-300)) + self.log_target_unit
                self.kernel.compute_gradients(block, losses)
                for i in range(block.n_rows):
                    losses[i] = losses[i] if targets[i] > 0 else 0
                memcpy(
                    self.min_losses + output * self.n_rows + start, losses,
                    sizeof(double) * block.n_rows,
                )
        return 0

    def evaluate_loss(self):
        """Update the gradients and hessians, and return the weighted mean loss over all workers.

        Multiply the result by `loss.loss_unit` to convert it to the units of the original targets.
        """
        cdef double total
        cdef int step, previous_step = 0
        with nogil:
            while True:
                total = self.compute_scaled_loss()
                step = SCALE_STEP_BITS * (
                    <int>(total < ldexp(1, MAX_SUM_BITS - SCALE_STEP_BITS))
                    - <int>(total >= ldexp(1, MAX_SUM_BITS))
                )
                # Never step up after stepping down, since rounding could make the scale oscillate.
                if (
                    step == 0
                    or previous_step < 0 < step
                    or abs(self.scale_exponent + step) > MAX_SCALE_EXPONENT
                ):
                    break
                self.scale_exponent += step
                previous_step = step
        return ldexp(total, -self.scale_exponent) / self.total_weight / self.n_kernel_calls

    cdef OutputView get_output(self, Py_ssize_t output) noexcept nogil:
        """Return the arrays of one output, for the tree learner."""
        cdef LossBlock block = self.get_block(0, output, 0)
        return OutputView(
            <int>output, self.scores + output * self.n_rows, block.gradients, block.hessians,
            <const double*>block.targets, self.quantiles[output], self.huber_deltas[output],
        )

    cdef double compute_scaled_loss(self) except -1 nogil:
        """Run the kernel on all rows, and return the weighted loss sum * 2**scale_exponent."""
        cdef double total = 0
        cdef int thread_index
        self.thread_pool.run_parallel(
            run_loss_task, <void*>self, count_blocks(self.n_rows, BLOCKS_PER_TASK * self.block_rows)
        )
        for thread_index in range(self.thread_pool.n_threads):
            total += self.thread_totals[THREAD_TOTAL_STRIDE * thread_index]
            self.thread_totals[THREAD_TOTAL_STRIDE * thread_index] = 0
        self.context.allreduce_sum(&total, 1)
        return total

    cdef LossBlock get_block(
        self, Py_ssize_t first_row, Py_ssize_t output, int thread_index
    ) noexcept nogil:
        """Return the kernel's arguments for the block that starts at `first_row`."""
        cdef Py_ssize_t score_offset = output * self.n_rows + first_row
        cdef Py_ssize_t target_offset = output * self.target_stride + first_row
        cdef Py_ssize_t gradient_offset = score_offset, gradient_stride = self.n_rows
        cdef LossBlock block
        if not self.keeps_gradients:
            gradient_offset = thread_index * self.n_outputs * self.block_rows
            gradient_stride = self.block_rows
        block.n_rows = min(self.block_rows, self.n_rows - first_row)
        block.n_outputs = self.n_outputs
        block.scores, block.score_stride = self.scores + score_offset, self.n_rows
        block.targets = self.targets + target_offset * self.target_itemsize
        block.gradients, block.gradient_stride = self.gradients + gradient_offset, gradient_stride
        block.hessians = self.hessians + gradient_offset if self.hessians else NULL
        block.min_losses = self.min_losses + target_offset if self.min_losses else NULL
        block.log_target_unit, block.parameter = self.log_target_unit, self.parameters[output]
        block.huber_delta = self.huber_deltas[output]
        return block


cdef int run_loss_task(void* updater, Py_ssize_t task_index, int thread_index) except -1 nogil:
    """Evaluate BLOCKS_PER_TASK blocks, and add their scaled losses to the thread's total."""
    cdef double losses[MAX_BLOCK_ROWS]
    cdef const double* weights = (<ScoreUpdater>updater).weights
    cdef double* total = (<ScoreUpdater>updater).thread_totals + THREAD_TOTAL_STRIDE * thread_index
    cdef double scale = ldexp(1, (<ScoreUpdater>updater).scale_exponent)
    cdef Py_ssize_t block_index, start, output, n_calls = (<ScoreUpdater>updater).n_kernel_calls
    cdef LossBlock block
    for block_index in range(task_index * BLOCKS_PER_TASK, (task_index + 1) * BLOCKS_PER_TASK):
        start = block_index * (<ScoreUpdater>updater).block_rows
        if start >= (<ScoreUpdater>updater).n_rows:
            break
        for output in range(n_calls):
            block = (<ScoreUpdater>updater).get_block(start, output, thread_index)
            (<ScoreUpdater>updater).kernel.compute_gradients(block, losses)
            total[0] += sum_scaled_losses(
                losses, weights + start if weights else NULL, block.n_rows, scale
            )
    return 0
