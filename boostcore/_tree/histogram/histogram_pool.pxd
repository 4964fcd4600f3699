"""Declarations of `histogram_pool.pyx`."""

from libc.stdint cimport int32_t

from boostcore._runtime.memory cimport Arena


cdef struct PoolEntry:
    int32_t node  # the node for which the histogram is cached, or -1
    double priority  # the lowest is evicted first; infinite unless the histogram is cached


cdef class HistogramPool:
    cdef int capacity, n_free
    cdef Py_ssize_t histogram_size  # in 8-byte words
    cdef double* histograms  # shape (capacity, histogram_size)
    cdef PoolEntry* entries  # one per histogram
    cdef int* free_indices  # a stack of the n_free unused histograms
    cdef Arena arena

    cdef void reset(self) noexcept nogil
    cdef double* acquire_histogram(self) noexcept nogil
    cdef void release_histogram(self, double* histogram) noexcept nogil
    cdef void cache_histogram(self, double* histogram, int32_t node, double priority) noexcept nogil
    cdef double* reacquire_histogram(self, double* histogram, int32_t node) noexcept nogil
