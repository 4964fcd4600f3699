"""Structs for split finding on very sparse features.

A *very sparse* feature has so few entries outside its default bin (the bin of zero) that scanning
its histogram would cost more than building it. Gradient boosting stores no histogram for such a
feature, only an upper bound on its gain. `histogram/sparse_index.pyx` builds the index of these
features, and `gradient/kernels/sparse_bounds.pyx` derives and maintains the bounds.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t


cdef struct GradientStatsInt64:
    # Sums of the quantized gradients and hessians of a set of rows.
    int64_t gradient, hessian, n_rows


cdef struct IndexBlock:
    # A group of very sparse features, and a CSR index of the rows in which they have entries.
    const int32_t* features  # column indices; shape (n_features,)
    # Per feature: whether its only valid split separates all entries from the default bin.
    const uint8_t* is_indicator
    int32_t n_features
    int32_t first_feature  # total number of features in the preceding blocks
    const int64_t* row_starts  # offsets into feature_indices; shape (n_rows + 1,)
    const uint16_t* feature_indices  # per entry: an index into `features`


cdef struct GainBound:
    # Bounds for one feature in one node. They hold for every split of the feature, where G and H
    # are the gradient and hessian sums of the child that does not contain the default bin.
    float min_scaled_gradient, max_scaled_gradient  # on G / sqrt(H + l2)
    float min_sqrt_hessian, max_sqrt_hessian  # on sqrt(H + l2)
    int32_t n_rows  # upper bound on the row count of that child
    int32_t feature_index  # index into IndexBlock.features
