"""Partial sort of a categorical feature's bins by a key, such as the mean gradient.

A categorical split separates at most `MAX_SPLIT_CATEGORIES` categories from the others, so the
split search only needs that many of the lowest keys, not a full sort.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint16_t

cdef enum:
    # Maximum number of categories that one split separates from the others.
    MAX_SPLIT_CATEGORIES = 32


cdef struct TopCategories:
    # The categories with the lowest keys among those inserted, in ascending order of key.
    int size
    double keys[MAX_SPLIT_CATEGORIES]
    uint16_t bins[MAX_SPLIT_CATEGORIES]


cdef inline double insert_category(TopCategories* top, double key, Py_ssize_t bin) noexcept nogil:
    """Insert `bin` by insertion sort. If `top` is full, its last entry is dropped.

    Return the cutoff: the caller must only insert keys that are less than it.
    """
    cdef int index = min(top.size, MAX_SPLIT_CATEGORIES - 1)
    top.size = index + 1
    while index and key < top.keys[index - 1]:
        top.keys[index], top.bins[index] = top.keys[index - 1], top.bins[index - 1]
        index -= 1
    top.keys[index], top.bins[index] = key, <uint16_t>bin
    return top.keys[MAX_SPLIT_CATEGORIES - 1] if top.size == MAX_SPLIT_CATEGORIES else INFINITY
