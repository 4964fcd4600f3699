"""Declarations of `column_sampler.pyx`."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins
from boostcore._tree.kernels.histogram cimport ColumnSelection


cdef class ColumnSampler:
    cdef Py_ssize_t n_features, features_per_tree, features_per_node
    cdef uint8_t* tree_mask  # the feature mask of the current tree
    # Per feature block: the columns to accumulate, a superset of those with a feature in tree_mask.
    cdef ColumnSelection* column_selections
    cdef int32_t* all_features  # 0 to n_features - 1
    cdef int32_t* tree_features  # the current tree's sample; shape (features_per_tree,)
    cdef int32_t* shuffled_features  # output of `sample_features`
    cdef int32_t* allowed_features  # scratch of `sample_node_features`
    cdef RowMajorBins row_major_bins
    cdef Arena arena

    cdef void sample_tree_features(self, uint64_t seed) noexcept nogil
    cdef void select_block_columns(self, const uint8_t* feature_mask) noexcept nogil
    cdef const uint8_t* sample_node_features(
        self, uint64_t seed, const uint8_t* allowed_mask, uint8_t* output_mask
    ) noexcept nogil
    cdef void sample_features(
        self, const int32_t* candidates, Py_ssize_t n_candidates, Py_ssize_t n_selected,
        uint64_t seed, uint8_t* output_mask,
    ) noexcept nogil
