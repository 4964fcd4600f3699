from libc.stdint cimport uint64_t

from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer
from boostcore._tree.impurity.impurity_splitter cimport ImpuritySplitter
from boostcore._tree.kernels.split cimport SplitInfo


cdef class StumpBuilder:
    cdef double* histogram  # between calls, the sum of the splitter's packed rows
    cdef double* difference_histogram
    cdef ImpuritySplitter splitter
    cdef Arena arena

    cdef int grow_stump(self, double total_weight, uint64_t seed, TreeBuffer tree) except -1 nogil
    cdef int write_leaves(self, const SplitInfo* split, TreeBuffer tree) except -1 nogil
