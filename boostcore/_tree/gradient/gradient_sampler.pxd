from libc.stdint cimport uint64_t

from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.kernels.fixed_point cimport QuantizationScale


cdef class GradientSampler(GradientQuantizer):
    cdef double sample_size  # the expected number of rows for the next tree; 0 disables sampling
    cdef int unsampled_bits[3]  # gradient_bits, hessian_bits and weight_bits without sampling
    cdef uint64_t seed

    cdef int pack_gradients(
        self, QuantizationScale maximum, QuantizationScale typical, QuantizationScale total
    ) except -1 nogil
