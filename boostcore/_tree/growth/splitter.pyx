"""Build the histograms of a batch of nodes in parallel, and find each node's best split.

`TreeGrower` adds the *jobs* of a batch and calls `run_jobs`. A job builds the histogram of one node
from its rows, and optionally obtains its sibling's by subtraction from the parent's. This module
schedules the work and owns the memory. A subclass (`GradientSplitter`, `ImpuritySplitter`) defines
which statistics are summed and how splits are scored.

Scheduling
----------
A parallel task processes one job and one feature block (a group of features; see `RowMajorBins`).
It searches the histograms directly after building them, while they are in cache.

If the blocks cannot be divided evenly among the threads, the rows of a large node are also divided
into *chunks*, each with its own *partial histogram*. A second parallel phase then merges and
searches them. Distributed training always has two phases, with an allreduce between them.

Layout of a node's histogram
----------------------------
::

    0                                        mask_offset       bounds_offset    histogram_size
    [ feature 0 | feature 1 | ...            | splittable mask | gain bounds    ]

features
    Each has `n_stat_arrays` *stat arrays* of `n_padded_bins` prefix sums, such as the sums of the
    gradients, hessians and row counts; see `kernels/prefix_sums.pyx`.
splittable mask
    One byte per feature. A subclass clears it if the feature is too close to constant in this node
    to split it. The descendants inherit the mask, and skip that feature.
gain bounds
    The state of `SparseSplitter` for the features without histograms; see `sparse_index.pyx`.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from boostcore._runtime.thread_pool cimport count_blocks
from boostcore._tree.kernels.histogram cimport FeatureBlock
from boostcore._tree.kernels.prefix_sums cimport add_histogram, subtract_histogram
from boostcore._tree.kernels.split cimport is_better_split, reset_split

from boostcore._thresholds import speed

cdef Py_ssize_t MIN_HISTOGRAM_CHUNK_ROWS = speed.MIN_HISTOGRAM_CHUNK_ROWS
cdef Py_ssize_t MAX_PARTIAL_HISTOGRAMS = speed.MAX_PARTIAL_HISTOGRAMS
cdef int BALANCED_HISTOGRAM_TASKS_PER_THREAD = speed.BALANCED_HISTOGRAM_TASKS_PER_THREAD


cdef int select_chunk_count(int n_blocks, int n_threads) noexcept:
    """Return the smallest number of chunks per node that balances the load of the threads."""
    cdef int n_chunks = 1
    while (
        n_blocks * n_chunks % n_threads
        and n_blocks * n_chunks < BALANCED_HISTOGRAM_TASKS_PER_THREAD * n_threads
    ):
        n_chunks += 1
    return n_chunks


cdef inline Py_ssize_t count_aligned_words(Py_ssize_t n_bytes) noexcept:
    """Return `n_bytes` in 8-byte words, rounded up to a multiple of the 64-byte cache line."""
    return 8 * count_blocks(n_bytes, 64)


cdef class Splitter:
    """Abstract base class of histogram-based split finding.

    A subclass calls `initialize` in its constructor, and implements `build_histogram` and
    `find_best_splits`. Those two run concurrently on the threads of the pool.
    """

    cdef int initialize(
        self, DataPartition partition, ColumnSampler column_sampler, int max_stat_arrays,
        object config, DistributedContext context,
    ) except -1:
        """Compute the histogram layout, divide the memory budget, and allocate the workspaces.

        `max_stat_arrays` is the maximum of `n_stat_arrays` over all trees, and `config` is a
        `GrowthConfig`.
        """
        cdef SplitterWorkspace* workspace
        cdef Arena arena = Arena()
        cdef RowMajorBins bins = column_sampler.row_major_bins
        cdef Py_ssize_t n_features = column_sampler.n_features
        cdef int thread_index, max_partials, n_threads = partition.thread_pool.n_threads
        self.arena, self.partition, self.column_sampler = arena, partition, column_sampler
        self.row_major_bins, self.thread_pool = bins, partition.thread_pool
        self.context, self.searches_after_allreduce = context, not context.has_all_rows
        self.histogram_builder = HistogramBuilder(bins, partition)
        self.n_stat_arrays, self.gain_unit = max_stat_arrays, 1

        self.mask_offset = max_stat_arrays * bins.total_padded_bins
        self.bounds_offset = self.mask_offset + count_aligned_words(n_features)
        self.histogram_size = self.bounds_offset + count_aligned_words(
            bins.sparse_index.bytes_per_node
        )

        # The children in a batch may use half of the budget, and the partial histograms a quarter.
        self.max_histograms = max(2, config.histogram_pool_bytes // (8 * self.histogram_size))
        self.max_jobs = 2 * max(
            1, min(config.max_batch_nodes, MAX_BATCH_NODES, self.max_histograms // 4)
        )
        max_partials = min(self.max_histograms // 4, MAX_PARTIAL_HISTOGRAMS)
        self.max_chunks = min(select_chunk_count(bins.n_blocks, n_threads), max_partials + 1)
        self.n_partial_histograms = min((self.max_chunks - 1) * self.max_jobs, max_partials)
        # Distributed workers must evict the same histograms in order to run the same jobs, so their
        # pool size must not depend on their thread count.
        self.max_histograms -= (
            max_partials if self.searches_after_allreduce else self.n_partial_histograms
        )

        self.jobs = <HistogramJob*>arena.allocate_zeros(self.max_jobs * sizeof(HistogramJob))
        self.workspaces = <SplitterWorkspace*>arena.allocate_zeros(
            n_threads * sizeof(SplitterWorkspace)
        )
        for thread_index in range(n_threads):
            workspace = &self.workspaces[thread_index]
            workspace.active_features = <const BlockFeature**>arena.allocate_zeros(
                n_features * sizeof(void*)
            )
            workspace.best_splits = <SplitInfo*>arena.allocate_zeros(
                2 * self.max_jobs * sizeof(SplitInfo)
            )
        self.node_feature_masks = <uint8_t*>arena.allocate_zeros(self.max_jobs * 2 * n_features)
        self.partial_histograms = <double*>arena.allocate_zeros(
            8 * self.n_partial_histograms * self.histogram_size
        )
        return 0

    cdef void build_histogram(
        self, const NodeTask* task, int block_index, Span row_range, double* histogram,
        int thread_index,
    ) noexcept nogil:
        """Write the prefix sums of the thread's active features to `histogram`. Abstract.

        The sums are over the rows of `task.node` whose index is in `row_range`. The active features
        all belong to the feature block `block_index`.
        """

    cdef void find_best_splits(self, int job_index, int thread_index) noexcept nogil:
        """Search the thread's active features in both nodes of a job. Abstract.

        An implementation calls `subtract_sibling` for each feature, and updates the workspace's
        `best_splits[2 * job_index + side]`, where `side` indexes `HistogramJob.nodes`.
        """

    cdef void add_job(self, NodeTask built_node, NodeTask subtracted_node) noexcept nogil:
        """Append a job to the batch. `subtracted_node` may be `make_empty_node_task()`."""
        cdef HistogramJob* job = &self.jobs[self.n_jobs]
        job.nodes[0], job.nodes[1] = built_node, subtracted_node
        self.n_jobs += 1

    cdef int run_jobs(self) except -1 nogil:
        """Write the `histogram` and `best_split` of every node. The caller resets `n_jobs`."""
        cdef Py_ssize_t n_tasks = self.n_jobs * self.row_major_bins.n_blocks * self.max_chunks
        cdef bint has_partial_histograms = self.prepare_jobs()
        self.thread_pool.run_parallel(build_chunk_task, <void*>self, n_tasks)
        if self.n_jobs and self.searches_after_allreduce:
            self.allreduce_histograms()
        if has_partial_histograms or self.searches_after_allreduce:
            self.thread_pool.run_parallel(merge_and_search_task, <void*>self, n_tasks)
        self.collect_best_splits()
        return 0

    cdef bint prepare_jobs(self) noexcept nogil:
        """Assign chunks, sample each node's features, and reset the threads' best splits.

        Return whether any job has more than one chunk.
        """
        cdef HistogramJob* job
        cdef NodeTask* task
        cdef Py_ssize_t n_features = self.column_sampler.n_features
        cdef int job_index, side, thread_index, n_partials = 0
        for job_index in range(self.n_jobs):
            job = &self.jobs[job_index]
            job.n_rows = self.partition.count_rows(job.nodes[0].node)
            job.n_chunks = <int>max(1, min(
                job.n_rows // MIN_HISTOGRAM_CHUNK_ROWS,
                <Py_ssize_t>min(self.max_chunks, self.n_partial_histograms - n_partials + 1),
            ))
            job.partial_histograms = self.partial_histograms + n_partials * self.histogram_size
            n_partials += job.n_chunks - 1
            # Both nodes inherit the parent's mask if its histogram is available.
            job.splittable_features = self.column_sampler.tree_mask
            if job.nodes[1].histogram != NULL:
                job.splittable_features = self.get_splittable_mask(job.nodes[1].histogram)
            memcpy(
                self.get_splittable_mask(job.nodes[0].histogram), job.splittable_features,
                n_features,
            )
            for side in range(2):
                task = &job.nodes[side]
                if task.best_split != NULL:
                    task.feature_mask = self.column_sampler.sample_node_features(
                        task.seed, task.feature_mask,
                        self.node_feature_masks + (2 * job_index + side) * n_features,
                    )
                for thread_index in range(self.thread_pool.n_threads):
                    reset_split(
                        self.min_gain,
                        &self.workspaces[thread_index].best_splits[2 * job_index + side],
                    )
        return n_partials > 0

    cdef int allreduce_histograms(self) except -1 nogil:
        """Merge each job's chunks, and sum the results over all workers in one message."""
        cdef const BlockFeature* feature
        cdef HistogramJob* job
        cdef void* histograms[2 * MAX_BATCH_NODES]
        cdef Py_ssize_t job_index, i
        for job_index in range(self.n_jobs):
            job = &self.jobs[job_index]
            for i in range(self.row_major_bins.n_block_features):
                feature = &self.row_major_bins.block_features[i]
                if job.splittable_features[feature.feature]:
                    self.merge_chunks(job, feature)
                else:
                    # This feature was not built; do not send stale data.
                    memset(
                        self.get_feature_histogram(job.nodes[0].histogram, feature), 0,
                        8 * self.n_stat_arrays * feature.n_padded_bins,
                    )
            job.n_chunks, histograms[job_index] = 1, job.nodes[0].histogram
        return self.context.allreduce_histograms(
            histograms, self.n_jobs, self.n_stat_arrays * self.row_major_bins.total_padded_bins,
            self.is_packed,
        )

    cdef void collect_best_splits(self) noexcept nogil:
        """Set each node's `best_split` to the best of the threads' results."""
        cdef SplitInfo* best_split
        cdef const SplitInfo* candidate
        cdef int index, thread_index
        for index in range(2 * self.n_jobs):
            best_split = self.jobs[index // 2].nodes[index % 2].best_split
            for thread_index in range(self.thread_pool.n_threads if best_split != NULL else 0):
                candidate = &self.workspaces[thread_index].best_splits[index]
                if thread_index == 0 or is_better_split(
                    candidate.gain, candidate.tie_rank, best_split
                ):
                    best_split[0] = candidate[0]

    cdef void build_chunk(
        self, int job_index, int block_index, int chunk, int thread_index
    ) noexcept nogil:
        """First phase: build one block's histograms for one chunk, and search them if complete."""
        cdef const HistogramJob* job = &self.jobs[job_index]
        cdef const FeatureBlock* block = &self.row_major_bins.blocks[block_index]
        cdef SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef double* histogram = job.nodes[0].histogram
        cdef Span row_range = Span(0, <uint32_t>self.partition.columns.n_rows)
        cdef int32_t node = job.nodes[0].node
        if chunk >= job.n_chunks:
            return
        self.select_active_features(
            job, self.row_major_bins.block_features + block.first_feature, block.n_features,
            workspace,
        )
        if workspace.n_active_features == 0:
            return
        # Divide by rank within the node, not by row index: if the data is sorted, the node's rows
        # are concentrated in a small range of indices.
        if chunk + 1 < job.n_chunks:
            row_range.stop = self.partition.get_row_at_rank(
                node, job.n_rows * (chunk + 1) // job.n_chunks
            )
        if chunk:
            row_range.start = self.partition.get_row_at_rank(
                node, job.n_rows * chunk // job.n_chunks
            )
            histogram = job.partial_histograms + (chunk - 1) * self.histogram_size
        self.build_histogram(&job.nodes[0], block_index, row_range, histogram, thread_index)
        if job.n_chunks == 1 and not self.searches_after_allreduce:
            self.find_best_splits(job_index, thread_index)

    cdef void merge_and_search(
        self, int job_index, int block_index, int feature_slice, int thread_index
    ) noexcept nogil:
        """Second phase: merge and search one of `max_chunks` equal slices of a block's features."""
        cdef const HistogramJob* job = &self.jobs[job_index]
        cdef const FeatureBlock* block = &self.row_major_bins.blocks[block_index]
        cdef SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef Py_ssize_t i, start = <Py_ssize_t>block.n_features * feature_slice // self.max_chunks
        cdef Py_ssize_t stop = <Py_ssize_t>block.n_features * (feature_slice + 1) // self.max_chunks
        if job.n_chunks > 1 or self.searches_after_allreduce:
            self.select_active_features(
                job, self.row_major_bins.block_features + block.first_feature + start, stop - start,
                workspace,
            )
            for i in range(workspace.n_active_features):
                self.merge_chunks(job, workspace.active_features[i])
            self.find_best_splits(job_index, thread_index)

    cdef double* get_feature_histogram(
        self, double* histogram, const BlockFeature* feature
    ) noexcept nogil:
        """Return the stat arrays of `feature` within a node's `histogram`."""
        return histogram + self.n_stat_arrays * feature.bin_offset

    cdef uint8_t* get_splittable_mask(self, double* histogram) noexcept nogil:
        """Return the splittable mask within a node's `histogram`."""
        return <uint8_t*>(histogram + self.mask_offset)

    cdef void select_active_features(
        self, const HistogramJob* job, const BlockFeature* features, Py_ssize_t n_features,
        SplitterWorkspace* workspace,
    ) noexcept nogil:
        """Set the workspace's active features to those of `features` that are splittable."""
        cdef Py_ssize_t i, n_active = 0
        for i in range(n_features):
            workspace.active_features[n_active] = &features[i]
            n_active += job.splittable_features[features[i].feature]
        workspace.n_active_features = n_active

    cdef void merge_chunks(
        self, const HistogramJob* job, const BlockFeature* feature
    ) noexcept nogil:
        """Add the partial histograms of `feature` to the histogram of `job.nodes[0]`."""
        cdef int i
        for i in range(job.n_chunks - 1):
            add_histogram(
                self.get_feature_histogram(job.nodes[0].histogram, feature),
                self.get_feature_histogram(
                    job.partial_histograms + i * self.histogram_size, feature
                ),
                self.n_stat_arrays * feature.n_padded_bins, self.is_packed,
            )

    cdef void subtract_sibling(
        self, const HistogramJob* job, const BlockFeature* feature
    ) noexcept nogil:
        """Convert the parent's histogram of `feature` to that of `job.nodes[1]`, if not empty."""
        if job.nodes[1].histogram != NULL:
            subtract_histogram(
                self.get_feature_histogram(job.nodes[1].histogram, feature),
                self.get_feature_histogram(job.nodes[0].histogram, feature),
                self.n_stat_arrays * feature.n_padded_bins, self.is_packed,
            )


cdef struct TaskIndex:
    int job, block, chunk


cdef inline TaskIndex decode_task_index(void* splitter, Py_ssize_t flat_index) noexcept nogil:
    """Convert a task number of the thread pool to its coordinates.

    Each thread starts with a contiguous range of tasks. The chunk varies slowest and the job
    fastest, so a thread tends to process the same rows and features, which stay in its cache.
    """
    cdef Py_ssize_t n_jobs = (<Splitter>splitter).n_jobs
    cdef Py_ssize_t n_blocks = (<Splitter>splitter).row_major_bins.n_blocks
    return TaskIndex(
        flat_index % n_jobs, flat_index // n_jobs % n_blocks, flat_index // n_jobs // n_blocks
    )


cdef int build_chunk_task(void* splitter, Py_ssize_t flat_index, int thread_index) except -1 nogil:
    cdef TaskIndex index = decode_task_index(splitter, flat_index)
    (<Splitter>splitter).build_chunk(index.job, index.block, index.chunk, thread_index)
    return 0


cdef int merge_and_search_task(
    void* splitter, Py_ssize_t flat_index, int thread_index
) except -1 nogil:
    cdef TaskIndex index = decode_task_index(splitter, flat_index)
    (<Splitter>splitter).merge_and_search(index.job, index.block, index.chunk, thread_index)
    return 0
