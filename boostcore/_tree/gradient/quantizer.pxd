from boostcore._distributed.distributed_context cimport DistributedContext
from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.kernels.fixed_point cimport (
    GradientMagnitudes,
    GradientView,
    PackingFormat,
    QuantizationScale,
)

cdef enum:
    # Bits per row in the flushed format, before the extra bits for sample weights.
    GRADIENT_BITS = 15
    HESSIAN_BITS = 13
    # Replaces GRADIENT_BITS if each row's hessian is its integer weight, and needs no other bits.
    GRADIENT_ONLY_BITS = 22


cdef class GradientQuantizer:
    # Set for each tree by `quantize_gradients`.
    cdef GradientView source
    cdef void* packed_gradients  # a uint64 per row, or an int32 if packing.compact_shift != 0
    cdef PackingFormat packing  # for histograms
    cdef bint fits_packed  # True for the single-word format, False for the flushed format
    cdef QuantizationScale leaf_scale  # for leaf values: the sum of all rows has about 50 bits
    cdef double mean_hessian  # per unit of weight
    cdef QuantizationScale measurement_scale  # for `measure_sums`

    # Fixed for the fit. Weights are those of `SampleWeights.values`, summed over all workers.
    cdef double leaf_weight_scale  # like leaf_scale, for weights
    cdef double weight_unit  # the user's sample weight that corresponds to a weight of 1
    cdef double total_weight, reference_weight, n_effective_rows
    cdef double max_rounding_error  # of any quantized sum
    cdef int gradient_bits, hessian_bits, weight_bits  # per row, in the flushed format

    cdef GradientMagnitudes* shard_magnitudes  # the result of each shard's task
    cdef DataPartition partition
    cdef DistributedContext context
    cdef Arena arena

    cdef int quantize_gradients(self, const float* gradients, const float* hessians) except -1 nogil
    cdef int pack_gradients(
        self, QuantizationScale maximum, QuantizationScale typical, QuantizationScale total
    ) except -1 nogil
    cdef int measure_maximum(self, QuantizationScale* maximum) except -1 nogil
    cdef int measure_sums(self, GradientMagnitudes* sums) except -1 nogil
    cdef void set_flushed_format(
        self, QuantizationScale maximum, QuantizationScale typical
    ) noexcept nogil
    cdef bint try_single_word_format(
        self, QuantizationScale maximum, QuantizationScale typical, QuantizationScale total,
        double n_rows, double max_rounding_error,
    ) noexcept nogil


cdef double ceil_to_power_of_two(double value) noexcept nogil
