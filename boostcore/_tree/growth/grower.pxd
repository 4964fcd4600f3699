"""Declarations of `grower.pyx`."""

from libc.stdint cimport int32_t, uint64_t

from boostcore._runtime.memory cimport GrowableBuffer
from boostcore._tree.growth.frontier cimport Frontier
from boostcore._tree.growth.interactions cimport InteractionConstraints
from boostcore._tree.growth.splitter cimport NodeTask, Splitter
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.histogram.histogram_pool cimport HistogramPool
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer
from boostcore._tree.kernels.split cimport SplitInfo

cdef enum:
    # Counters for `derive_seed`, which give each use of a seed an independent random stream. The
    # counters 0 and 1 derive the seeds of a node's left and right child.
    ROW_SAMPLING_STREAM = 2
    FEATURE_SAMPLING_STREAM = 3
    ROOT_STREAM = 4  # derives the seed of the root from that of the tree


cdef struct ExpandEntry:
    # The state of one node of the speculative tree.
    SplitInfo split  # its best split; split.feature is -1 if it has none
    double* histogram  # in the pool, which may since have evicted it
    uint64_t seed  # depends only on the tree's seed and the path from the root
    int32_t depth  # 0 for the root
    int32_t parent  # -1 for the root


cdef class TreeGrower:
    cdef Py_ssize_t max_leaves, max_depth
    cdef int max_batch_nodes
    cdef bint best_first

    cdef TreeBuffer speculative_tree
    cdef ExpandEntry* expand_entries  # one per node of the speculative tree
    cdef int32_t* speculative_nodes  # per node of the output tree: its speculative node
    cdef GrowableBuffer expand_entry_memory, speculative_node_memory

    cdef DataPartition partition
    cdef Splitter splitter
    cdef Frontier frontier
    cdef HistogramPool histogram_pool
    cdef InteractionConstraints interaction_constraints  # optional; the learner assigns it
    cdef Py_ssize_t n_interaction_masks  # in use by the pending jobs

    cdef int grow_tree(self, uint64_t seed, TreeBuffer tree) except -1 nogil
    cdef int initialize_root(self, uint64_t seed, TreeBuffer tree) except -1 nogil
    cdef int expand_batch(self, Py_ssize_t n_remaining_splits) except -1 nogil
    cdef int add_speculative_children(self, int32_t node) except -1 nogil
    cdef void add_child_jobs(self, int32_t node, double* parent_histogram) noexcept nogil
    cdef NodeTask make_node_task(
        self, int32_t node, double* histogram, bint is_splittable
    ) noexcept nogil
    cdef int run_pending_jobs(self) except -1 nogil
    cdef double get_priority(self, int32_t node) noexcept nogil
    cdef int enqueue_leaf(self, int32_t tree_node, int32_t node, TreeBuffer tree) except -1 nogil
    cdef int apply_split(self, int32_t tree_node, TreeBuffer tree) except -1 nogil
