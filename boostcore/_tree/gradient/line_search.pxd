from libc.stdint cimport int32_t

from boostcore._kernels.types cimport OutputView
from boostcore._runtime.memory cimport Arena, GrowableBuffer
from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer


cdef class LineSearch:
    cdef double learning_rate  # set for each round
    cdef GrowableBuffer* residual_buffers  # one per thread
    cdef int n_threads
    cdef GradientQuantizer quantizer
    cdef Arena arena

    cdef int refit_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, OutputView output
    ) except -1 nogil
    cdef void gather_residuals(
        self, int32_t partition_node, OutputView output, double* residuals, double* weights
    ) noexcept nogil
    cdef double compute_leaf_value(
        self, int32_t partition_node, OutputView output, int thread_index
    ) except? -1 nogil
    cdef int refit_leaves_distributed(
        self, TreeBuffer tree, const int32_t* partition_nodes, OutputView output
    ) except -1 with gil
