"""Declarations of simd_u64.h: uint64 vectors of the native width."""

from libc.stdint cimport uint64_t


cdef extern from "simd_u64.h" nogil:
    ctypedef struct UInt64Vector "bc_u64_vector":
        pass

    enum:
        WORD_LANES "BC_WORD_LANES"  # values in a UInt64Vector

    UInt64Vector load "bc_u64_load"(const uint64_t* source)
    void store "bc_u64_store"(uint64_t* destination, UInt64Vector values)
    UInt64Vector zeros "bc_u64_zero"()
    UInt64Vector add "bc_u64_add"(UInt64Vector a, UInt64Vector b)
    # Inclusive: lane i becomes the sum of lanes 0 to i.
    UInt64Vector prefix_sum "bc_u64_prefix_sum"(UInt64Vector values)
    UInt64Vector splat_last_lane "bc_u64_splat_last_lane"(UInt64Vector values)
