from libc.stdint cimport int32_t, int64_t, uint64_t

from boostcore._runtime.simd.simd cimport bits_to_double, double_to_bits

cdef enum:
    # The top 12 bits of a key, which are the sign and the exponent, select its root bucket.
    ROOT_SHIFT = 52
    N_ROOTS = 4096
    # The roots form 64 groups of consecutive buckets, so that one uint64 has a bit for each group.
    ROOT_GROUP_SHIFT = 58
    N_ROOT_GROUPS = 64
    # An extra bucket after the roots absorbs missing values and rows of weight 0.
    IGNORED_BUCKET = N_ROOTS
    # The `shift` of a bucket without children.
    LEAF_SHIFT = 63
    # The maximum number of values in one call of `accumulate_values`.
    MAX_BLOCK_VALUES = 1024


cdef struct Bucket:
    # `ValueHistogram.view_buckets` relies on the order of the first three fields.
    int64_t weight
    uint64_t min_key, max_key  # of the values in the bucket; min_key > max_key if it is empty
    # A key descends to the bucket `first_child + ((key - min_key) >> shift)`. In a leaf,
    # `first_child` is the leaf's own index, so further descents stay in it.
    int32_t first_child, shift


cdef inline uint64_t encode_key(double value) noexcept nogil:
    """Return an unsigned integer that sorts like `value`.

    A negative value has all its bits flipped, and any other value only its sign bit.
    """
    cdef int64_t bits = double_to_bits(value + 0.0)  # the addition converts -0.0 to 0.0
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | 1ULL << 63)


cdef inline double decode_key(uint64_t key) noexcept nogil:
    return bits_to_double(<int64_t>(key ^ 1ULL << 63 if key >> 63 else ~key))


cdef uint64_t accumulate_values(
    Bucket* buckets, int depth, const double* values, const double* weights, Py_ssize_t n_values,
    bint has_stable_ranges, uint64_t* root_group_mask,
) noexcept nogil


cdef Py_ssize_t select_values_outside(
    const double* values, const double* weights, Py_ssize_t n_values, double lower, double upper,
    double* selected_values, double* selected_weights,
) noexcept nogil
