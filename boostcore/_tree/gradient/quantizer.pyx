"""Convert the gradients and hessians of one tree to integers, before the tree is grown.

Integer sums are exact, so a histogram does not depend on the order of the rows, threads or
workers. A row with the weight w contributes round(w * round(g * scale)), and likewise for h. Its
gradient, hessian and a row count of 1 are *packed* into bit fields of one 64-bit word (see
`PackingFormat`), so that one addition updates all three. Each tree gets one of two formats:

Single-word format
    The fields are wide enough for the sums of all rows, so histograms stay packed. It is used
    whenever it leaves enough precision for a typical row.
Flushed format
    Each row gets a fixed number of bits, and the histogram builder flushes the packed
    accumulators into unpacked ones before they can overflow. The scale follows the typical
    gradient, not the maximum. A row that exceeds its field is an *outlier*, and is added directly
    to the unpacked accumulators at the same scale, so it costs the other rows no precision.

If a row's own values fit in 32 bits, it is stored in that *compact* form to save cache space.
The rounding only affects the choice between nearly tied splits: leaf values use `leaf_scale`.
Each pass over the rows has one task per *shard*, a fixed range of rows of the `DataPartition`.

Several methods take three statistics of (|g|, h), each stored as a `QuantizationScale` pair:
`maximum` bounds every row, `total` bounds the weighted sum, and `typical` is the weighted mean or,
for the gradient, an approximate geometric mean if that is smaller.
"""

from libc.math cimport INFINITY, frexp, ldexp

from boostcore._kernels.types cimport Span
from boostcore._tree.kernels.fixed_point cimport (
    compute_bit_length,
    find_max_abs,
    pack_row_range,
    sum_magnitudes,
)

cdef enum:
    # The typical gradient is quantized with at least about this many bits.
    TYPICAL_GRADIENT_BITS = 8
    # In the flushed format, a hessian above about this multiple of the typical one is an outlier.
    HESSIAN_OUTLIER_RATIO = 64
    # Sums stay below 2**SUM_BITS, where float64 addition and `round_to_int64` are exact.
    SUM_BITS = 50


cdef double ceil_to_power_of_two(double value) noexcept nogil:
    """Return the smallest power of two >= value. Zero counts as the smallest float32."""
    cdef int exponent = 0
    cdef double mantissa = frexp(max(value, 1e-45), &exponent)
    return ldexp(1, exponent - (mantissa == 0.5))


cdef class GradientQuantizer:
    """Select the scales and the packing format for one output's gradients, and pack each row.

    The selection depends only on maxima and weighted sums. It is therefore the same if integer
    weights are replaced by repeated rows, or if the rows are distributed among workers.
    """

    def __cinit__(self, DataPartition partition, weights, loss, DistributedContext context):
        self.arena, self.partition, self.context = Arena(), partition, context
        self.packed_gradients = self.arena.allocate_zeros(8 * partition.columns.n_rows)
        self.shard_magnitudes = <GradientMagnitudes*>self.arena.allocate_zeros(
            partition.n_shards * sizeof(GradientMagnitudes)
        )
        self.source.weights = <const double*>self.arena.pin_array(weights.values, "f8")
        self.source.hessian_factor = loss.hessian_factor
        self.weight_unit, self.weight_bits = weights.unit, weights.n_extra_bits
        self.total_weight, self.reference_weight = weights.total, weights.reference_weight
        self.n_effective_rows = weights.n_effective_rows
        # The two roundings of a row change it by at most w / 2 + 1 / 2.
        self.max_rounding_error = self.total_weight + self.n_effective_rows
        self.leaf_weight_scale = (
            ldexp(1, SUM_BITS) / ceil_to_power_of_two(max(self.total_weight, 1024.0))
        )
        if weights.are_integers and not (loss.hessian_factor or loss.stores_hessians):
            self.gradient_bits, self.hessian_bits = GRADIENT_ONLY_BITS, 0
        else:
            self.gradient_bits, self.hessian_bits = GRADIENT_BITS, HESSIAN_BITS

    cdef int quantize_gradients(
        self, const float* gradients, const float* hessians
    ) except -1 nogil:
        """Measure and pack the rows for one tree. `hessians` is NULL unless they are stored."""
        cdef QuantizationScale total, typical
        # A loss with a hessian_factor has |g| <= 1 and h = factor * |g| * (1 - |g|) <= factor / 4.
        cdef QuantizationScale maximum = QuantizationScale(
            1, 0.25 * ceil_to_power_of_two(self.source.hessian_factor)
        )
        cdef GradientMagnitudes sums
        self.source.gradients, self.source.hessians = gradients, hessians
        if not self.source.hessian_factor:
            self.measure_maximum(&maximum)
        # At this scale, the sums cannot exceed 2**SUM_BITS even if every row has the maximum.
        self.measurement_scale = QuantizationScale(
            self.leaf_weight_scale / maximum.gradient, self.leaf_weight_scale / maximum.hessian
        )
        self.measure_sums(&sums)
        total.gradient = (sums.gradient + self.max_rounding_error) / self.measurement_scale.gradient
        total.hessian = self.total_weight
        if self.source.hessian_factor or hessians != NULL:
            total.hessian = (
                (sums.hessian + self.max_rounding_error) / self.measurement_scale.hessian
            )
        self.leaf_scale.gradient = ldexp(1, SUM_BITS) / ceil_to_power_of_two(total.gradient)
        self.leaf_scale.hessian = ldexp(1, SUM_BITS) / ceil_to_power_of_two(total.hessian)
        self.mean_hessian = total.hessian / self.total_weight
        typical = QuantizationScale(total.gradient / self.total_weight, self.mean_hessian)
        if sums.n_nonzero > 0:
            # A few huge gradients dominate the mean, but hardly change the mean exponent.
            # A float32 with the biased exponent e is less than 2**(e - 126).
            typical.gradient = min(
                typical.gradient, ldexp(1, <int>(sums.exponent_sum / sums.n_nonzero) - 126)
            )
        return self.pack_gradients(maximum, typical, total)

    cdef int pack_gradients(
        self, QuantizationScale maximum, QuantizationScale typical, QuantizationScale total
    ) except -1 nogil:
        """Set `packing` and `fits_packed`, and fill `packed_gradients`."""
        self.set_flushed_format(maximum, typical)
        self.fits_packed = self.try_single_word_format(
            maximum, typical, total, self.n_effective_rows, self.max_rounding_error
        )
        return self.partition.thread_pool.run_parallel(
            pack_shard, <void*>self, self.partition.n_shards
        )

    cdef void set_flushed_format(
        self, QuantizationScale maximum, QuantizationScale typical
    ) noexcept nogil:
        """Set `packing` to the flushed format.

        The bits that one row does not need are divided equally among the three fields, so an
        accumulator can sum about 2**count_bits rows between flushes.
        """
        cdef PackingFormat* packing = &self.packing
        cdef int gradient_bits = self.gradient_bits + self.weight_bits
        cdef int hessian_bits = self.hessian_bits + self.weight_bits
        # `limit` is the largest unweighted value that is not an outlier. Gradients need a sign bit.
        cdef double limit = ldexp(typical.gradient, self.gradient_bits - 1 - TYPICAL_GRADIENT_BITS)
        limit = min(maximum.gradient, ceil_to_power_of_two(limit))
        packing.scale.gradient = min(
            ldexp(1, self.gradient_bits - 1) / limit, self.leaf_scale.gradient
        )
        limit = min(maximum.hessian, ceil_to_power_of_two(HESSIAN_OUTLIER_RATIO * typical.hessian))
        packing.scale.hessian = min(ldexp(1, self.hessian_bits) / limit, self.leaf_scale.hessian)
        packing.max_gradient = ldexp(1, gradient_bits - 1)
        packing.max_hessian = ldexp(1, hessian_bits)
        packing.count_bits = packing.hessian_shift = (64 - gradient_bits - hessian_bits) // 3
        packing.hessian_bits = packing.count_bits + hessian_bits
        packing.gradient_shift = packing.hessian_shift + packing.hessian_bits
        # Both limits are inclusive, so each value needs one more bit in the 32-bit compact form.
        packing.compact_shift = hessian_bits + 1 if gradient_bits + hessian_bits <= 30 else 0

    cdef bint try_single_word_format(
        self, QuantizationScale maximum, QuantizationScale typical, QuantizationScale total,
        double n_rows, double max_rounding_error,
    ) noexcept nogil:
        """Change `packing` from the flushed to the single-word format, and return True.

        If that would leave too little precision, keep the flushed format and return False.
        """
        cdef PackingFormat packing = self.packing
        cdef int gradient_bits
        packing.count_bits = packing.hessian_shift = compute_bit_length(n_rows)
        packing.max_gradient = packing.max_hessian = INFINITY
        packing.compact_shift = 0
        if self.hessian_bits == 0:
            # H is the sum of integer weights. Keep the scale, and test whether the sum of |g| fits.
            packing.hessian_bits = packing.count_bits
            if self.source.weights == NULL:
                # H equals the row count, so they use one field, of 1 bit in a compact row.
                packing.hessian_shift = 0
                packing.compact_shift = maximum.gradient * packing.scale.gradient <= ldexp(1, 29)
            gradient_bits = 1 + compute_bit_length(
                total.gradient * packing.scale.gradient + max_rounding_error
            )
            if gradient_bits > min(SUM_BITS, 64 - packing.hessian_shift - packing.hessian_bits):
                return False
        else:
            # Divide the remaining bits between G and H, and use the largest scales that fit.
            packing.hessian_bits = (62 - packing.count_bits) // 2
            gradient_bits = 64 - packing.count_bits - packing.hessian_bits
            packing.scale.gradient = (
                (ldexp(1, gradient_bits - 1) - max_rounding_error) / total.gradient
            )
            packing.scale.hessian = (
                (ldexp(1, packing.hessian_bits) - max_rounding_error) / total.hessian
            )
            if self.reference_weight * min(
                typical.gradient * packing.scale.gradient, typical.hessian * packing.scale.hessian
            ) < ldexp(1, TYPICAL_GRADIENT_BITS - 1):
                return False
        packing.gradient_shift = 64 - gradient_bits
        self.packing = packing
        return True

    cdef int measure_maximum(self, QuantizationScale* maximum) except -1 nogil:
        """Compute the maxima of |g| and h over all workers, rounded up to powers of two."""
        cdef Py_ssize_t shard
        maximum[0] = QuantizationScale(0, 0)
        self.partition.thread_pool.run_parallel(
            measure_shard_maximum, <void*>self, self.partition.n_shards
        )
        for shard in range(self.partition.n_shards):
            maximum.gradient = max(maximum.gradient, self.shard_magnitudes[shard].gradient)
            maximum.hessian = max(maximum.hessian, self.shard_magnitudes[shard].hessian)
        self.context.allreduce_max(<double*>maximum, 2)
        maximum[0] = QuantizationScale(
            ceil_to_power_of_two(maximum.gradient), ceil_to_power_of_two(maximum.hessian)
        )
        return 0

    cdef int measure_sums(self, GradientMagnitudes* sums) except -1 nogil:
        """Sum |g| and h at `measurement_scale`, and the exponents of g, over all workers."""
        cdef Py_ssize_t shard
        self.partition.thread_pool.run_parallel(
            measure_shard_sums, <void*>self, self.partition.n_shards
        )
        sums[0] = GradientMagnitudes(0, 0, 0, 0)
        for shard in range(self.partition.n_shards):
            sums.gradient += self.shard_magnitudes[shard].gradient
            sums.hessian += self.shard_magnitudes[shard].hessian
            sums.exponent_sum += self.shard_magnitudes[shard].exponent_sum
            sums.n_nonzero += self.shard_magnitudes[shard].n_nonzero
        return self.context.allreduce_sum(<double*>sums, 4)


cdef int measure_shard_maximum(void* quantizer, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span row_range = (<GradientQuantizer>quantizer).partition.get_shard_range(shard)
    cdef Py_ssize_t n_rows = row_range.stop - row_range.start
    cdef GradientView source = (<GradientQuantizer>quantizer).source
    cdef GradientMagnitudes* maximum = &(<GradientQuantizer>quantizer).shard_magnitudes[shard]
    maximum.gradient = find_max_abs(source.gradients + row_range.start, n_rows)
    maximum.hessian = 1
    if source.hessians != NULL:
        maximum.hessian = find_max_abs(source.hessians + row_range.start, n_rows)
    return 0


cdef int measure_shard_sums(void* quantizer, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span row_range = (<GradientQuantizer>quantizer).partition.get_shard_range(shard)
    (<GradientQuantizer>quantizer).shard_magnitudes[shard] = sum_magnitudes(
        (<GradientQuantizer>quantizer).source, row_range.start, row_range.stop,
        (<GradientQuantizer>quantizer).measurement_scale,
    )
    return 0


cdef int pack_shard(void* quantizer, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span row_range = (<GradientQuantizer>quantizer).partition.get_shard_range(shard)
    pack_row_range(
        (<GradientQuantizer>quantizer).source, row_range.start, row_range.stop,
        (<GradientQuantizer>quantizer).packing, (<GradientQuantizer>quantizer).packed_gradients,
    )
    return 0
