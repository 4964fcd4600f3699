from libc.stdint cimport int8_t

from boostcore._runtime.memory cimport GrowableBuffer
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer
from boostcore._tree.kernels.fixed_point cimport WeightedGradientStats


cdef int enforce_monotonicity(
    TreeBuffer tree, const int8_t* monotonic_cst, const WeightedGradientStats* leaf_sums,
    GrowableBuffer* scratch,
) except -1 nogil
