"""Find splits on very sparse features, without storing histograms of them.

With such features, most splits separate a few rows from a large node. Subtracting and scanning the
histograms of all features would then cost far more than summing the smaller child. Instead, a node
stores an upper bound on the gain of each feature (a `GainBound`), which its larger child inherits
with small adjustments. Only if a bound reaches the best gain so far is the feature's histogram
built, from its sparse column, and searched. The tree is the same as with full histograms.
`kernels/sparse_bounds` derives the bound.

The features are divided into the *index blocks* of `SparseRowIndex`. A node's bounds are stored
in its histogram buffer, from `bounds_offset` on, so they pass to the larger child with that buffer:

    BoundsHeader | number of bounds of each block (int64) | GainBound array of each block

These blocks are distinct from the sparse feature blocks of `RowMajorBins`, which have histograms.

To select a node's entries from a sparse column, each row has the *label* of its node. A node that
is built from its rows uses its own index as the label. The larger child keeps its parent's label,
so only the rows of the smaller child are relabeled.

As in `Splitter`, a *job* has up to two nodes: the first is summed from its rows, and the second is
its sibling, whose buffer still holds the parent's data.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from boostcore._kernels.partition cimport fill_row_range
from boostcore._kernels.types cimport N_STAT_ARRAYS, BinnedColumn, Span
from boostcore._runtime.thread_pool cimport count_blocks
from boostcore._tree.gradient.kernels.sparse_bounds cimport (
    NodeBoundTerms,
    accumulate_feature_stats,
    accumulate_sparse_column,
    add_stats,
    can_attain_gain,
    create_bounds,
    recompute_bound,
    relax_bounds,
    subtract_stats,
    write_sparse_prefix_sums,
)
from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins
from boostcore._tree.kernels.fixed_point cimport WeightedGradientStats, quantize_rows
from boostcore._tree.kernels.prefix_sums cimport BIN_PADDING_MULTIPLE
from boostcore._tree.kernels.sparse_types cimport IndexBlock
from boostcore._tree.kernels.split cimport SplitParams, compute_node_score, find_numerical_split

cdef enum:
    # Rows that are quantized at a time, into arrays on the stack.
    CHUNK_ROWS = 512


cdef class SparseSplitter(GradientSplitter):
    def __cinit__(self, RowMajorBins row_major_bins, GradientQuantizer quantizer, config):
        cdef Py_ssize_t n_rows = row_major_bins.columns.n_rows
        cdef int thread_index, max_features = row_major_bins.sparse_index.max_block_features
        cdef int max_bins = row_major_bins.sparse_index.max_bins
        self.gradient_pairs = <GradientPair*>self.arena.allocate_zeros(
            n_rows * sizeof(GradientPair)
        )
        self.row_labels = <int32_t*>self.arena.allocate_zeros(n_rows * sizeof(int32_t))
        self.shard_totals = <GradientStatsInt64*>self.arena.allocate_zeros(
            self.partition.n_shards * sizeof(GradientStatsInt64)
        )
        self.sparse_workspaces = <SparseWorkspace*>self.arena.allocate_zeros(
            self.thread_pool.n_threads * sizeof(SparseWorkspace)
        )
        for thread_index in range(self.thread_pool.n_threads):
            self.sparse_workspaces[thread_index] = SparseWorkspace(
                <FeatureStats*>self.arena.allocate_zeros(max_features * sizeof(FeatureStats)),
                <uint16_t*>self.arena.allocate_zeros((max_features + 1) * sizeof(uint16_t)),
                <GradientStatsInt64*>self.arena.allocate_zeros(
                    max_bins * sizeof(GradientStatsInt64)
                ),
                <double*>self.arena.allocate_zeros(
                    N_STAT_ARRAYS * (max_bins + BIN_PADDING_MULTIPLE) * sizeof(double)
                ),
            )

    cdef BoundsHeader* get_bounds_header(self, const NodeTask* task) noexcept nogil:
        return <BoundsHeader*>(task.histogram + self.bounds_offset)

    cdef int64_t* get_bound_counts(self, const NodeTask* task) noexcept nogil:
        """Return the node's number of bounds for each index block."""
        return <int64_t*>(self.get_bounds_header(task) + 1)

    cdef GainBound* get_bounds(self, const NodeTask* task, int block_index) noexcept nogil:
        cdef GainBound* all_bounds = <GainBound*>(
            self.get_bound_counts(task) + self.row_major_bins.sparse_index.n_blocks
        )
        return all_bounds + self.row_major_bins.sparse_index.blocks[block_index].first_feature

    cdef int run_jobs(self) except -1 nogil:
        """Search the features that have histograms, whose best gain then prunes the others."""
        GradientSplitter.run_jobs(self)
        self.write_bounds_headers()
        self.thread_pool.run_parallel(
            run_sparse_task, <void*>self, self.n_jobs * self.row_major_bins.sparse_index.n_blocks
        )
        self.collect_best_splits()
        return 0

    cdef GradientStatsInt64 label_rows(self, int32_t node, Py_ssize_t shard) noexcept nogil:
        """Label the rows of `node` in one shard with `node`, and return their sums."""
        cdef Span span = self.partition.spans[node * self.partition.n_shards + shard]
        cdef GradientStatsInt64 total = GradientStatsInt64(0, 0, span.stop - span.start)
        cdef Py_ssize_t i, row
        for i in range(span.start, span.stop):
            # A root that has all rows is stored as a bitset. Any other node here has a row list.
            row = i if node == self.partition.bitset_node else self.partition.rows[i]
            self.row_labels[row] = node
            total.gradient += self.gradient_pairs[row].gradient
            total.hessian += self.gradient_pairs[row].hessian
        return total

    cdef int write_bounds_headers(self) except -1 nogil:
        """Label and sum the first node of each job, and subtract it to get its sibling's sums."""
        cdef const NodeTask* tasks
        cdef Py_ssize_t job_index, shard
        cdef BoundsHeader* header
        cdef BoundsHeader* sibling_header
        for job_index in range(self.n_jobs):
            tasks = self.jobs[job_index].nodes
            header = self.get_bounds_header(&tasks[0])
            header[0] = BoundsHeader(GradientStatsInt64(0, 0, 0), tasks[0].node)
            if tasks[0].node == 0:
                self.thread_pool.run_parallel(
                    initialize_root_shard, <void*>self, self.partition.n_shards
                )
            for shard in range(self.partition.n_shards):
                if tasks[0].node != 0:
                    self.shard_totals[shard] = self.label_rows(tasks[0].node, shard)
                header.totals = add_stats(header.totals, self.shard_totals[shard])
            if tasks[1].histogram != NULL:
                sibling_header = self.get_bounds_header(&tasks[1])
                sibling_header.totals = subtract_stats(sibling_header.totals, header.totals)
        return 0

    cdef void write_root_bounds(self, const NodeTask* root, int block_index) noexcept nogil:
        """Give each feature of the tree an infinite bound, so that the root searches them all."""
        cdef const IndexBlock* block = &self.row_major_bins.sparse_index.blocks[block_index]
        cdef const BinnedColumn* columns = self.row_major_bins.columns.items
        cdef GainBound* bounds = self.get_bounds(root, block_index)
        cdef int32_t feature_index, feature, n_bounds = 0
        for feature_index in range(block.n_features):
            feature = block.features[feature_index]
            bounds[n_bounds] = GainBound(
                min_scaled_gradient=0, max_scaled_gradient=0, min_sqrt_hessian=0,
                max_sqrt_hessian=INFINITY, n_rows=columns[feature].n_sparse_entries,
                feature_index=feature_index,
            )
            n_bounds += self.column_sampler.tree_mask[feature]
        self.get_bound_counts(root)[block_index] = n_bounds

    cdef void write_child_bounds(
        self, int job_index, int block_index, SparseWorkspace* workspace
    ) noexcept nogil:
        """Create the bounds of a job's first node from its rows, and relax its sibling's."""
        cdef const NodeTask* child = &self.jobs[job_index].nodes[0]
        cdef const NodeTask* sibling = &self.jobs[job_index].nodes[1]
        cdef const IndexBlock* block = &self.row_major_bins.sparse_index.blocks[block_index]
        cdef Py_ssize_t i, shard, n_present = 0
        cdef int64_t* sibling_counts
        cdef Span span
        for shard in range(self.partition.n_shards):
            span = self.partition.spans[child.node * self.partition.n_shards + shard]
            n_present = accumulate_feature_stats(
                block, self.partition.rows + span.start, span.stop - span.start,
                self.gradient_pairs, workspace.feature_stats, workspace.present_features, n_present,
            )
        self.get_bound_counts(child)[block_index] = create_bounds(
            block, workspace.feature_stats, workspace.present_features, n_present, &self.params,
            self.get_bounds(child, block_index),
        )
        if sibling.histogram != NULL:
            sibling_counts = self.get_bound_counts(sibling)
            sibling_counts[block_index] = relax_bounds(
                block, workspace.feature_stats, &self.params, self.get_bounds(sibling, block_index),
                sibling_counts[block_index],
            )
        for i in range(n_present):
            workspace.feature_stats[workspace.present_features[i]] = FeatureStats(0, 0, 0, 0)

    cdef void search_sparse_block(
        self, const NodeTask* task, int block_index, SparseWorkspace* workspace,
        SplitInfo* best_split,
    ) noexcept nogil:
        """Search each feature whose bound reaches the best gain so far, and tighten that bound."""
        cdef const int32_t* features = self.row_major_bins.sparse_index.blocks[block_index].features
        cdef BoundsHeader header = self.get_bounds_header(task)[0]
        cdef GainBound* bounds = self.get_bounds(task, block_index)
        cdef double gradient = header.totals.gradient, hessian = header.totals.hessian
        # The bounds use only parameters that are the same for all features.
        cdef SplitParams params = self.make_params_from_sums(task, features[0], gradient, hessian)
        cdef NodeBoundTerms node_terms = compute_node_terms(gradient, hessian, &params)
        cdef bint is_unsampled_root = task.node == self.partition.bitset_node == 0
        cdef const int32_t* row_labels = NULL if is_unsampled_root else self.row_labels
        cdef double best_gain = max(best_split.gain, task.best_split.gain)
        cdef GradientStatsInt64* bin_stats = workspace.bin_stats
        cdef const BinnedColumn* column
        cdef Py_ssize_t i, n_padded_bins
        cdef int32_t feature
        for i in range(self.get_bound_counts(task)[block_index]):
            if not can_attain_gain(&bounds[i], node_terms, best_gain):
                continue
            feature = features[bounds[i].feature_index]
            if bounds[i].n_rows < params.min_rows or not task.feature_mask[feature]:
                continue
            column = &self.row_major_bins.columns.items[feature]
            accumulate_sparse_column(
                column, row_labels, <int32_t>header.label, self.gradient_pairs, bin_stats
            )
            recompute_bound(&bounds[i], column, bin_stats, &params)
            if bounds[i].n_rows and can_attain_gain(&bounds[i], node_terms, best_gain):
                n_padded_bins = (
                    count_blocks(column.n_bins, BIN_PADDING_MULTIPLE) * BIN_PADDING_MULTIPLE
                )
                write_sparse_prefix_sums(
                    column, bin_stats, header.totals, workspace.prefix_sums, n_padded_bins
                )
                params = self.make_params_from_sums(task, feature, gradient, hessian)
                find_numerical_split(
                    workspace.prefix_sums, n_padded_bins, feature, &params, best_split
                )
                best_gain = max(best_gain, best_split.gain)
            memset(bin_stats, 0, column.n_bins * sizeof(GradientStatsInt64))


cdef inline NodeBoundTerms compute_node_terms(
    double gradient, double hessian, const SplitParams* params
) noexcept nogil:
    cdef double regularized_hessian = hessian + 2 * params.l2
    cdef double mean_gradient = gradient / regularized_hessian
    cdef double node_score = compute_node_score(gradient, hessian, params) - params.bounds_penalty
    # The factor covers the rounding error of the subtraction, whose terms are nearly equal.
    return NodeBoundTerms(
        mean_gradient, regularized_hessian, mean_gradient * gradient * (1 + 1e-12) - node_score
    )


cdef int initialize_root_shard(void* splitter, Py_ssize_t shard, int thread_index) except -1 nogil:
    """Fill `gradient_pairs`, `row_labels` and `shard_totals` of one shard for a new tree."""
    cdef Span row_range = (<SparseSplitter>splitter).partition.get_shard_range(shard)
    cdef GradientPair* gradient_pairs = (<SparseSplitter>splitter).gradient_pairs
    cdef Py_ssize_t i, n_rows, start = row_range.start
    cdef uint32_t rows[CHUNK_ROWS]
    cdef WeightedGradientStats quantized[CHUNK_ROWS]
    while start < row_range.stop:
        n_rows = min(<Py_ssize_t>CHUNK_ROWS, row_range.stop - start)
        fill_row_range(rows, <uint32_t>start, n_rows)
        quantize_rows(
            (<SparseSplitter>splitter).quantizer.source, rows, n_rows,
            (<SparseSplitter>splitter).quantizer.packing.scale, quantized,
        )
        for i in range(n_rows):
            gradient_pairs[start + i] = GradientPair(
                <int64_t>quantized[i].gradient, <int64_t>quantized[i].hessian
            )
        start += n_rows
    memset(
        (<SparseSplitter>splitter).row_labels + row_range.start, -1,
        (row_range.stop - row_range.start) * sizeof(int32_t),
    )
    (<SparseSplitter>splitter).shard_totals[shard] = (<SparseSplitter>splitter).label_rows(0, shard)
    return 0


cdef int run_sparse_task(void* splitter, Py_ssize_t task_index, int thread_index) except -1 nogil:
    """Update the bounds of one index block for the nodes of one job, and search them."""
    cdef int side, n_jobs = (<SparseSplitter>splitter).n_jobs
    cdef int job_index = task_index % n_jobs, block_index = task_index // n_jobs
    cdef const NodeTask* tasks = (<SparseSplitter>splitter).jobs[job_index].nodes
    cdef SparseWorkspace* workspace = &(<SparseSplitter>splitter).sparse_workspaces[thread_index]
    cdef SplitInfo* best_splits = (
        (<SparseSplitter>splitter).workspaces[thread_index].best_splits + 2 * job_index
    )
    if tasks[0].node == 0:
        (<SparseSplitter>splitter).write_root_bounds(&tasks[0], block_index)
    else:
        (<SparseSplitter>splitter).write_child_bounds(job_index, block_index, workspace)
    for side in range(2):
        if tasks[side].best_split != NULL:
            (<SparseSplitter>splitter).search_sparse_block(
                &tasks[side], block_index, workspace, &best_splits[side]
            )
    return 0
