"""Declarations of `frontier.pyx`."""

from libc.stdint cimport int32_t

from boostcore._runtime.memory cimport GrowableBuffer


cdef struct FrontierEntry:
    double priority  # the highest is split first
    int32_t tree_node  # the leaf's index in the output tree; the lowest wins a tie
    int32_t speculative_node  # its index in TreeGrower.speculative_tree


cdef class Frontier:
    cdef FrontierEntry* entries  # a binary heap; entries[0] is the next to be popped
    cdef Py_ssize_t size
    cdef GrowableBuffer memory

    cdef int push(self, FrontierEntry entry) except -1 nogil
    cdef FrontierEntry pop(self) noexcept nogil
