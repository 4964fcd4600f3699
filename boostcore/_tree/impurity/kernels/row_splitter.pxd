from libc.stdint cimport uint64_t

from boostcore._tree.growth.criterion cimport Criterion
from boostcore._tree.impurity.kernels.node_statistics cimport NodeWorkspace
from boostcore._tree.kernels.split cimport SplitInfo


cdef void reset_feature_order(NodeWorkspace* workspace, uint64_t seed) noexcept nogil
cdef int find_split_from_rows(
    NodeWorkspace* workspace, Criterion criterion, uint64_t seed, uint64_t* constant_features,
    SplitInfo* best_split,
) except -1 nogil
