"""The losses that depend on one row at a time, with their gradients and hessians.

Each `compute_` function is a `GradientFunction`, which `ScoreUpdater` calls for one block of rows.
To add a loss, write such a function and register a `LossKernel` for it at the end of this file.

The work is split into short loops over stack arrays, because those vectorize and let the CPU
overlap many rows. float32 constants are variables, because a literal would be a double.
"""

from libc.math cimport INFINITY, fabs, fabsf
from libc.stdint cimport int32_t, int64_t, uint16_t

from boostcore._kernels.exp_log cimport exp_double, exp_float, log1p_float, log_float
from boostcore._runtime.simd.simd cimport (
    bits_to_float,
    float_to_bits,
    prefetch_range,
    round_to_double,
    round_to_int64,
)

from boostcore._thresholds.model import LOG_LINK_MAX_LEAF_VALUE, LOG_LOSS_MAX_LEAF_VALUE


cdef void compute_squared_error(LossBlock block, double* losses) noexcept nogil:
    """The reported loss is error**2, and the gradient is that of error**2 / 2."""
    cdef const double* targets = <const double*>block.targets
    cdef Py_ssize_t i
    cdef double error
    for i in range(block.n_rows):
        error = block.scores[i] - targets[i]
        block.gradients[i] = <float>error
        losses[i] = error * error


cdef inline float negate_if(int32_t flag, float value) noexcept nogil:
    """Return -value if `flag` is 1, and value if it is 0, by toggling the sign bit."""
    return bits_to_float(float_to_bits(value) ^ -flag & (-0x7FFFFFFF - 1))


cdef void compute_binary_log_loss(LossBlock block, double* losses) noexcept nogil:
    """With z the log-odds of the wrong class, the loss is log(1 + exp(-|z|)) + max(z, 0)."""
    cdef const uint16_t* targets = <const uint16_t*>block.targets
    cdef float values[MAX_BLOCK_ROWS]  # z, and then the loss
    cdef float odds[MAX_BLOCK_ROWS]  # exp(-|z|), which cannot overflow
    cdef Py_ssize_t i
    cdef float unity = 1, zero = 0
    for i in range(block.n_rows):
        values[i] = negate_if(targets[i], <float>block.scores[i])
    for i in range(block.n_rows):
        odds[i] = exp_float(-fabsf(values[i]))
    for i in range(block.n_rows):
        block.gradients[i] = negate_if(
            targets[i], (unity if values[i] > zero else odds[i]) / (unity + odds[i])
        )
        values[i] = log1p_float(odds[i]) + (values[i] if values[i] > zero else zero)
    for i in range(block.n_rows):
        losses[i] = values[i]


cdef void compute_multiclass_log_loss(LossBlock block, double* losses) noexcept nogil:
    """Softmax cross-entropy. The gradient arrays hold the exponentials until the last loop."""
    cdef const uint16_t* targets = <const uint16_t*>block.targets
    cdef double max_scores[MAX_BLOCK_ROWS]
    cdef float exp_sums[MAX_BLOCK_ROWS]
    cdef const double* scores
    cdef float* gradients
    cdef Py_ssize_t i
    cdef int32_t output
    cdef float unity = 1, zero = 0
    for i in range(block.n_rows):
        max_scores[i], exp_sums[i] = block.scores[i], 0
    for output in range(1, block.n_outputs):
        scores = block.scores + output * block.score_stride
        for i in range(block.n_rows):
            max_scores[i] = scores[i] if scores[i] > max_scores[i] else max_scores[i]
    for output in range(block.n_outputs):
        scores = block.scores + output * block.score_stride
        gradients = block.gradients + output * block.gradient_stride
        for i in range(block.n_rows):
            gradients[i] = <float>(scores[i] - max_scores[i])
        # Prefetch the next block, since the hardware prefetcher cannot track a stream per class.
        prefetch_range(scores + block.n_rows, sizeof(double) * block.n_rows)
        prefetch_range(gradients + block.n_rows, sizeof(float) * block.n_rows)
        for i in range(block.n_rows):
            gradients[i] = exp_float(gradients[i])
            exp_sums[i] += gradients[i]
    for i in range(block.n_rows):
        losses[i] = max_scores[i] - block.scores[targets[i] * block.score_stride + i]
    for i in range(block.n_rows):
        losses[i] += log_float(exp_sums[i])
    for output in range(block.n_outputs):
        gradients = block.gradients + output * block.gradient_stride
        for i in range(block.n_rows):
            gradients[i] = gradients[i] / exp_sums[i] - (unity if targets[i] == output else zero)


cdef void compute_exponential_loss(LossBlock block, double* losses) noexcept nogil:
    """AdaBoost's loss exp(-y * score), with y = -1 for class 0 and y = 1 for class 1."""
    cdef const uint16_t* targets = <const uint16_t*>block.targets
    cdef Py_ssize_t i
    for i in range(block.n_rows):
        losses[i] = exp_clipped((1 - 2 * <int32_t>targets[i]) * block.scores[i])
    for i in range(block.n_rows):
        block.hessians[i] = <float>losses[i]
        block.gradients[i] = negate_if(targets[i], block.hessians[i])


cdef inline double exp_clipped(double x) noexcept nogil:
    """Return exp(min(x, 300)), whose product with any valid target is finite."""
    return exp_double(x if x < 300 else 300.0)


cdef inline void store_deviance(
    LossBlock block, Py_ssize_t i, double gradient, double hessian, double half_deviance,
    double* losses,
) noexcept nogil:
    """Store row `i` of a log-link loss. `half_deviance` omits the terms without the score."""
    block.gradients[i], block.hessians[i] = <float>gradient, <float>hessian
    losses[i] = 2 * half_deviance - block.min_losses[i]


cdef void compute_poisson_deviance(LossBlock block, double* losses) noexcept nogil:
    cdef const double* targets = <const double*>block.targets
    cdef Py_ssize_t i
    cdef double score, mean
    for i in range(block.n_rows):
        losses[i] = exp_clipped(block.scores[i] - block.log_target_unit)
    for i in range(block.n_rows):
        score, mean = block.scores[i] - block.log_target_unit, losses[i]
        store_deviance(block, i, mean - targets[i], mean, mean - targets[i] * score, losses)


cdef void compute_gamma_deviance(LossBlock block, double* losses) noexcept nogil:
    cdef const double* targets = <const double*>block.targets
    cdef Py_ssize_t i
    cdef double ratio  # target / predicted mean
    for i in range(block.n_rows):
        losses[i] = targets[i] * exp_clipped(block.log_target_unit - block.scores[i])
    for i in range(block.n_rows):
        ratio = losses[i]
        store_deviance(
            block, i, 1 - ratio, ratio, block.scores[i] - block.log_target_unit + ratio, losses
        )


cdef void compute_tweedie_deviance(LossBlock block, double* losses) noexcept nogil:
    """With power p, half the deviance is target_term / (p - 1) + mean_term / (2 - p).

    Here target_term = target * mean**(1 - p), and mean_term = mean**(2 - p).
    """
    cdef const double* targets = <const double*>block.targets
    cdef double mean_terms[MAX_BLOCK_ROWS]
    cdef double p_minus_1 = block.parameter - 1, two_minus_p = 2 - block.parameter
    cdef double target_term, mean_term
    cdef Py_ssize_t i
    for i in range(block.n_rows):
        losses[i] = targets[i] * exp_clipped(p_minus_1 * (block.log_target_unit - block.scores[i]))
    for i in range(block.n_rows):
        mean_terms[i] = exp_clipped(two_minus_p * (block.scores[i] - block.log_target_unit))
    for i in range(block.n_rows):
        target_term, mean_term = losses[i], mean_terms[i]
        store_deviance(
            block, i, mean_term - target_term, two_minus_p * mean_term + p_minus_1 * target_term,
            target_term * (1 / p_minus_1) + mean_term * (1 / two_minus_p), losses,
        )


cdef inline void compute_pinball_loss(
    LossBlock block, double quantile, double factor, double* losses
) noexcept nogil:
    """The pinball loss times `factor`. Its gradient is taken as 0 where the error is 0."""
    cdef const double* targets = <const double*>block.targets
    cdef Py_ssize_t i
    cdef double error, slope
    for i in range(block.n_rows):
        error = block.scores[i] - targets[i]
        slope = factor * ((1 - quantile if error > 0 else 0.0) - (quantile if error < 0 else 0.0))
        block.gradients[i] = <float>slope
        losses[i] = slope * error


cdef void compute_absolute_error(LossBlock block, double* losses) noexcept nogil:
    compute_pinball_loss(block, 0.5, 2, losses)


cdef void compute_quantile_loss(LossBlock block, double* losses) noexcept nogil:
    compute_pinball_loss(block, block.parameter, 1, losses)


cdef void compute_huber_loss(LossBlock block, double* losses) noexcept nogil:
    """Gradients use this round's delta. The loss uses a fixed delta, to compare rounds."""
    cdef const double* targets = <const double*>block.targets
    cdef Py_ssize_t i
    cdef double error, clipped_abs_error
    for i in range(block.n_rows):
        error = block.scores[i] - targets[i]
        block.gradients[i] = <float>max(min(error, block.huber_delta), -block.huber_delta)
        clipped_abs_error = min(fabs(error), block.parameter)
        losses[i] = clipped_abs_error * (fabs(error) - clipped_abs_error / 2)


cdef double sum_scaled_losses(
    const double* losses, const double* weights, Py_ssize_t n_rows, double scale
) noexcept nogil:
    """Return the weighted sum of `losses` * `scale`. `weights` may be NULL.

    Each term is rounded to an integer, so the sum does not depend on the order of the rows. A term
    saturates at 2**50, which makes the caller retry with a smaller scale.
    """
    cdef Py_ssize_t i
    cdef int64_t total = 0
    cdef double loss, max_loss = 1125899906842624.0  # 2**50
    for i in range(n_rows):
        loss = fabs(losses[i]) * scale  # rounding errors can make a deviance slightly negative
        if weights != NULL:
            # Rounding first makes an integer weight k exactly equivalent to k copies of the row.
            loss = round_to_double(loss) * weights[i]
        total += round_to_int64(loss if loss < max_loss else max_loss)
    return <double>total


cdef class LossKernel:
    """The gradient function of a loss, and the properties of the loss that training depends on.

    Attributes
    ----------
    link : str
        The link function, as in `Model.link`. It also determines the base score and the scaling of
        the targets.
    domain : {"real", "non-negative", "positive"}
        The valid targets.
    stores_hessians : bool
        Whether the gradient function writes hessians. Otherwise `hessian_factor` defines them.
    hessian_factor : float
        If nonzero, |gradient| <= 1 and hessian = hessian_factor * |gradient| * (1 - |gradient|).
        If zero, the hessian is 1 or is stored.
    max_leaf_value : float
        Bound on the magnitude of a leaf value, as a Newton step overshoots if the hessian is tiny.
    is_joint : bool
        Whether one call of the gradient function processes all outputs.
    uses_line_search : bool
        Whether leaf values are quantiles of the residuals instead of Newton steps.
    loss_degree : callable
        Maps the loss's parameter to its degree of homogeneity: multiplying targets and predictions
        by c multiplies the loss by c**degree.
    gradient_degree : int
        The degree by which parameters that are compared with gradients, such as the L1 penalty, are
        converted to the target unit.
    """

    def __init__(
        self, str link, *, str domain="real", bint stores_hessians=False, double hessian_factor=0,
        double max_leaf_value=INFINITY, bint uses_line_search=False, loss_degree=0,
        int gradient_degree=0,
    ):
        self.link, self.domain, self.is_joint = link, domain, link == "softmax"
        self.stores_hessians, self.hessian_factor = stores_hessians, hessian_factor
        self.max_leaf_value, self.uses_line_search = max_leaf_value, uses_line_search
        self.loss_degree = loss_degree if callable(loss_degree) else lambda _: loss_degree
        self.gradient_degree = gradient_degree


cdef LossKernel bind_kernel(GradientFunction compute_gradients, LossKernel kernel):
    """Set the gradient function, which a Python constructor cannot receive, and return `kernel`."""
    kernel.compute_gradients = compute_gradients
    return kernel


def _make_log_loss_kernel(int n_classes):
    if n_classes == 2:
        return bind_kernel(
            compute_binary_log_loss,
            LossKernel("logit", hessian_factor=1, max_leaf_value=LOG_LOSS_MAX_LEAF_VALUE),
        )
    # Friedman's factor K / (K - 1) corrects for K scores having only K - 1 degrees of freedom.
    factor = n_classes / (n_classes - 1.0)
    return bind_kernel(
        compute_multiclass_log_loss,
        LossKernel("softmax", hessian_factor=factor, max_leaf_value=LOG_LOSS_MAX_LEAF_VALUE),
    )


def _make_exponential_kernel(int n_classes):
    if n_classes > 2:
        raise ValueError(f"loss='exponential' needs two classes, but y has {n_classes}.")
    return bind_kernel(compute_exponential_loss, LossKernel("half_logit", stores_hessians=True))


cdef LossKernel make_deviance_kernel(GradientFunction compute_gradients, str domain, loss_degree):
    kernel = LossKernel(
        "log", domain=domain, stores_hessians=True, max_leaf_value=LOG_LINK_MAX_LEAF_VALUE,
        loss_degree=loss_degree,
    )
    return bind_kernel(compute_gradients, kernel)


def make_link_only_kernel(str link):
    """Return a kernel without a gradient function, for a ranking or custom loss."""
    return LossKernel(link, stores_hessians=True)


# Both are keyed by the `loss` parameter. A factory takes the number of classes.
CLASSIFICATION_KERNEL_FACTORIES = {
    "log_loss": _make_log_loss_kernel,
    "exponential": _make_exponential_kernel,
}
REGRESSION_KERNELS = {
    "squared_error": bind_kernel(
        compute_squared_error, LossKernel("identity", loss_degree=2, gradient_degree=1)
    ),
    "absolute_error": bind_kernel(
        compute_absolute_error, LossKernel("identity", uses_line_search=True, loss_degree=1)
    ),
    "huber": bind_kernel(
        compute_huber_loss,
        LossKernel("identity", uses_line_search=True, loss_degree=2, gradient_degree=1),
    ),
    "quantile": bind_kernel(
        compute_quantile_loss, LossKernel("identity", uses_line_search=True, loss_degree=1)
    ),
    "poisson": make_deviance_kernel(compute_poisson_deviance, "non-negative", 1),
    "gamma": make_deviance_kernel(compute_gamma_deviance, "positive", 0),
    "tweedie": make_deviance_kernel(
        compute_tweedie_deviance, "non-negative", lambda power: 2 - power
    ),
}
