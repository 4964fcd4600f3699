from boostcore._tree.kernels.fixed_point cimport GradientView


cdef void add_projected_output(
    GradientView source, float coefficient, Py_ssize_t start, Py_ssize_t stop, float* gradients,
    float* hessians,
) noexcept nogil
