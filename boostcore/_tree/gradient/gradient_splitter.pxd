from libc.stdint cimport int8_t, uint64_t

from boostcore._kernels.types cimport Span
from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.growth.splitter cimport NodeTask, Splitter
from boostcore._tree.kernels.prefix_sums cimport BlockFeature
from boostcore._tree.kernels.split cimport SplitInfo, SplitParams


cdef struct FeatureGainBound:
    const BlockFeature* feature
    double max_gain


cdef struct GradientWorkspace:
    # Scratch memory of one thread.
    double* unpacked_histogram  # of one feature
    FeatureGainBound* gain_bounds  # of the features of the current task


cdef class GradientSplitter(Splitter):
    # As configured. min_category_hessian and min_category_set_hessian are numbers of rows here.
    cdef SplitParams unscaled_params
    cdef SplitParams params  # in the quantized units of the current tree
    cdef const int8_t* monotonic_cst  # 1, -1 or 0 for each feature; NULL without constraints
    cdef uint64_t exact_search_period
    cdef Py_ssize_t min_cached_unpacked_rows  # min_cached_rows for unpacked histograms
    cdef bint drops_constant_features
    cdef GradientWorkspace* gradient_workspaces  # one per thread
    cdef GradientQuantizer quantizer

    cdef void rescale_params(self) noexcept nogil
    cdef void build_histogram(
        self, const NodeTask* task, int block_index, Span row_range, double* histogram,
        int thread_index,
    ) noexcept nogil
    cdef bint check_splittable(
        self, const NodeTask* task, const BlockFeature* feature
    ) noexcept nogil
    cdef SplitParams make_feature_params(
        self, const NodeTask* task, const BlockFeature* feature
    ) noexcept nogil
    cdef SplitParams make_params_from_sums(
        self, const NodeTask* task, int feature_index, double gradient, double hessian
    ) noexcept nogil
    cdef void search_with_gain_bounds(
        self, const NodeTask* task, int thread_index, SplitInfo* best_split
    ) noexcept nogil
    cdef void search_feature(
        self, const NodeTask* task, const BlockFeature* feature, int thread_index,
        SplitInfo* best_split,
    ) noexcept nogil
