"""The two passes over all rows that a tree on a gradient-based sample needs.

`sample_by_gradient` selects the rows before the tree is grown, and `sum_by_leaf` computes the
leaf sums afterwards. `GradientSampler` calls the first, and defines the sampling probabilities.
`FullDataLeafFitter` calls the second.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from boostcore._kernels.row_bitsets cimport list_bitset_rows
from boostcore._runtime.simd.simd cimport pack_sign_bits, round_to_int64
from boostcore._tree.kernels.fixed_point cimport (
    apply_weight,
    compute_sampling_probability,
    scale_gradient,
    scale_hessian,
)

cdef enum:
    # Rows per pass over the arrays on the stack. A multiple of the 64 rows in a bitset word.
    CHUNK_ROWS = 512


cdef inline float hash_to_uniform(
    uint32_t seed_low, uint32_t seed_high, uint32_t row
) noexcept nogil:
    """Return a pseudorandom multiple of 2**-24 in [0, 1) that depends only on the arguments."""
    # A 32-bit xorshift-multiply hash. Unlike `derive_seed`, it needs no 64-bit multiplication,
    # which AVX2 and NEON lack.
    cdef uint32_t bits = row + seed_low
    bits = (bits ^ bits >> 16) * 0x21F0AAADU + seed_high
    bits = (bits ^ bits >> 15) * 0x735A2D97U
    return <float><int32_t>((bits ^ bits >> 15) >> 8) * <float>5.9604644775390625e-08


cdef inline void flag_sampled_rows(
    GradientView source, Py_ssize_t first_row, Py_ssize_t n_rows, uint64_t seed,
    const uint32_t* row_indices, uint8_t* flags,
) noexcept nogil:
    """Set flags[i] to 255 if row first_row + i, whose hash input is row_indices[i], is sampled."""
    cdef Py_ssize_t i
    cdef float uniform
    for i in range(n_rows):
        uniform = hash_to_uniform(<uint32_t>seed, <uint32_t>(seed >> 32), row_indices[i])
        flags[i] = 255 if uniform < compute_sampling_probability(source, first_row + i) else 0


cdef Py_ssize_t sample_by_gradient(
    GradientView source, Span row_range, uint64_t seed, const uint32_t* global_row_indices,
    uint64_t* row_bitset, uint32_t* sampled_rows,
) noexcept nogil:
    """Sample each row of `row_range` independently, and return the number of sampled rows.

    They are written to `row_bitset`, and in ascending order to `sampled_rows`. `row_range` must
    start at a multiple of 64. Hashing `global_row_indices` (NULL for the identity) makes the sample
    independent of how the rows are distributed among workers.
    """
    cdef uint8_t flags[CHUNK_ROWS]
    cdef uint32_t consecutive_rows[CHUNK_ROWS]
    cdef const uint32_t* row_indices = consecutive_rows
    cdef Py_ssize_t i, chunk_size, start = row_range.start
    # Compilers vectorize the loop only if it has few run-time branches. In this copy, they know
    # that both pointers are NULL, which is the most common case.
    cdef GradientView gradients_only = source
    gradients_only.hessians, gradients_only.weights = NULL, NULL
    while start < row_range.stop:
        chunk_size = min(<Py_ssize_t>CHUNK_ROWS, row_range.stop - start)
        memset(flags + chunk_size, 0, CHUNK_ROWS - chunk_size)
        if global_row_indices == NULL:
            for i in range(CHUNK_ROWS):
                consecutive_rows[i] = <uint32_t>start + <uint32_t>i
        else:
            row_indices = global_row_indices + start
        if source.hessians == NULL and source.weights == NULL:
            flag_sampled_rows(gradients_only, start, chunk_size, seed, row_indices, flags)
        else:
            flag_sampled_rows(source, start, chunk_size, seed, row_indices, flags)
        for i in range((chunk_size + 63) // 64):
            row_bitset[start // 64 + i] = pack_sign_bits(flags + 64 * i)
        start += chunk_size
    return list_bitset_rows(row_bitset, row_range, sampled_rows)


cdef void sum_by_leaf(
    GradientView source, Py_ssize_t first_row, Py_ssize_t n_rows, const uint32_t* leaf_indices,
    QuantizationScale scale, double weight_scale, LeafAccumulator* accumulators, Py_ssize_t n_nodes,
) noexcept nogil:
    """Add the quantized statistics of row first_row + i to the node leaf_indices[i].

    `accumulators` has the shape (N_ACCUMULATOR_COPIES, n_nodes). Without sample weights, each row
    adds 1 to `weight`, and the caller applies `weight_scale`.
    """
    cdef int64_t quantized[CHUNK_ROWS][2]  # gradient and hessian
    cdef Py_ssize_t i, chunk_size
    cdef LeafAccumulator* accumulator
    while n_rows:
        chunk_size = min(n_rows, <Py_ssize_t>CHUNK_ROWS)
        # Quantization vectorizes and the scatter does not, so they are separate loops.
        for i in range(chunk_size):
            quantized[i][0] = round_to_int64(scale_gradient(source, first_row + i, scale))
            quantized[i][1] = round_to_int64(scale_hessian(source, first_row + i, scale))
        for i in range(chunk_size):
            accumulator = accumulators + leaf_indices[i] + (i & N_ACCUMULATOR_COPIES - 1) * n_nodes
            accumulator.gradient += quantized[i][0]
            accumulator.hessian += quantized[i][1]
            if source.weights == NULL:
                accumulator.weight += 1
            else:
                accumulator.weight += round_to_int64(
                    apply_weight(weight_scale, source.weights, first_row + i)
                )
        first_row += chunk_size
        n_rows -= chunk_size
        leaf_indices += chunk_size
