"""Interaction constraints: which features may occur together on a path from the root.

For each node, `TreeGrower` passes the features of its ancestors to `add_path_feature`, and then
calls `compute_allowed_mask`. A *mask* has one byte per feature, which is 1 if it is included.
"""

from libc.string cimport memcpy, memset


cdef class InteractionConstraints:
    """Computes the features that a node may split on.

    A path is valid if its features are all in one group, or if there are at most
    `max_path_features` distinct ones.

    Parameters
    ----------
    groups : ndarray of bool, shape (n_groups, n_features), or None
        The mask of each group.
    max_path_features : int
        0 if only `groups` applies.
    n_features : int
        The number of features.
    n_masks : int
        The number of results that must be valid at the same time.
    """

    def __cinit__(self, groups, Py_ssize_t max_path_features, Py_ssize_t n_features, int n_masks):
        self.arena, self.n_features, self.max_path_features = Arena(), n_features, max_path_features
        self.groups = <const uint8_t*>self.arena.pin_array(groups, "?")
        self.n_groups = 0 if groups is None else len(groups)
        self.path_features = <int32_t*>self.arena.allocate_zeros(4 * n_features)
        self.path_mask = <uint8_t*>self.arena.allocate_zeros(n_features)
        self.allowed_masks = <uint8_t*>self.arena.allocate_zeros(n_features * n_masks)

    cdef void add_path_feature(self, int32_t feature) noexcept nogil:
        """Add `feature` to the current path, unless the path already contains it."""
        if not self.path_mask[feature]:
            self.path_mask[feature], self.path_features[self.n_path_features] = True, feature
            self.n_path_features += 1

    cdef const uint8_t* compute_allowed_mask(self, Py_ssize_t mask_index) noexcept nogil:
        """Return the mask of the features that may extend the current path, and clear the path.

        The result is valid until the next call with the same `mask_index`.
        """
        cdef Py_ssize_t group, i, n_features = self.n_features
        cdef uint8_t* allowed_mask = self.allowed_masks + mask_index * n_features
        cdef const uint8_t* group_mask
        memcpy(allowed_mask, self.path_mask, n_features)
        if self.n_path_features < self.max_path_features:
            memset(allowed_mask, True, n_features)
        for group in range(self.n_groups):
            group_mask = self.groups + group * n_features
            for i in range(self.n_path_features):
                if not group_mask[self.path_features[i]]:
                    break
            else:
                for i in range(n_features):
                    allowed_mask[i] |= group_mask[i]
        memset(self.path_mask, False, n_features)
        self.n_path_features = 0
        return allowed_mask
