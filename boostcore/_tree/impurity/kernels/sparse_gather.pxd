from libc.stdint cimport int32_t

from boostcore._tree.impurity.kernels.node_statistics cimport NodeWorkspace


cdef int32_t gather_sparse_bins(NodeWorkspace* workspace) noexcept nogil
