"""Declarations of `sparse_index.pyx`."""

from libc.stdint cimport int64_t

from boostcore._runtime.memory cimport Arena
from boostcore._tree.kernels.sparse_types cimport GradientStatsInt64, IndexBlock


cdef struct BoundsHeader:
    # The start of a node's gain bounds; `sparse_index.pyx` shows the layout.
    GradientStatsInt64 totals  # over the node's rows
    int64_t label  # the value that marks the node's rows in SparseSplitter's per-row labels


cdef class SparseRowIndex:
    cdef IndexBlock* blocks
    cdef int n_blocks
    cdef int max_block_features  # maximum over the blocks
    cdef int max_bins  # maximum over the features
    cdef Py_ssize_t n_features  # sum over the blocks
    cdef Py_ssize_t bytes_per_node  # size of one node's gain bounds; 0 without blocks
    cdef Arena arena
