from libc.stdint cimport int32_t, uint64_t

from boostcore._tree.impurity.kernels.node_statistics cimport NodeWorkspace
from boostcore._tree.kernels.split cimport SplitInfo


cdef int try_all_thresholds(
    NodeWorkspace* workspace, int32_t n_bins, SplitInfo* best_split
) noexcept nogil
cdef int try_random_thresholds(
    NodeWorkspace* workspace, int32_t n_bins, uint64_t seed, SplitInfo* best_split
) noexcept nogil
