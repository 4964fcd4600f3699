"""A fixed-size pool of node histograms, with eviction by priority.

`TreeGrower` caches the histogram of each leaf that may be split later, because the histogram of the
larger child is then the parent's minus the smaller child's. If the parent's has been evicted, both
children's histograms are built from their rows, with the same result.
"""

from libc.math cimport INFINITY


cdef class HistogramPool:
    """Memory for `capacity` histograms of `histogram_size` 8-byte words each.

    A histogram is *free*, *in use* by a pending job, or *cached* for a leaf. Only cached ones are
    evicted. Call `reset` before each tree. The pool is not thread-safe.
    """

    def __cinit__(self, int capacity, Py_ssize_t histogram_size):
        self.arena, self.capacity, self.histogram_size = Arena(), capacity, histogram_size
        self.histograms = <double*>self.arena.allocate_zeros(8 * capacity * histogram_size)
        self.entries = <PoolEntry*>self.arena.allocate_zeros(capacity * sizeof(PoolEntry))
        self.free_indices = <int*>self.arena.allocate_zeros(capacity * sizeof(int))

    cdef void reset(self) noexcept nogil:
        """Mark all histograms as free."""
        cdef int index
        self.n_free = self.capacity
        for index in range(self.capacity):
            self.entries[index] = PoolEntry(-1, INFINITY)
            self.free_indices[index] = self.capacity - 1 - index

    cdef double* acquire_histogram(self) noexcept nogil:
        """Return an uninitialized histogram, evicting the lowest priority if none is free.

        Fewer than `capacity` histograms must be in use.
        """
        cdef int candidate, index = 0
        if self.n_free:
            self.n_free -= 1
            index = self.free_indices[self.n_free]
        else:
            for candidate in range(self.capacity):
                if self.entries[candidate].priority < self.entries[index].priority:
                    index = candidate
        self.entries[index] = PoolEntry(-1, INFINITY)
        return self.histograms + index * self.histogram_size

    cdef void release_histogram(self, double* histogram) noexcept nogil:
        """Mark `histogram`, which is in use, as free."""
        self.free_indices[self.n_free] = <int>((histogram - self.histograms) // self.histogram_size)
        self.n_free += 1

    cdef void cache_histogram(
        self, double* histogram, int32_t node, double priority
    ) noexcept nogil:
        """Mark `histogram`, which is in use, as cached for `node`."""
        cdef Py_ssize_t index = (histogram - self.histograms) // self.histogram_size
        self.entries[index] = PoolEntry(node, priority)

    cdef double* reacquire_histogram(self, double* histogram, int32_t node) noexcept nogil:
        """Mark `histogram` as in use and return it, or return NULL if not cached for `node`."""
        cdef PoolEntry* entry = &self.entries[(histogram - self.histograms) // self.histogram_size]
        if entry.node != node:
            return NULL
        entry[0] = PoolEntry(-1, INFINITY)
        return histogram
