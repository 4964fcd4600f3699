from libc.stdint cimport int32_t, uint32_t, uint64_t

from boostcore._runtime.memory cimport Arena, GrowableBuffer
from boostcore._tree.growth.grower cimport ExpandEntry
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.histogram.tree_buffer cimport BufferOffsets, TreeBuffer
from boostcore._tree.impurity.kernels.impurity_types cimport ImpurityProblem
from boostcore._tree.impurity.kernels.node_statistics cimport NodeWorkspace
from boostcore._tree.kernels.split cimport SplitInfo


cdef struct Subtree:
    int32_t leaf  # the node of the tree that it replaces
    int32_t partition_node  # the same node in the DataPartition and in `expand_entries`
    int32_t thread_index  # the thread that built it
    BufferOffsets start, stop  # its range in that thread's subtree_buffer


cdef struct SubtreeWorkspace:
    # The state of one thread.
    NodeWorkspace node_workspace
    void* subtree_buffer  # the TreeBuffer to which the thread appends its subtrees
    void* nested_pool  # the ThreadPool through which it detects Ctrl-C and other threads' errors
    uint64_t* constant_features  # for each stack entry, a bitset of features that cannot split it
    GrowableBuffer row_buffer  # the rows of the current subtree, and as much scratch space


cdef class SubtreeBuilder:
    cdef const ImpurityProblem* problem
    cdef Py_ssize_t max_depth
    cdef Py_ssize_t n_bitset_words  # of one bitset in constant_features
    cdef const ExpandEntry* expand_entries  # the depth and seed of each partition node
    cdef Subtree* subtrees
    cdef GrowableBuffer subtree_list_buffer  # holds `subtrees`
    cdef SubtreeWorkspace* workspaces
    cdef int n_threads
    cdef DataPartition partition
    cdef Arena arena
    cdef list workspace_objects  # keeps the objects behind the workspaces' raw pointers alive

    cdef int allocate_workspaces(self, const ImpurityProblem* problem) except -1
    cdef void reset_feature_orders(self, uint64_t seed) noexcept nogil
    cdef int complete_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, const ExpandEntry* expand_entries
    ) except -1 nogil
    cdef int find_single_split(
        self, int32_t partition_node, uint64_t seed, SplitInfo* best_split, int thread_index
    ) except -1 nogil
    cdef uint32_t* start_subtree(
        self, int32_t partition_node, SubtreeWorkspace* workspace
    ) except NULL nogil
    cdef int search_loaded_node(
        self, NodeWorkspace* node_workspace, uint64_t seed, uint64_t* constant_features,
        bint can_split_children, SplitInfo* best_split,
    ) except -1 nogil
    cdef int build_subtree(
        self, Subtree* subtree, SubtreeWorkspace* workspace, TreeBuffer buffer
    ) except -1 nogil
