"""The loop of `GradientProjection`."""

from libc.math cimport fabsf


cdef void add_projected_output(
    GradientView source, float coefficient, Py_ssize_t start, Py_ssize_t stop, float* gradients,
    float* hessians,
) noexcept nogil:
    """Add coefficient * g to `gradients[start:stop]`, and coefficient**2 * h to `hessians`.

    `hessians` is not accessed if the hessian of `source` is constant.
    """
    cdef Py_ssize_t i
    cdef float abs_gradient, hessian_coefficient = coefficient * coefficient
    for i in range(start, stop):
        gradients[i] += coefficient * source.gradients[i]
    if source.hessians != NULL:
        for i in range(start, stop):
            hessians[i] += hessian_coefficient * source.hessians[i]
    elif source.hessian_factor:
        hessian_coefficient *= <float>source.hessian_factor
        for i in range(start, stop):
            abs_gradient = fabsf(source.gradients[i])
            hessians[i] += hessian_coefficient * abs_gradient * (<float>1 - abs_gradient)
