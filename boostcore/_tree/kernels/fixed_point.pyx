"""Quantize gradients and hessians to integers, whose sums are exact in any order.

`GradientQuantizer` calls these kernels once per tree to fill `packed_gradients`, the array with
one element per row that the histogram kernel reads. A value is rounded before it is multiplied by
the row's weight, so an integer weight k gives the same sums as k copies of the row.

A *packed word* is a uint64 with three bit fields, whose widths `PackingFormat` defines::

    bit 63          gradient_shift         hessian_shift          0
    [ gradient (two's complement) | hessian (unsigned) | row count ]

One integer addition of two words adds all three fields, provided that none overflows. The word of
a single row has a count of 1.

If a row's values fit in 32 bits, `packed_gradients` uses the *compact* format instead, which
halves the cache footprint: an int32 that equals `gradient << compact_shift | hessian`.

An *outlier* is a row whose quantized gradient or hessian is too large for the format. Its element
holds a sentinel, and `HistogramBuilder` obtains its values from `quantize_rows`.
"""

from libc.string cimport memcpy

from boostcore._runtime.simd.simd cimport bits_to_float, float_to_bits, round_to_int64

cdef enum:
    # Number of rows that are gathered into contiguous stack buffers at a time.
    GATHER_ROWS = 256


cdef struct GatherBuffer:
    float gradients[GATHER_ROWS]
    float hessians[GATHER_ROWS]
    double weights[GATHER_ROWS]


cdef float find_max_abs(const float* values, Py_ssize_t n_values) noexcept nogil:
    """Return the maximum absolute value.

    Without the sign bit, floats have the same order as their bit patterns. Compilers vectorize the
    maximum of integers, but not that of floats.
    """
    cdef Py_ssize_t i
    cdef int32_t abs_bits, max_bits = 0
    for i in range(n_values):
        abs_bits = float_to_bits(values[i]) & 0x7FFFFFFF
        max_bits = abs_bits if abs_bits > max_bits else max_bits
    return bits_to_float(max_bits)


cdef GradientMagnitudes sum_magnitudes(
    GradientView source, Py_ssize_t start, Py_ssize_t stop, QuantizationScale scale
) noexcept nogil:
    """Return the `GradientMagnitudes` of the rows from `start` to `stop`.

    The exponents are not summed if `source.hessian_factor` is nonzero, because the gradients of
    such a loss are bounded.
    """
    cdef Py_ssize_t i
    cdef int64_t gradient = 0, hessian = 0, exponent_sum = 0, n_nonzero = 0
    cdef int32_t exponent, weight = 1
    for i in range(start, stop):
        gradient += round_to_int64(fabs(scale_gradient(source, i, scale)))
        hessian += round_to_int64(scale_hessian(source, i, scale))
    for i in range(start, start if source.hessian_factor else stop):
        exponent = float_to_bits(source.gradients[i]) >> 23 & 255
        if source.weights != NULL:
            # Fixed point with 6 fractional bits; the factor cancels in the mean exponent. The
            # weight is capped so that no single row determines the mean.
            weight = <int32_t>(64 * (source.weights[i] if source.weights[i] < 1024 else 1024.0))
        exponent_sum += weight * exponent
        n_nonzero += weight if exponent else 0
    return GradientMagnitudes(
        <double>gradient, <double>hessian, <double>exponent_sum, <double>n_nonzero
    )


cdef inline void store_packed_row(
    bint is_compact, double gradient, double hessian, PackingFormat packing,
    void* packed_gradients, Py_ssize_t row,
) noexcept nogil:
    """Round the scaled `gradient` and `hessian`, and store them or the outlier sentinel."""
    cdef uint64_t gradient_shift = packing.compact_shift if is_compact else packing.gradient_shift
    cdef uint64_t hessian_shift = 0 if is_compact else packing.hessian_shift
    cdef uint64_t bits = <uint64_t>round_to_int64(gradient) << gradient_shift
    cdef uint64_t fits = (fabs(gradient) <= packing.max_gradient) & (hessian <= packing.max_hessian)
    bits |= <uint64_t>round_to_int64(hessian) << hessian_shift
    if is_compact:
        (<uint32_t*>packed_gradients)[row] = <uint32_t>(bits if fits else <uint64_t>COMPACT_OUTLIER)
    else:
        (<uint64_t*>packed_gradients)[row] = bits | 1 if fits else 0


cdef inline void pack_range_specialized(
    bint is_compact, GradientView source, Py_ssize_t start, Py_ssize_t stop, PackingFormat packing,
    void* packed_gradients,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        store_packed_row(
            is_compact, scale_gradient(source, i, packing.scale),
            scale_hessian(source, i, packing.scale), packing, packed_gradients, i,
        )


cdef void pack_row_range(
    GradientView source, Py_ssize_t start, Py_ssize_t stop, PackingFormat packing,
    void* packed_gradients,
) noexcept nogil:
    """Write `packed_gradients[start:stop]`, in the packed or the compact format."""
    # Compilers vectorize the loop only if few branches remain in it, so each call below is inlined
    # with constant arguments that eliminate most of them.
    cdef GradientView with_hessians = GradientView(
        source.gradients, source.hessians, source.weights, 0, 0, 0
    )
    cdef GradientView without_hessians = GradientView(
        source.gradients, NULL, source.weights, source.hessian_factor, 0, 0
    )
    if source.hessians != NULL and packing.compact_shift:
        pack_range_specialized(True, with_hessians, start, stop, packing, packed_gradients)
    elif source.hessians != NULL:
        pack_range_specialized(False, with_hessians, start, stop, packing, packed_gradients)
    elif packing.compact_shift:
        pack_range_specialized(True, without_hessians, start, stop, packing, packed_gradients)
    else:
        pack_range_specialized(False, without_hessians, start, stop, packing, packed_gradients)


cdef inline GradientView gather_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, GatherBuffer* buffer
) noexcept nogil:
    """Copy `rows` to `buffer`, so that loops over them vectorize, and return a view of the copy."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        buffer.gradients[i] = source.gradients[rows[i]]
        if source.hessians != NULL:
            buffer.hessians[i] = source.hessians[rows[i]]
        if source.weights != NULL:
            buffer.weights[i] = source.weights[rows[i]]
    source.gradients = buffer.gradients
    if source.hessians != NULL:
        source.hessians = buffer.hessians
    if source.weights != NULL:
        source.weights = buffer.weights
    return source


cdef inline void pack_gathered_rows(
    GradientView source, Py_ssize_t n_rows, PackingFormat packing, uint64_t* output
) noexcept nogil:
    """Write the first `n_rows` rows of `source` to `output`, as int32 if the format is compact."""
    cdef WeightedGradientStats stats[GATHER_ROWS]
    cdef Py_ssize_t i
    for i in range(n_rows):
        stats[i] = quantize_row(source, i, packing.scale)
    for i in range(n_rows if packing.compact_shift else 0):
        store_packed_row(True, stats[i].gradient, stats[i].hessian, packing, output, i)
    for i in range(0 if packing.compact_shift else n_rows):
        store_packed_row(False, stats[i].gradient, stats[i].hessian, packing, output, i)


cdef void pack_sampled_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, PackingFormat packing,
    void* packed_gradients,
) noexcept nogil:
    """Write `packed_gradients[rows]`, with each row divided by its sampling probability."""
    cdef uint64_t packed_chunk[GATHER_ROWS]
    cdef uint32_t compact_row = 0
    cdef GatherBuffer buffer
    cdef GradientView gathered
    cdef Py_ssize_t i, chunk_size
    while n_rows:
        chunk_size = min(n_rows, <Py_ssize_t>GATHER_ROWS)
        gathered = gather_rows(source, rows, chunk_size, &buffer)
        # The first branch gives the most frequent case its own inlined copy with constant NULLs,
        # which the compiler can vectorize.
        if source.hessians == NULL and source.weights == NULL and source.probability_per_hessian:
            gathered.hessians, gathered.weights = NULL, NULL
            pack_gathered_rows(gathered, chunk_size, packing, packed_chunk)
        else:
            pack_gathered_rows(gathered, chunk_size, packing, packed_chunk)
        for i in range(chunk_size):
            if packing.compact_shift:
                memcpy(&compact_row, <char*>packed_chunk + 4 * i, 4)
                (<uint32_t*>packed_gradients)[rows[i]] = compact_row
            else:
                (<uint64_t*>packed_gradients)[rows[i]] = packed_chunk[i]
        rows += chunk_size
        n_rows -= chunk_size


cdef inline WeightedGradientStats quantize_row(
    GradientView source, Py_ssize_t row, QuantizationScale scale
) noexcept nogil:
    """Return the quantized gradient and hessian of `row`.

    With gradient-based sampling they are divided by the row's sampling probability, which makes
    the sums over the sample unbiased.
    """
    cdef double probability, inverse_probability
    if source.probability_per_hessian:
        # The sampler's resolution is 2**-24, so no row is selected with a lower probability.
        probability = max(<double>compute_sampling_probability(source, row), 5.9604644775390625e-08)
        inverse_probability = 1 / min(probability, 1.0)
        scale = QuantizationScale(
            scale.gradient * inverse_probability, scale.hessian * inverse_probability
        )
    cdef double gradient = scale_gradient(source, row, scale)
    cdef double hessian = scale_hessian(source, row, scale)
    return WeightedGradientStats(round_to_double(gradient), round_to_double(hessian), 1)


cdef void quantize_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, QuantizationScale scale,
    WeightedGradientStats* row_stats,
) noexcept nogil:
    """Write the quantized values of `rows[i]` to `row_stats[i]`. Outliers are not excluded."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        row_stats[i] = quantize_row(source, rows[i], scale)


cdef void sum_quantized_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, QuantizationScale scale,
    double weight_scale, WeightedGradientStats* totals,
) noexcept nogil:
    """Add the quantized gradients, hessians and weights of `rows` to `totals`.

    `weight_scale` is the quantized value of a weight of 1.
    """
    cdef GatherBuffer buffer
    cdef GradientView gathered
    cdef Py_ssize_t i, chunk_size
    cdef int64_t gradient = 0, hessian = 0, weight = 0
    while n_rows:
        chunk_size = min(n_rows, <Py_ssize_t>GATHER_ROWS)
        gathered = gather_rows(source, rows, chunk_size, &buffer)
        for i in range(chunk_size):
            gradient += round_to_int64(scale_gradient(gathered, i, scale))
            hessian += round_to_int64(scale_hessian(gathered, i, scale))
            weight += round_to_int64(apply_weight(weight_scale, gathered.weights, i))
        rows += chunk_size
        n_rows -= chunk_size
    totals.gradient += <double>gradient
    totals.hessian += <double>hessian
    totals.weight += <double>weight
