from boostcore._distributed.distributed_context cimport DistributedContext
from boostcore._kernels.types cimport OutputView
from boostcore._loss.kernels.gradient cimport LossBlock, LossKernel
from boostcore._runtime.memory cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool


cdef class ScoreUpdater:
    # The class docstring describes these.
    cdef readonly object raw_scores, gradient_array, hessian_array, huber_delta_array
    cdef Py_ssize_t n_rows, n_outputs
    cdef Py_ssize_t block_rows  # rows per call of the loss kernel
    cdef Py_ssize_t target_itemsize  # in bytes
    cdef Py_ssize_t target_stride  # elements between outputs; 0 if all outputs have the same target
    cdef Py_ssize_t n_kernel_calls  # per block: 1 for a joint loss, else `n_outputs`
    cdef double* scores  # the data of `raw_scores`
    cdef float* gradients  # the data of `gradient_array`
    cdef float* hessians  # the data of `hessian_array`; NULL unless the loss stores hessians
    cdef bint keeps_gradients
    cdef const char* targets
    cdef const double* weights  # NULL for unit weights
    cdef double* min_losses  # shaped as the targets; NULL unless the link is "log"
    cdef const double* parameters  # `Loss.parameters`
    cdef const double* quantiles  # `Loss.quantiles`
    cdef const double* huber_deltas  # the data of `huber_delta_array`
    cdef double log_target_unit, total_weight
    cdef int scale_exponent  # losses are multiplied by 2**scale_exponent before they are rounded
    cdef double* thread_totals  # each thread's partial sum, THREAD_TOTAL_STRIDE elements apart
    cdef LossKernel kernel
    cdef ThreadPool thread_pool
    cdef readonly DistributedContext context
    cdef Arena arena

    cdef OutputView get_output(self, Py_ssize_t output) noexcept nogil
    cdef int compute_min_losses(self, Py_ssize_t n_targets) except -1
    cdef double compute_scaled_loss(self) except -1 nogil
    cdef LossBlock get_block(
        self, Py_ssize_t first_row, Py_ssize_t output, int thread_index
    ) noexcept nogil
