"""Build and search histograms of class weights or weighted targets, for `TreeGrower`.

Each feature has one packed histogram per *channel*: a class, a target, or the weight in regression.
`kernels/class_histograms` describes the encoding. Channels are summed by the same histogram builder
as gradients. Rows are sorted by class, so the channel of a class is the sum of one range of rows.
The cost is one addition per row and feature, for any number of classes.

A node can be left without a split: it is too small for a histogram, its gain could be rounding
error, or the fit uses no histograms. `SubtreeBuilder` then searches it from its rows.
"""

from libc.math cimport ldexp
from libc.stdint cimport uint64_t
from libc.string cimport memset

from boostcore._tree.growth.column_sampler cimport ColumnSampler
from boostcore._tree.growth.splitter cimport SplitterWorkspace
from boostcore._tree.histogram.histogram_builder cimport HistogramInput
from boostcore._tree.impurity.kernels.class_histograms cimport pack_channels, search_channels
from boostcore._tree.impurity.kernels.impurity_split cimport allocate_lane_batch
from boostcore._tree.impurity.kernels.impurity_types cimport make_target_quantization
from boostcore._tree.kernels.fixed_point cimport compute_bit_length
from boostcore._tree.kernels.histogram cimport (
    BinAccumulators,
    ColumnSelection,
    FeatureBlock,
    clear_accumulators,
)
from boostcore._tree.kernels.prefix_sums cimport (
    AccumulatorTotals,
    BlockFeature,
    compute_accumulator_totals,
    write_packed_prefix_sums,
)

from boostcore._distributed.distributed_context import LOCAL_CONTEXT

cdef enum:
    # The two fields of a packed word use at most this many bits together.
    WORD_BITS = 62
    # Sums stay below 2**SUM_BITS, where float64 addition and `round_to_int64` are exact.
    SUM_BITS = 50
    # The joint layout stores the weight twice: as a field, and as a factor of the target. With
    # this many bits for each, the target itself keeps 20.
    MAX_JOINT_WEIGHT_BITS = 21


cdef class ImpuritySplitter(Splitter):
    """Call `pack_rows` for each tree, after the problem's weights are set."""

    def __cinit__(self, data, SubtreeBuilder subtree_builder, config):
        cdef const ImpurityProblem* problem = subtree_builder.problem
        cdef bint is_regression = problem.classes == NULL
        cdef int thread_index, max_sums = problem.n_outputs + is_regression
        cdef Py_ssize_t n_features = subtree_builder.partition.columns.n_columns
        cdef ChannelWorkspace* workspace
        column_sampler = ColumnSampler(data.row_major_bins, n_features, n_features)
        self.initialize(subtree_builder.partition, column_sampler, max_sums, config, LOCAL_CONTEXT)
        self.problem, self.subtree_builder = problem, subtree_builder
        self.best_first = config.best_first
        # The builder flushes every 2**count_bits rows, so this disables flushing.
        self.is_packed, self.packing.count_bits = True, WORD_BITS
        self.min_split_rows = config.min_split_rows
        if not self.best_first:
            self.min_split_rows = max(self.min_split_rows, data.min_histogram_rows)
        self.channel_layout.target_midpoints = <const double*>self.arena.pin_array(
            data.target_midpoints, "f8"
        )
        self.max_target_deviation = data.max_target_deviation
        if self.row_major_bins.n_blocks == 0:
            return
        self.channel_layout.packed_rows = <uint64_t*>self.arena.allocate_zeros(
            (max_sums if is_regression else 1) * problem.n_rows * sizeof(uint64_t)
        )
        self.channel_workspaces = <ChannelWorkspace*>self.arena.allocate_zeros(
            self.thread_pool.n_threads * sizeof(ChannelWorkspace)
        )
        for thread_index in range(self.thread_pool.n_threads):
            workspace = &self.channel_workspaces[thread_index]
            workspace.node.totals = <double*>self.arena.allocate_zeros(
                (max_sums + 2) * sizeof(double)
            )
            workspace.sum_channels = <int*>self.arena.allocate_zeros(max_sums * sizeof(int))
            allocate_lane_batch(
                &workspace.batch, max_sums, self.row_major_bins.max_padded_bins, self.arena
            )

    cdef int pack_rows(self, double total_weight, bint as_differences) except -1 nogil:
        """Select `channel_layout`, and encode the rows with `pack_channels`."""
        cdef ChannelLayout* layout = &self.channel_layout
        cdef bint is_regression = self.problem.classes == NULL
        cdef int weight_bits = compute_bit_length(total_weight)
        cdef int count_bits = compute_bit_length(self.problem.n_rows)
        cdef int target_bits = SUM_BITS
        layout.is_joint = (
            is_regression and self.problem.min_rows == 1 and weight_bits <= MAX_JOINT_WEIGHT_BITS
        )
        layout.low_bits = weight_bits if layout.is_joint else count_bits
        layout.n_channels = self.problem.n_outputs + is_regression - layout.is_joint
        self.n_stat_arrays = layout.n_channels
        # The scale assumes the largest possible total, not the actual one. An unchanged weight then
        # has the same word in consecutive trees, which `StumpBuilder` relies on for its speed.
        layout.weight_scale = 1
        if weight_bits + count_bits > WORD_BITS:
            layout.weight_scale = ldexp(1, min(WORD_BITS - count_bits - SUM_BITS, 0))
        if layout.is_joint:
            target_bits = min(WORD_BITS - weight_bits, target_bits)
        layout.quantization = make_target_quantization(
            self.max_target_deviation, total_weight, ldexp(1, target_bits)
        )
        self.packs_differences = as_differences
        return self.thread_pool.run_parallel(
            pack_shard, <void*>self, self.partition.n_shards if layout.packed_rows else 0
        )

    cdef void build_histogram(
        self, const NodeTask* task, int block_index, Span row_range, double* histogram,
        int thread_index,
    ) noexcept nogil:
        cdef const FeatureBlock* block = &self.row_major_bins.blocks[block_index]
        cdef const ColumnSelection* columns = &self.column_sampler.column_selections[block_index]
        cdef const SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef const uint64_t* packed_rows = self.channel_layout.packed_rows
        cdef HistogramInput histogram_input = HistogramInput(packed_rows, &self.packing, NULL)
        cdef const BlockFeature* feature
        cdef Py_ssize_t i, channel
        cdef uint64_t* prefix_sums
        cdef Span channel_range = row_range
        cdef BinAccumulators* accumulators
        cdef AccumulatorTotals totals
        for channel in range(self.channel_layout.n_channels):
            if self.problem.classes == NULL:
                histogram_input.packed_gradients = packed_rows + channel * self.problem.n_rows
            else:
                channel_range.start = max(row_range.start, self.problem.class_starts[channel])
                channel_range.stop = min(row_range.stop, self.problem.class_starts[channel + 1])
            accumulators = NULL
            if channel_range.start < channel_range.stop:
                accumulators = self.histogram_builder.accumulate_node(
                    block, columns, task.node, channel_range, histogram_input, thread_index
                )
                totals = compute_accumulator_totals(
                    block, workspace.active_features[0].column, accumulators
                )
            for i in range(workspace.n_active_features):
                feature = workspace.active_features[i]
                prefix_sums = <uint64_t*>self.get_feature_histogram(histogram, feature)
                prefix_sums += channel * feature.n_padded_bins
                if accumulators == NULL:
                    memset(prefix_sums, 0, feature.n_padded_bins * sizeof(uint64_t))
                else:
                    write_packed_prefix_sums(block, feature, accumulators, &totals, prefix_sums)
            if accumulators != NULL:
                clear_accumulators(block, columns, accumulators)

    cdef void find_best_splits(self, int job_index, int thread_index) noexcept nogil:
        cdef const SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef const NodeTask* task
        cdef Py_ssize_t i, side
        for i in range(workspace.n_active_features):
            self.subtract_sibling(&self.jobs[job_index], workspace.active_features[i])
        for side in range(2):
            task = &self.jobs[job_index].nodes[side]
            if task.best_split != NULL:
                search_channels(
                    self.problem, &self.channel_layout, <uint64_t*>task.histogram,
                    workspace.active_features, workspace.n_active_features, task.seed,
                    &self.channel_workspaces[thread_index],
                    self.get_splittable_mask(task.histogram),
                    &workspace.best_splits[2 * job_index + side],
                )

    cdef int run_jobs(self) except -1 nogil:
        Splitter.run_jobs(self)
        # Best-first growth compares the gains of all leaves, so no subtree can be built on its own.
        # The subtree builder supplies one split for each node that has none.
        if self.best_first and has_task_without_split(self):
            self.partition.materialize_bitset()
            self.thread_pool.run_parallel(search_task_from_rows, <void*>self, 2 * self.n_jobs)
        return 0


cdef inline const NodeTask* get_task_without_split(void* splitter, Py_ssize_t index) noexcept nogil:
    """Return node `index % 2` of job `index // 2` if its search found no split, else NULL."""
    cdef const NodeTask* task = &(<Splitter>splitter).jobs[index // 2].nodes[index % 2]
    return task if task.best_split != NULL and task.best_split.feature < 0 else NULL


cdef bint has_task_without_split(Splitter splitter) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(2 * splitter.n_jobs):
        if get_task_without_split(<void*>splitter, index) != NULL:
            return True
    return False


cdef int search_task_from_rows(void* splitter, Py_ssize_t index, int thread_index) except -1 nogil:
    cdef const NodeTask* task = get_task_without_split(splitter, index)
    if task != NULL:
        (<ImpuritySplitter>splitter).subtree_builder.find_single_split(
            task.node, task.seed, task.best_split, thread_index
        )
    return 0


cdef int pack_shard(void* splitter, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span row_range = (<Splitter>splitter).partition.get_shard_range(shard)
    pack_channels(
        (<ImpuritySplitter>splitter).problem, &(<ImpuritySplitter>splitter).channel_layout,
        row_range.start, row_range.stop, (<ImpuritySplitter>splitter).packs_differences,
    )
    return 0
