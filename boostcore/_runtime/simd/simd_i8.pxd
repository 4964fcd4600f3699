"""Declarations of simd_i8.h: int8 vectors of the native width."""

from libc.stdint cimport uint8_t


cdef extern from "simd_i8.h" nogil:
    ctypedef struct Int8Vector "bc_i8_vector":
        pass

    enum:
        BYTE_LANES "BC_BYTE_LANES"  # values in an Int8Vector

    Int8Vector load "bc_i8_load"(const uint8_t* source)
    void store "bc_i8_store"(uint8_t* destination, Int8Vector values)
    Int8Vector splat "bc_i8_splat"(uint8_t value)
    # Compares `values` with `threshold` as signed bytes, lane by lane.
    Int8Vector select "bc_select"(
        Int8Vector values, Int8Vector threshold, Int8Vector if_less_equal, Int8Vector if_greater
    )
