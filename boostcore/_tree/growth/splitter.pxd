"""Declarations of `splitter.pyx`, which defines the terms and the layout of a histogram."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from boostcore._distributed.distributed_context cimport DistributedContext
from boostcore._kernels.types cimport Span
from boostcore._runtime.memory cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.growth.column_sampler cimport ColumnSampler
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.histogram.histogram_builder cimport HistogramBuilder
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins
from boostcore._tree.kernels.prefix_sums cimport BlockFeature
from boostcore._tree.kernels.split cimport LeafValueBounds, SplitInfo

cdef enum:
    # Upper limit of GrowthConfig.max_batch_nodes; the size of arrays on the stack.
    MAX_BATCH_NODES = 32


cdef struct NodeTask:
    # One node of a job.
    int32_t node  # index in the DataPartition
    double* histogram  # NULL in an empty task
    SplitInfo* best_split  # output; NULL if only the histogram is needed
    uint64_t seed  # for random choices in this node
    # The features that the node may split on. The grower passes the mask of the interaction
    # constraints, or NULL; `prepare_jobs` replaces it with the node's feature sample.
    const uint8_t* feature_mask
    LeafValueBounds bounds  # from monotonic constraints


cdef struct HistogramJob:
    # The histogram of nodes[0] is built from its rows. nodes[1] is its sibling, or empty. The
    # sibling's histogram is initially that of the parent, and that of nodes[0] is subtracted.
    NodeTask nodes[2]
    const uint8_t* splittable_features  # mask of the features that need a histogram
    Py_ssize_t n_rows  # of nodes[0], on this worker
    int n_chunks  # number of row ranges of nodes[0] that are accumulated in parallel
    double* partial_histograms  # of the chunks after the first; n_chunks - 1 histograms


cdef struct SplitterWorkspace:
    # The state of one thread.
    const BlockFeature** active_features  # the splittable features of its current task
    Py_ssize_t n_active_features
    SplitInfo* best_splits  # the best that this thread has found; shape (max_jobs, 2)
    char padding[104]  # prevents false sharing between threads


cdef class Splitter:
    # A subclass sets these fields, in the quantized units of its histograms.
    cdef double min_gain  # a split needs a strictly greater gain
    cdef double gain_unit  # converts a gain to the units that the tree stores
    cdef double min_split_rows, min_split_hessian  # a node with less is not searched
    # The histogram of a node with fewer rows is not cached: both children are built from rows.
    cdef Py_ssize_t min_cached_rows
    cdef bint is_packed  # whether histogram entries are uint64, as opposed to double
    cdef int n_stat_arrays  # per feature

    cdef HistogramJob* jobs  # the pending batch
    cdef int n_jobs, max_jobs
    cdef int max_chunks  # per job
    cdef int n_partial_histograms  # for all jobs together
    # Whether this process has only some of the rows, so that histograms must be summed over all
    # workers between construction and search.
    cdef bint searches_after_allreduce
    cdef Py_ssize_t mask_offset, bounds_offset, histogram_size  # in 8-byte words
    cdef Py_ssize_t max_histograms  # the memory budget that remains for the HistogramPool
    cdef SplitterWorkspace* workspaces  # one per thread
    cdef uint8_t* node_feature_masks  # shape (max_jobs, 2, n_features)
    cdef double* partial_histograms  # shape (n_partial_histograms, histogram_size)
    cdef RowMajorBins row_major_bins
    cdef DataPartition partition
    cdef HistogramBuilder histogram_builder
    cdef ColumnSampler column_sampler
    cdef ThreadPool thread_pool
    cdef DistributedContext context
    cdef Arena arena

    cdef int initialize(
        self, DataPartition partition, ColumnSampler column_sampler, int max_stat_arrays,
        object config, DistributedContext context,
    ) except -1

    # Abstract methods.
    cdef void build_histogram(
        self, const NodeTask* task, int block_index, Span row_range, double* histogram,
        int thread_index,
    ) noexcept nogil
    cdef void find_best_splits(self, int job_index, int thread_index) noexcept nogil

    cdef void add_job(self, NodeTask built_node, NodeTask subtracted_node) noexcept nogil
    cdef int run_jobs(self) except -1 nogil
    cdef bint prepare_jobs(self) noexcept nogil
    cdef int allreduce_histograms(self) except -1 nogil
    cdef void collect_best_splits(self) noexcept nogil
    cdef void build_chunk(
        self, int job_index, int block_index, int chunk, int thread_index
    ) noexcept nogil
    cdef void merge_and_search(
        self, int job_index, int block_index, int feature_slice, int thread_index
    ) noexcept nogil
    cdef double* get_feature_histogram(
        self, double* histogram, const BlockFeature* feature
    ) noexcept nogil
    cdef uint8_t* get_splittable_mask(self, double* histogram) noexcept nogil
    cdef void select_active_features(
        self, const HistogramJob* job, const BlockFeature* features, Py_ssize_t n_features,
        SplitterWorkspace* workspace,
    ) noexcept nogil
    cdef void merge_chunks(
        self, const HistogramJob* job, const BlockFeature* feature
    ) noexcept nogil
    cdef void subtract_sibling(
        self, const HistogramJob* job, const BlockFeature* feature
    ) noexcept nogil


cdef inline NodeTask make_empty_node_task() noexcept nogil:
    """Return the placeholder for the sibling in a job that has only one node."""
    return NodeTask(-1, NULL, NULL, 0, NULL, LeafValueBounds(0, 0))
