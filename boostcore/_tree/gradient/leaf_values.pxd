from libc.stdint cimport int32_t, uint32_t

from boostcore._kernels.types cimport TreeView
from boostcore._runtime.memory cimport GrowableBuffer
from boostcore._tree.gradient.kernels.row_sampling cimport LeafAccumulator
from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer
from boostcore._tree.kernels.fixed_point cimport (
    GradientView,
    QuantizationScale,
    WeightedGradientStats,
)


cdef class LeafFitter:
    cdef double l1, l2, max_leaf_value
    cdef double learning_rate  # set for each round
    # The outputs of a leaf: the quantizer's single one, or those of a `GradientProjection`.
    cdef int n_outputs
    cdef const GradientView* sources  # by output
    cdef const QuantizationScale* leaf_scales  # by output
    cdef WeightedGradientStats* leaf_sums  # of the last tree; shape (n_outputs, n_nodes)
    cdef GrowableBuffer leaf_sums_buffer
    cdef GradientQuantizer quantizer

    cdef int fit_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, int first_output
    ) except -1 nogil
    cdef int sum_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, WeightedGradientStats* sums
    ) except -1 nogil
    cdef int update_scores(
        self, TreeBuffer tree, const int32_t* partition_nodes, double* scores
    ) except -1 nogil
    cdef double compute_newton_step(
        self, WeightedGradientStats sums, QuantizationScale scale
    ) noexcept nogil


cdef class FullDataLeafFitter(LeafFitter):
    # The arguments of the current parallel tasks.
    cdef TreeView tree_view
    # Shape (n_threads, n_outputs, N_ACCUMULATOR_COPIES, n_nodes).
    cdef LeafAccumulator* accumulators
    cdef double* scores

    cdef GrowableBuffer accumulator_buffer

    cdef int sum_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, WeightedGradientStats* sums
    ) except -1 nogil
    cdef int update_scores(
        self, TreeBuffer tree, const int32_t* partition_nodes, double* scores
    ) except -1 nogil


cdef void add_leaf_values_by_output(
    TreeView tree, const uint32_t* leaves, Py_ssize_t n_rows, double* scores, Py_ssize_t n_values,
    Py_ssize_t output_stride,
) noexcept nogil
