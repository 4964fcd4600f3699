"""Declarations of simd.h (float64 vectors of the native width), bit casts and fast rounding."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "simd.h" nogil:
    ctypedef struct Float64Vector "bc_f64_vector":
        pass

    enum:
        LANES "BC_LANES"  # doubles in a Float64Vector
        HAS_PERMUTE "BC_HAS_PERMUTE"  # whether permute8 is a single instruction

    const char* SIMD_TARGET_NAME "BC_TARGET_NAME"

    Float64Vector load "bc_load"(const double* source)
    void store "bc_store"(double* destination, Float64Vector values)
    Float64Vector splat "bc_splat"(double value)
    Float64Vector add "bc_add"(Float64Vector a, Float64Vector b)
    Float64Vector sub "bc_sub"(Float64Vector a, Float64Vector b)
    Float64Vector mul "bc_mul"(Float64Vector a, Float64Vector b)
    Float64Vector div "bc_div"(Float64Vector a, Float64Vector b)
    Float64Vector maximum "bc_max"(Float64Vector a, Float64Vector b)
    # `values` in the lanes where a >= b, and zero in the others.
    Float64Vector keep_if_greater_equal "bc_keep_if_ge"(
        Float64Vector values, Float64Vector a, Float64Vector b
    )
    # destination[i] = source[order[i]], for 8 values. The arrays may overlap.
    void permute8 "bc_permute8"(
        uint32_t* destination, const uint32_t* source, const uint32_t* order
    )
    # destination[i] = source[i] + offset, for 8 values.
    void add_offset8 "bc_add_offset8"(
        uint32_t* destination, const uint32_t* source, uint32_t offset
    )
    # Bit i of the result is the most significant bit of flags[i], for 64 flags.
    uint64_t pack_sign_bits "bc_pack_sign_bits"(const uint8_t* flags)
    bint unlikely(bint condition)  # branch hint, defined in the C code that Cython generates
    void prefetch "bc_prefetch"(const void* address)


cdef inline void prefetch_range(const void* start, size_t n_bytes) noexcept nogil:
    """Prefetch consecutive 64-byte cache lines, which is much faster than random cache misses."""
    cdef size_t line
    for line in range(n_bytes // 64):
        prefetch(<const char*>start + 64 * line)


# Bit casts. Compilers reduce each memcpy to a register move.
cdef inline int64_t double_to_bits(double value) noexcept nogil:
    cdef int64_t bits = 0
    memcpy(&bits, &value, 8)
    return bits


cdef inline double bits_to_double(int64_t bits) noexcept nogil:
    cdef double value = 0
    memcpy(&value, &bits, 8)
    return value


cdef inline int32_t float_to_bits(float value) noexcept nogil:
    cdef int32_t bits = 0
    memcpy(&bits, &value, 4)
    return bits


cdef inline float bits_to_float(int32_t bits) noexcept nogil:
    cdef float value = 0
    memcpy(&value, &bits, 4)
    return value


# Doubles near 6755399441055744 = 1.5 * 2**52 (bit pattern 0x4338000000000000) are spaced 1 apart,
# so adding that constant rounds to the nearest integer, ties to even, and leaves the integer in the
# low mantissa bits. Unlike a conversion instruction, this vectorizes on every target.
cdef inline double round_to_double(double value) noexcept nogil:
    """Round to the nearest integer, as a double. Requires |value| < 2**51."""
    return (value + 6755399441055744.0) - 6755399441055744.0


cdef inline int64_t round_to_int64(double value) noexcept nogil:
    """Round to the nearest integer. Requires |value| < 2**51."""
    return <int64_t>(<uint64_t>double_to_bits(value + 6755399441055744.0) - 0x4338000000000000ULL)
