cdef enum:
    MAX_BLOCK_ROWS = 512  # the length of the stack arrays that hold a value per row of a block


cdef struct LossBlock:
    # The arrays of consecutive rows, for one output. Only a joint loss processes all `n_outputs`
    # at once: output k is at `scores + k * score_stride` and `gradients + k * gradient_stride`.
    Py_ssize_t n_rows, n_outputs
    const void* targets  # uint16 class indices, or doubles in the target unit
    const double* scores  # raw scores
    Py_ssize_t score_stride
    float* gradients
    float* hessians  # NULL unless the loss stores hessians
    Py_ssize_t gradient_stride
    const double* min_losses  # log link only: each row's loss for an exact prediction
    double log_target_unit  # log link only: subtracted from a score to match the scaled targets
    double parameter  # the quantile, the Tweedie power, or the delta of the reported Huber loss
    double huber_delta  # the delta of this round's Huber gradients


# Writes the block's gradients, any stored hessians, and each row's loss. All are unweighted.
ctypedef void (*GradientFunction)(LossBlock block, double* losses) noexcept nogil


cdef class LossKernel:
    cdef GradientFunction compute_gradients  # NULL for a custom or ranking loss
    # The class docstring describes these.
    cdef readonly str link, domain
    cdef readonly double hessian_factor, max_leaf_value
    cdef readonly bint is_joint, stores_hessians, uses_line_search
    cdef readonly object loss_degree, gradient_degree


cdef double sum_scaled_losses(
    const double* losses, const double* weights, Py_ssize_t n_rows, double scale
) noexcept nogil
