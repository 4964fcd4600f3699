"""Accumulate a block of values in the bucket tree of a `ValueHistogram`.

See `value_histogram.pyx` for the algorithm, and for the terms "key" and "bucket".
"""

from boostcore._runtime.simd.simd cimport round_to_int64, unlikely

cdef enum:
    # The number of values that `select_values_outside` tests with one branch.
    N_VALUES_PER_TEST = 32


cdef uint64_t accumulate_values(
    Bucket* buckets, int depth, const double* values, const double* weights, Py_ssize_t n_values,
    bint has_stable_ranges, uint64_t* root_group_mask,
) noexcept nogil:
    """Add up to MAX_BLOCK_VALUES values to the leaves of the tree, whose height is `depth`.

    `weights` holds integers, or is NULL for weights of 1. `has_stable_ranges` is a speed hint: the
    buckets already hold many values each, so a new value rarely extends a bucket's range.
    `root_group_mask` receives a bit for each group of roots that may now be non-empty.

    Returns the weighted sum of the keys modulo 2**64, a checksum that is independent of row order.

    Each step before the final update of the buckets is a separate branch-free loop over the block,
    so that the compiler can vectorize it. A loop that does not apply gets zero iterations.
    """
    cdef uint64_t keys[MAX_BLOCK_VALUES]
    cdef Py_ssize_t bucket_indices[MAX_BLOCK_VALUES]
    cdef Bucket* bucket
    cdef Py_ssize_t i
    cdef uint64_t key, offset, root_groups = 0, checksum = 0
    for i in range(n_values):
        keys[i] = encode_key(values[i])
        bucket_indices[i] = keys[i] >> ROOT_SHIFT
    for i in range(n_values):
        bucket_indices[i] = (
            bucket_indices[i] if values[i] == values[i] else <Py_ssize_t>IGNORED_BUCKET
        )
    for i in range(0 if weights == NULL else n_values):
        bucket_indices[i] = bucket_indices[i] if weights[i] > 0 else <Py_ssize_t>IGNORED_BUCKET
    # `ValueHistogram` reads the mask only after the first pass (`depth` 0), to skip empty roots.
    # With `has_stable_ranges`, setting all bits costs less than computing them for each value.
    for i in range(0 if depth or has_stable_ranges else n_values):
        root_groups |= 1ULL << (keys[i] >> ROOT_GROUP_SHIFT)
    root_group_mask[0] |= <uint64_t>-1 if has_stable_ranges else root_groups
    for _step in range(depth):
        for i in range(n_values):
            bucket = &buckets[bucket_indices[i]]
            # The clamp keeps the index in bounds if the input has changed since the last pass.
            offset = min(keys[i] - bucket.min_key, bucket.max_key - bucket.min_key)
            # `0 - condition` is a mask of all ones or all zeros, which makes a leaf's offset 0.
            bucket_indices[i] = bucket.first_child + (
                offset >> bucket.shift & 0 - <uint64_t>(bucket.shift != LEAF_SHIFT)
            )
    for i in range(n_values):
        checksum += keys[i] * <uint64_t>(1 if weights == NULL else round_to_int64(weights[i]))
    for i in range(n_values):
        bucket, key = &buckets[bucket_indices[i]], keys[i]
        bucket.weight += 1 if weights == NULL else round_to_int64(weights[i])
        # With stable ranges, a predictable branch costs less than the two stores. Unsigned
        # wraparound makes one comparison test both ends of the range.
        if not has_stable_ranges or unlikely(
            key - bucket.min_key > bucket.max_key - bucket.min_key
        ):
            bucket.min_key, bucket.max_key = min(bucket.min_key, key), max(bucket.max_key, key)
    return checksum


cdef Py_ssize_t select_values_outside(
    const double* values, const double* weights, Py_ssize_t n_values, double lower, double upper,
    double* selected_values, double* selected_weights,
) noexcept nogil:
    """Copy the values below `lower` or above `upper`, and return their number.

    Their weights are copied too, unless `weights` is NULL. Few values are expected to qualify, so a
    vectorized count first rejects most groups of values.
    """
    cdef Py_ssize_t i, stop, start = 0, n_selected = 0
    cdef int64_t n_outside
    while start < n_values:
        stop, n_outside = min(start + N_VALUES_PER_TEST, n_values), 0
        for i in range(start, stop):
            n_outside += (values[i] < lower) | (values[i] > upper)
        for i in range(start, stop if n_outside else start):
            selected_values[n_selected] = values[i]
            if weights != NULL:
                selected_weights[n_selected] = weights[i]
            n_selected += (values[i] < lower) | (values[i] > upper)
        start = stop
    return n_selected
