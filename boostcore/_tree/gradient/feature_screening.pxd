from libc.stdint cimport int32_t, uint64_t

from boostcore._tree.gradient.gradient_splitter cimport GradientSplitter


cdef struct FeatureGain:
    double gain
    int32_t feature


cdef class ScreeningSplitter(GradientSplitter):
    cdef Py_ssize_t n_screened_features
    cdef uint64_t unscreened_tree_period
    cdef FeatureGain* root_gains  # one for each feature that has a histogram
