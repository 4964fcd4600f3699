"""Counter-based random numbers.

A random value is a hash of a seed and a counter, such as a row index. There is no generator state,
so results do not depend on the order of the calls, the thread count or the number of workers.
"""

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t derive_seed(uint64_t seed, uint64_t counter) noexcept nogil:
    """Return output number `counter` of SplitMix64: 64 random bits, usable as another seed."""
    cdef uint64_t bits = seed + (counter + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint32_t scale_to_range(uint64_t random_bits, uint32_t limit) noexcept nogil:
    """Map `random_bits` to an integer in [0, limit), or to 0 if `limit` is 0.

    The upper 32 bits are read as a fraction in [0, 1) and multiplied, which avoids a division.
    """
    return <uint32_t>((random_bits >> 32) * limit >> 32)
