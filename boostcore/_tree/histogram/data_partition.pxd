"""Declarations of `data_partition.pyx`."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._kernels.types cimport BinnedColumn, Span
from boostcore._runtime.memory cimport Arena, GrowableBuffer
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer


cdef struct PartitionTask:
    # A node whose rows are to be divided between its children.
    int32_t node
    int32_t smaller_child  # 0 for the left child, 1 for the right child


cdef class DataPartition:
    cdef Py_ssize_t n_shards, rows_per_shard
    cdef uint32_t* rows  # row indices, grouped by shard and then by node; shape (n_rows,)
    cdef uint64_t* row_bitset  # one bit per row, set for the rows of bitset_node
    cdef int32_t bitset_node  # the node whose rows are in row_bitset instead of `rows`, or -1
    cdef Span* spans  # ranges in `rows`; shape (n_nodes, n_shards)
    cdef GrowableBuffer span_memory
    cdef uint32_t* scratch  # shape (n_threads, scratch_size)
    # Per thread: each node's span among the unsampled rows of the current shard.
    cdef GrowableBuffer* unsampled_span_memory
    cdef Py_ssize_t scratch_size
    cdef int n_threads  # the length of unsampled_span_memory; 0 until that is allocated
    cdef BinnedColumns columns
    # Optional: the same bins in a layout that is faster to read for widely spaced rows.
    cdef const BinnedColumn* row_major_columns
    cdef ThreadPool thread_pool
    cdef Arena arena

    cdef Span get_shard_range(self, Py_ssize_t shard) noexcept nogil
    cdef Py_ssize_t count_rows(self, Py_ssize_t node) noexcept nogil
    cdef uint32_t get_row_at_rank(self, Py_ssize_t node, Py_ssize_t rank) noexcept nogil
    cdef Span clip_span(self, Py_ssize_t node, Py_ssize_t shard, Span row_range) noexcept nogil
    cdef void copy_sorted_rows(self, Py_ssize_t node, uint32_t* output) noexcept nogil
    cdef int reset_root(self, bint uses_bitset) except -1 nogil
    cdef int select_nonzero_rows(self, const void* row_values) except -1 nogil
    cdef int sample_rows(
        self, double fraction, uint64_t seed, const uint32_t* global_row_indices
    ) except -1 nogil
    cdef int split_nodes(
        self, TreeBuffer tree, const PartitionTask* tasks, int n_tasks
    ) except -1 nogil
    cdef int materialize_bitset(self) except -1 nogil
    cdef int add_leaf_values(
        self, TreeBuffer tree, const int32_t* partition_nodes, double* scores
    ) except -1 nogil
