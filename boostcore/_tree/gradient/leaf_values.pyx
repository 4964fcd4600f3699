"""Compute the leaf values of a grown tree, and add them to the raw scores of the training rows.

The value of a leaf is the Newton step

    -learning_rate * sign(G) * max(|G| - l1, 0) / (H + lambda),

clipped to `max_leaf_value`. Its *cover* is the sum of its sample weights. G and H are summed again
from the rows with 50 bits, so the coarser rounding of the histograms does not affect the values.

`partition_nodes` maps each node of the tree to its node in the `DataPartition`. The indices differ
because `TreeGrower` also partitions speculative splits that it later discards.
"""

from libc.math cimport copysign, fabs
from libc.stdlib cimport free
from libc.string cimport memset

from boostcore._kernels.traversal cimport TRAVERSAL_MARGIN, add_leaf_values, find_leaves
from boostcore._kernels.types cimport Span
from boostcore._runtime.memory cimport reserve_bytes
from boostcore._runtime.simd.simd cimport prefetch_range
from boostcore._tree.gradient.kernels.row_sampling cimport N_ACCUMULATOR_COPIES, sum_by_leaf
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.kernels.fixed_point cimport sum_quantized_rows
from boostcore._tree.kernels.prefix_sums cimport add_histogram

cdef enum:
    # Rows that traverse the tree together. Their leaf indices are summed while still in L1 cache.
    TRAVERSAL_BLOCK_ROWS = 2048


cdef struct LeafSumContext:
    void* quantizer  # GradientQuantizer
    void* tree  # TreeBuffer
    const int32_t* partition_nodes
    WeightedGradientStats* sums  # shape (n_threads, n_nodes)


cdef class LeafFitter:
    """Fit each leaf to the rows that the `DataPartition` assigns to it."""

    def __cinit__(self, GradientQuantizer quantizer, config):
        self.quantizer, self.n_outputs = quantizer, 1
        self.sources, self.leaf_scales = &quantizer.source, &quantizer.leaf_scale
        self.l1, self.l2 = config.l1, config.l2
        self.max_leaf_value = config.max_leaf_value

    def __dealloc__(self):
        free(self.leaf_sums_buffer.data)

    cdef int fit_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, int first_output
    ) except -1 nogil:
        """Set the values and the cover of every leaf."""
        cdef Py_ssize_t node, output, n_threads = self.quantizer.partition.thread_pool.n_threads
        cdef size_t n_bytes = (
            max(n_threads, self.n_outputs) * tree.n_nodes * sizeof(WeightedGradientStats)
        )
        cdef WeightedGradientStats* sums = <WeightedGradientStats*>memset(
            reserve_bytes(&self.leaf_sums_buffer, n_bytes), 0, n_bytes
        )
        cdef double* values
        self.leaf_sums = sums
        self.sum_leaves(tree, partition_nodes, sums)
        self.quantizer.context.allreduce_sum(<double*>sums, 3 * self.n_outputs * tree.n_nodes)
        for node in range(tree.n_nodes):
            if tree.nodes[node].feature < 0:
                values = tree.allocate_leaf_values(node, first_output, self.n_outputs)
                for output in range(self.n_outputs):
                    values[output] = self.compute_newton_step(
                        sums[output * tree.n_nodes + node], self.leaf_scales[output]
                    )
                tree.stats[node].cover = (
                    sums[node].weight / self.quantizer.leaf_weight_scale
                    * self.quantizer.weight_unit
                )
        return 0

    cdef int sum_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, WeightedGradientStats* sums
    ) except -1 nogil:
        """Sum this worker's rows by leaf.

        `sums` has the shape (max(n_threads, n_outputs), n_nodes) and is zero on entry. Its first
        `n_outputs` rows are the result.
        """
        cdef LeafSumContext task_context = LeafSumContext(
            <void*>self.quantizer, <void*>tree, partition_nodes, sums
        )
        cdef Py_ssize_t thread_index
        self.quantizer.partition.thread_pool.run_parallel(
            sum_partitioned_shard, &task_context, self.quantizer.partition.n_shards
        )
        for thread_index in range(1, self.quantizer.partition.thread_pool.n_threads):
            add_histogram(sums, sums + thread_index * tree.n_nodes, 3 * tree.n_nodes, False)
        return 0

    cdef int update_scores(
        self, TreeBuffer tree, const int32_t* partition_nodes, double* scores
    ) except -1 nogil:
        """Add the value of each training row's leaf to `scores`. Call it after `fit_leaves`."""
        return self.quantizer.partition.add_leaf_values(tree, partition_nodes, scores)

    cdef double compute_newton_step(
        self, WeightedGradientStats sums, QuantizationScale scale
    ) noexcept nogil:
        # The penalties are in units of the user's sample weights, and the sums in `weight_unit`.
        cdef double weight_unit = self.quantizer.weight_unit
        cdef double abs_gradient = fabs(sums.gradient) / scale.gradient - self.l1 / weight_unit
        cdef double regularized_hessian = sums.hessian / scale.hessian + self.l2 / weight_unit
        if abs_gradient <= 0 or regularized_hessian <= 0:
            return 0
        return copysign(
            min(abs_gradient / regularized_hessian * self.learning_rate, self.max_leaf_value),
            -sums.gradient,
        )


cdef int sum_partitioned_shard(
    void* task_context, Py_ssize_t shard, int thread_index
) except -1 nogil:
    cdef LeafSumContext task = (<LeafSumContext*>task_context)[0]
    cdef void* quantizer = task.quantizer
    cdef void* partition = <void*>(<GradientQuantizer>quantizer).partition
    cdef Py_ssize_t node, n_nodes = (<TreeBuffer>task.tree).n_nodes
    cdef Py_ssize_t n_shards = (<DataPartition>partition).n_shards
    cdef Span span = (<DataPartition>partition).get_shard_range(shard)
    # The leaves read the shard's gradients in scattered order, so load them sequentially first.
    prefetch_range(
        (<GradientQuantizer>quantizer).source.gradients + span.start, 4 * (span.stop - span.start)
    )
    for node in range(n_nodes):
        if (<TreeBuffer>task.tree).nodes[node].feature < 0:
            span = (<DataPartition>partition).spans[task.partition_nodes[node] * n_shards + shard]
            sum_quantized_rows(
                (<GradientQuantizer>quantizer).source, (<DataPartition>partition).rows + span.start,
                span.stop - span.start, (<GradientQuantizer>quantizer).leaf_scale,
                (<GradientQuantizer>quantizer).leaf_weight_scale,
                &task.sums[thread_index * n_nodes + node],
            )
    return 0


cdef class FullDataLeafFitter(LeafFitter):
    """Fit the leaves to all rows, for a tree with vector leaves or on a gradient-based sample.

    `sum_leaves` traverses the tree with every row, so the partition may cover only a sample, and
    each output is read sequentially. It overwrites `partition.rows` with the leaf index of each
    row, which `update_scores` then reads.
    """

    def __dealloc__(self):
        free(self.accumulator_buffer.data)

    cdef int sum_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, WeightedGradientStats* sums
    ) except -1 nogil:
        cdef Py_ssize_t node, copy, n_copies = (
            self.quantizer.partition.thread_pool.n_threads * self.n_outputs * N_ACCUMULATOR_COPIES
        )
        cdef size_t n_bytes = n_copies * tree.n_nodes * sizeof(LeafAccumulator)
        cdef const LeafAccumulator* accumulators
        cdef WeightedGradientStats* output_sums
        # Without sample weights, the kernel counts rows.
        cdef double weight_scale = (
            self.quantizer.leaf_weight_scale if self.quantizer.source.weights == NULL else 1
        )
        self.accumulators = <LeafAccumulator*>memset(
            reserve_bytes(&self.accumulator_buffer, n_bytes), 0, n_bytes
        )
        self.tree_view = tree.get_view()
        self.quantizer.partition.thread_pool.run_parallel(
            traverse_and_sum_shard, <void*>self, self.quantizer.partition.n_shards
        )
        for copy in range(n_copies):
            accumulators = self.accumulators + copy * tree.n_nodes
            output_sums = sums + copy // N_ACCUMULATOR_COPIES % self.n_outputs * tree.n_nodes
            for node in range(tree.n_nodes):
                output_sums[node].gradient += accumulators[node].gradient
                output_sums[node].hessian += accumulators[node].hessian
                output_sums[node].weight += accumulators[node].weight * weight_scale
        return 0

    cdef int update_scores(
        self, TreeBuffer tree, const int32_t* partition_nodes, double* scores
    ) except -1 nogil:
        self.tree_view, self.scores = tree.get_view(), scores
        return self.quantizer.partition.thread_pool.run_parallel(
            update_shard_scores, <void*>self, self.quantizer.partition.n_shards
        )


cdef int traverse_and_sum_shard(void* fitter, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef uint32_t scratch[2 * TRAVERSAL_BLOCK_ROWS + TRAVERSAL_MARGIN]
    cdef void* quantizer = <void*>(<FullDataLeafFitter>fitter).quantizer
    cdef void* partition = <void*>(<GradientQuantizer>quantizer).partition
    cdef const TreeView* tree = &(<FullDataLeafFitter>fitter).tree_view
    cdef Py_ssize_t output, n_outputs = (<FullDataLeafFitter>fitter).n_outputs
    cdef Py_ssize_t output_stride = N_ACCUMULATOR_COPIES * tree.n_nodes
    cdef LeafAccumulator* accumulators = (
        (<FullDataLeafFitter>fitter).accumulators + thread_index * n_outputs * output_stride
    )
    cdef uint32_t* leaf_indices = (<DataPartition>partition).rows
    cdef Span row_range = (<DataPartition>partition).get_shard_range(shard)
    cdef Py_ssize_t n_rows, start = row_range.start
    while start < row_range.stop:
        n_rows = min(<Py_ssize_t>TRAVERSAL_BLOCK_ROWS, row_range.stop - start)
        find_leaves(
            tree, (<DataPartition>partition).columns.items,
            (<DataPartition>partition).columns.has_mixed_storage, start, n_rows,
            leaf_indices + start, scratch,
        )
        for output in range(n_outputs):
            sum_by_leaf(
                (<FullDataLeafFitter>fitter).sources[output], start, n_rows, leaf_indices + start,
                (<FullDataLeafFitter>fitter).leaf_scales[output],
                (<GradientQuantizer>quantizer).leaf_weight_scale,
                accumulators + output * output_stride, tree.n_nodes,
            )
        start += n_rows
    return 0


cdef int update_shard_scores(void* fitter, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef void* partition = <void*>(<FullDataLeafFitter>fitter).quantizer.partition
    cdef Span row_range = (<DataPartition>partition).get_shard_range(shard)
    add_leaf_values_by_output(
        (<FullDataLeafFitter>fitter).tree_view, (<DataPartition>partition).rows + row_range.start,
        row_range.stop - row_range.start, (<FullDataLeafFitter>fitter).scores + row_range.start,
        (<FullDataLeafFitter>fitter).n_outputs, (<DataPartition>partition).columns.n_rows,
    )
    return 0


cdef void add_leaf_values_by_output(
    TreeView tree, const uint32_t* leaves, Py_ssize_t n_rows, double* scores, Py_ssize_t n_values,
    Py_ssize_t output_stride,
) noexcept nogil:
    """Add value k of the leaf `leaves[i]` to `scores[k * output_stride + i]`."""
    cdef Py_ssize_t k
    for k in range(n_values):
        add_leaf_values(&tree, leaves, n_rows, scores + k * output_stride, 1)
        tree.values += 1
