from libc.stdint cimport int32_t, uint8_t

from boostcore._kernels.linear_terms cimport LinearTerm, TermGroup
from boostcore._runtime.memory cimport Arena


cdef class TermTable:
    cdef TermGroup* groups  # group 0 has no terms, and serves every leaf without any
    cdef int32_t* node_groups  # by node of all trees: the index of a leaf's first group
    cdef const uint8_t* has_terms  # by tree
    # A row of raw values has one column for each feature that some term reads.
    cdef Py_ssize_t n_columns
    cdef const int32_t* column_features
    cdef const int32_t* reader_columns  # by column: its feature's index among the used features
    cdef Arena arena
