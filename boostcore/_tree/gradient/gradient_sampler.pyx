"""Gradient-based row sampling: select the splits of a tree from an importance sample of the rows.

The purpose is that of LightGBM's GOSS. For a sample of about n rows, a row with the weight w is
included independently with the probability

    p = min(1, w * (|g| / g0 + h / h0)),
    g0 = sum(w * |g|) / (f * n),    h0 = sum(w * h) / ((1 - f) * n),

where f is SAMPLING_GRADIENT_FRACTION. Its gradient and hessian are divided by p, so histogram
sums are unbiased. Rows with a large gradient or weight, such as those of a rare class, have p = 1.
Any other sampled row contributes at most g0 to |G| and at most h0 to H.

In g0, the mean of |g| is capped at SAMPLING_MAX_MEAN_GRADIENT_RATIO times the *typical* gradient,
which outliers barely affect. `quantizer.pyx` defines the arguments `maximum`, `typical`, `total`.

Only the splits depend on the sample: `FullDataLeafFitter` computes leaf values from all rows.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from boostcore._kernels.types cimport Span
from boostcore._tree.gradient.kernels.row_sampling cimport sample_by_gradient
from boostcore._tree.gradient.quantizer cimport GRADIENT_BITS, HESSIAN_BITS
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.kernels.fixed_point cimport pack_sampled_rows

from boostcore._thresholds import model

cdef double SAMPLING_GRADIENT_FRACTION = model.SAMPLING_GRADIENT_FRACTION
cdef double SAMPLING_MAX_MEAN_GRADIENT_RATIO = model.SAMPLING_MAX_MEAN_GRADIENT_RATIO

cdef enum:
    # The range of a row's fields in the flushed format, as multiples of g0 and h0. Only a row with
    # p = 1 can exceed it and become an outlier.
    GRADIENT_RANGE_FACTOR = 16
    HESSIAN_RANGE_FACTOR = 8


cdef class GradientSampler(GradientQuantizer):
    """A quantizer that also samples the rows, and makes the sample the root of `partition`.

    Set `sample_size` and `seed` before each call of `quantize_gradients`.
    """

    def __cinit__(self, *quantizer_arguments):
        self.unsampled_bits[:] = [self.gradient_bits, self.hessian_bits, self.weight_bits]

    cdef int pack_gradients(
        self, QuantizationScale maximum, QuantizationScale typical, QuantizationScale total
    ) except -1 nogil:
        if self.sample_size == 0:
            self.gradient_bits, self.hessian_bits = self.unsampled_bits[0], self.unsampled_bits[1]
            self.weight_bits = self.unsampled_bits[2]
            self.source.probability_per_gradient = self.source.probability_per_hessian = 0
            return GradientQuantizer.pack_gradients(self, maximum, typical, total)
        # (g0, h0). Without the cap, a few huge gradients would make p tiny for all other rows.
        cdef QuantizationScale row_limit = QuantizationScale(
            min(
                total.gradient,
                SAMPLING_MAX_MEAN_GRADIENT_RATIO * typical.gradient * self.total_weight,
            ),
            total.hessian,
        )
        row_limit.gradient /= self.sample_size * SAMPLING_GRADIENT_FRACTION
        row_limit.hessian /= self.sample_size * (1 - SAMPLING_GRADIENT_FRACTION)
        self.source.probability_per_gradient = <float>min(1 / row_limit.gradient, 1e30)
        self.source.probability_per_hessian = <float>min(1 / row_limit.hessian, 1e30)
        self.partition.reset_root(False)
        self.partition.thread_pool.run_parallel(sample_shard, <void*>self, self.partition.n_shards)
        cdef double n_sampled = self.partition.count_rows(0)
        self.context.allreduce_sum(&n_sampled, 1)
        # Division by p makes every hessian different, and cancels the weight.
        self.gradient_bits, self.hessian_bits, self.weight_bits = GRADIENT_BITS, HESSIAN_BITS, 0
        self.set_flushed_format(
            QuantizationScale(
                GRADIENT_RANGE_FACTOR * row_limit.gradient, HESSIAN_RANGE_FACTOR * row_limit.hessian
            ),
            row_limit,
        )
        # Rows with p = 1 sum to at most `total`, and each other row adds at most `row_limit`.
        total.gradient += n_sampled * row_limit.gradient
        total.hessian += n_sampled * row_limit.hessian
        self.fits_packed = (
            self.source.weights == NULL
            and n_sampled > 0
            and self.try_single_word_format(
                maximum, QuantizationScale(row_limit.gradient, row_limit.hessian / 2), total,
                n_sampled, 2 * n_sampled,
            )
        )
        return self.partition.thread_pool.run_parallel(
            pack_sampled_shard, <void*>self, self.partition.n_shards
        )


cdef int sample_shard(void* sampler, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef void* partition = <void*>(<GradientSampler>sampler).partition
    cdef Span row_range = (<DataPartition>partition).get_shard_range(shard)
    # The kernel stores whole vectors, which could overwrite the next shard's rows.
    cdef uint32_t* scratch = (
        (<DataPartition>partition).scratch + thread_index * (<DataPartition>partition).scratch_size
    )
    cdef Py_ssize_t n_sampled = sample_by_gradient(
        (<GradientSampler>sampler).source, row_range, (<GradientSampler>sampler).seed,
        (<GradientSampler>sampler).context.global_row_indices,
        (<DataPartition>partition).row_bitset, scratch,
    )
    memcpy((<DataPartition>partition).rows + row_range.start, scratch, 4 * n_sampled)
    (<DataPartition>partition).spans[shard] = Span(
        row_range.start, row_range.start + <uint32_t>n_sampled
    )
    return 0


cdef int pack_sampled_shard(void* sampler, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span span = (<GradientSampler>sampler).partition.spans[shard]
    pack_sampled_rows(
        (<GradientSampler>sampler).source, (<GradientSampler>sampler).partition.rows + span.start,
        span.stop - span.start, (<GradientSampler>sampler).packing,
        (<GradientSampler>sampler).packed_gradients,
    )
    return 0
