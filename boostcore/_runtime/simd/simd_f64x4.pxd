"""Declarations of simd_f64x4.h: vectors of four float64 or sixteen int16 on every target."""

from libc.stdint cimport int64_t, uint16_t


cdef extern from "simd_f64x4.h" nogil:
    ctypedef struct Float64x4 "bc_f64x4":
        pass

    ctypedef struct Int16x16 "bc_i16x16":
        pass

    Float64x4 load "bc_f64x4_load"(const double* source)
    Float64x4 load_from_uint16 "bc_f64x4_load_u16"(const uint16_t* source)
    # The magnitudes must be below 2**51.
    Float64x4 load_from_int64 "bc_f64x4_load_i64"(const int64_t* source)
    void store "bc_f64x4_store"(double* destination, Float64x4 values)
    Float64x4 splat "bc_f64x4_splat"(double value)
    Float64x4 add "bc_f64x4_add"(Float64x4 a, Float64x4 b)
    Float64x4 sub "bc_f64x4_sub"(Float64x4 a, Float64x4 b)
    Float64x4 mul "bc_f64x4_mul"(Float64x4 a, Float64x4 b)
    Float64x4 div "bc_f64x4_div"(Float64x4 a, Float64x4 b)
    Float64x4 maximum "bc_f64x4_max"(Float64x4 a, Float64x4 b)
    Float64x4 minimum "bc_f64x4_min"(Float64x4 a, Float64x4 b)
    # `values` in the lanes where a >= b, and zero in the others.
    Float64x4 keep_if_greater_equal "bc_f64x4_keep_if_ge"(
        Float64x4 values, Float64x4 a, Float64x4 b
    )

    Int16x16 load_int16 "bc_i16x16_load"(const uint16_t* source)
    # Loads four values, and repeats them four times.
    Int16x16 load_repeated_int16 "bc_i16x16_load_repeated"(const uint16_t* source)
    Int16x16 zero_int16 "bc_i16x16_zero"()
    void store_int16 "bc_i16x16_store"(uint16_t* destination, Int16x16 values)
    # `counts` + 1 in the lanes where a > b (a signed comparison), and `counts` in the others.
    Int16x16 increment_if_greater "bc_i16x16_increment_if_gt"(
        Int16x16 counts, Int16x16 a, Int16x16 b
    )


cdef inline double reduce_max(Float64x4 values) noexcept nogil:
    """Return the maximum of the four lanes."""
    cdef double lanes[4]
    store(lanes, values)
    return max(max(lanes[0], lanes[1]), max(lanes[2], lanes[3]))
