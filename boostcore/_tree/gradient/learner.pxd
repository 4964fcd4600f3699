from libc.stdint cimport uint64_t

from boostcore._kernels.types cimport OutputView
from boostcore._runtime.memory cimport GrowableBuffer
from boostcore._tree.gradient.gradient_projection cimport GradientProjection
from boostcore._tree.gradient.gradient_sampler cimport GradientSampler
from boostcore._tree.gradient.gradient_splitter cimport GradientSplitter
from boostcore._tree.gradient.leaf_values cimport LeafFitter
from boostcore._tree.gradient.line_search cimport LineSearch
from boostcore._tree.growth.grower cimport TreeGrower
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer


cdef class GradientTreeLearner:
    # See `GradientTreeConfig`.
    cdef double row_fraction, n_sampled_rows, max_sampled_rows, n_constant_size_rounds

    cdef GradientProjection projection  # None without vector leaves
    cdef GradientSampler sampler  # the splitter's quantizer; None without gradient-based sampling
    cdef GradientSplitter splitter
    cdef TreeGrower grower
    cdef LeafFitter leaf_fitter
    cdef LeafFitter full_data_leaf_fitter  # for trees on a gradient-based sample
    cdef LineSearch line_search  # None if the loss keeps the Newton leaf values
    cdef GrowableBuffer monotonic_scratch

    cdef void set_learning_rate(self, double learning_rate) noexcept
    cdef int grow_tree(
        self, OutputView output, uint64_t round_index, uint64_t seed, TreeBuffer tree
    ) except -1 nogil
