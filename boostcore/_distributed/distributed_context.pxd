from libc.stdint cimport uint32_t


cdef class DistributedContext:
    cdef readonly bint has_all_rows  # see the class docstring
    # The global row index of each local row. NULL if local and global indices are equal.
    cdef const uint32_t* global_row_indices

    cdef int allreduce_sum(self, double* values, Py_ssize_t n_values) except -1 nogil
    cdef int allreduce_max(self, double* values, Py_ssize_t n_values) except -1 nogil
    cdef int allreduce_histograms(
        self, void** histograms, Py_ssize_t n_histograms, Py_ssize_t n_values, bint is_integer
    ) except -1 nogil
    cdef double resolve_row_count(self, double local_count, double reduced_count) noexcept nogil
