from boostcore._tree.histogram.tree_buffer cimport TreeBuffer


cdef int find_leaf_class(TreeBuffer tree, Py_ssize_t node) noexcept
