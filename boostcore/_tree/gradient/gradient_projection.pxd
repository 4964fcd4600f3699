from libc.stdint cimport uint64_t

from boostcore._distributed.distributed_context cimport DistributedContext
from boostcore._kernels.types cimport OutputView
from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.kernels.fixed_point cimport GradientView, QuantizationScale


cdef class GradientProjection:
    cdef Py_ssize_t n_outputs
    cdef bint is_softmax
    cdef const double* output_scales  # see `GradientTreeConfig`; NULL if they are equal

    # Set for each tree by `project_gradients`.
    cdef GradientView* sources  # by output
    cdef QuantizationScale* leaf_scales  # by output: the sum of all rows has at most 50 bits
    cdef float* direction  # by output
    cdef float* gradients  # by row
    cdef float* hessians  # by row; NULL if the hessians are constant

    cdef QuantizationScale* thread_maxima  # of (|g|, h); shape (n_threads, n_outputs)
    cdef DataPartition partition
    cdef DistributedContext context
    cdef Arena arena

    cdef int project_gradients(
        self, OutputView first_output, uint64_t seed, double weight_scale
    ) except -1 nogil
    cdef void draw_direction(self, uint64_t seed) noexcept nogil
    cdef int measure_leaf_scales(self, double weight_scale) except -1 nogil
