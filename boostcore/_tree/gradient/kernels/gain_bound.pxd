from libc.stdint cimport uint64_t

from boostcore._tree.kernels.fixed_point cimport PackingFormat
from boostcore._tree.kernels.split cimport SplitParams


cdef double compute_gain_bound(
    const uint64_t* prefix_sums, Py_ssize_t n_bins, bint is_categorical,
    const PackingFormat* packing, const SplitParams* params,
) noexcept nogil
