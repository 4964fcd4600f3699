from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from boostcore._data.binning.kernels.bucket_counts cimport Bucket
from boostcore._data.binning.kernels.column_reader cimport ColumnReader
from boostcore._runtime.memory cimport GrowableBuffer


cdef class ValueHistogram:
    cdef Bucket* buckets  # the roots, IGNORED_BUCKET, and then the children of each split bucket
    cdef Py_ssize_t n_buckets, max_bins
    cdef Py_ssize_t max_tail_edges  # in each of the two tails
    cdef double tail_bin_ratio  # the weight of a tail bin divided by the weight beyond it
    cdef int depth  # of the bucket tree: the number of passes that ended with a split
    cdef Py_ssize_t n_pass_values  # the number of values added in this pass
    cdef readonly uint64_t checksum  # of the values and weights added in this pass
    cdef uint64_t root_group_mask  # a bit for each group of roots that may be non-empty
    cdef int32_t* occupied_leaves  # the indices of the non-empty leaves, in ascending value order
    cdef Py_ssize_t n_occupied_leaves
    cdef double target_bin_weight  # see `compute_target_bin_weight`
    # If `skips_range`, this pass omits the values in a closed interval, whose leaves are complete.
    cdef bint skips_range
    cdef double min_skipped_value, max_skipped_value
    cdef GrowableBuffer bucket_buffer, leaf_buffer  # own `buckets` and `occupied_leaves`

    cdef void reset_buckets(self) noexcept nogil
    cdef void add_values(
        self, const double* values, const double* weights, Py_ssize_t n_values
    ) noexcept nogil
    cdef void add_row_block(
        self, ColumnReader reader, Py_ssize_t column, Py_ssize_t start, const double* row_weights
    ) noexcept nogil
    cdef void add_uint8_column(self, const uint8_t* column, Py_ssize_t n_rows) noexcept nogil
    cdef void add_sparse_column(
        self, ColumnReader reader, Py_ssize_t column, const double* row_weights, double total_weight
    ) noexcept nogil
    cdef object view_buckets(self)
    cdef int split_heavy_leaves(self, bint allows_skipping) except -1 nogil
    cdef double count_spanned_bins(self, int64_t weight, int64_t outer_weight) noexcept nogil
    cdef void begin_pass(self, int64_t min_skipped_weight) noexcept nogil
    cdef int append_buckets(self, Py_ssize_t n_new_buckets) except -1 nogil
    cdef int update_occupied_leaves(self) except -1 nogil
    cdef double compute_target_bin_weight(self) noexcept nogil
