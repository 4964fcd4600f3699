from libc.stdint cimport int64_t, uint32_t, uint64_t

from boostcore._kernels.types cimport Span
from boostcore._tree.kernels.fixed_point cimport GradientView, QuantizationScale

cdef enum:
    # Consecutive rows add to different copies of the leaf accumulators. With a single copy, each
    # addition would wait for the previous store to the same leaf. Must be a power of two.
    N_ACCUMULATOR_COPIES = 4


cdef struct LeafAccumulator:
    int64_t gradient, hessian, weight
    int64_t padding  # to 32 bytes


cdef Py_ssize_t sample_by_gradient(
    GradientView source, Span row_range, uint64_t seed, const uint32_t* global_row_indices,
    uint64_t* row_bitset, uint32_t* sampled_rows,
) noexcept nogil
cdef void sum_by_leaf(
    GradientView source, Py_ssize_t first_row, Py_ssize_t n_rows, const uint32_t* leaf_indices,
    QuantizationScale scale, double weight_scale, LeafAccumulator* accumulators, Py_ssize_t n_nodes,
) noexcept nogil
