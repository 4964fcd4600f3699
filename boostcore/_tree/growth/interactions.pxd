"""Declarations of `interactions.pyx`."""

from libc.stdint cimport int32_t, uint8_t

from boostcore._runtime.memory cimport Arena


cdef class InteractionConstraints:
    cdef Py_ssize_t n_features, n_groups, max_path_features, n_path_features
    cdef const uint8_t* groups  # feature masks; shape (n_groups, n_features)
    cdef int32_t* path_features  # the n_path_features distinct features of the current path
    cdef uint8_t* path_mask  # the same features, as a mask
    cdef uint8_t* allowed_masks  # results; shape (n_masks, n_features)
    cdef Arena arena

    cdef void add_path_feature(self, int32_t feature) noexcept nogil
    cdef const uint8_t* compute_allowed_mask(self, Py_ssize_t mask_index) noexcept nogil
