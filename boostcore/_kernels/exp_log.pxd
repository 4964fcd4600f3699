"""Exponential and logarithm that give identical bits on every CPU.

The C library's functions differ between platforms in their last bits, which would change models.
These use only + - * / and bit operations, and have no branches, so loops over them vectorize.

`exp` reduces its argument to x = exponent * ln(2) + r with |r| <= ln(2) / 2, evaluates the Taylor
series of exp(r), and multiplies by 2**exponent, which it builds from exponent bits. `log` splits
its argument into exponent and mantissa 1 + f, and evaluates log(1 + f) = 2 * atanh(f / (2 + f)).
The literals 0.6931471805599453 and 1.4426950408889634 are ln(2) and 1 / ln(2).
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from boostcore._runtime.simd.simd cimport (
    bits_to_double,
    bits_to_float,
    double_to_bits,
    float_to_bits,
    round_to_double,
    round_to_int64,
)


cdef inline float div_f32(float numerator, float denominator) noexcept nogil:
    """Return a float32 constant. A literal is a double, and would halve the lanes of its loop."""
    return numerator / denominator


cdef inline float exp_float(float x) noexcept nogil:
    """Return exp(max(x, -40)) for x <= 0. The floor keeps the result's square a normal float."""
    # Adding 1.5 * 2**23 (bit pattern 0x4B400000) rounds to an integer, as in `round_to_double`.
    cdef float min_x = -40, rounding_offset = 12582912, unity = 1
    x = x if x > min_x else min_x
    cdef float shifted = x * <float>1.4426950408889634 + rounding_offset
    cdef float exponent = shifted - rounding_offset
    # ln(2) is split into two terms. The first has so few bits that its product is exact.
    cdef float r = x - exponent * <float>0.693359375 + exponent * <float>2.1219444005469057e-4
    cdef float r2 = r * r
    # Estrin's scheme: the groups of terms are independent, so the CPU evaluates them in parallel.
    cdef float low = r + r2 * (div_f32(1, 2) + r * div_f32(1, 6))
    cdef float high = (
        (div_f32(1, 24) + r * div_f32(1, 120)) + r2 * (div_f32(1, 720) + r * div_f32(1, 5040))
    )
    return (unity + (low + r2 * r2 * high)) * bits_to_float(
        (float_to_bits(shifted) - 0x4B400000 + 127) << 23
    )


cdef inline double exp_double(double x) noexcept nogil:
    """Return exp(max(x, -700)) for x <= 700. The steps are those of `exp_float`."""
    x = x if x > -700.0 else -700.0
    cdef double exponent = round_to_double(x * 1.4426950408889634)
    cdef double r = x - exponent * 0.693145751953125 - exponent * 1.4286068203094173e-6
    cdef double r2 = r * r
    cdef double r4 = r2 * r2
    cdef double low = r + r2 * (1.0 / 2 + r * (1.0 / 6))
    cdef double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040))
    cdef double high = (1.0 / 40320 + r * (1.0 / 362880)) + r2 * (
        (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800.0))
    )
    cdef double series = 1 + (low + r4 * (middle + r4 * high))
    return series * bits_to_double(<int64_t>(<uint64_t>(round_to_int64(exponent) + 1023) << 52))


cdef inline float log1p_float(float x) noexcept nogil:
    """Return log(1 + x) for 0 <= x <= 1."""
    cdef float two = 2
    cdef float r = x / (two + x)
    cdef float r2 = r * r
    cdef float r4 = r2 * r2
    cdef float low = (two + r2 * div_f32(2, 3)) + r4 * (div_f32(2, 5) + r2 * div_f32(2, 7))
    return r * (low + r4 * r4 * ((div_f32(2, 9) + r2 * div_f32(2, 11)) + r4 * div_f32(2, 13)))


cdef inline float log_float(float x) noexcept nogil:
    """Return log(x) for x >= 1."""
    cdef int32_t bits = float_to_bits(x)
    # Combining the mantissa bits with the exponent bits of 1.0 gives a value in [1, 2).
    cdef float fraction = bits_to_float(bits & 0x007FFFFF | 0x3F800000) - <float>1
    return <float>((bits >> 23) - 127) * <float>0.6931471805599453 + log1p_float(fraction)


cdef inline double log_double(double x) noexcept nogil:
    """Return log(x) for a positive, normal x."""
    # 0x3FE6A09E667F3BCD is sqrt(1/2), and the offset is the bit pattern of 1.0 minus that. It moves
    # the mantissa's range from [1, 2) to [sqrt(1/2), sqrt(2)), where the series converges faster.
    cdef uint64_t bits = <uint64_t>double_to_bits(x) + 0x00095F619980C433ULL
    cdef double fraction = bits_to_double((bits & 0xFFFFFFFFFFFFFULL) + 0x3FE6A09E667F3BCDULL) - 1
    # Convert the exponent field by inserting it into 2**52, and subtracting 2**52 + the bias 1023.
    cdef double exponent = bits_to_double(bits >> 52 | 0x4330000000000000ULL) - 4503599627371519.0
    cdef double ratio = fraction / (2 + fraction), series = 0
    cdef int term
    for term in range(21, 0, -2):
        series = 2.0 / term + series * (ratio * ratio)
    return exponent * 0.6931471805599453 + series * ratio
