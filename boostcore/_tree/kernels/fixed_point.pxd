"""Types and inline functions of gradient quantization. `fixed_point.pyx` defines the formats."""

from libc.math cimport fabs, fabsf, frexp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from boostcore._runtime.simd.simd cimport round_to_double

cdef enum:
    # Marks an outlier in the compact format (INT32_MIN). The packed format uses 0.
    COMPACT_OUTLIER = -0x7FFFFFFF - 1


cdef struct GradientView:
    # The floating-point derivatives of the loss for one output. Arrays have shape (n_rows,).
    const float* gradients
    const float* hessians  # NULL if the hessian is constant or follows from the gradient
    const double* weights  # NULL if every weight is 1
    # If `hessians` is NULL, the hessian is hessian_factor * |gradient| * (1 - |gradient|), as for
    # log loss. If hessian_factor is also 0, the hessian is 1.
    double hessian_factor
    # Coefficients of `compute_sampling_probability`. Both are 0 without gradient-based sampling.
    float probability_per_gradient, probability_per_hessian


cdef struct QuantizationScale:
    # The quantized gradient of a row is round(weight * round(gradient * scale.gradient)), and
    # likewise for the hessian.
    double gradient, hessian


cdef struct PackingFormat:
    # The bit layout of a packed word. `GradientQuantizer` selects it for each tree.
    QuantizationScale scale
    # The count field starts at bit 0, and the gradient field extends to bit 63. If the hessian sum
    # equals the row count, both use one field: hessian_shift is 0.
    int count_bits, hessian_shift, hessian_bits, gradient_shift
    # If nonzero, rows are stored in the compact format, with the gradient at this bit offset.
    int compact_shift
    # A row is an outlier if its quantized |gradient| or hessian exceeds these.
    double max_gradient, max_hessian


cdef struct GradientMagnitudes:
    # Weighted sums over rows, from which `GradientQuantizer` selects the scale.
    double gradient, hessian  # of the quantized absolute values
    # Of the gradients' biased float32 exponents, and of the rows whose exponent is nonzero. The
    # ratio is the mean exponent, a measure of magnitude that is robust to outliers.
    double exponent_sum, n_nonzero


cdef struct WeightedGradientStats:
    # Quantized values of one row, or their sums over several rows. All are integer-valued.
    double gradient, hessian, weight


cdef inline int compute_bit_length(double value) noexcept nogil:
    """Return the number of bits that the integers from 0 to `value` need."""
    cdef int exponent = 0
    frexp(value, &exponent)
    return exponent


cdef inline double apply_weight(double value, const double* weights, Py_ssize_t row) noexcept nogil:
    """Return round(value) * weights[row], or `value` without weights. The caller rounds again."""
    return value if weights == NULL else round_to_double(value) * weights[row]


cdef inline double scale_gradient(
    GradientView source, Py_ssize_t row, QuantizationScale scale
) noexcept nogil:
    """Return the scaled and weighted gradient of `row`, before the final rounding."""
    return apply_weight(source.gradients[row] * scale.gradient, source.weights, row)


cdef inline double scale_hessian(
    GradientView source, Py_ssize_t row, QuantizationScale scale
) noexcept nogil:
    """Return the scaled and weighted hessian of `row`, before the final rounding."""
    cdef double abs_gradient = fabs(<double>source.gradients[row]), hessian = scale.hessian
    if source.hessians != NULL:
        hessian = source.hessians[row] * scale.hessian
    elif source.hessian_factor:
        hessian = abs_gradient * (1 - abs_gradient) * (source.hessian_factor * scale.hessian)
    return apply_weight(hessian, source.weights, row)


cdef inline float compute_sampling_probability(GradientView source, Py_ssize_t row) noexcept nogil:
    """Return the probability that gradient-based sampling selects `row`, not clipped to 1."""
    cdef float abs_gradient = fabsf(source.gradients[row]), hessian = 1, probability
    if source.hessians != NULL:
        hessian = source.hessians[row]
    elif source.hessian_factor:
        hessian = abs_gradient * (<float>1 - abs_gradient) * <float>source.hessian_factor
    probability = (
        abs_gradient * source.probability_per_gradient + hessian * source.probability_per_hessian
    )
    return probability if source.weights == NULL else probability * <float>source.weights[row]


cdef inline uint64_t expand_compact_row(int32_t compact_row, PackingFormat packing) noexcept nogil:
    """Convert a row from the compact format to a packed word with a count of 1."""
    cdef uint64_t gradient = <uint64_t><int64_t>(compact_row >> packing.compact_shift)
    cdef uint64_t hessian = compact_row & (1 << packing.compact_shift) - 1
    return gradient << packing.gradient_shift | hessian << packing.hessian_shift | 1


cdef float find_max_abs(const float* values, Py_ssize_t n_values) noexcept nogil
cdef GradientMagnitudes sum_magnitudes(
    GradientView source, Py_ssize_t start, Py_ssize_t stop, QuantizationScale scale
) noexcept nogil
cdef void pack_row_range(
    GradientView source, Py_ssize_t start, Py_ssize_t stop, PackingFormat packing,
    void* packed_gradients,
) noexcept nogil
cdef void pack_sampled_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, PackingFormat packing,
    void* packed_gradients,
) noexcept nogil
cdef void quantize_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, QuantizationScale scale,
    WeightedGradientStats* row_stats,
) noexcept nogil
cdef void sum_quantized_rows(
    GradientView source, const uint32_t* rows, Py_ssize_t n_rows, QuantizationScale scale,
    double weight_scale, WeightedGradientStats* totals,
) noexcept nogil
