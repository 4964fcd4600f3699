"""Replace the Newton leaf values for absolute error, Huber and quantile loss.

These losses have no useful second derivative, so the leaves are refitted by the line search of
Friedman's gradient boosting, as in LightGBM's `RenewTreeOutput`. With the residuals
r = target - score and the weights w of a leaf's rows, its value before shrinkage is

- for quantile loss and absolute error, the weighted quantile q of r, which minimizes the loss;
- for Huber loss, one step from the weighted median q toward the minimum:
  q + sum(w * clip(r - q, -delta, delta)) / sum(w).

Weights and clipped deviations are rounded to integers, so their sums do not depend on the order
of the rows. `partition_nodes` maps each node of the tree to its node in the `DataPartition`.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from boostcore._kernels.selection cimport select_quantile, sum_clipped_deviations, sum_weights
from boostcore._kernels.types cimport Node, Span, decode_leaf
from boostcore._runtime.memory cimport get_data_pointer, reserve_bytes
from boostcore._runtime.simd.simd cimport round_to_double

import numpy as np

from boostcore._distributed.statistics import compute_group_quantiles


cdef struct LineSearchContext:
    void* line_search  # LineSearch
    void* tree  # TreeBuffer
    const int32_t* partition_nodes
    OutputView output


@cython.no_gc_clear  # __dealloc__ reads memory that `arena` owns
cdef class LineSearch:
    def __cinit__(self, GradientQuantizer quantizer):
        cdef int n_threads = quantizer.partition.thread_pool.n_threads
        self.arena, self.quantizer = Arena(), quantizer
        self.residual_buffers = <GrowableBuffer*>self.arena.allocate_zeros(
            n_threads * sizeof(GrowableBuffer)
        )
        self.n_threads = n_threads  # set last, as __dealloc__ also runs if the allocation fails

    def __dealloc__(self):
        cdef int thread_index
        for thread_index in range(self.n_threads):
            free(self.residual_buffers[thread_index].data)

    cdef int refit_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, OutputView output
    ) except -1 nogil:
        """Overwrite the value of every leaf."""
        cdef LineSearchContext task_context = LineSearchContext(
            <void*>self, <void*>tree, partition_nodes, output
        )
        # `select_quantile` needs all of a leaf's residuals in one process.
        if not self.quantizer.context.has_all_rows:
            return self.refit_leaves_distributed(tree, partition_nodes, output)
        return self.quantizer.partition.thread_pool.run_parallel(
            refit_node, &task_context, tree.n_nodes
        )

    cdef void gather_residuals(
        self, int32_t partition_node, OutputView output, double* residuals, double* weights
    ) noexcept nogil:
        """Write the residuals of a node's rows and, with sample weights, their integer weights."""
        cdef Py_ssize_t span_index, i, n_written = 0, n_shards = self.quantizer.partition.n_shards
        cdef const double* sample_weights = self.quantizer.source.weights
        cdef const uint32_t* rows = self.quantizer.partition.rows
        cdef double weight_scale = self.quantizer.leaf_weight_scale
        cdef Span span
        for span_index in range(partition_node * n_shards, (partition_node + 1) * n_shards):
            span = self.quantizer.partition.spans[span_index]
            for i in range(<Py_ssize_t>span.start, <Py_ssize_t>span.stop):
                residuals[n_written] = output.targets[rows[i]] - output.scores[rows[i]]
                if sample_weights != NULL:
                    weights[n_written] = max(
                        round_to_double(sample_weights[rows[i]] * weight_scale), 1.0
                    )
                n_written += 1

    cdef double compute_leaf_value(
        self, int32_t partition_node, OutputView output, int thread_index
    ) except? -1 nogil:
        cdef Py_ssize_t n_rows = self.quantizer.partition.count_rows(partition_node)
        cdef bint is_weighted = self.quantizer.source.weights != NULL
        # The buffer holds the residuals, any weights, and as much scratch for `select_quantile`.
        cdef Py_ssize_t n_values = n_rows << is_weighted
        cdef double* residuals = <double*>reserve_bytes(
            &self.residual_buffers[thread_index], 2 * n_values * sizeof(double)
        )
        cdef double* weights = residuals + n_rows if is_weighted else NULL
        cdef double step, leaf_weight, scale, deviation_sum
        if n_rows == 0:
            return 0
        self.gather_residuals(partition_node, output, residuals, weights)
        step = select_quantile(residuals, weights, n_rows, output.quantile, residuals + n_values)
        if output.huber_delta:
            leaf_weight = sum_weights(weights, n_rows)
            scale = compute_deviation_scale(leaf_weight, output.huber_delta)
            deviation_sum = sum_clipped_deviations(
                residuals, weights, n_rows, step, output.huber_delta, scale
            )
            step += deviation_sum / scale / leaf_weight
        return step * self.learning_rate

    cdef int refit_leaves_distributed(
        self, TreeBuffer tree, const int32_t* partition_nodes, OutputView output
    ) except -1 with gil:
        """Compute the values of `compute_leaf_value` from the rows of all workers.

        Each step needs communication, so it processes all leaves together.
        """
        cdef Py_ssize_t i, node
        cdef bint is_weighted = self.quantizer.source.weights != NULL
        context = self.quantizer.context
        leaves = [node for node in range(tree.n_nodes) if tree.nodes[node].feature < 0]
        residuals = [
            np.empty(self.quantizer.partition.count_rows(partition_nodes[node])) for node in leaves
        ]
        weights = [np.ones(len(leaf_residuals)) for leaf_residuals in residuals]
        for i, node in enumerate(leaves):
            self.gather_residuals(
                partition_nodes[node], output, <double*>get_data_pointer(residuals[i]),
                <double*>get_data_pointer(weights[i]),
            )
        steps = compute_group_quantiles(
            residuals, weights if is_weighted else None, output.quantile, context
        )
        if output.huber_delta:
            local_weights = [row_weights.sum() for row_weights in weights]
            leaf_weights = context.allreduce(local_weights, np.add).clip(1)
            scales = np.array(
                [compute_deviation_scale(weight, output.huber_delta) for weight in leaf_weights]
            )
            deviation_sums = [
                sum_clipped_deviations(
                    <double*>get_data_pointer(residuals[i]), <double*>get_data_pointer(weights[i]),
                    len(weights[i]), steps[i], output.huber_delta, scales[i],
                )
                for i in range(len(leaves))
            ]
            steps += context.allreduce(deviation_sums, np.add) / scales / leaf_weights
        for i, node in enumerate(leaves):
            tree.values[decode_leaf(tree.nodes[node]).value_start] = steps[i] * self.learning_rate
        return 0


cdef inline double compute_deviation_scale(double leaf_weight, double huber_delta) noexcept nogil:
    """Return the scale at which a leaf's weighted, clipped deviations sum to at most 2**50."""
    return 2.0**50 / leaf_weight / huber_delta


cdef int refit_node(void* task_context, Py_ssize_t node_index, int thread_index) except -1 nogil:
    cdef LineSearchContext task = (<LineSearchContext*>task_context)[0]
    cdef double* values = (<TreeBuffer>task.tree).values
    cdef Node node = (<TreeBuffer>task.tree).nodes[node_index]
    if node.feature < 0:
        values[decode_leaf(node).value_start] = (<LineSearch>task.line_search).compute_leaf_value(
            task.partition_nodes[node_index], task.output, thread_index
        )
    return 0
