"""Declarations of `tree_buffer.pyx`."""

cimport cython
from libc.stdint cimport int32_t, uint32_t

from boostcore._kernels.types cimport BinnedColumn, Node, TreeView
from boostcore._runtime.memory cimport GrowableBuffer
from boostcore._tree.kernels.split cimport SplitInfo


cdef struct NodeStats:
    double cover  # total weight of the node's training rows
    double gain  # of the node's split; unused in a leaf


cdef struct BufferOffsets:
    # The lengths of a TreeBuffer's arrays at one point in time.
    int32_t n_nodes, n_bitset_words, n_values


@cython.final
cdef class TreeBuffer:
    # The pointers refer to the growable buffers below, so appending may invalidate them.
    cdef Node* nodes  # node 0 is the root, and every node precedes its children
    cdef NodeStats* stats  # one per node
    cdef uint32_t* category_bitsets  # per categorical split, one bit per bin: set if it goes left
    cdef double* values  # the values of all leaves
    cdef Py_ssize_t n_nodes, n_bitset_words, n_values
    cdef GrowableBuffer node_memory, stats_memory, bitset_memory, value_memory

    cdef int reset(self) except -1 nogil
    cdef int add_nodes(self, Py_ssize_t n_nodes) except -1 nogil
    cdef uint32_t* add_bitset_words(self, Py_ssize_t n_words) except NULL nogil
    cdef double* add_values(self, Py_ssize_t n_values) except NULL nogil
    cdef int split_leaf(
        self, Py_ssize_t node, const SplitInfo* split, const BinnedColumn* columns
    ) except -1 nogil
    cdef double* allocate_leaf_values(
        self, Py_ssize_t node, int first_output, int n_values
    ) except NULL nogil
    cdef BufferOffsets get_offsets(self) noexcept nogil
    cdef int attach_subtree(
        self, Py_ssize_t leaf, TreeBuffer source, BufferOffsets start, BufferOffsets stop
    ) except -1 nogil
    cdef void finalize_nodes(self) noexcept nogil
    cdef TreeView get_view(self) noexcept nogil


cdef inline Py_ssize_t count_bitset_words(Py_ssize_t n_bins) noexcept nogil:
    """Return the number of 32-bit words in the category bitset of a feature with `n_bins` bins."""
    return (n_bins + 31) // 32
