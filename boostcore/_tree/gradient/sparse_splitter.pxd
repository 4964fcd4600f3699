from libc.stdint cimport int32_t, int64_t, uint16_t

from boostcore._tree.gradient.gradient_splitter cimport GradientSplitter
from boostcore._tree.gradient.kernels.sparse_bounds cimport FeatureStats, GradientPair
from boostcore._tree.growth.splitter cimport NodeTask
from boostcore._tree.histogram.sparse_index cimport BoundsHeader
from boostcore._tree.kernels.sparse_types cimport GainBound, GradientStatsInt64
from boostcore._tree.kernels.split cimport SplitInfo


cdef struct SparseWorkspace:
    # Scratch memory of one thread. feature_stats and bin_stats are zero between uses.
    FeatureStats* feature_stats  # by feature of the current index block
    uint16_t* present_features  # the indices of the nonzero feature_stats
    GradientStatsInt64* bin_stats  # the histogram of one feature
    double* prefix_sums  # the same, in the format of `find_numerical_split`


cdef class SparseSplitter(GradientSplitter):
    cdef GradientPair* gradient_pairs  # by row
    cdef int32_t* row_labels  # by row: the label of its node, or -1 if it is not sampled
    cdef SparseWorkspace* sparse_workspaces  # one per thread
    cdef GradientStatsInt64* shard_totals  # the sums of the current node in each shard

    cdef BoundsHeader* get_bounds_header(self, const NodeTask* task) noexcept nogil
    cdef int64_t* get_bound_counts(self, const NodeTask* task) noexcept nogil
    cdef GainBound* get_bounds(self, const NodeTask* task, int block_index) noexcept nogil
    cdef GradientStatsInt64 label_rows(self, int32_t node, Py_ssize_t shard) noexcept nogil
    cdef int write_bounds_headers(self) except -1 nogil
    cdef void write_root_bounds(self, const NodeTask* root, int block_index) noexcept nogil
    cdef void write_child_bounds(
        self, int job_index, int block_index, SparseWorkspace* workspace
    ) noexcept nogil
    cdef void search_sparse_block(
        self, const NodeTask* task, int block_index, SparseWorkspace* workspace,
        SplitInfo* best_split,
    ) noexcept nogil
